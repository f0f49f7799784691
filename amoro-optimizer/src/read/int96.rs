//! Parquet's old timestamps. As nanoseconds, dates beyond 1677 to 2262 would wrap around.

use std::sync::Arc;

use amoro_api::{Error, Result};
use arrow_schema::{DataType, FieldRef, TimeUnit};
use parquet::column::reader::ColumnReaderImpl;
use parquet::data_type::{Int96, Int96Type};
use parquet::file::serialized_reader::SerializedPageReader;

use super::RowGroup;
use crate::fields::{children, with_children};

pub(super) fn as_micros(field: &FieldRef, is_int96: &mut impl Iterator<Item = bool>) -> FieldRef {
    let parts = children(field);
    if !parts.is_empty() {
        return Arc::new(with_children(
            field,
            parts.iter().map(|part| as_micros(part, is_int96)).collect(),
        ));
    }
    match is_int96.next() {
        Some(true) => Arc::new(
            field.as_ref().clone().with_data_type(DataType::Timestamp(TimeUnit::Microsecond, None)),
        ),
        _ => field.clone(),
    }
}

/// Fails unless all values of a leaf can be read as nanoseconds, or else as microseconds. May block.
pub(super) fn check_range(group: &RowGroup, leaf: usize) -> Result<()> {
    let (chunk, unreadable) = (group.metadata().column(leaf), |e| group.unreadable(e));
    let pages = SerializedPageReader::new(Arc::new(group.clone()), chunk, group.rows(), None);
    let mut reader = ColumnReaderImpl::<Int96Type>::new(
        chunk.column_descr_ptr(),
        Box::new(pages.map_err(unreadable)?),
    );
    loop {
        let (mut definition, mut repetition, mut values) = (Vec::new(), Vec::new(), Vec::new());
        let read =
            reader.read_records(8192, Some(&mut definition), Some(&mut repetition), &mut values);
        let has_nanoseconds = group.source().has_nanoseconds();
        // The first two words are the nanoseconds within the day.
        let is_fine = |value: &Int96| {
            (u64::from(value.data()[1]) << 32 | u64::from(value.data()[0])) % 1000 != 0
        };
        if !has_nanoseconds && values.iter().any(is_fine) {
            return Err(Error::unsupported(format!(
                "`{}` in {} has timestamps with nanoseconds, which a rewrite would cut",
                chunk.column_path().string(),
                group.location()
            )));
        }
        if has_nanoseconds
            && values.iter().any(|value| value.to_seconds().abs() >= i64::MAX / 1_000_000_000)
        {
            return Err(Error::unsupported(format!(
                "`{}` in {} has a nanosecond timestamp outside the years 1677 to 2262, which is not supported",
                chunk.column_path().string(),
                group.location()
            )));
        }
        if read.map_err(unreadable)?.2 == 0 {
            return Ok(());
        }
    }
}
