//! Drops old partitions, as an `OVERWRITE` snapshot. Their files go when the snapshots before it do.

use std::collections::{BTreeMap, BTreeSet};

use amoro_api::{Context, Error, ExpireData, Moment, Plan, Result, async_trait};
use amoro_optimizer::{Scalar, TimePattern};
use arrow_array::temporal_conversions::date32_to_datetime;
use arrow_schema::DataType;
use chrono::{Datelike, Months, NaiveDateTime, TimeDelta, Timelike};
use serde::{Deserialize, Serialize};

use crate::cast::date_time;
use crate::commit::{Decision, Delta, Operation};
use crate::contents::Contents;
use crate::row::Blob;
use crate::schema::TableSchema;
use crate::settings::{PARTITION_LIFE, PARTITION_LIMIT};
use crate::support::refusal;
use crate::table::{PaimonTable, State};

#[derive(Serialize, Deserialize)]
pub(super) struct Expiry {
    before_ms: i64,
    /// All of a partition's period must be that old. Paimon's own option looks at its start.
    is_whole: bool,
    column: Option<String>,
    partitions: BTreeSet<Blob>,
}

/// The time that a partition's values stand for. One that stands for none never expires.
fn time_of(
    schema: &TableSchema,
    column: Option<&str>,
    formatter: Option<&TimePattern>,
    partition: &Blob,
) -> Result<Option<NaiveDateTime>> {
    let names = schema.names(&schema.partition);
    let values = schema.partition_values(partition)?;
    let pattern = column
        .map(|name| format!("${name}"))
        .or(schema.option("partition.timestamp-pattern").map(Into::into));
    let Some(mut text) = pattern.or(names.first().map(|name| format!("${name}"))) else {
        return Ok(None);
    };
    let mut parts: Vec<_> =
        names.iter().zip(values.iter().zip(schema.types(&schema.partition))).collect();
    // So that `$dt` does not take the start of `$dt_hour`.
    parts.sort_by_key(|(name, _)| std::cmp::Reverse(name.len()));
    for (name, value) in parts {
        let mark = format!("${name}");
        let is_all = text == format!("${name}");
        let part = match value {
            _ if !text.contains(&mark) => continue,
            (Scalar::Integer(ticks), DataType::Timestamp(unit, None)) if is_all => {
                return Ok(date_time(*ticks, &unit));
            }
            (Scalar::Integer(days), DataType::Date32) if is_all => {
                return Ok(date32_to_datetime(*days as i32));
            }
            (Scalar::Integer(number), kind) if kind.is_integer() => number.to_string(),
            (Scalar::Text(part), _) => part.clone(),
            _ => return Ok(None),
        };
        text = text.replace(&mark, &part);
    }
    Ok(match formatter {
        Some(formatter) => formatter.read(&text),
        None if text.find('-') != Some(4) => None,
        None => [text.clone(), format!("{text} 00:00:00")]
            .iter()
            .find_map(|text| NaiveDateTime::parse_from_str(text, "%F %T%.f").ok()),
    })
}

/// The latest that a period with this start can end: on a full hour it may be an hour, and so on.
fn longest_end(start: NaiveDateTime) -> Option<NaiveDateTime> {
    let is_first = start.day() == 1;
    match (start.hour(), start.minute(), start.second()) {
        (0, 0, 0) if is_first => {
            start.checked_add_months(Months::new(if start.month() == 1 { 12 } else { 1 }))
        }
        (0, 0, 0) => start.checked_add_signed(TimeDelta::days(1)),
        (_, 0, 0) => start.checked_add_signed(TimeDelta::hours(1)),
        (_, _, 0) => start.checked_add_signed(TimeDelta::minutes(1)),
        _ => start.checked_add_signed(TimeDelta::seconds(1)),
    }
}

impl Expiry {
    /// Oldest first.
    fn due(&self, schema: &TableSchema, contents: &Contents) -> Result<Vec<Blob>> {
        let strategy = schema
            .option("partition.expiration-strategy")
            .filter(|_| self.column.is_none())
            .unwrap_or("values-time");
        let formatter =
            schema.option("partition.timestamp-formatter").map(TimePattern::parse).transpose();
        let formatter = formatter.map_err(|e| e.context("partition.timestamp-formatter"))?;
        let mut times = BTreeMap::new();
        for ((partition, _), bucket) in &contents.buckets {
            let time = match strategy.to_lowercase().as_str() {
                "values-time" => {
                    time_of(schema, self.column.as_deref(), formatter.as_ref(), partition)?
                }
                "update-time" => {
                    let created = bucket
                        .files
                        .iter()
                        .map(|entry| entry.file.created_ms)
                        .collect::<Option<Vec<_>>>();
                    created.and_then(|all| {
                        date_time(all.into_iter().max()?, &arrow_schema::TimeUnit::Millisecond)
                    })
                }
                other => return Err(refusal(format!("partition.expiration-strategy = {other}"))),
            };
            let newest = times.entry(partition).or_insert(NaiveDateTime::MIN);
            *newest = time.unwrap_or(NaiveDateTime::MAX).max(*newest);
        }
        let starts = BTreeSet::from_iter(times.values().copied());
        let age_from = |start: NaiveDateTime| match self.is_whole
            && strategy.eq_ignore_ascii_case("values-time")
        {
            true => {
                starts.range(start..).nth(1).copied().into_iter().chain(longest_end(start)).min()
            }
            false => Some(start),
        };
        let before = super::local_time(self.before_ms);
        let mut due: Vec<_> = times
            .into_iter()
            .filter(|(_, time)| age_from(*time).is_some_and(|time| time < before))
            .collect();
        due.sort_by_key(|(_, time)| *time);
        Ok(due.into_iter().map(|(partition, _)| partition.clone()).collect())
    }
}

pub(super) async fn plan(
    table: &PaimonTable,
    options: &ExpireData,
    plan: &mut Plan,
    context: &Context,
) -> Result<()> {
    let (state, contents) = table.load_all(context).await?;
    let schema = &state.schema;
    let life = state.settings.interval(&PARTITION_LIFE)?.map(Moment::from);
    contents.check_known()?;
    state.settings.check_may_delete()?;
    if schema.flag("metastore.partitioned-table") {
        return Err(refusal("metastore.partitioned-table = true"));
    }
    let names = schema.names(&schema.partition);
    if names.is_empty() || options.column.as_ref().is_some_and(|column| !names.contains(column)) {
        return Err(Error::invalid(format!(
            "Paimon's data expires by partition, and the partition columns are [{}]",
            names.join(", ")
        )));
    }
    let before = options.older_than.or(life).ok_or_else(|| {
        Error::invalid("give an age (--older-than), or set partition.expiration-time")
    })?;
    let mut expiry = Expiry {
        before_ms: before.timestamp_ms(),
        is_whole: options.older_than.is_some(),
        column: options.column.clone(),
        partitions: BTreeSet::new(),
    };
    let due = expiry.due(schema, &contents)?;
    expiry.partitions =
        due.iter().take(state.settings.count(&PARTITION_LIMIT)? as usize).cloned().collect();
    if let left @ 1.. = due.len() - expiry.partitions.len() {
        plan.notes.push(format!(
            "{left} more partitions are over {}, and wait for another run",
            PARTITION_LIMIT.key()
        ));
    }
    plan.expected.files_removed =
        contents.entries().filter(|entry| expiry.partitions.contains(&entry.partition)).count()
            as u64;
    let names = expiry
        .partitions
        .iter()
        .map(|partition| schema.partition_path(partition))
        .collect::<Result<_>>()?;
    super::add_task(plan, names, &expiry)
}

#[async_trait]
impl Operation for Expiry {
    async fn decide(
        &self,
        _: &PaimonTable,
        state: &State,
        contents: &Contents,
        _: &Context,
    ) -> Result<Decision> {
        let due = BTreeSet::from_iter(self.due(&state.schema, contents)?);
        let mut delta = Delta::new("OVERWRITE");
        let goes =
            |partition: &Blob| due.contains(partition) && self.partitions.contains(partition);
        delta.entries = contents
            .entries()
            .filter(|entry| goes(&entry.partition))
            .map(|entry| entry.deleted())
            .collect();
        let index: Vec<_> =
            contents.index.iter().filter(|entry| !goes(&entry.partition)).cloned().collect();
        delta.index = (index.len() < contents.index.len()).then_some((index, Vec::new()));
        Ok(if delta.entries.is_empty() { Decision::Unneeded } else { Decision::Apply(delta) })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn fuzz_partitions_as_paths_and_times() {
        let columns = [
            ("dt", "STRING"),
            ("hour", "INT"),
            ("at", "TIMESTAMP(6)"),
            ("day", "DATE"),
            ("price", "DECIMAL(30, 2)"),
        ];
        let values = [
            Scalar::Text("2024-02-29".into()),
            Scalar::Integer(23),
            Scalar::Integer(1_700_000_000_000_001),
            Scalar::Integer(19_000),
            Scalar::Decimal(-1050),
        ];
        let schemas = ["true", "false"].map(|is_legacy| {
            let options = json!({
                "partition.legacy-name": is_legacy,
                "partition.timestamp-pattern": "$dt $hour:00:00",
            });
            TableSchema::sample(&columns, options).unwrap()
        });
        let sample = Blob::row(&values, &schemas[0].types(&schemas[0].partition));
        amoro_fuzz::fuzz(&[sample.0], |bytes| {
            let partition = Blob(bytes.into());
            for schema in &schemas {
                for column in [None, Some("dt"), Some("at"), Some("day")] {
                    let start = time_of(schema, column, None, &partition)?;
                    assert!(start.and_then(longest_end).is_none_or(|end| Some(end) > start));
                }
                assert_eq!(schema.partition_path(&partition)?.split('/').count(), columns.len());
            }
            Ok::<_, Error>(())
        });
    }
}
