//! The files in Hive's folders: those that it wrote, and those that we write for it.

use std::collections::HashSet;
use std::sync::Arc;

use amoro_api::{Context, Error, Location, Result, StoredFile, Work};
use amoro_iceberg_integration::store::Addition;
use amoro_optimizer::changes::difference;
use amoro_optimizer::fields::{as_decimal_bytes, as_int96, children, decimal_size, with_children};
use amoro_optimizer::{
    DataFile, FileFormat, Footer, MappedName, Output, StoredSchema, orc, rewrite,
};
use arrow_schema::{DataType, FieldRef, Schema};
use futures::TryStreamExt;

use crate::contents::File;
use crate::merge;
use crate::names::Name;
use crate::outputs::Destination;
use crate::settings::BASE_FORMAT;
use crate::state::State;

/// By these Spark and Hive know that old dates are in the Gregorian calendar. Without the first,
/// Spark refuses to read a time before 1900.
const CALENDAR: [(&str, &str); 2] =
    [("org.apache.spark.version", "3.1.0"), ("writer.date.proleptic", "true")];

/// Whether no writer of this format named the file.
pub(crate) fn is_foreign(path: &str) -> bool {
    Name::parse(path).is_none()
}

/// Finds columns as Hive does.
pub(crate) fn stored_schema(table: &Schema) -> Arc<StoredSchema> {
    let mut stored = StoredSchema::default();
    stored.names = table.fields().iter().map(|field| MappedName::of(field).in_any_case()).collect();
    stored.keeps_precision = true;
    Arc::new(stored)
}

/// A folder with no rows still has to exist.
pub(crate) fn empty_mark(folder: &Location) -> Location {
    folder.join("_SUCCESS")
}

pub(super) fn is_visible(folder: &Location, file: &Location) -> bool {
    file.relative_to(folder)
        .is_some_and(|path| !path.split('/').any(|part| part.starts_with(['.', '_'])))
}

/// The files that hold a folder's rows, at any depth.
pub(super) async fn list(folder: &Location, context: &Context) -> Result<Vec<StoredFile>> {
    let mut files = context.storage().list_all(folder).await?;
    files.retain(|file| file.bytes > 0 && is_visible(folder, &file.location));
    files.sort_by(|a, b| a.location.cmp(&b.location));
    Ok(files)
}

/// For a value of [`BASE_FORMAT`].
pub(super) fn is_orc(format: &str) -> bool {
    format.trim().eq_ignore_ascii_case("orc")
}

pub(super) fn format_of(state: &State) -> FileFormat {
    let format = state.settings.get(&BASE_FORMAT).value;
    if is_orc(&format) { FileFormat::Orc } else { FileFormat::Parquet }
}

/// The number of its rows, and how it spells the names of its columns.
pub(super) async fn measure(
    file: &StoredFile,
    format: FileFormat,
    context: &Context,
) -> Result<(u64, HashSet<String>)> {
    if format == FileFormat::Orc {
        return Ok((orc::count(&file.location, context).await?, HashSet::new()));
    }
    let footer =
        Footer::read(&DataFile::new(file.location.clone(), file.bytes, 0), context).await?;
    Ok((footer.records, footer.names))
}

pub(super) fn check_fits_orc(field: &arrow_schema::Field) -> Result<()> {
    match orc::can_write(field) {
        true => Ok(()),
        false => Err(Error::unsupported(format!(
            "the ORC column `{}` is of type {}, and only boolean, int, bigint, float, double, string and binary can be written as ORC; convert the table to Parquet",
            field.name(),
            field.data_type()
        ))),
    }
}

/// With the physical types that every release of Hive reads.
fn for_hive(field: &FieldRef) -> FieldRef {
    let field = with_children(field, children(field).iter().map(for_hive).collect());
    Arc::new(match *field.data_type() {
        DataType::Timestamp(..) => as_int96(field),
        DataType::Decimal128(digits, _) => as_decimal_bytes(field, Some(decimal_size(digits))),
        _ => field,
    })
}

/// Writes the merged rows of a partition into a new folder.
pub(crate) async fn write(
    state: &State,
    files: &[&File],
    mut destination: Destination,
    folder: &Location,
    verify: bool,
    context: &Context,
) -> Result<(Vec<Addition>, Work)> {
    destination.folder = Some(folder.clone());
    destination.format = format_of(state);
    let (added, work) = match destination.format {
        FileFormat::Orc => write_orc(state, files, &destination, verify, context).await?,
        _ => {
            let schema =
                Arc::new(Schema::new(Vec::from_iter(state.schema().fields().iter().map(for_hive))));
            let inputs = merge::inputs(state, files, schema.clone())?;
            let placement = Arc::new(destination);
            let mut options = state.base.parquet_options()?;
            options.footer = CALENDAR.map(|(key, value)| (key.into(), value.into())).into();
            let output = Output { schema, options, placement: placement.clone() };
            let written = rewrite(inputs, &output, None, verify, context).await?;
            (placement.additions(written.files)?, written.work)
        }
    };
    if added.is_empty() {
        context.storage().write(&empty_mark(folder), "").await?;
    }
    Ok((added, work))
}

async fn write_orc(
    state: &State,
    files: &[&File],
    destination: &Destination,
    verify: bool,
    context: &Context,
) -> Result<(Vec<Addition>, Work)> {
    // Hive reads ORC by position too, and has no use for the partition's columns.
    let sources = state.base.partition_sources();
    let columns = state.schema().fields().iter().filter(|field| !sources.contains(field));
    let columns = Arc::new(Schema::new(Vec::from_iter(columns.cloned())));
    columns.fields().iter().try_for_each(|field| check_fits_orc(field))?;
    let before = merge::reader(state, &mut files.iter().copied(), columns.clone(), None, context)?;
    let written = orc::write(before(), destination, context).await?;
    let locations = Vec::from_iter(written.iter().map(|f| f.location.clone()));
    let mut work = Work::default();
    work.bytes_read = files.iter().map(|file| file.stored.bytes).sum();
    work.rows_read =
        files.iter().filter(|file| file.has_rows()).map(|file| file.stored.records).sum();
    work.bytes_written = written.iter().map(|file| file.bytes).sum();
    work.rows_written = written.iter().map(|file| file.records).sum();
    work.rows_deleted = work.rows_read.saturating_sub(work.rows_written);
    let check = async {
        let added = destination.additions(written)?;
        let new =
            added.iter().map(|new| File::of_base(state, new.file())).collect::<Result<Vec<_>>>()?;
        let after = merge::reader(state, &mut new.iter(), columns, None, context)?;
        let mut changes = difference(before(), after(), Vec::new(), context);
        while verify && let Some(batch) = changes.try_next().await? {
            if batch.num_rows() > 0 {
                return Err(Error::internal("verification failed: the new files have other rows"));
            }
        }
        Ok((added, work))
    };
    let checked = check.await;
    if checked.is_err() {
        context.storage().discard(&locations).await;
    }
    checked
}
