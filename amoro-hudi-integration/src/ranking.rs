//! Which of two records with one key wins.

use std::sync::Arc;

use amoro_api::{Error, Result};
use amoro_optimizer::Scalar;
use amoro_optimizer::fields::{field_id, values_of};
use amoro_optimizer::overlay::{Changes, Keying, Keys};
use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, BinaryArray, BooleanArray, RecordBatch, StringArray};
use arrow_row::{RowConverter, SortField};
use arrow_schema::{DataType, FieldRef, Schema, SchemaRef};

use crate::config::Config;
use crate::log::Delete;
use crate::schema::{KEY, TableSchema};
use crate::settings::{self, LOG_ORDER};
use crate::state::State;
use crate::support::refusal;

pub(crate) const PAYLOAD: &str = "hoodie.compaction.payload.class";
pub(crate) const MODE: &str = "hoodie.record.merge.mode";
pub(crate) const STRATEGY: &str = "hoodie.record.merge.strategy.id";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum MergeMode {
    /// The later write wins.
    CommitTime,
    /// The greater ordering value wins.
    EventTime,
}

impl MergeMode {
    /// Its name, its payload class and its strategy id.
    pub fn spellings(self) -> [&'static str; 3] {
        match self {
            Self::CommitTime => [
                "COMMIT_TIME_ORDERING",
                "org.apache.hudi.common.model.OverwriteWithLatestAvroPayload",
                "ce9acb64-bde0-424c-9b91-f6ebba25356d",
            ],
            Self::EventTime => [
                "EVENT_TIME_ORDERING",
                "org.apache.hudi.common.model.DefaultHoodieRecordPayload",
                "eeb8d96f-b1e4-49fd-bbf8-28ac514178e5",
            ],
        }
    }

    /// Refuses all that takes Java code to merge.
    pub fn of(config: &Config) -> Result<Self> {
        let custom = |key: &str| {
            refusal(format!("a merge of its own ({key} = {})", config.get(key).unwrap_or_default()))
        };
        let said_by = |key: &str, spelling: usize| match config.get(key) {
            None => Ok(None),
            Some("org.apache.hudi.common.model.EventTimeAvroPayload") => Ok(Some(Self::EventTime)),
            Some(text) => [Self::CommitTime, Self::EventTime]
                .into_iter()
                .find(|mode| mode.spellings()[spelling] == text)
                .map(Some)
                .ok_or_else(|| custom(key)),
        };
        let payload = said_by(PAYLOAD, 1)?;
        let mode = said_by(MODE, 0)?;
        let strategy = said_by(STRATEGY, 2)?;
        said_by("hoodie.table.legacy.payload.class", 1)?;
        said_by("hoodie.compaction.record.merger.strategy", 2)?;
        let is_custom = |key: &&String| {
            key.starts_with("hoodie.record.merge.property.")
                || key.starts_with("hoodie.payload.delete.")
                || (*key == "hoodie.table.partial.update.mode" && !config.is(key, "none"))
        };
        if let Some(key) =
            config.properties.keys().filter(|key| config.get(key).is_some()).find(is_custom)
        {
            return Err(custom(key));
        }
        let said = if config.has_completion_times() {
            strategy.or(mode).or(payload)
        } else {
            payload.or(mode)
        };
        Ok(said.unwrap_or(if config.ordering_fields().is_empty() {
            Self::CommitTime
        } else {
            Self::EventTime
        }))
    }
}

/// Finds the keys and ranks of records.
pub(crate) struct Ranking {
    key: FieldRef,
    /// Each after the top-level column that holds it. Empty if no record is ranked.
    ordering: Vec<(FieldRef, FieldRef)>,
    ranks_base: bool,
    delete_mark: Option<FieldRef>,
    /// Hudi's releases disagree on this table's logs where they are out of order.
    pub is_disputed: bool,
}

impl Ranking {
    pub fn new(state: &State, schema: &TableSchema) -> Result<Arc<Self>> {
        let config = &state.config;
        let log_order = settings::choice(&state.settings, &LOG_ORDER)?;
        let ranks_base = MergeMode::of(config)? == MergeMode::EventTime;
        // Before 1.0, this payload ranked log records among themselves, though not against the base.
        let ranks_logs = ranks_base || (!config.has_completion_times() && log_order != "written");
        let names = config.ordering_fields().into_iter().filter(|_| ranks_logs);
        let ordering: Vec<_> = names.filter_map(|name| schema.find(&name)).collect();
        if let Some((_, nested)) = ordering.iter().find(|(_, leaf)| leaf.data_type().is_nested()) {
            return Err(refusal(format!("the nested ordering field `{}`", nested.name())));
        }
        let delete_mark = schema.find("_hoodie_is_deleted").map(|(field, _)| field);
        Ok(Arc::new(Self {
            key: schema.file.schema.fields()[KEY].clone(),
            is_disputed: !ranks_base && !ordering.is_empty() && log_order == "refuse",
            ordering,
            ranks_base,
            delete_mark: delete_mark.filter(|field| *field.data_type() == DataType::Boolean),
        }))
    }

    /// `wanted`, and then what else it takes to merge changes.
    pub fn with_own_columns(&self, wanted: &[FieldRef]) -> SchemaRef {
        let own = [&self.key]
            .into_iter()
            .chain(self.ordering.iter().map(|(top, _)| top))
            .chain(&self.delete_mark);
        distinct(wanted.iter().chain(own))
    }

    fn encode(columns: &[ArrayRef]) -> Result<BinaryArray> {
        let converter = RowConverter::new(
            columns.iter().map(|column| SortField::new(column.data_type().clone())).collect(),
        )?;
        let (offsets, values, _) =
            converter.convert_columns(columns)?.try_into_binary()?.into_parts();
        // A record with no ordering value has no rank.
        Ok(BinaryArray::new(
            offsets,
            values,
            columns[0].nulls().cloned().filter(|_| columns.len() == 1),
        ))
    }

    fn ranks(&self, batch: &RecordBatch) -> Result<Option<BinaryArray>> {
        let columns = self
            .ordering
            .iter()
            .map(|(_, leaf)| column(batch, leaf))
            .collect::<Result<Vec<_>>>()?;
        (!columns.is_empty()).then(|| Self::encode(&columns)).transpose()
    }

    /// Hudi's readers disagree on how a null ranks.
    pub fn check_ranked(&self, batch: &RecordBatch) -> Result<()> {
        for (_, leaf) in self.ordering.iter().filter(|_| self.ranks_base) {
            if column(batch, leaf)?.null_count() > 0 {
                return Err(Error::invalid(format!(
                    "a row's ordering field `{}` is null, which Hudi does not allow",
                    leaf.name()
                )));
            }
        }
        Ok(())
    }

    fn record_keys(&self, batch: &RecordBatch) -> Result<StringArray> {
        let keys = column(batch, &self.key)?;
        match keys.null_count() {
            0 => Ok(keys.as_string().clone()),
            _ => Err(Error::corrupt(format!("some rows have no {}", self.key.name()))),
        }
    }

    /// `rows` have our [own columns](Self::with_own_columns).
    pub fn upserts(&self, rows: RecordBatch) -> Result<Changes> {
        let deletes = match &self.delete_mark {
            Some(mark) => column(&rows, mark)?
                .as_boolean()
                .iter()
                .map(|is_set| Some(is_set == Some(true)))
                .collect(),
            None => vec![false; rows.num_rows()].into(),
        };
        Ok(Changes {
            keys: Keys { keys: self.record_keys(&rows)?, ranks: self.ranks(&rows)? },
            deletes,
            rows: Some(rows),
        })
    }

    pub fn deletes(&self, deletes: &[Delete]) -> Result<Changes> {
        let keys = StringArray::from_iter_values(deletes.iter().map(|delete| &delete.key));
        let mut ranks = None;
        if let [(_, leaf)] = &self.ordering[..]
            && deletes.iter().any(|delete| delete.rank != Scalar::Null)
        {
            // As in Java, a value of another type than the column's ranks nothing.
            let typed = |delete: &Delete| match (&delete.rank, leaf.data_type()) {
                (Scalar::Decimal(value), DataType::Decimal128(_, scale)) => {
                    let factor =
                        10i128.pow((i32::from(*scale) - Delete::DECIMAL_SCALE).unsigned_abs());
                    let scaled = if i32::from(*scale) < Delete::DECIMAL_SCALE {
                        value / factor
                    } else {
                        value.saturating_mul(factor)
                    };
                    Scalar::Decimal(scaled).to_array(leaf.data_type(), 1)
                }
                (value, data_type) => {
                    value.to_array(data_type, 1).or_else(|_| Scalar::Null.to_array(data_type, 1))
                }
            };
            let values = deletes.iter().map(typed).collect::<Result<Vec<_>>>()?;
            ranks = Some(Self::encode(&[arrow_select::concat::concat(&Vec::from_iter(
                values.iter().map(AsRef::as_ref),
            ))?])?);
        }
        Ok(Changes {
            keys: Keys { keys, ranks },
            deletes: BooleanArray::from(vec![true; deletes.len()]),
            rows: None,
        })
    }
}

fn column(batch: &RecordBatch, field: &FieldRef) -> Result<ArrayRef> {
    let values =
        field_id(field).and_then(|id| values_of(batch.schema().fields(), batch.columns(), id));
    values.ok_or_else(|| Error::internal(format!("`{}` was not read", field.name())))
}

fn distinct<'a>(fields: impl Iterator<Item = &'a FieldRef>) -> SchemaRef {
    let mut seen = std::collections::HashSet::new();
    Arc::new(Schema::new(Vec::from_iter(fields.filter(|field| seen.insert(field.name())).cloned())))
}

impl Keying for Ranking {
    fn columns(&self) -> SchemaRef {
        distinct(
            [&self.key]
                .into_iter()
                .chain(self.ordering.iter().filter(|_| self.ranks_base).map(|(top, _)| top)),
        )
    }

    fn keys(&self, batch: &RecordBatch) -> Result<Keys> {
        Ok(Keys {
            keys: self.record_keys(batch)?,
            ranks: if self.ranks_base { self.ranks(batch)? } else { None },
        })
    }
}
