//! A file that we wrote, and its entry in a manifest.

use std::collections::BTreeMap;

use amoro_api::{FileKind, Result};
use amoro_optimizer::avro::Encoder;
use amoro_optimizer::fields::field_id;
use amoro_optimizer::{Scalar, WrittenFile};
use arrow_schema::{DataType, SchemaRef};
use serde::{Deserialize, Serialize};

use super::Vector;
use super::layout::EntryLayout;
use crate::schema::all_fields;
use crate::settings::MetricsMode;
use crate::values;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct NewFile {
    pub kind: FileKind,
    pub path: String,
    pub spec_id: i32,
    pub partition: Vec<Scalar>,
    pub records: u64,
    pub bytes: u64,
    pub equality_ids: Vec<i32>,
    pub referenced_data_file: Option<String>,
    pub vector: Option<Box<Vector>>,
    #[serde(default)]
    pub is_orc: bool,
    /// 0 for no order.
    sort_order_id: i32,
    split_offsets: Vec<u64>,
    columns: BTreeMap<i32, Metrics>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
struct Metrics {
    bytes: Option<u64>,
    values: Option<u64>,
    nulls: Option<u64>,
    nans: Option<u64>,
    lower: Option<Vec<u8>>,
    upper: Option<Vec<u8>>,
}

impl NewFile {
    /// Keeps of the file's metrics what `modes` allow.
    pub fn new(
        kind: FileKind,
        path: String,
        spec_id: i32,
        file: WrittenFile,
        schema: &SchemaRef,
        modes: &BTreeMap<i32, MetricsMode>,
    ) -> Self {
        let mut columns = BTreeMap::new();
        for (_, field) in all_fields(schema.fields()) {
            let Some((id, found)) =
                field_id(&field).and_then(|id| Some((id, file.columns.get(&id)?)))
            else {
                continue;
            };
            let mode = modes.get(&id).copied().unwrap_or(MetricsMode::Full);
            let mut metrics = Metrics {
                bytes: Some(found.bytes).filter(|_| mode != MetricsMode::None),
                ..Metrics::default()
            };
            // Counts inside a list or a map say nothing about rows, and mislead readers that prune.
            if mode != MetricsMode::None && !found.repeated {
                metrics.values = Some(found.values);
                metrics.nulls = Some(found.nulls);
                metrics.nans = found.nans;
                let (lower, upper) = match (found.bounds.clone(), mode, field.data_type()) {
                    (None, ..) | (_, MetricsMode::Counts, _) => (None, None),
                    (
                        Some((lower, upper)),
                        MetricsMode::Truncate(length),
                        DataType::Utf8 | DataType::Binary,
                    ) => (
                        Some(lower.shortened_down(length as usize)),
                        upper.shortened_up(length as usize),
                    ),
                    (Some((lower, upper)), ..) => (Some(lower), Some(upper)),
                };
                [metrics.lower, metrics.upper] =
                    [lower, upper].map(|bound| Some(values::to_bytes(&bound?, field.data_type())));
            }
            columns.insert(id, metrics);
        }
        Self {
            kind,
            path,
            spec_id,
            partition: file.partition,
            records: file.records,
            bytes: file.bytes,
            equality_ids: Vec::new(),
            referenced_data_file: None,
            vector: None,
            is_orc: false,
            sort_order_id: 0,
            split_offsets: file.row_group_offsets,
            columns,
        }
    }

    /// A deletion vector that takes `rows` from its data file.
    pub fn of_vector(
        path: String,
        bytes: u64,
        vector: Box<Vector>,
        rows: u64,
        spec_id: i32,
        partition: Vec<Scalar>,
    ) -> Self {
        Self {
            kind: FileKind::PositionDeletes,
            path,
            spec_id,
            partition,
            records: rows,
            bytes,
            equality_ids: Vec::new(),
            referenced_data_file: Some(vector.data_file.clone()),
            vector: Some(vector),
            is_orc: false,
            sort_order_id: 0,
            split_offsets: Vec::new(),
            columns: BTreeMap::new(),
        }
    }

    pub fn in_order(self, sort_order_id: i32) -> Self {
        Self { sort_order_id, ..self }
    }

    pub(super) fn encode(&self, layout: &EntryLayout, out: &mut Encoder) -> Result<()> {
        fn list<T: Copy>(out: &mut Encoder, items: &[T], number: fn(T) -> i64) {
            out.optional(Some(items).filter(|items| !items.is_empty()), |out, items| {
                out.array(items, |out, item| out.long(number(*item)))
            });
        }
        let count = |out: &mut Encoder, count: u64| out.long(count as i64);
        let range = self.vector.as_ref().map(|vector| &vector.range);
        for field in layout.fields.iter() {
            match field.id {
                134 => out.long(match self.kind {
                    FileKind::Data => 0,
                    FileKind::PositionDeletes => 1,
                    _ => 2,
                }),
                100 => out.bytes(&self.path),
                101 if self.is_orc => out.bytes("ORC"),
                101 => out.bytes(if range.is_some() { "PUFFIN" } else { "PARQUET" }),
                102 => layout.put_partition(out, &self.partition)?,
                103 => count(out, self.records),
                104 => count(out, self.bytes),
                105 => count(out, 64 << 20),
                108 => self.put_map(out, |metrics| metrics.bytes, count),
                109 => self.put_map(out, |metrics| metrics.values, count),
                110 => self.put_map(out, |metrics| metrics.nulls, count),
                137 => self.put_map(out, |metrics| metrics.nans, count),
                125 => self.put_map(out, |metrics| metrics.lower.clone(), Encoder::bytes),
                128 => self.put_map(out, |metrics| metrics.upper.clone(), Encoder::bytes),
                132 => list(out, &self.split_offsets, |offset| offset as i64),
                135 => list(out, &self.equality_ids, i64::from),
                // Position deletes have an order of their own and record none.
                140 => out.optional(
                    (self.kind != FileKind::PositionDeletes).then_some(self.sort_order_id),
                    Encoder::long,
                ),
                143 => out.optional(self.referenced_data_file.as_ref(), Encoder::bytes),
                144 => out.optional(range.map(|range| range.start), count),
                145 => out.optional(range.map(|range| range.end - range.start), count),
                _ => out.optional(None::<i64>, Encoder::long),
            }
        }
        Ok(())
    }

    fn put_map<T>(
        &self,
        out: &mut Encoder,
        get: impl Fn(&Metrics) -> Option<T>,
        put: impl Fn(&mut Encoder, T),
    ) {
        let pairs = self.columns.iter().filter_map(|(id, metrics)| Some((*id, get(metrics)?)));
        out.optional(Some(pairs), |out, pairs| {
            out.array(pairs, |out, (id, value)| {
                out.long(id);
                put(out, value);
            });
        });
    }
}
