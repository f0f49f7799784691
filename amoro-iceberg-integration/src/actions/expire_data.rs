//! Drops the partitions or files whose rows are all older than a cut-off.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use amoro_api::units::{format_time, parse_age, unless_months};
use amoro_api::{Context, Error, ExpireData, FileKind, Moment, Plan, Result, TaskSummary};
use amoro_optimizer::fields::field_id;
use amoro_optimizer::{Scalar, TimePattern};
use arrow_schema::{DataType, TimeUnit};
use serde::{Deserialize, Serialize};

use super::properties::*;
use crate::commit::{Decision, Operation, Update, last_write_ms};
use crate::index::{FileIndex, Partition};
use crate::manifest::Entry;
use crate::state::State;
use crate::store::ExpiredFiles;

const NO_LAST_WRITE: &str =
    "the history no longer shows the last write, from which the retention counts";

#[derive(Clone, Serialize, Deserialize)]
struct Rule {
    column: i32,
    /// The least value that has not expired.
    cut_off: Scalar,
    by_partition: bool,
    /// The column holds numbers, and nobody has said in which unit.
    unit_is_assumed: bool,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Removal {
    rule: Rule,
    /// The paths of the data files.
    planned: BTreeSet<String>,
}

impl Rule {
    fn new(state: &State, name: &str, cut_off_ms: i64) -> Result<Self> {
        let settings = &state.settings;
        let (column, field) = state.metadata.schema.columns().find(name.trim())?;
        let cut_off = match field.data_type() {
            DataType::Timestamp(TimeUnit::Nanosecond, _) => {
                Scalar::Integer(cut_off_ms.saturating_mul(1_000_000))
            }
            DataType::Timestamp(..) => Scalar::Integer(cut_off_ms.saturating_mul(1000)),
            // A day has expired only once all of it has.
            DataType::Date32 => Scalar::Integer(cut_off_ms.div_euclid(86_400_000)),
            DataType::Int64 => {
                let unit = settings
                    .get(&DATA_UNIT)
                    .parse(|text| one_of(text, &[("TIMESTAMP_MS", 1), ("TIMESTAMP_S", 1000)]))?;
                Scalar::Integer(cut_off_ms.div_euclid(unit))
            }
            DataType::Utf8 => {
                settings.get(&DATA_PATTERN).parse(|text| match TimePattern::parse(text)? {
                    pattern if pattern.is_ordered() => Ok(Scalar::Text(pattern.format(cut_off_ms))),
                    _ => Err(Error::invalid(
                        "bounds say nothing of times unless it goes from the year down",
                    )),
                })?
            }
            other => {
                return Err(Error::invalid(format!(
                    "`{name}` has type {other}; data expires by a timestamp, date, long or string"
                )));
            }
        };
        let by_partition = settings
            .get(&DATA_LEVEL)
            .parse(|text| one_of(text, &[("partition", true), ("file", false)]))?;
        let unit_is_assumed = *field.data_type() == DataType::Int64 && !settings.is_set(&DATA_UNIT);
        Ok(Self { column, cut_off, by_partition, unit_is_assumed })
    }

    /// `None` if neither the file's bounds nor its partition read as times.
    fn has_expired(&self, state: &State, partition: &Partition, file: &Entry) -> Option<bool> {
        let field = state.metadata.column(self.column)?;
        let ranges = [
            partition.spec.range(&partition.values, self.column).unwrap_or_default(),
            file.range(self.column, field.data_type()),
        ];
        let is_required = !field.is_nullable()
            && state
                .metadata
                .schema
                .arrow
                .fields()
                .iter()
                .any(|top| field_id(top) == Some(self.column));
        let is_time = |bound: &Option<Scalar>| match (bound, &self.cut_off) {
            (Some(Scalar::Text(text)), Scalar::Text(example)) => has_shape_of(text, example),
            // As milliseconds, today's seconds or a date such as 20240501 would be in 1970.
            (Some(Scalar::Integer(number)), _) if self.unit_is_assumed => {
                *number >= 100_000_000_000
            }
            (bound, _) => bound.is_some(),
        };
        let known = ranges.iter().filter(|range| is_time(&range.lower) && is_time(&range.upper));
        let may_hold_null = !is_required && !ranges.iter().any(|range| range.never_null);
        match known.filter_map(|range| range.upper.as_ref()).min() {
            Some(latest) => Some(!may_hold_null && *latest < self.cut_off),
            None => ranges.iter().any(|range| range.always_null).then_some(false),
        }
    }

    /// Why less expires than a user may expect. `unknown` files have no times that can be read.
    fn note(&self, state: &State, column: &str, unknown: usize, any_go: bool) -> Option<String> {
        let is_whole = self.by_partition && state.metadata.default_spec.spec.is_unpartitioned();
        match unknown {
            0 => (is_whole && !any_go).then(|| {
                format!(
                    "the table is one partition; with {}=file, its files expire singly",
                    DATA_LEVEL.key()
                )
            }),
            _ => Some(format!(
                "{unknown} files stay, since their bounds of `{column}` are missing or do not read as times; see {} and {}",
                DATA_UNIT.key(),
                DATA_PATTERN.key()
            )),
        }
    }

    /// The expired data files that are `allowed` to go, with the deletes that only they need, and
    /// how many allowed files have no times that can be read.
    fn apply(
        &self,
        state: &State,
        index: &FileIndex,
        allowed: impl Fn(&Entry) -> bool,
    ) -> (Vec<Arc<Entry>>, usize) {
        let (mut files, mut unknown) = (Vec::new(), 0);
        for partition in &index.partitions {
            let mut expired = Vec::new();
            for file in partition.data.iter().map(|file| &file.entry).filter(|file| allowed(file)) {
                match self.has_expired(state, partition, file) {
                    Some(true) => expired.push(file),
                    Some(false) => {}
                    None => unknown += 1,
                }
            }
            if !self.by_partition || expired.len() == partition.data.len() {
                files.extend(expired.into_iter().cloned());
            }
        }
        if !files.is_empty() {
            let gone: HashSet<_> = files.iter().map(|file| file.path.clone()).collect();
            let needed = index.needed_deletes(|file| gone.contains(&file.path), |_, _| false);
            files.extend(
                index.deletes.iter().filter(|delete| !needed.contains(delete.id())).cloned(),
            );
        }
        (files, unknown)
    }
}

/// Whether `text` has digits where `example` does. A bound may be cut, and its last place raised.
fn has_shape_of(text: &str, example: &str) -> bool {
    let pairs = text.chars().zip(example.chars()).take(15);
    let fits = |(ours, theirs): (char, char)| {
        ours == theirs || (ours.is_ascii_digit() && theirs.is_ascii_digit())
    };
    text.len() >= example.len().min(15) && pairs.into_iter().all(fits)
}

fn cut_off_ms(state: &State, options: &ExpireData) -> Result<Option<i64>> {
    if let Some(moment) = options.older_than {
        return Ok(Some(moment.timestamp_ms()));
    }
    if !state.settings.is_set(&DATA_RETENTION) {
        return Err(Error::invalid(format!(
            "set {}, or give an age (--older-than)",
            DATA_RETENTION.key()
        )));
    }
    let retention =
        state.settings.get(&DATA_RETENTION).parse(|age| parse_age(unless_months(age)?))?;
    let bases = [
        ("LAST_COMMIT_TIME", last_write_ms(state)),
        ("CURRENT_TIME", Some(Moment::NOW.timestamp_ms())),
    ];
    let base = state.settings.get(&DATA_BASE).parse(|text| one_of(text, &bases))?;
    Ok(base.map(|base| base.saturating_sub(retention.as_millis().try_into().unwrap_or(i64::MAX))))
}

/// Fails on settings under which no run could work.
pub(super) fn check_settings(state: &State) -> Result<()> {
    let field = state.settings.get(&DATA_FIELD);
    if !field.value.is_empty() {
        field.parse(|name| Rule::new(state, name, 0))?;
    }
    if state.settings.is_set(&DATA_RETENTION) {
        cut_off_ms(state, &ExpireData::new())?;
    }
    Ok(())
}

fn column(state: &State, options: &ExpireData) -> Result<String> {
    let column = Some(options.column.clone().unwrap_or(state.settings.get(&DATA_FIELD).value))
        .filter(|name| !name.is_empty());
    column.ok_or_else(|| {
        Error::invalid(format!("set {}, or give a column (--column)", DATA_FIELD.key()))
    })
}

/// The first of `stores` has the settings, and the last takes the writes.
pub(crate) async fn expired_files(
    stores: &[&State],
    options: &ExpireData,
    context: &Context,
) -> Result<ExpiredFiles> {
    let (first, mut found, mut unknown) = (stores[0], ExpiredFiles::default(), 0);
    let written = State { settings: first.settings.clone(), ..stores[stores.len() - 1].clone() };
    let column = column(first, options)?;
    let Some(cut_off_ms) = cut_off_ms(&written, options)?.or(cut_off_ms(first, options)?) else {
        found.note = written.snapshot().map(|_| NO_LAST_WRITE.into());
        return Ok(found);
    };
    let rule = Rule::new(first, &column, cut_off_ms)?;
    for state in stores {
        for partition in &state.files(state.snapshot(), context).await?.partitions {
            for file in &partition.data {
                match rule.has_expired(first, partition, &file.entry) {
                    Some(true) => drop(found.paths.insert(file.entry.path.clone())),
                    Some(false) => {}
                    None => unknown += 1,
                }
            }
        }
    }
    (found.note, found.only_whole) = (rule.note(first, &column, unknown, false), rule.by_partition);
    Ok(found)
}

pub(super) async fn plan(state: &State, options: &ExpireData, context: &Context) -> Result<Plan> {
    state.settings.check_may_delete()?;
    let mut plan = state.new_plan(options.clone())?;
    let mut summary = TaskSummary::default();
    let column = column(state, options)?;
    let Some(cut_off_ms) = cut_off_ms(state, options)? else {
        plan.notes.extend(state.snapshot().map(|_| NO_LAST_WRITE.into()));
        return Ok(plan);
    };
    let rule = Rule::new(state, &column, cut_off_ms)?;
    let index = state.files(state.snapshot(), context).await?;
    let (files, unknown) = {
        let (rule, state) = (rule.clone(), state.clone());
        context.compute(move || Ok(rule.apply(&state, &index, |_| true))).await?
    };
    plan.notes.extend(rule.note(state, &column, unknown, !files.is_empty()));
    if files.is_empty() {
        return Ok(plan);
    }
    let data = || files.iter().filter(|file| file.kind == FileKind::Data);
    let rows: u64 = data().map(|file| file.records).sum();
    summary.scope = format!("{rows} rows with {column} before {} UTC", format_time(cut_off_ms));
    summary.targets = data().map(|file| file.path.clone()).collect();
    summary.data_files = summary.targets.len() as u64;
    summary.delete_files = files.len() as u64 - summary.data_files;
    plan.expected.files_removed = files.len() as u64;
    let planned = summary.targets.iter().cloned().collect();
    super::add_task(&mut plan, summary, Removal { rule, planned })?;
    Ok(plan)
}

#[async_trait::async_trait]
impl Operation for Removal {
    async fn decide(self: Arc<Self>, state: &State, context: &Context) -> Result<Decision> {
        state.settings.check_may_delete()?;
        let index = state.files(state.snapshot(), context).await?;
        let state = state.clone();
        let mut update = Update::new("delete", Vec::new());
        update.producer = Some("DATA_EXPIRATION");
        let apply =
            move || Ok(self.rule.apply(&state, &index, |file| self.planned.contains(&file.path)));
        (update.removed, _) = context.compute(apply).await?;
        Ok(if update.removed.is_empty() { Decision::Unneeded } else { Decision::Apply(update) })
    }
}
