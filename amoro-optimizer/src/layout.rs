//! How a schema is laid out in the Parquet files that we write.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use amoro_api::{Error, Property, Result, Settings};
use arrow_schema::{DataType, Field, SchemaRef, TimeUnit};
use parquet::basic::{ConvertedType, LogicalType, Repetition, TimeUnit as Unit, Type as Physical};
use parquet::schema::types::{
    ColumnDescPtr, ColumnDescriptor, SchemaDescPtr, SchemaDescriptor, Type,
};
use serde::{Deserialize, Serialize};

use crate::encode::fixed_width_decimal;
use crate::fields::{decimal_bytes, field_id, is_int96, is_uuid};
use crate::page::decode::can_decode;
use crate::read::RowGroup;
use crate::{Codec, Scalar};

/// How to write Parquet files.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct ParquetOptions {
    /// The codec and its level.
    pub codec: Codec,
    /// The size at which a new file starts.
    pub file_bytes: u64,
    /// The compressed size at which a new row group starts.
    pub row_group_bytes: u64,
    /// The uncompressed size at which a new page starts.
    pub page_bytes: u64,
    /// The rows after which a new page starts.
    pub page_rows: u64,
    /// The size at which a column gives up its dictionary; 0 for no dictionaries.
    pub dictionary_bytes: u64,
    /// Bloom filters, by field id.
    pub bloom_filters: BTreeMap<i32, BloomFilter>,
    /// Row groups of at least this size are copied when nothing in them changes; `None` is never.
    pub copy_from_bytes: Option<u64>,
    /// Row groups of over a quarter more than this are not copied.
    pub copy_up_to_bytes: u64,
    /// Keeps all rows in their order, even where that leaves a small row group before a copied one.
    pub keep_order: bool,
    /// Whether footers record field ids. They would mislead in a format that goes by names.
    pub field_ids: bool,
    /// Keys and values for every footer.
    pub footer: amoro_api::Properties,
}

impl Default for ParquetOptions {
    fn default() -> Self {
        Self {
            codec: Codec::Zstd(3),
            file_bytes: 128 << 20,
            row_group_bytes: 32 << 20,
            page_bytes: 1 << 20,
            page_rows: 80_000,
            dictionary_bytes: 2 << 20,
            bloom_filters: BTreeMap::new(),
            copy_from_bytes: Some(8 << 20),
            copy_up_to_bytes: 128 << 20,
            keep_order: false,
            field_ids: true,
            footer: BTreeMap::new(),
        }
    }
}

impl ParquetOptions {
    /// Takes the size of row groups from `property`. Larger ones are split only if it is set.
    pub fn size_row_groups(&mut self, settings: &Settings, property: &Property) -> Result<()> {
        self.row_group_bytes = settings.size(property)?;
        if settings.is_set(property) {
            self.copy_up_to_bytes = self.row_group_bytes;
        }
        Ok(())
    }
}

/// A column's bloom filter, which is shrunk for as long as it keeps its rate.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct BloomFilter {
    /// The most that it takes in each row group.
    pub max_bytes: u64,
    /// The share of absent values that it may claim.
    pub false_positive_rate: f64,
}

#[derive(Debug)]
pub(crate) struct Layout {
    schema: SchemaRef,
    parquet: SchemaDescPtr,
    leaves: Vec<Leaf>,
    options: ParquetOptions,
}

#[derive(Debug, Clone)]
pub(crate) struct Leaf {
    pub column: ColumnDescPtr,
    pub field_id: i32,
    pub bloom: Option<BloomFilter>,
}

impl Leaf {
    /// A plain-encoded value; `None` if it is not one of this column.
    pub fn scalar(&self, bytes: &[u8]) -> Option<Scalar> {
        let kind = self.column.converted_type();
        let whole = |value: i64| {
            if kind == ConvertedType::DECIMAL {
                Scalar::Decimal(value.into())
            } else {
                Scalar::Integer(value)
            }
        };
        Some(match (self.column.physical_type(), kind) {
            (Physical::INT96, _) => return None,
            (Physical::BOOLEAN, _) => Scalar::Boolean(*bytes.first()? != 0),
            (Physical::INT32, _) => whole(i32::from_le_bytes(bytes.try_into().ok()?).into()),
            (Physical::INT64, _) => whole(i64::from_le_bytes(bytes.try_into().ok()?)),
            (Physical::FLOAT, _) => Scalar::float(f32::from_le_bytes(bytes.try_into().ok()?)),
            (Physical::DOUBLE, _) => Scalar::float(f64::from_le_bytes(bytes.try_into().ok()?)),
            (_, ConvertedType::DECIMAL) => Scalar::decimal_from_bytes(bytes)?,
            (_, ConvertedType::UTF8) => Scalar::Text(std::str::from_utf8(bytes).ok()?.into()),
            _ => Scalar::Bytes(bytes.into()),
        })
    }
}

impl Layout {
    pub fn new(schema: SchemaRef, options: ParquetOptions) -> Result<Arc<Self>> {
        let columns = schema.fields().iter().map(|field| parquet_type(field, field.name()));
        let root =
            Type::group_type_builder("table").with_fields(columns.collect::<Result<_>>()?).build();
        let parquet = Arc::new(SchemaDescriptor::new(Arc::new(root.map_err(unwritable)?)));
        if parquet.num_columns() == 0 {
            return Err(Error::unsupported("a table with no columns cannot be written"));
        }
        let leaf = |column: &ColumnDescPtr| {
            let field_id = column.self_type().get_basic_info().id();
            let bloom = options.bloom_filters.get(&field_id).copied();
            Leaf {
                column: column.clone(),
                field_id,
                bloom: bloom.filter(|_| column.physical_type() != Physical::BOOLEAN),
            }
        };
        let leaves = parquet.columns().iter().map(leaf).collect();
        Ok(Arc::new(Self { schema, parquet, leaves, options }))
    }

    pub fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    pub fn parquet(&self) -> &SchemaDescPtr {
        &self.parquet
    }

    /// The schema as a footer records it.
    pub fn recorded(&self) -> Result<SchemaDescPtr> {
        if self.options.field_ids {
            return Ok(self.parquet.clone());
        }
        let root = without_ids(self.parquet.root_schema()).map_err(unwritable)?;
        Ok(Arc::new(SchemaDescriptor::new(root)))
    }

    pub fn leaves(&self) -> &[Leaf] {
        &self.leaves
    }

    pub fn options(&self) -> &ParquetOptions {
        &self.options
    }

    /// The leaves of a top-level column.
    pub fn leaves_of(&self, column: usize) -> Range<usize> {
        leaves_of(&self.parquet, column)
    }

    /// For each leaf of a top-level column, the leaf of `group` whose pages hold the same values
    /// at the same levels. `None` means that the column must be converted through Arrow.
    pub fn stored_leaves(&self, column: usize, group: &RowGroup) -> Option<Vec<usize>> {
        let stored = group.metadata().schema_descr();
        let field = self.schema.field(column);
        let root = group.root_of(field).filter(|_| !group.source().converts(field))?;
        let ours = &self.parquet.root_schema().get_fields()[column];
        let theirs = &stored.root_schema().get_fields()[root];
        let first = leaves_of(stored, root).start;
        let mut found = Vec::new();
        if ours.is_primitive()
            && theirs.is_primitive()
            && repetition(theirs) != Some(Repetition::REPEATED)
        {
            found.push(first);
        } else {
            match_leaves(ours, theirs, first, &mut found)?;
        }
        let usable = |(ours, theirs): (usize, &usize)| {
            let chunk = group.metadata().column(*theirs);
            same_values(&self.leaves[ours].column, chunk.column_descr()) && can_decode(chunk)
        };
        self.leaves_of(column).zip(&found).all(usable).then_some(found)
    }
}

pub(crate) fn leaves_of(schema: &SchemaDescriptor, root: usize) -> Range<usize> {
    let first_from = |root| {
        let (mut low, mut high) = (0, schema.num_columns());
        while low < high {
            let middle = (low + high) / 2;
            if schema.get_column_root_idx(middle) < root { low = middle + 1 } else { high = middle }
        }
        low
    };
    first_from(root)..first_from(root + 1)
}

fn repetition(node: &Type) -> Option<Repetition> {
    let info = node.get_basic_info();
    info.has_repetition().then(|| info.repetition())
}

pub(crate) fn id_of(node: &Type) -> Option<i32> {
    let info = node.get_basic_info();
    info.has_id().then(|| info.id())
}

fn without_ids(node: &Type) -> parquet::errors::Result<Arc<Type>> {
    let (info, repeats) = (node.get_basic_info(), repetition(node));
    let logical = info.logical_type_ref().cloned();
    let bare = match node {
        Type::PrimitiveType { physical_type, type_length, scale, precision, .. } => {
            Type::primitive_type_builder(info.name(), *physical_type)
                .with_repetition(info.repetition())
                .with_logical_type(logical)
                .with_length(*type_length)
                .with_precision(*precision)
                .with_scale(*scale)
                .build()
        }
        Type::GroupType { fields, .. } => {
            let fields = fields.iter().map(|field| without_ids(field)).collect::<Result<_, _>>()?;
            let group = Type::group_type_builder(info.name())
                .with_logical_type(logical)
                .with_fields(fields);
            repeats.into_iter().fold(group, |group, repeats| group.with_repetition(repeats)).build()
        }
    };
    bare.map(Arc::new)
}

fn leaf_count(node: &Type) -> usize {
    if node.is_primitive() {
        1
    } else {
        node.get_fields().iter().map(|child| leaf_count(child)).sum()
    }
}

fn match_leaves(ours: &Type, theirs: &Type, first: usize, found: &mut Vec<usize>) -> Option<()> {
    if repetition(ours) != repetition(theirs) || ours.is_primitive() != theirs.is_primitive() {
        return None;
    }
    if ours.is_primitive() {
        found.push(first);
        return Some(());
    }
    let children = theirs.get_fields();
    for child in ours.get_fields() {
        // The repeated group inside a list or a map has no id.
        let position = match id_of(child) {
            Some(id) => children.iter().position(|other| id_of(other) == Some(id))?,
            None => (children.len() == 1).then_some(0)?,
        };
        let before: usize = children[..position].iter().map(|other| leaf_count(other)).sum();
        match_leaves(child, &children[position], first + before, found)?;
    }
    Some(())
}

/// Whether the stored bytes mean the same under our type.
fn same_values(ours: &ColumnDescriptor, theirs: &ColumnDescriptor) -> bool {
    use ConvertedType::*;
    let unit =
        |column: &ColumnDescriptor| match (column.logical_type_ref(), column.converted_type()) {
            (Some(LogicalType::Timestamp { unit, .. } | LogicalType::Time { unit, .. }), _) => {
                Some(*unit)
            }
            (_, TIMESTAMP_MICROS | TIME_MICROS) => Some(Unit::MICROS),
            (_, TIMESTAMP_MILLIS | TIME_MILLIS) => Some(Unit::MILLIS),
            _ => None,
        };
    let same_width = ours.physical_type() != Physical::FIXED_LEN_BYTE_ARRAY
        || ours.type_length() == theirs.type_length();
    ours.physical_type() == theirs.physical_type()
        && same_width
        && unit(ours) == unit(theirs)
        && match (ours.converted_type(), theirs.converted_type()) {
            (DECIMAL, DECIMAL) => {
                ours.type_scale() == theirs.type_scale()
                    && ours.type_precision() >= theirs.type_precision()
            }
            (NONE, INT_8 | INT_16 | INT_32 | INT_64) => true,
            (UTF8, NONE) | (NONE, UTF8) => true,
            (ours_kind, their_kind) => ours_kind == their_kind || unit(ours).is_some(),
        }
}

fn unwritable(error: parquet::errors::ParquetError) -> Error {
    Error::unsupported("the schema cannot be written as Parquet").with_source(error)
}

fn parquet_type(field: &Field, name: &str) -> Result<Arc<Type>> {
    let id = field_id(field).ok_or_else(|| Error::internal(format!("`{name}` has no field id")))?;
    let repetition = if field.is_nullable() { Repetition::OPTIONAL } else { Repetition::REQUIRED };
    let group = |logical, fields| {
        let builder = Type::group_type_builder(name).with_repetition(repetition).with_id(Some(id));
        builder.with_logical_type(logical).with_fields(fields).build()
    };
    let repeated = |name, fields| {
        let builder = Type::group_type_builder(name).with_repetition(Repetition::REPEATED);
        builder.with_fields(fields).build().map(|node| vec![Arc::new(node)]).map_err(unwritable)
    };
    let primitive = |physical, logical| {
        Type::primitive_type_builder(name, physical)
            .with_repetition(repetition)
            .with_id(Some(id))
            .with_logical_type(logical)
    };
    let unit = |unit: &TimeUnit| match unit {
        TimeUnit::Second => {
            Err(Error::unsupported(format!("`{name}`: Parquet has no unit of seconds")))
        }
        TimeUnit::Millisecond => Ok(Unit::MILLIS),
        TimeUnit::Microsecond => Ok(Unit::MICROS),
        TimeUnit::Nanosecond => Ok(Unit::NANOS),
    };
    let node = match field.data_type() {
        DataType::Struct(members) if !members.is_empty() => group(
            None,
            members
                .iter()
                .map(|member| parquet_type(member, member.name()))
                .collect::<Result<_>>()?,
        ),
        DataType::List(element) => group(
            Some(LogicalType::List),
            repeated("list", vec![parquet_type(element, "element")?])?,
        ),
        DataType::Map(..) => {
            let pair = crate::fields::children(field).into_iter().zip(["key", "value"]);
            let pair = pair.map(|(part, name)| parquet_type(&part, name)).collect::<Result<_>>()?;
            group(Some(LogicalType::Map), repeated("key_value", pair)?)
        }
        DataType::Boolean => primitive(Physical::BOOLEAN, None).build(),
        DataType::Int8 | DataType::Int16 => {
            let bit_width = if *field.data_type() == DataType::Int8 { 8 } else { 16 };
            primitive(Physical::INT32, Some(LogicalType::Integer { bit_width, is_signed: true }))
                .build()
        }
        DataType::Time32(time) => primitive(
            Physical::INT32,
            Some(LogicalType::Time { is_adjusted_to_u_t_c: true, unit: unit(time)? }),
        )
        .build(),
        DataType::Timestamp(..) if is_int96(field) => primitive(Physical::INT96, None).build(),
        DataType::Int32 => primitive(Physical::INT32, None).build(),
        DataType::Int64 => primitive(Physical::INT64, None).build(),
        DataType::Float32 => primitive(Physical::FLOAT, None).build(),
        DataType::Float64 => primitive(Physical::DOUBLE, None).build(),
        DataType::Date32 => primitive(Physical::INT32, Some(LogicalType::Date)).build(),
        DataType::Time64(time) => primitive(
            Physical::INT64,
            Some(LogicalType::Time { is_adjusted_to_u_t_c: false, unit: unit(time)? }),
        )
        .build(),
        DataType::Timestamp(time, zone) => {
            let logical =
                LogicalType::Timestamp { is_adjusted_to_u_t_c: zone.is_some(), unit: unit(time)? };
            primitive(Physical::INT64, Some(logical)).build()
        }
        DataType::Utf8 => primitive(Physical::BYTE_ARRAY, Some(LogicalType::String)).build(),
        DataType::Binary => primitive(Physical::BYTE_ARRAY, None).build(),
        DataType::FixedSizeBinary(width) if *width > 0 => {
            primitive(Physical::FIXED_LEN_BYTE_ARRAY, is_uuid(field).then_some(LogicalType::Uuid))
                .with_length(*width)
                .build()
        }
        DataType::Decimal128(precision, scale) => {
            let (width, precision, scale) =
                (fixed_width_decimal(*precision), i32::from(*precision), i32::from(*scale));
            let logical = Some(LogicalType::Decimal { scale, precision });
            let fixed = |width: usize, logical| {
                primitive(Physical::FIXED_LEN_BYTE_ARRAY, logical).with_length(width as i32)
            };
            let builder = match (decimal_bytes(field), width) {
                (Some(None), _) => primitive(Physical::BYTE_ARRAY, logical),
                (Some(Some(width)), _) => fixed(width, logical),
                (None, 4) => primitive(Physical::INT32, logical),
                (None, 8) => primitive(Physical::INT64, logical),
                (None, _) => fixed(width, logical),
            };
            builder.with_precision(precision).with_scale(scale).build()
        }
        other => {
            return Err(Error::unsupported(format!(
                "`{name}` has type {other}, which cannot be written"
            )));
        }
    };
    node.map(Arc::new).map_err(unwritable)
}
