//! Tags the state in which each hour, day or month ended.

use std::collections::BTreeMap;
use std::sync::Arc;

use amoro_api::{Change, Context, CreateTags, Error, Moment, Plan, RefKind, Result, TaskSummary};
use amoro_optimizer::TimePattern;
use chrono::{DateTime, Datelike};
use serde::{Deserialize, Serialize};

use super::properties::{TAG_FORMAT, TAG_MAX_AGE, TAG_OFFSET, TAG_PERIOD, one_of};
use crate::commit::{Decision, Operation};
use crate::metadata::{Edit, RefRecord};
use crate::state::State;

const HOUR_MS: i64 = 3_600_000;
const DAY_MS: i64 = 24 * HOUR_MS;
/// How many periods back the last scheduled tag is looked for.
const MAX_MISSED: usize = 1000;

#[derive(Serialize, Deserialize)]
pub(super) struct NewTags(BTreeMap<String, RefRecord>);

type StartOfPeriod = fn(i64) -> i64;

const PERIODS: [(&str, (StartOfPeriod, &str)); 3] = [
    ("hourly", (|time| time - time.rem_euclid(HOUR_MS), "'tag-'yyyyMMddHH")),
    ("daily", (|time| time - time.rem_euclid(DAY_MS), "'tag-'yyyyMMdd")),
    ("monthly", (start_of_month, "'tag-'yyyyMM")),
];

fn start_of_month(time: i64) -> i64 {
    let day = DateTime::from_timestamp_millis(time).unwrap_or_default().day0();
    time - time.rem_euclid(DAY_MS) - i64::from(day) * DAY_MS
}

pub(super) fn plan(state: &State, options: &CreateTags) -> Result<Plan> {
    let (settings, now) = (&state.settings, Moment::NOW.timestamp_ms());
    let (start_of, usual_format) =
        settings.get(&TAG_PERIOD).parse(|text| one_of(text, &PERIODS))?;
    let pattern = settings
        .get(&TAG_FORMAT)
        .parse(|text| TimePattern::parse(if text.is_empty() { usual_format } else { text }))?;
    let offset = settings.count(&TAG_OFFSET)?.min(1 << 20) as i64 * 60_000;
    let max_age = settings
        .interval(&TAG_MAX_AGE)?
        .filter(|age| !age.is_zero())
        .map(|age| age.as_millis() as i64);

    let ends = std::iter::successors(Some(start_of(now - offset)), |end| Some(start_of(end - 1)));
    let mut periods: Vec<_> = ends
        .take(MAX_MISSED)
        .map(|end| (pattern.format(start_of(end - 1)), end + offset))
        .collect();
    if periods.windows(2).any(|pair| pair[0].0 == pair[1].0) {
        return Err(Error::invalid(format!(
            "{} gives two periods the same name",
            TAG_FORMAT.key()
        )));
    }
    // Missed periods are made up for, but the first run does not tag all of history.
    periods.truncate(
        periods.iter().position(|(name, _)| state.metadata.refs.contains_key(name)).unwrap_or(1),
    );
    let tag = |(name, end): (String, i64)| {
        let snapshot = state.ancestry().find(|snapshot| snapshot.timestamp_ms < end)?;
        // A ref's age is its snapshot's, so the next expiry would take such a tag away again.
        let would_last = max_age.is_none_or(|age| now.saturating_sub(snapshot.timestamp_ms) <= age);
        let record = RefRecord::new(RefKind::Tag, snapshot.snapshot_id);
        would_last.then_some((name, RefRecord { max_ref_age_ms: max_age, ..record }))
    };
    let tags: BTreeMap<_, _> = periods.into_iter().filter_map(tag).collect();

    let mut plan = state.new_plan(options.clone())?;
    let mut summary = TaskSummary::default();
    if !tags.is_empty() {
        summary.targets = tags.keys().cloned().collect();
        plan.expected.cleanup.refs_created.clone_from(&summary.targets);
        super::add_task(&mut plan, summary, NewTags(tags))?;
    }
    Ok(plan)
}

#[async_trait::async_trait]
impl Operation for NewTags {
    async fn decide(self: Arc<Self>, state: &State, _: &Context) -> Result<Decision> {
        let (metadata, mut change) = (&state.metadata, Change::default());
        let mut edit = Edit::new(metadata);
        for (name, tag) in self.0.iter().filter(|(name, _)| !metadata.refs.contains_key(*name)) {
            if metadata.snapshot(tag.snapshot_id).is_none() {
                return Ok(Decision::Conflict(format!(
                    "the snapshot for `{name}` has expired since the plan was made"
                )));
            }
            edit.set_ref(name, tag.clone())?;
            change.cleanup.refs_created.push(name.clone());
        }
        Ok(Decision::of_edit(edit, change))
    }
}
