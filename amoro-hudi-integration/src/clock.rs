//! Instant times, which are wall-clock times in a zone that most tables do not record.

use std::time::Duration;

use amoro_api::{Error, Result, Settings};
use arrow_array::timezone::Tz;
use chrono::{DateTime, Local, NaiveDateTime, TimeZone};

use crate::now_ms;
use crate::settings::ZONE;
use crate::timeline::Timeline;

/// The longest that we wait for our clock to pass the timeline.
const MAX_WAIT_MS: i64 = 10_000;
/// Zones differ by multiples of this.
const QUARTER_MS: i64 = 15 * 60_000;
/// A writer that has been quiet for longer says nothing of its zone now.
const RECENT_MS: i64 = 7 * 24 * 3_600_000;

/// `None` is this machine's zone.
#[derive(Clone, Copy)]
pub(crate) struct Clock(Option<Tz>);

fn wall_time(instant: &str) -> Option<NaiveDateTime> {
    let digits = format!("{:0<17}", instant.get(..17).unwrap_or(instant));
    NaiveDateTime::parse_from_str(&digits, "%Y%m%d%H%M%S%3f").ok()
}

impl Clock {
    pub fn new(settings: &Settings) -> Result<Self> {
        settings.get(&ZONE).parse(|zone| match zone.trim() {
            local if local.eq_ignore_ascii_case("local") => Ok(Self(None)),
            zone => zone.parse().map(|zone| Self(Some(zone))).map_err(|_| {
                Error::invalid(format!(
                    "`{zone}` is not LOCAL or a zone such as UTC, Europe/Paris or +05:30"
                ))
            }),
        })
    }

    fn wall(&self, timestamp_ms: i64) -> NaiveDateTime {
        let time = DateTime::from_timestamp_millis(timestamp_ms).unwrap_or_default();
        self.0.map_or(time.with_timezone(&Local).naive_local(), |zone| {
            time.with_timezone(&zone).naive_local()
        })
    }

    pub fn instant(&self, timestamp_ms: i64) -> String {
        self.wall(timestamp_ms).format("%Y%m%d%H%M%S%3f").to_string()
    }

    /// 0 for an instant that is no time, as the first ones of some tables are.
    pub fn timestamp_ms(&self, instant: &str) -> i64 {
        let Some(wall) = wall_time(instant) else { return 0 };
        let exact = match self.0 {
            Some(zone) => {
                zone.from_local_datetime(&wall).earliest().map(|time| time.timestamp_millis())
            }
            None => Local.from_local_datetime(&wall).earliest().map(|time| time.timestamp_millis()),
        };
        exact.unwrap_or(wall.and_utc().timestamp_millis())
    }

    /// The present, once that is past `latest`.
    pub async fn after(&self, latest: &str) -> Result<String> {
        loop {
            let now = self.instant(now_ms());
            if now.as_str() > latest {
                return Ok(now);
            }
            let ahead =
                wall_time(latest).map(|latest| (latest - self.wall(now_ms())).num_milliseconds());
            let Some(wait) = ahead.filter(|ahead| *ahead <= MAX_WAIT_MS) else {
                return Err(Error::unsupported(format!(
                    "the instant {latest} lies ahead of our clock, {now}; if the table's writers run in another zone, set {} to it",
                    ZONE.key()
                )));
            };
            tokio::time::sleep(Duration::from_millis(wait.max(1) as u64)).await;
        }
    }

    /// Fails if the newest instant and its file's time show that its writer is in a zone behind
    /// ours. That writer's next instants would sort before ours, and a compaction would lose them.
    pub fn check_zone(&self, timeline: &Timeline) -> Result<()> {
        let Some(newest) = timeline.instants.iter().rfind(|instant| instant.is_write()) else {
            return Ok(());
        };
        let written = newest.requested.as_ref().and_then(|file| file.modified_ms);
        let (Some(written), Some(theirs)) =
            (written.filter(|ms| now_ms() - ms < RECENT_MS), wall_time(&newest.time))
        else {
            return Ok(());
        };
        let behind = (self.wall(written) - theirs).num_milliseconds();
        let quarters = (behind + 60_000).div_euclid(QUARTER_MS);
        let is_zone =
            (2..=26 * 4).contains(&quarters) && behind - quarters * QUARTER_MS < 3 * 60_000;
        if !is_zone {
            return Ok(());
        }
        Err(Error::unsupported(format!(
            "the instant {} is {} minutes behind its file's time, so its writer seems to run in another zone; set {} to the writers' zone",
            newest.time,
            quarters * 15,
            ZONE.key()
        )))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A zone, and an instant in it.
    #[test]
    fn fuzz_zones_and_instants() {
        let samples =
            ["Europe/Paris 20240331023000123", "-05:30 20231231235959", "LOCAL 00000000000000010"];
        amoro_fuzz::fuzz_text(&samples, |text| {
            let (zone, instant) = text.split_once(' ').unwrap_or_default();
            let given = [(ZONE.key().into(), zone.into())].into();
            let clock = Clock::new(&Settings::new(given, Default::default(), Default::default()))?;
            Ok::<_, Error>(clock.instant(clock.timestamp_ms(instant)))
        });
    }
}
