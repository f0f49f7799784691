//! Notices what happens to tables, and starts the jobs that they call for.

use std::sync::Arc;
use std::time::Duration;

use amoro_api::{Error, ErrorKind, Result, Table};
use tokio::sync::Semaphore;

use super::discover::is_dropped;
use super::index::Sight;
use super::survey::{Survey, survey};
use super::{Activity, Record, Scheduling};
use crate::jobs::{self, JobOrigin, JobSpec, MaintenanceSpec};
use crate::leader::Leader;
use crate::store::Batch;
use crate::{Event, EventKind, time, without_panics};

/// For each catalog.
const LOOKS_AT_ONCE: usize = 4;
/// A look that takes longer goes on, but no longer keeps another table waiting.
const SLOW_LOOK: Duration = Duration::from_secs(10);
const LONGEST_LOOK: Duration = Duration::from_secs(15 * 60);
/// A quiet table's pause grows to this for each table of the lake, which bounds the looks a second.
const PAUSE_PER_TABLE: Duration = Duration::from_millis(20);

/// For a change that came through the service. The table may be new, or gone.
pub(crate) fn notice(leader: &Leader, table: &str) {
    if leader.config.selection.takes(table) && leader.lake.split(table).is_ok() {
        leader.index.add(Record::new(table.into()));
        leader.index.look_soon(table);
    }
}

pub(crate) async fn watch(leader: &Arc<Leader>, catalog: &str) -> Result<()> {
    let room = Arc::new(Semaphore::new(LOOKS_AT_ONCE));
    while let Ok(place) = room.clone().acquire_owned().await {
        let (name, sight) = leader.index.next_due(catalog).await;
        leader.spawn(|leader| async move {
            let mut look = std::pin::pin!(look(&leader, &name, sight));
            if let Ok(done) = tokio::time::timeout(SLOW_LOOK, &mut look).await {
                return done;
            }
            drop(place);
            look.await
        });
    }
    Ok(())
}

/// An error is the store's. The table's own are kept in its record.
async fn look(leader: &Leader, name: &str, sight: Sight) -> Result<()> {
    let seen = tokio::time::timeout(LONGEST_LOOK, without_panics(see(leader, name, sight))).await;
    let slow = |_| Err(Error::new(ErrorKind::Storage, "reading it took over 15 minutes"));
    match seen.unwrap_or_else(slow) {
        Ok(Some(sight)) => {
            let soonest_ms = time::after(time::now(), leader.config.refresh);
            let due_ms = time::after(time::now(), sight.pause).min(sight.survey_ms).max(soonest_ms);
            leader.index.looked(name, sight, due_ms);
            Ok(())
        }
        Ok(None) => forget(leader, name).await,
        Err(error) => {
            leader.context.check_cancelled()?;
            record_failure(leader, name, &error).await
        }
    }
}

/// `None` if the table is gone.
async fn see(leader: &Leader, name: &str, old: Sight) -> Result<Option<Sight>> {
    let (refresh, context) = (leader.config.refresh, &leader.context);
    let longest = PAUSE_PER_TABLE * u32::try_from(leader.index.totals().tables).unwrap_or(0);
    if let Some(table) = &old.handle
        && time::now() < old.survey_ms
        && table.version(context).await.is_ok_and(|version| version == old.version)
    {
        return Ok(Some(Sight { pause: (old.pause * 2).min(longest).max(refresh), ..old }));
    }
    // Opened anew, since the name may be another table's by now.
    let table = match leader.lake.open(name).await {
        Err(error) if error.kind() == ErrorKind::NotFound && is_dropped(leader, name).await? => {
            return Ok(None);
        }
        opened => opened?,
    };
    // Asked first, so that a commit during the look is seen by the next.
    let version = table.version(context).await?;
    let survey_ms = read(leader, name, table.as_ref()).await?;
    // A handle that finds its table unchanged lets go of the metadata that it has read.
    table.version(context).await?;
    let committed_ms = leader.index.record(name).and_then(|record| record.summary.committed_ms);
    let pause = committed_ms.map_or(refresh, time::since).min(longest).max(refresh);
    Ok(Some(Sight { handle: Some(table), version, pause, survey_ms }))
}

/// Returns when to read it again, changed or not.
async fn read(leader: &Leader, name: &str, table: &dyn Table) -> Result<i64> {
    let info = table.describe(&leader.context).await?;
    let snapshots = table.snapshots(&leader.context).await?;
    let scheduling = Scheduling::of(leader, leader.lake.split(name)?.0, &info);
    let take_in = |record: &mut Record| {
        record.summary.group = scheduling.as_ref().ok().map(|own| own.group.clone());
        record.take_in(&info, &snapshots)
    };
    let Some(record) = revise(leader, name, take_in).await? else { return Ok(0) };
    // The end of its jobs brings another look.
    if record.summary.activity != Activity::Idle {
        return Ok(i64::MAX);
    }
    let scheduling = scheduling?;
    let survey = survey(leader, table, &record, &scheduling).await?;
    for action in &survey.due {
        let spec = JobSpec::Maintenance(MaintenanceSpec::when_due(name, action));
        jobs::enqueue(leader, spec, JobOrigin::Trigger, Some(&scheduling)).await?;
    }
    let note = |record: &mut Record| {
        note(record, &survey);
        Vec::new()
    };
    revise(leader, name, note).await.map(|_| survey.again_ms)
}

/// Stores the record with the events that `change` returns, unless that left it as it was.
async fn revise(
    leader: &Leader,
    name: &str,
    change: impl FnOnce(&mut Record) -> Vec<Event>,
) -> Result<Option<Record>> {
    let mut news = None;
    let record = leader.index.update(name, |record| {
        let before = record.clone();
        news = Some(change(record)).filter(|_| *record != before);
    });
    if let (Some(record), Some(events)) = (&record, news) {
        let events = events.into_iter().map(|event| event.about(name));
        leader.store.commit(Batch::new().put(name, record).with_events(events)).await?;
    }
    Ok(record)
}

fn note(record: &mut Record, survey: &Survey) {
    record.summary.skipped.clone_from(&survey.skipped);
    if survey.weighed_cleanup {
        record.cleaned_ms = time::now();
    }
    if survey.weighed_orphans {
        record.swept_ms = time::now();
    }
    // What a job failed at stays on show until one succeeds, or none is needed any more.
    let is_needless =
        |action: &String| survey.idle.contains(action) || !survey.called_for.contains(action);
    if record.failed_action.as_ref().is_none_or(is_needless) {
        record.recover();
    }
}

async fn record_failure(leader: &Leader, name: &str, error: &Error) -> Result<()> {
    let (message, mut is_news) = (error.to_string(), false);
    let record = leader.index.update(name, |record| {
        is_news = record.summary.error.as_ref() != Some(&message);
        record.fail(message.clone(), leader.config.refresh);
        record.failed_action = None;
    });
    let Some(record) = record else { return Ok(()) };
    leader.index.looked(name, Sight::default(), record.summary.retry_ms.unwrap_or_default());
    if is_news {
        tracing::warn!("{name}: {message}");
    }
    let failure = is_news.then(|| Event::new(EventKind::Failure, "table", message).about(name));
    leader.store.commit(Batch::new().put(name, &record).with_events(failure)).await
}

async fn forget(leader: &Leader, name: &str) -> Result<()> {
    let was_found = leader.index.remove(name).is_some_and(|record| record.definition.is_some());
    let dropped = Event::new(EventKind::Ddl, "dropped", "is no longer in its catalog").about(name);
    let batch = Batch::new().delete::<Record>(name).with_events(was_found.then_some(dropped));
    leader.store.commit(batch).await
}
