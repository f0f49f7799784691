//! Maintenance that is submitted again and again.

use std::time::Duration;

use amoro_api::{Error, Moment, Result};
use futures::{StreamExt, TryStreamExt, stream};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{JobOrigin, JobSpec, MaintenanceSpec};
use crate::config::parse_interval;
use crate::leader::Leader;
use crate::store::{Batch, Document};
use crate::{Event, EventKind, time};

const MAX_SCHEDULES: usize = 10_000;
/// So that a slow catalog holds up no schedule of another.
const FIRED_AT_ONCE: usize = 16;
const LONGEST_CHECK: Duration = Duration::from_secs(60);
const SHORTEST_INTERVAL: Duration = Duration::from_secs(1);

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct NewSchedule {
    job: MaintenanceSpec,
    /// Such as `6h` or `1d`.
    every: String,
    /// The time of the first run, such as `2027-01-01T02:00:00Z`. Without it, one interval from now.
    start: Option<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub(crate) struct Schedule {
    pub id: String,
    pub job: MaintenanceSpec,
    pub every: String,
    pub next_ms: i64,
    pub last_job: Option<u64>,
    /// Why its last job could not be submitted.
    pub error: Option<String>,
}

impl Document for Schedule {
    const KIND: &'static str = "schedule";
}

fn first_run(every: &str, start: Option<&str>, now_ms: i64) -> Result<i64> {
    let every = parse_interval(every).map_err(|e| e.context("`every`"))?;
    if every < SHORTEST_INTERVAL {
        return Err(Error::invalid("`every` must be a second or more"));
    }
    match start.map(str::parse).transpose()? {
        Some(Moment::At(start_ms)) => Ok(start_ms),
        Some(_) => Err(Error::invalid("`start` is a time such as 2027-01-01T02:00:00Z")),
        None => Ok(time::after(now_ms, every)),
    }
}

/// The first time after `now_ms` that is a whole number of intervals after `due_ms`.
fn next_run(every: &str, due_ms: i64, now_ms: i64) -> Result<i64> {
    let every_ms = parse_interval(every)?.as_millis() as i64;
    Ok(due_ms + ((now_ms - due_ms) / every_ms + 1) * every_ms)
}

pub(crate) async fn add_schedule(leader: &Leader, new: NewSchedule) -> Result<Schedule> {
    let next_ms = first_run(&new.every, new.start.as_deref(), time::now())?;
    super::check(leader, &JobSpec::Maintenance(new.job.clone())).await?;
    let _scheduling = leader.jobs.scheduling.lock().await;
    if leader.store.all::<Schedule>().await?.len() >= MAX_SCHEDULES {
        return Err(Error::invalid(format!("there can be at most {MAX_SCHEDULES} schedules")));
    }
    let id = uuid::Uuid::new_v4().to_string();
    let schedule =
        Schedule { id, job: new.job, every: new.every, next_ms, last_job: None, error: None };
    leader.store.commit(Batch::new().put(&schedule.id, &schedule)).await?;
    leader.jobs.scheduled.notify_one();
    Ok(schedule)
}

pub(crate) async fn remove_schedule(leader: &Leader, id: &str) -> Result<()> {
    let _scheduling = leader.jobs.scheduling.lock().await;
    let found = leader.store.get::<Schedule>(id).await?;
    found.ok_or_else(|| Error::not_found(format!("there is no schedule `{id}`")))?;
    leader.store.commit(Batch::new().delete::<Schedule>(id)).await
}

/// Runs that were missed, or that fall due while the last has not ended, make one run or none.
pub(crate) async fn run_schedules(leader: &Leader) -> Result<()> {
    loop {
        let mut wake_ms = time::after(time::now(), Duration::from_secs(3600));
        let next_of = async |mut schedule: Schedule| {
            if schedule.next_ms <= time::now() {
                fire(leader, &mut schedule).await?;
            }
            Ok::<_, Error>(schedule.next_ms)
        };
        let mut times =
            stream::iter(leader.store.all().await?).map(next_of).buffer_unordered(FIRED_AT_ONCE);
        while let Some(next_ms) = times.try_next().await? {
            wake_ms = wake_ms.min(next_ms);
        }
        let _elapsed =
            tokio::time::timeout(time::until(wake_ms), leader.jobs.scheduled.notified()).await;
    }
}

async fn fire(leader: &Leader, schedule: &mut Schedule) -> Result<()> {
    let last = leader.jobs.count(|job| Some(job.id) == schedule.last_job).await;
    let mut failure = None;
    if last.pending + last.running == 0 {
        let spec = JobSpec::Maintenance(schedule.job.clone());
        let submitted = async {
            let checked = tokio::time::timeout(LONGEST_CHECK, super::check(leader, &spec)).await;
            let scheduling = checked
                .map_err(|_| Error::conflict("the table did not open within a minute"))??;
            super::enqueue(leader, spec, JobOrigin::Schedule, scheduling.as_ref()).await
        };
        match submitted.await {
            Ok(job) => (schedule.last_job, schedule.error) = (Some(job.id), None),
            Err(error) => {
                let is_news = schedule.error.replace(error.to_string()).is_none();
                let event = Event::new(EventKind::Failure, "schedule", error.to_string());
                failure = is_news.then(|| event.about(&schedule.job.table));
            }
        }
    }
    schedule.next_ms = next_run(&schedule.every, schedule.next_ms, time::now())?;
    let _scheduling = leader.jobs.scheduling.lock().await;
    if leader.store.get::<Schedule>(&schedule.id).await?.is_none() {
        return Ok(());
    }
    leader.store.commit(Batch::new().put(&schedule.id, schedule).with_events(failure)).await
}

#[cfg(test)]
mod tests {
    use super::*;

    const NOW_MS: i64 = 1_800_000_000_000;

    #[test]
    fn missed_runs_keep_the_time_of_day() {
        let at = |time| first_run("1d", Some(time), NOW_MS).unwrap();
        let next_ms = next_run("1d", at("2020-01-01T02:00:00Z"), at("2027-01-15T08:00:00Z"));
        assert_eq!(next_ms.unwrap(), at("2027-01-16T02:00:00Z"));
    }

    #[test]
    fn fuzz_a_schedule_that_is_accepted_moves_on() {
        let schedules = [
            "1d12h|2027-01-01T02:00:00.5+01:00",
            "1.5 seconds|1714521600000",
            "5200w|0001-01-01",
            "6h",
        ];
        amoro_fuzz::fuzz_text(&schedules, |text| {
            let (every, start) = text.split_once('|').unzip();
            let every = every.unwrap_or(text);
            first_run(every, start, NOW_MS).inspect(|&due_ms| {
                let now_ms = due_ms.max(NOW_MS);
                assert!(next_run(every, due_ms, now_ms).unwrap() > now_ms);
            })
        });
    }
}
