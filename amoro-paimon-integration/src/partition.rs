//! The names of partitions, which are also their folders.

use amoro_api::Result;
use amoro_optimizer::{Scalar, escape_path};
use arrow_array::temporal_conversions::date32_to_datetime;
use arrow_array::types::{Decimal128Type, DecimalType};
use arrow_schema::{DataType, Field};
use chrono::Timelike;

use crate::cast::{date_time, timestamp_text};
use crate::row::Blob;
use crate::schema::TableSchema;
use crate::support::refusal;

impl TableSchema {
    pub fn partition_values(&self, partition: &Blob) -> Result<Vec<Scalar>> {
        partition.values(&self.types(&self.partition))
    }

    /// Each column with its value, as Java writes it.
    pub fn partition_spec(&self, partition: &Blob) -> Result<Vec<(String, String)>> {
        let part = |(at, value): (&usize, &Scalar)| {
            let field = self.columns.field(*at);
            let text = self.partition_text(field, value);
            let text = text.ok_or_else(|| {
                refusal(format!(
                    "the partition column {} ({})",
                    field.name(),
                    self.spelled_type(field)
                ))
            })?;
            let default =
                || self.option("partition.default-name").unwrap_or("__DEFAULT_PARTITION__").into();
            Ok((field.name().clone(), if is_blank(&text) { default() } else { text }))
        };
        self.partition.iter().zip(&self.partition_values(partition)?).map(part).collect()
    }

    /// `None` if we do not know for certain how Java spells it.
    fn partition_text(&self, field: &Field, value: &Scalar) -> Option<String> {
        let is_legacy = !self.is("partition.legacy-name", "false");
        match (value, field.data_type()) {
            (Scalar::Null, _) => Some(String::new()),
            (Scalar::Text(text), _) => Some(text.clone()),
            (Scalar::Boolean(value), _) => Some(value.to_string()),
            (Scalar::Decimal(value), DataType::Decimal128(_, scale)) => {
                Some(Decimal128Type::format_decimal(*value, 38, *scale))
            }
            (Scalar::Integer(ticks), DataType::Timestamp(unit, _)) if is_legacy => {
                date_time(*ticks, unit).map(|time| {
                    let pattern = if (time.second(), time.nanosecond()) == (0, 0) {
                        "%FT%R"
                    } else {
                        "%FT%T%.f"
                    };
                    time.format(pattern).to_string()
                })
            }
            (Scalar::Integer(ticks), DataType::Timestamp(unit, None)) => {
                date_time(*ticks, unit).map(|time| timestamp_text(time, self.spelled_type(field)))
            }
            (Scalar::Integer(days), DataType::Date32) if !is_legacy => {
                date32_to_datetime(*days as i32).map(|time| time.date().to_string())
            }
            (Scalar::Integer(value), other) => {
                (is_legacy || other.is_integer()).then(|| value.to_string())
            }
            _ => None,
        }
    }

    /// Its folder, such as `day=2024-05-01/region=eu`.
    pub fn partition_path(&self, partition: &Blob) -> Result<String> {
        self.join_partition(partition, escape_path)
    }

    /// For people and other formats, with nothing escaped.
    pub fn partition_label(&self, partition: &Blob) -> Result<String> {
        self.join_partition(partition, str::to_owned)
    }

    fn join_partition(&self, partition: &Blob, spell: fn(&str) -> String) -> Result<String> {
        let part = |(name, value): &(String, String)| format!("{}={}", spell(name), spell(value));
        Ok(Vec::from_iter(self.partition_spec(partition)?.iter().map(part)).join("/"))
    }
}

/// By Java's idea of white space.
pub(crate) fn is_blank(text: &str) -> bool {
    let is_space = |c: char| c.is_whitespace() && !"\u{85}\u{a0}\u{2007}\u{202f}".contains(c);
    text.chars().all(|c| is_space(c) || ('\x1c'..='\x1f').contains(&c))
}
