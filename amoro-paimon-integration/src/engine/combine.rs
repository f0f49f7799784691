//! Applies an engine to each key, for a scan, a write or a compaction.

use std::cmp::Ordering;
use std::collections::BTreeMap;
use std::sync::Arc;

use amoro_api::Result;
use amoro_optimizer::fields::with_field_id;
use amoro_optimizer::{Combine, Filter, KeyGroups, Merge};
use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_array::{RecordBatch, RecordBatchOptions};
use arrow_schema::{DataType, Field, Schema, SchemaRef};
use parking_lot::Mutex;
use roaring::RoaringTreemap;

use super::rows::{Made, Records};
use super::{DELETE, Engine, INSERT, Kind, Producer, UPDATE_AFTER, UPDATE_BEFORE, is_retraction};
use crate::schema::{TableSchema, record_fields};

#[derive(Debug, Clone, Copy)]
pub(crate) struct RunRole {
    pub level: i32,
    /// It is not rewritten, and only tells what a key's row was before.
    pub is_reference: bool,
}

/// What a compaction owes beyond its rows.
#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Duty {
    None,
    /// Records leave level 0 of a lookup table.
    Lookup,
    /// All goes to this top level of a table with a full-compaction changelog.
    Full(i32),
}

pub(crate) enum Purpose {
    /// Live rows, as these of the table's columns.
    Scan(SchemaRef, Option<Filter>),
    Write,
    Compact {
        duty: Duty,
        drops_retractions: bool,
    },
}

pub(crate) struct Combiner {
    schema: Arc<TableSchema>,
    engine: Engine,
    /// The table's columns that are read, in the table's order. An engine that folds needs all.
    columns: Vec<usize>,
    /// Oldest first. A write has none.
    runs: Vec<RunRole>,
    purpose: Purpose,
    /// The positions of rows that were superseded, by the number of their file.
    pub superseded: Mutex<BTreeMap<i64, RoaringTreemap>>,
}

/// What a stretch of keys has made so far.
#[derive(Default)]
struct Results {
    rows: Vec<Made>,
    changelog: Vec<Made>,
    superseded: Vec<u32>,
}

impl Combiner {
    /// The ids of two columns that no file has, by which a row tells where it lies.
    pub const FILE_ID: i32 = -2;
    pub const POSITION_ID: i32 = -3;

    pub fn new(
        schema: &Arc<TableSchema>,
        engine: &Engine,
        runs: Vec<RunRole>,
        purpose: Purpose,
    ) -> Arc<Self> {
        let mut columns = Vec::from_iter(0..schema.stored.len());
        if let (Purpose::Scan(wanted, filter), false) = (&purpose, engine.folds()) {
            let wanted = || wanted.fields().iter().chain(filter.iter().flat_map(Filter::columns));
            let is_wanted =
                |at: usize| wanted().any(|field| field.name() == schema.stored[at].name());
            columns.retain(|at| {
                is_wanted(*at) || schema.key.contains(at) || engine.sequence.contains(at)
            });
        }
        Arc::new(Self {
            schema: schema.clone(),
            engine: engine.clone(),
            columns,
            runs,
            purpose,
            superseded: Mutex::default(),
        })
    }

    fn marks_positions(&self) -> bool {
        matches!(self.purpose, Purpose::Compact { duty: Duty::Lookup, .. })
            && self.schema.has_vectors()
    }

    /// The columns to read.
    pub fn input(&self) -> SchemaRef {
        let all = if matches!(self.purpose, Purpose::Scan(..)) {
            self.schema.columns.fields()
        } else {
            &self.schema.stored
        };
        let places = [("file", Self::FILE_ID), ("position", Self::POSITION_ID)]
            .into_iter()
            .filter(|_| self.marks_positions());
        let places = places
            .map(|(name, id)| Arc::new(with_field_id(Field::new(name, DataType::Int64, true), id)));
        let fields =
            self.columns.iter().map(|at| all[*at].clone()).chain(record_fields()).chain(places);
        Arc::new(Schema::new(fields.collect::<Vec<_>>()))
    }

    fn places(&self, columns: &[usize]) -> Vec<usize> {
        columns.iter().map(|column| self.columns.partition_point(|read| read < column)).collect()
    }

    pub fn merge(self: &Arc<Self>) -> Merge {
        let schema = &self.schema;
        // The rows of a write are of many partitions.
        let partition = schema.partition.iter().filter(|_| matches!(self.purpose, Purpose::Write));
        Merge::new(
            self.places(&Vec::from_iter(partition.chain(&schema.key).copied())),
            self.clone(),
        )
    }

    /// Whether it has a second output, for the changelog.
    pub fn has_changelog(&self) -> bool {
        match self.purpose {
            Purpose::Write => self.engine.producer == Producer::Input,
            Purpose::Compact { duty: Duty::Lookup, .. } => self.engine.producer == Producer::Lookup,
            Purpose::Compact { duty: Duty::Full(_), .. } => true,
            _ => false,
        }
    }

    /// A lone record stays as it is, whatever its kind.
    fn merged(
        &self,
        records: &Records<'_>,
        rows: &[u32],
        role: impl Fn(&u32) -> RunRole,
    ) -> Result<Option<Made>> {
        match rows {
            [only] => Ok(Some(records.record(*only))),
            _ if self.engine.is_lookup && self.engine.kind != Kind::FirstRow => {
                let newest =
                    rows.iter().filter(|row| role(row).level > 0).min_by_key(|row| role(row).level);
                let counted =
                    rows.iter().filter(|row| role(row).level == 0 || Some(*row) == newest);
                self.engine.fold(records, &counted.copied().collect::<Vec<_>>())
            }
            _ => self.engine.fold(records, rows),
        }
    }

    /// Merges the records of level 0 with the newest row above it.
    fn look_up(
        &self,
        records: &Records<'_>,
        rows: &[u32],
        role: impl Fn(&u32) -> RunRole,
        results: &mut Results,
    ) -> Result<Option<Made>> {
        let before = rows
            .iter()
            .filter(|row| role(row).level > 0)
            .min_by_key(|row| role(row).level)
            .copied();
        let is_elsewhere = before.is_some_and(|row| role(&row).is_reference);
        let is_new = rows.iter().any(|row| role(row).level == 0);
        if is_elsewhere && (!is_new || self.engine.kind == Kind::FirstRow) {
            return Ok(None);
        }
        if !is_new {
            return Ok(before.map(|row| records.record(row)));
        }
        results.superseded.extend(before.filter(|_| is_elsewhere));
        let counted: Vec<_> = rows
            .iter()
            .copied()
            .filter(|row| role(row).level == 0 || Some(*row) == before)
            .collect();
        let after = self.engine.fold(records, &counted)?;
        match (&after, self.engine.kind) {
            (Some(first), Kind::FirstRow) => {
                results.changelog.extend(before.is_none().then(|| first.clone()))
            }
            (Some(after), _) => self.log_change(records, before, after, results)?,
            (None, _) => {}
        }
        Ok(after)
    }

    fn log_change(
        &self,
        records: &Records<'_>,
        before: Option<u32>,
        after: &Made,
        results: &mut Results,
    ) -> Result<()> {
        let old = |row, kind| Made { kind, ..records.record(row) };
        let new = |kind| Made { kind, ..after.clone() };
        match (
            before.filter(|row| !is_retraction(records.kinds[*row as usize])),
            is_retraction(after.kind),
        ) {
            _ if !self.has_changelog() => {}
            (None, true) => {}
            (None, false) => results.changelog.push(new(INSERT)),
            (Some(before), true) => results.changelog.push(old(before, DELETE)),
            (Some(before), false) => match &self.engine.compared {
                Some(columns) if records.is_same(columns, before, after)? => {}
                _ => results.changelog.extend([old(before, UPDATE_BEFORE), new(UPDATE_AFTER)]),
            },
        }
        Ok(())
    }

    /// The order of a key's records. With a stable sort, of two that are alike the newer run's wins.
    fn by_age(&self, records: &Records<'_>) -> Result<impl Fn(&u32, &u32) -> Ordering> {
        let fields = self.places(&self.engine.sequence).into_iter();
        let fields = fields
            .map(|at| Ok((records.batch.column(at), records.comparator(at)?)))
            .collect::<Result<Vec<_>>>()?;
        Ok(move |a: &u32, b: &u32| {
            let (a, b) = (*a as usize, *b as usize);
            let mut by_fields =
                fields.iter().map(|(values, compare)| match self.engine.is_descending {
                    true if values.is_valid(a) && values.is_valid(b) => compare(b, a),
                    _ => compare(a, b),
                });
            let rest = |row: usize| (records.sequences[row], !is_retraction(records.kinds[row]));
            by_fields.find(|order| order.is_ne()).unwrap_or_else(|| rest(a).cmp(&rest(b)))
        })
    }

    /// Notes where superseded `rows` lie.
    fn mark(&self, records: &Records<'_>, rows: &[u32]) {
        let [files, positions] = [2, 3]
            .map(|after| records.batch.column(records.width + after).as_primitive::<Int64Type>());
        let mut superseded = self.superseded.lock();
        for row in rows.iter().map(|row| *row as usize) {
            superseded.entry(files.value(row)).or_default().insert(positions.value(row) as u64);
        }
    }

    fn file_batch(&self, records: &Records<'_>, made: &[Made]) -> Result<RecordBatch> {
        let mut values = records.gather(made)?;
        let record = values.split_off(records.width);
        let keys = self.schema.key.iter().map(|at| values[*at].clone());
        Ok(RecordBatch::try_new(
            self.schema.file_schema(true),
            [keys.collect(), record, values].concat(),
        )?)
    }

    fn scan_batch(
        &self,
        records: &Records<'_>,
        made: &[Made],
        wanted: &SchemaRef,
        filter: Option<&Filter>,
    ) -> Result<RecordBatch> {
        let mut batch = RecordBatch::try_new(records.batch.schema(), records.gather(made)?)?;
        if let Some(filter) = filter {
            batch = arrow_select::filter::filter_record_batch(&batch, &filter.evaluate(&batch)?)?;
        }
        let columns =
            wanted.fields().iter().filter_map(|field| batch.column_by_name(field.name()).cloned());
        let options = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
        Ok(RecordBatch::try_new_with_options(wanted.clone(), columns.collect(), &options)?)
    }
}

impl Combine for Combiner {
    fn combine(&self, groups: KeyGroups) -> Result<Vec<RecordBatch>> {
        let KeyGroups { rows: batch, runs, mut order, ends, .. } = groups;
        let records = Records::new(&batch, self.columns.len());
        let mut results = Results::default();
        let mut start = 0;
        let by_age = self.by_age(&records)?;
        let role = |row: &u32| {
            *self
                .runs
                .get(runs[*row as usize] as usize)
                .unwrap_or(&RunRole { level: 0, is_reference: false })
        };
        let (duty, drops_retractions) = match self.purpose {
            Purpose::Compact { duty, drops_retractions } => (duty, drops_retractions),
            _ => (Duty::None, matches!(self.purpose, Purpose::Scan(..))),
        };
        let logs_input = matches!(self.purpose, Purpose::Write) && self.has_changelog();
        results.rows.reserve(ends.len());
        for end in ends {
            let rows = &mut order[std::mem::replace(&mut start, end as usize)..end as usize];
            if rows.len() > 1 {
                rows.sort_by(&by_age);
            }
            let made = match duty {
                Duty::Lookup => self.look_up(&records, rows, role, &mut results)?,
                _ => self.merged(&records, rows, role)?,
            };
            if let (Duty::Full(top), Some(after)) = (duty, &made) {
                let before = rows.iter().find(|row| role(row).level == top).copied();
                if before.is_none() || rows.len() > 1 {
                    self.log_change(&records, before, after, &mut results)?;
                }
            }
            if logs_input {
                results.changelog.extend(rows.iter().map(|row| records.record(*row)));
            }
            results
                .rows
                .extend(made.filter(|made| !drops_retractions || !is_retraction(made.kind)));
        }
        if self.marks_positions() {
            self.mark(&records, &results.superseded);
        }
        if let Purpose::Scan(wanted, filter) = &self.purpose {
            return Ok(vec![self.scan_batch(&records, &results.rows, wanted, filter.as_ref())?]);
        }
        let changelog = self.has_changelog().then_some(&results.changelog);
        [&results.rows]
            .into_iter()
            .chain(changelog)
            .map(|made| self.file_batch(&records, made))
            .collect()
    }
}
