//! Partition specs and their transforms.

use std::sync::Arc;

use amoro_api::{Error, Result};
use amoro_optimizer::fields::{is_uuid, values_of};
use amoro_optimizer::{ColumnRange, Scalar};
use arrow_array::cast::AsArray;
use arrow_array::types::{Date32Type, TimestampMicrosecondType, TimestampNanosecondType};
use arrow_array::{ArrayRef, RecordBatch, new_null_array};
use arrow_schema::{DataType, Field, FieldRef, TimeUnit};
use chrono::{DateTime, Months, NaiveDate};
use iceberg::spec::Transform;
use iceberg::transform::create_transform_function;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::{Deserialize, Serialize};

pub(crate) const FIRST_FIELD_ID: i32 = 1000;
const HOUR_MICROS: i64 = 3_600_000_000;
const DAY_MICROS: i64 = 24 * HOUR_MICROS;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) struct Spec {
    pub spec_id: i32,
    pub fields: Vec<SpecField>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) struct SpecField {
    pub name: String,
    pub transform: String,
    /// A transform of several columns has none.
    #[serde(default)]
    pub source_id: i32,
    /// Old v1 tables leave it out; loading fills it in.
    #[serde(default)]
    pub field_id: i32,
}

impl Spec {
    /// Equality deletes of such a spec reach every partition.
    pub fn is_unpartitioned(&self) -> bool {
        self.fields.iter().all(|field| field.transform == "void")
    }

    /// The columns whose value a partition gives, by field id.
    pub fn constants(&self, partition: &[Scalar]) -> Vec<(i32, Scalar)> {
        let identities =
            self.fields.iter().zip(partition).filter(|(field, _)| field.transform == "identity");
        identities.map(|(field, value)| (field.source_id, value.clone())).collect()
    }
}

/// A spec with the types of its columns.
#[derive(Debug, Clone)]
pub(crate) struct BoundSpec {
    pub spec: Spec,
    fields: Vec<BoundField>,
}

#[derive(Debug, Clone)]
struct BoundField {
    stored: SpecField,
    transform: Transform,
    source: FieldRef,
    /// Its own name and type.
    result: Field,
}

impl BoundSpec {
    pub fn new(spec: Spec, column: impl Fn(i32) -> Option<FieldRef>) -> Self {
        let bind = |field: &SpecField| BoundField::new(field, column(field.source_id));
        Self { fields: spec.fields.iter().map(bind).collect(), spec }
    }

    /// Files can be read under any transform, but written only under known ones.
    pub fn check_writable(&self) -> Result<()> {
        match self.fields.iter().find(|field| field.transform == Transform::Unknown) {
            None => Ok(()),
            Some(BoundField { stored, .. }) => Err(Error::unsupported(format!(
                "the partition field `{}` has the transform `{}` of field {}, which is not supported",
                stored.name, stored.transform, stored.source_id
            ))),
        }
    }

    pub fn result_fields(&self) -> impl Iterator<Item = &Field> {
        self.fields.iter().map(|field| &field.result)
    }

    /// As users write them, such as `bucket(16, id)`.
    pub fn expressions(&self) -> Vec<String> {
        self.fields.iter().filter_map(BoundField::expression).collect()
    }

    /// The partition values of each row.
    pub fn apply(&self, batch: &RecordBatch) -> Result<Vec<ArrayRef>> {
        self.fields.iter().map(|field| field.apply(batch)).collect()
    }

    /// Such as `day=2024-05-01/region=eu`, for people.
    pub fn label(&self, partition: &[Scalar]) -> String {
        self.path(partition, str::to_owned)
    }

    /// The same as a folder. Nothing reads values back from it, so long ones are cut.
    pub fn folder(&self, partition: &[Scalar]) -> String {
        const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');
        self.path(partition, |text| {
            let text = &text[..text.floor_char_boundary(40)];
            utf8_percent_encode(text, ESCAPED).to_string()
        })
    }

    /// As Java spells it. `None` for a type that its releases spell differently.
    pub fn java_path(&self, partition: &[Scalar]) -> Option<String> {
        use DataType::{Boolean, Date32, Decimal128, Int32, Int64, Utf8};
        const ESCAPED: &AsciiSet =
            &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'*').remove(b' ');
        let is_plain = self.result_fields().all(|field| {
            matches!(
                field.data_type(),
                Boolean | Int32 | Int64 | Utf8 | Date32 | Decimal128(_, 0..=6)
            )
        });
        is_plain.then(|| {
            self.path(partition, |text| {
                utf8_percent_encode(text, ESCAPED).to_string().replace(' ', "+")
            })
        })
    }

    fn path(&self, partition: &[Scalar], escape: impl Fn(&str) -> String) -> String {
        let part = |(BoundField { transform, result, .. }, value): (&BoundField, &Scalar)| {
            let text = human(*transform, result, value).unwrap_or_else(|| format!("{value:?}"));
            format!("{}={}", escape(result.name()), escape(&text))
        };
        self.fields.iter().zip(partition).map(part).collect::<Vec<_>>().join("/")
    }

    /// What a partition alone says of the column `source_id`.
    pub fn range(&self, partition: &[Scalar], source_id: i32) -> Option<ColumnRange> {
        let fields = self.fields.iter().zip(partition);
        fields
            .filter(|(field, _)| field.stored.source_id == source_id)
            .find_map(|(field, value)| field.range(value))
    }
}

impl BoundField {
    fn new(stored: &SpecField, source: Option<FieldRef>) -> Self {
        let transform = match stored.transform.parse() {
            Ok(Transform::Void) => Transform::Void,
            Ok(Transform::Bucket(0) | Transform::Truncate(0)) | Err(_) => Transform::Unknown,
            Ok(transform) => source.as_ref().map_or(Transform::Unknown, |_| transform),
        };
        let named = |data_type| Field::new(&stored.name, data_type, true);
        let source = source.unwrap_or_else(|| Arc::new(named(DataType::Int32)));
        let result = match transform {
            Transform::Identity | Transform::Truncate(_) | Transform::Void => {
                source.as_ref().clone().with_name(&stored.name)
            }
            Transform::Day => named(DataType::Date32),
            _ => named(DataType::Int32),
        };
        Self { stored: stored.clone(), transform, source, result }
    }

    fn expression(&self) -> Option<String> {
        let column = self.source.name();
        match self.transform {
            Transform::Void => None,
            Transform::Identity => Some(column.clone()),
            Transform::Bucket(count) => Some(format!("bucket({count}, {column})")),
            Transform::Truncate(width) => Some(format!("truncate({width}, {column})")),
            _ => Some(format!("{}({column})", self.stored.transform)),
        }
    }

    fn apply(&self, batch: &RecordBatch) -> Result<ArrayRef> {
        let Self { stored: SpecField { name, source_id, .. }, transform, result, .. } = self;
        if *transform == Transform::Void {
            return Ok(new_null_array(result.data_type(), batch.num_rows()));
        }
        let unusable =
            || Error::unsupported(format!("cannot compute the partition field `{name}`"));
        let values =
            values_of(batch.schema().fields(), batch.columns(), *source_id).ok_or_else(unusable)?;
        // Buckets and periods of nanoseconds are those of their microseconds.
        let values = match values.as_primitive_opt::<TimestampNanosecondType>() {
            Some(nanos) if *transform != Transform::Identity => {
                Arc::new(nanos.unary::<_, TimestampMicrosecondType>(|time| time.div_euclid(1000)))
            }
            _ => values,
        };
        match (transform, values.as_primitive_opt::<TimestampMicrosecondType>()) {
            (Transform::Identity, _) => Ok(values),
            // The crate is a day late for the last second of a day before 1970.
            (Transform::Day, Some(times)) => Ok(Arc::new(
                times.unary::<_, Date32Type>(|time| time.div_euclid(DAY_MICROS) as i32),
            )),
            _ => create_transform_function(transform)
                .and_then(|function| function.transform(values))
                .map_err(|e| unusable().with_source(e)),
        }
    }

    /// What a `value` of this field says of its source column.
    fn range(&self, value: &Scalar) -> Option<ColumnRange> {
        let unknown = ColumnRange { never_nan: true, ..ColumnRange::default() };
        let (lower, upper) = match (self.transform, value) {
            (Transform::Void | Transform::Unknown, _) => return None,
            (_, Scalar::Null) => return Some(ColumnRange { always_null: true, ..unknown }),
            (Transform::Identity, value) => (value.clone(), value.clone()),
            // Old writers put times before 1970 one unit too high.
            (_, Scalar::Integer(ordinal @ 1..)) => {
                let start = self.start(*ordinal)?;
                let next = self.start(ordinal.checked_add(1)?)?;
                (Scalar::Integer(start), Scalar::Integer(next - 1))
            }
            _ => return None,
        };
        Some(ColumnRange { lower: Some(lower), upper: Some(upper), never_null: true, ..unknown })
    }

    /// When a period starts, in the unit of the source column.
    fn start(&self, ordinal: i64) -> Option<i64> {
        let micros = start_micros(self.transform, ordinal)?;
        match self.source.data_type() {
            DataType::Date32 => Some(micros / DAY_MICROS),
            DataType::Timestamp(TimeUnit::Nanosecond, _) => micros.checked_mul(1000),
            _ => Some(micros),
        }
    }
}

fn start_micros(transform: Transform, ordinal: i64) -> Option<i64> {
    let months = match transform {
        Transform::Hour => return ordinal.checked_mul(HOUR_MICROS),
        Transform::Day => return ordinal.checked_mul(DAY_MICROS),
        Transform::Month => ordinal,
        Transform::Year => ordinal.checked_mul(12)?,
        _ => return None,
    };
    let start = NaiveDate::from_ymd_opt(0, 1, 1)?
        .checked_add_months(Months::new(months.checked_add(1970 * 12)?.try_into().ok()?))?;
    Some(start.and_hms_opt(0, 0, 0)?.and_utc().timestamp_micros())
}

fn human(transform: Transform, field: &Field, value: &Scalar) -> Option<String> {
    let period = |ordinal, format| {
        Some(
            DateTime::from_timestamp_micros(start_micros(transform, ordinal)?)?
                .format(format)
                .to_string(),
        )
    };
    match (transform, value) {
        (_, Scalar::Null) => Some("null".into()),
        (Transform::Year, Scalar::Integer(ordinal)) => period(*ordinal, "%Y"),
        (Transform::Month, Scalar::Integer(ordinal)) => period(*ordinal, "%Y-%m"),
        (Transform::Hour, Scalar::Integer(ordinal)) => period(*ordinal, "%Y-%m-%d-%H"),
        (_, Scalar::Bytes(bytes)) if is_uuid(field) => {
            Some(uuid::Uuid::from_slice(bytes).ok()?.to_string())
        }
        _ => arrow_cast::display::array_value_to_string(
            &value.to_array(field.data_type(), 1).ok()?,
            0,
        )
        .ok(),
    }
}

#[cfg(test)]
mod tests {
    use amoro_optimizer::fields::with_field_id;
    use arrow_array::TimestampMicrosecondArray;
    use arrow_schema::Schema;

    use super::*;

    #[test]
    fn times_around_1970_fall_in_their_own_period() {
        let column = Arc::new(with_field_id(
            Field::new("ts", DataType::Timestamp(TimeUnit::Microsecond, None), true),
            1,
        ));
        let field = |name: &str| SpecField {
            name: name.into(),
            transform: name.into(),
            source_id: 1,
            field_id: 0,
        };
        let spec = BoundSpec::new(
            Spec { spec_id: 0, fields: ["year", "month", "day", "hour"].map(field).into() },
            |_| Some(column.clone()),
        );
        let times = TimestampMicrosecondArray::from(vec![-DAY_MICROS - 500_000, -1, 0]);
        let batch =
            RecordBatch::try_new(Arc::new(Schema::new([column.clone()])), vec![Arc::new(times)])
                .unwrap();
        let values = spec.apply(&batch).unwrap();
        let label = |row| {
            spec.label(
                &values
                    .iter()
                    .map(|array| Scalar::from_array(array, row).unwrap())
                    .collect::<Vec<_>>(),
            )
        };
        assert_eq!(label(0), "year=1969/month=1969-12/day=1969-12-30/hour=1969-12-30-23");
        assert_eq!(label(1), "year=1969/month=1969-12/day=1969-12-31/hour=1969-12-31-23");
        assert_eq!(label(2), "year=1970/month=1970-01/day=1970-01-01/hour=1970-01-01-00");
    }
}
