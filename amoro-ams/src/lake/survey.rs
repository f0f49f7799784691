//! Weighs a table's triggers.

use std::time::Duration;

use amoro_api::internal::scheduling::{
    FULL_INTERVAL, GROUP, MIN_PLAN_INTERVAL, MINOR_INTERVAL, OPTIMIZING_ENABLED, PRIORITY, QUOTA,
};
use amoro_api::{Action, CatalogConfig, Error, Result, Settings, Table, TableInfo};

use super::Record;
use crate::leader::Leader;
use crate::time::{self, after};

/// A time trigger fires at most a quarter of its interval late, or this much.
const LONGEST_DELAY: Duration = Duration::from_secs(15 * 60);
/// Looking for orphans lists all of a table's files, so it happens once in this many clean-ups.
const CLEANUPS_PER_SWEEP: u32 = 24;
/// A new setting in the catalog, or a writer that has left, shows in no version.
const LONGEST_REST: Duration = Duration::from_secs(6 * 3600);

/// A table's say in when and where it is maintained.
pub(crate) struct Scheduling {
    pub group: String,
    pub priority: i64,
    pub quota: f64,
    is_enabled: bool,
    min_plan_interval: Duration,
    /// The shortest time trigger that could fire with no further commit.
    time_trigger: Option<Duration>,
}

impl Scheduling {
    pub fn settings(leader: &Leader, catalog: &CatalogConfig, info: &TableInfo) -> Settings {
        let call = leader.lake.options.settings.clone();
        // In a unified catalog, a default that starts with a format's name is for that format.
        let (mut defaults, prefix) = (catalog.table_defaults.clone(), format!("{}.", info.format));
        let own = catalog.table_defaults.iter();
        defaults.extend(
            own.filter_map(|(key, value)| Some((key.strip_prefix(&prefix)?.into(), value.clone()))),
        );
        Settings::new(call, info.properties.clone(), defaults)
    }

    pub fn of(leader: &Leader, catalog: &CatalogConfig, info: &TableInfo) -> Result<Self> {
        let settings = Self::settings(leader, catalog, info);
        let minor = settings.interval(&MINOR_INTERVAL)?.filter(|_| info.health.advice.is_some());
        let whole = |text: &str| {
            let number = PRIORITY.normalize(text)?;
            number.parse().map_err(|_| Error::invalid("it is not a whole number"))
        };
        Ok(Self {
            group: settings.get(&GROUP).value.trim().into(),
            priority: settings.get(&PRIORITY).parse(whole)?,
            is_enabled: settings.flag(&OPTIMIZING_ENABLED)?,
            quota: settings.number(&QUOTA)?,
            min_plan_interval: settings.interval(&MIN_PLAN_INTERVAL)?.unwrap_or_default(),
            time_trigger: minor.into_iter().chain(settings.interval(&FULL_INTERVAL)?).min(),
        })
    }
}

#[derive(Default)]
pub(super) struct Survey {
    /// The names of the actions that have work to do, in order.
    pub due: Vec<String>,
    pub skipped: Vec<String>,
    /// Of those that were planned and have none, and of all that the table calls for.
    pub idle: Vec<String>,
    pub called_for: Vec<String>,
    pub weighed_cleanup: bool,
    pub weighed_orphans: bool,
    /// When the answer could differ although the table has not changed.
    pub again_ms: i64,
}

/// Only what the table's [schedule](Table::schedule) holds is planned. So nothing is destroyed
/// unasked, and a table whose writers maintain it is left to them.
pub(super) async fn survey(
    leader: &Leader,
    table: &dyn Table,
    record: &Record,
    scheduling: &Scheduling,
) -> Result<Survey> {
    let now = time::now();
    let config = &leader.config;
    let schedule = table.schedule(&leader.context).await?;
    let skipped = schedule.skipped.iter().map(|one| format!("{}: {}", one.action, one.reason));
    let mut survey = Survey {
        skipped: skipped.collect(),
        again_ms: after(now, LONGEST_REST),
        ..Survey::default()
    };
    if !scheduling.is_enabled {
        survey.skipped.push(format!("optimize: {} is false", OPTIMIZING_ENABLED.key()));
    }
    let sweep = config.cleanup * CLEANUPS_PER_SWEEP;
    let trigger = scheduling.time_trigger.map(|interval| (interval / 4).min(LONGEST_DELAY));
    for action in &schedule.actions {
        let name = action.name().to_owned();
        let is_orphans = matches!(action, Action::RemoveOrphans(_));
        let (last_ms, rest, again) = match action {
            Action::Optimize(_) => {
                (record.optimized_ms, scheduling.min_plan_interval, trigger.unwrap_or(LONGEST_REST))
            }
            _ if is_orphans => (record.swept_ms, sweep, sweep),
            _ => (record.cleaned_ms, config.cleanup, config.cleanup),
        };
        let retry_ms =
            record.summary.retry_ms.filter(|_| record.failed_action.as_ref() == Some(&name));
        let earliest_ms = after(last_ms, rest).max(retry_ms.unwrap_or(0));
        survey.called_for.push(name.clone());
        if now < earliest_ms {
            survey.again_ms = survey.again_ms.min(earliest_ms);
            continue;
        }
        survey.again_ms = survey.again_ms.min(after(now, again));
        survey.weighed_orphans |= is_orphans;
        survey.weighed_cleanup |= !is_orphans && !matches!(action, Action::Optimize(_));
        // A plan that fails becomes a job that fails, with its log, and holds up no other action.
        match table.plan(action, &leader.context).await {
            Ok(plan) if plan.tasks.is_empty() => survey.idle.push(name),
            _ => survey.due.push(name),
        }
    }
    Ok(survey)
}
