//! Paimon's merge engines: what the records of one key make.

mod aggregate;
mod combine;
mod fold;
mod rows;

use amoro_api::{Error, Result};

pub(crate) use combine::{Combiner, Duty, Purpose, RunRole};

use crate::schema::TableSchema;
use crate::support::refusal;
use aggregate::{Aggregator, Function};

pub(crate) const INSERT: i8 = 0;
const UPDATE_BEFORE: i8 = 1;
const UPDATE_AFTER: i8 = 2;
pub(crate) const DELETE: i8 = 3;

pub(crate) fn is_retraction(kind: i8) -> bool {
    kind == UPDATE_BEFORE || kind == DELETE
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    Deduplicate,
    FirstRow,
    PartialUpdate,
    Aggregation,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Producer {
    None,
    Input,
    Lookup,
    FullCompaction,
}

/// Columns that are updated together, when their sequence is not older than the one held.
#[derive(Debug, Clone)]
struct SequenceGroup {
    sequence: Vec<usize>,
    columns: Vec<usize>,
    removes_record: bool,
}

/// A keyed table's rules. Columns are places in its schema.
#[derive(Debug, Clone)]
pub(crate) struct Engine {
    pub kind: Kind,
    pub producer: Producer,
    pub sequence: Vec<usize>,
    is_descending: bool,
    pub ignores_deletes: bool,
    pub removes_on_delete: bool,
    /// Rows above level 0 are then whole results, of which only the newest counts.
    pub is_lookup: bool,
    /// The columns that must differ for an update to reach the changelog; `None` if all updates do.
    compared: Option<Vec<usize>>,
    groups: Vec<SequenceGroup>,
    /// For each column.
    aggregators: Vec<Option<Aggregator>>,
}

const KINDS: [(&str, Kind); 4] = [
    ("deduplicate", Kind::Deduplicate),
    ("first-row", Kind::FirstRow),
    ("partial-update", Kind::PartialUpdate),
    ("aggregation", Kind::Aggregation),
];
const PRODUCERS: [(&str, Producer); 4] = [
    ("none", Producer::None),
    ("input", Producer::Input),
    ("lookup", Producer::Lookup),
    ("full-compaction", Producer::FullCompaction),
];

/// The first is the default.
fn choice<T: Copy>(schema: &TableSchema, key: &str, choices: &[(&str, T)]) -> Result<T> {
    let Some(value) = schema.option(key) else { return Ok(choices[0].1) };
    let found = choices.iter().find(|(name, _)| value.eq_ignore_ascii_case(name));
    found.map(|(_, chosen)| *chosen).ok_or_else(|| refusal(format!("{key} = {value}")))
}

impl Engine {
    pub fn new(schema: &TableSchema) -> Result<Self> {
        use Kind::*;
        let kind = choice(schema, "merge-engine", &KINDS)?;
        let producer = choice(schema, "changelog-producer", &PRODUCERS)?;
        let sequence = schema.listed("sequence.field")?;
        if schema.has_vectors() && (kind == FirstRow || producer == Producer::FullCompaction) {
            return Err(refusal(
                "deletion-vectors.enabled beside the first-row engine or a full-compaction changelog",
            ));
        }
        if kind == FirstRow && (!sequence.is_empty() || producer == Producer::FullCompaction) {
            return Err(refusal(
                "the first-row engine beside sequence.field or a full-compaction changelog",
            ));
        }
        let ignored = schema.listed("changelog-producer.row-deduplicate-ignore-fields")?;
        let ignore_keys = [
            "ignore-delete",
            "first-row.ignore-delete",
            "deduplicate.ignore-delete",
            "partial-update.ignore-delete",
        ];
        let mut engine = Self {
            kind,
            producer,
            sequence,
            is_descending: choice(
                schema,
                "sequence.field.sort-order",
                &[("ascending", false), ("descending", true)],
            )?,
            ignores_deletes: ignore_keys
                .into_iter()
                .find(|key| schema.option(key).is_some())
                .is_some_and(|key| schema.flag(key)),
            removes_on_delete: (kind == PartialUpdate
                && schema.flag("partial-update.remove-record-on-delete"))
                || (kind == Aggregation && schema.flag("aggregation.remove-record-on-delete")),
            is_lookup: kind == FirstRow
                || producer == Producer::Lookup
                || schema.has_vectors()
                || schema.flag("force-lookup"),
            compared: schema.flag("changelog-producer.row-deduplicate").then(|| {
                (0..schema.stored.len()).filter(|column| !ignored.contains(column)).collect()
            }),
            groups: if kind == PartialUpdate { sequence_groups(schema)? } else { Vec::new() },
            aggregators: Vec::new(),
        };
        if engine.removes_on_delete && !engine.groups.is_empty() {
            return Err(refusal("partial-update.remove-record-on-delete beside a sequence-group"));
        }
        if engine.folds() && engine.is_lookup && producer == Producer::FullCompaction {
            return Err(refusal("force-lookup beside a full-compaction changelog"));
        }
        if engine.folds() {
            engine.aggregators = (0..schema.stored.len())
                .map(|column| engine.aggregator(schema, column))
                .collect::<Result<_>>()?;
        }
        Ok(engine)
    }

    /// `None` for a table with no key.
    pub fn of(schema: &TableSchema) -> Result<Option<Self>> {
        schema.is_keyed().then(|| Self::new(schema)).transpose()
    }

    /// Whether a write is meant to show only once it is compacted.
    pub fn shows_compacted_only(&self, schema: &TableSchema) -> bool {
        self.kind == Kind::FirstRow || schema.has_vectors()
    }

    /// Whether a result can be more than one of its records.
    pub fn folds(&self) -> bool {
        matches!(self.kind, Kind::PartialUpdate | Kind::Aggregation)
    }

    /// Whether merging the newer runs first gives the same rows as merging all at once.
    pub fn merges_in_parts(&self, has_retractions: bool) -> bool {
        let aggregators = || self.aggregators.iter().flatten();
        let is_ordered_by_group =
            !self.groups.is_empty() && aggregators().any(|one| one.function != Function::Key);
        let is_fragile = has_retractions
            || !self.sequence.is_empty()
            || is_ordered_by_group
            || aggregators().any(Aggregator::rounds);
        self.is_lookup || !self.folds() || !is_fragile
    }

    fn aggregator(&self, schema: &TableSchema, column: usize) -> Result<Option<Aggregator>> {
        let key = format!("fields.{}.aggregate-function", schema.stored[column].name());
        let named = schema.option(&key).or(schema.option("fields.default-aggregate-function"));
        let is_grouped = self.groups.iter().any(|group| group.columns.contains(&column));
        let name = match self.kind {
            Kind::Aggregation if self.sequence.contains(&column) => Some("last_value"),
            _ if self.groups.iter().any(|group| group.sequence.contains(&column)) => None,
            _ if schema.primary_key.contains(&column) => Some("primary-key"),
            Kind::Aggregation => named.or(Some("last_non_null_value")),
            _ if is_grouped || named.is_none_or(|name| name == "last_non_null_value") => named,
            _ => return Err(refusal(format!("{key} outside any sequence-group"))),
        };
        name.map(|name| Aggregator::new(name, schema, column)).transpose()
    }
}

fn sequence_groups(schema: &TableSchema) -> Result<Vec<SequenceGroup>> {
    let removing = schema.listed("partial-update.remove-record-on-sequence-group")?;
    let mut groups = Vec::new();
    let mut taken = schema.primary_key.clone();
    for (key, value) in &schema.options {
        let Some(names) =
            key.strip_prefix("fields.").and_then(|rest| rest.strip_suffix(".sequence-group"))
        else {
            continue;
        };
        let sequence = schema.places(key, names)?;
        let mut columns = schema.places(key, value)?;
        columns.retain(|column| !sequence.contains(column));
        for column in sequence.iter().chain(&columns) {
            if taken.contains(column) {
                return Err(Error::unsupported(format!(
                    "{key} names `{}`, which is in the key or in another group",
                    schema.stored[*column].name()
                )));
            }
            taken.push(*column);
        }
        groups.push(SequenceGroup {
            removes_record: sequence.iter().any(|column| removing.contains(column)),
            sequence,
            columns,
        });
    }
    Ok(groups)
}
