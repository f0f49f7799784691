//! Tags by Paimon's schedule: the first snapshot after a period gets the period's name.

use amoro_api::internal::unless_missing;
use amoro_api::{Change, Commit, Context, Error, ErrorKind, Plan, Result};
use amoro_optimizer::TimePattern;
use chrono::{Datelike, Local, NaiveDate, Timelike};
use serde_json::json;

use super::local_time;
use crate::now_ms;
use crate::schema::TableSchema;
use crate::settings::{TAG_DELAY, TAG_LIFE, TAG_LIMIT, interval_ms};
use crate::snapshot::Snapshot;
use crate::support::refusal;
use crate::table::{PaimonTable, State};

const HOUR_MS: i64 = 3_600_000;
const YEAR_10000_MS: i64 = 253_402_300_800_000;

/// A tag's file, which expires after `life_ms`.
pub(crate) fn tag_json(mut snapshot: Snapshot, life_ms: Option<i64>) -> Vec<u8> {
    snapshot.more.retain(|key, _| !key.starts_with("tag"));
    if let Some(life_ms) = life_ms {
        let now = local_time(now_ms());
        let created = json!([
            now.year(),
            now.month(),
            now.day(),
            now.hour(),
            now.minute(),
            now.second(),
            now.nanosecond()
        ]);
        snapshot.more.extend([
            ("tagCreateTime".into(), created),
            ("tagTimeRetained".into(), json!(life_ms as f64 / 1000.0)),
        ]);
    }
    snapshot.to_json()
}

/// When a tag expires, if it says so in the way that we know.
pub(crate) fn tag_end_ms(tag: &Snapshot) -> Option<i64> {
    let created = tag.more.get("tagCreateTime")?.as_array()?;
    let seconds = tag.more.get("tagTimeRetained")?.as_f64()?;
    let part = |at: usize| created.get(at).and_then(|part| part.as_u64()).unwrap_or(0) as u32;
    let day = NaiveDate::from_ymd_opt(part(0) as i32, part(1), part(2))?;
    let created = day.and_hms_nano_opt(part(3), part(4), part(5), part(6))?;
    let created_ms = created.and_local_timezone(Local).latest()?.timestamp_millis();
    Some(created_ms.saturating_add((seconds * 1000.0) as i64))
}

struct Periods {
    length_ms: i64,
    names: TimePattern,
    by_watermark: bool,
}

impl Periods {
    /// `None` if the table has no schedule.
    fn new(schema: &TableSchema) -> Result<Option<Self>> {
        let word = |key, usual| schema.option(key).unwrap_or(usual).to_lowercase();
        let mode = word("tag.automatic-creation", "none");
        let period = word("tag.creation-period", "daily");
        let style = word("tag.period-formatter", "with_dashes");
        if mode == "none" || mode == "batch" {
            return Ok(None);
        }
        let unknown = [
            "tag.creation-period-duration",
            "sink.process-time-zone",
            "sink.watermark-time-zone",
            "tag.callbacks",
        ];
        if let Some(key) = unknown.into_iter().find(|key| schema.option(key).is_some()) {
            return Err(refusal(key));
        }
        let (hours, pattern) = match (
            mode == "process-time" || mode == "watermark",
            period.as_str(),
            style.as_str(),
        ) {
            (true, "daily", "with_dashes") => (24, "yyyy-MM-dd"),
            (true, "daily", "without_dashes" | "without_dashes_and_spaces") => (24, "yyyyMMdd"),
            (true, "hourly", "with_dashes") => (1, "yyyy-MM-dd HH"),
            (true, "hourly", "without_dashes") => (1, "yyyyMMdd HH"),
            (true, "hourly", "without_dashes_and_spaces") => (1, "yyyyMMddHH"),
            (true, "two-hours", _) => (2, "yyyy-MM-dd HH"),
            _ => {
                return Err(refusal(format!(
                    "tag.automatic-creation = {mode} with the period {period} and the formatter {style}"
                )));
            }
        };
        Ok(Some(Self {
            length_ms: hours * HOUR_MS,
            names: TimePattern::parse(pattern)?,
            by_watermark: mode == "watermark",
        }))
    }

    /// The number of the last period that had ended by a snapshot's time.
    fn ended_by(&self, snapshot: &Snapshot, delay_ms: i64) -> Option<i64> {
        let clock = match self.by_watermark {
            true => snapshot.number("watermark").filter(|watermark| *watermark > 0)?,
            false => local_time(snapshot.time_millis).and_utc().timestamp_millis(),
        };
        // Flink ends its input with the greatest watermark, which is in no period that has a name.
        let clock =
            Some(clock.saturating_sub(delay_ms)).filter(|ms| (0..YEAR_10000_MS).contains(ms))?;
        Some(clock.div_euclid(self.length_ms) - 1)
    }

    fn of_tag(&self, name: &str) -> Option<i64> {
        let period = self.names.read(name)?.and_utc().timestamp_millis().div_euclid(self.length_ms);
        (self.names.format(period * self.length_ms) == name).then_some(period)
    }
}

pub(super) fn are_scheduled(schema: &TableSchema) -> bool {
    !matches!(Periods::new(schema), Ok(None))
}

/// Those past their own time, and the schedule's oldest beyond its limit.
pub(super) async fn expired(
    table: &PaimonTable,
    state: &State,
    context: &Context,
) -> Result<Vec<String>> {
    let tags = table.folder.tags(context).await?;
    let periods = Periods::new(&state.schema).ok().flatten();
    let scheduled = tags
        .iter()
        .map(|(name, _)| name)
        .filter(|name| periods.as_ref().is_some_and(|periods| periods.of_tag(name).is_some()));
    let surplus: Vec<_> =
        scheduled.rev().skip(state.settings.count(&TAG_LIMIT)?.max(1) as usize).collect();
    let by_time = !state.schema.is("tag.time-expire-enabled", "false");
    let is_over = |(name, tag): &&(String, Snapshot)| {
        surplus.contains(&name) || (by_time && tag_end_ms(tag).is_some_and(|end| end < now_ms()))
    };
    Ok(tags.iter().filter(is_over).map(|(name, _)| name.clone()).collect())
}

pub(super) async fn plan(
    table: &PaimonTable,
    state: &State,
    plan: &mut Plan,
    context: &Context,
) -> Result<()> {
    let periods = Periods::new(&state.schema)?.ok_or_else(|| {
        Error::invalid("the table has no schedule; set tag.automatic-creation to process-time")
    })?;
    if table.is_served() {
        return Err(Error::unsupported(
            "a REST catalog keeps its tables' tags; create them with its own tools",
        ));
    }
    let delay_ms = interval_ms(&state.settings, &TAG_DELAY)?.unwrap_or(0);
    let names = table.folder.names("tag", context).await?;
    let mut last = names.iter().filter_map(|name| periods.of_tag(name)).max();
    let mut tags = Vec::new();
    for snapshot in table.folder.snapshots(context).await? {
        if let Some(period) =
            periods.ended_by(&snapshot, delay_ms).filter(|period| Some(*period) > last)
        {
            tags.push((periods.names.format(period * periods.length_ms), snapshot.id));
            last = Some(period);
        }
    }
    plan.expected.cleanup.refs_created = tags.iter().map(|(name, _)| name.clone()).collect();
    super::add_task(plan, plan.expected.cleanup.refs_created.clone(), &tags)
}

pub(super) async fn commit(
    table: &PaimonTable,
    state: &State,
    tags: Vec<(String, i64)>,
    context: &Context,
) -> Result<Commit> {
    let life_ms = interval_ms(&state.settings, &TAG_LIFE)?;
    let mut change = Change::default();
    for (name, id) in tags {
        let create = async {
            let Some(snapshot) =
                unless_missing(table.folder.snapshot("snapshot", id, context).await)?
            else {
                return Ok(false);
            };
            let file = table.folder.file("tag", &name)?;
            context.storage().create(&file, tag_json(snapshot, life_ms)).await.map(|()| true)
        };
        match create.await {
            Ok(is_made) => change.cleanup.refs_created.extend(is_made.then_some(name)),
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
            Err(error) => {
                return Ok(Commit::Unknown(format!(
                    "some of the tags may have been made: {error}"
                )));
            }
        }
    }
    Ok(if change.cleanup.refs_created.is_empty() {
        Commit::Unneeded
    } else {
        Commit::Committed(change)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_watermark_that_ends_a_stream_is_in_no_period() {
        let schema = TableSchema::sample(&[], json!({"tag.automatic-creation": "watermark"}));
        let periods = Periods::new(&schema.unwrap()).unwrap().unwrap();
        let ended_by = |watermark: i64| {
            let mut snapshot = Snapshot::default();
            snapshot.more.insert("watermark".into(), watermark.into());
            periods.ended_by(&snapshot, 0)
        };
        assert_eq!(ended_by(1_709_251_200_000), periods.of_tag("2024-02-29"));
        assert_eq!(ended_by(i64::MAX), None);
    }
}
