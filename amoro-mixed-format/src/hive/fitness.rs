//! Whether a Hive table can be upgraded, by its entry, its files and its keys.

use std::sync::Arc;

use amoro_api::{Context, Error, Location, NewTable, Result, StoredFile};
use amoro_connectors::hive::Table;
use amoro_optimizer::fields::{field_id, storable};
use amoro_optimizer::{DataFile, FileFormat, Inputs, Projection, RowOrder, Scalar, scan_sorted};
use arrow_array::RecordBatch;
use arrow_cast::display::array_value_to_string;
use futures::{StreamExt, TryStreamExt, stream};

use super::metastore::{ORC, PARQUET};
use super::{columns, files};
use crate::REQUESTS_AT_ONCE;
use crate::key::Key;

/// Refuses a table whose rows are not simply those of its files.
pub(super) fn format_of(table: &Table) -> Result<FileFormat> {
    let parameters = table.parameters();
    let says = |key: &str, word: &str| {
        parameters.get(key).is_some_and(|value| value.eq_ignore_ascii_case(word))
    };
    let provider = "spark.sql.sources.provider";
    let is_sparks = says(provider, "parquet") || says(provider, "orc");
    let why = if says("transactional", "true") {
        "it is transactional".into()
    } else if table.is_bucketed() || parameters.contains_key("spark.sql.sources.schema.numBuckets")
    {
        "it is bucketed".into()
    } else if let Some(other) = parameters
        .get("table_type")
        .or(parameters.get(provider).filter(|_| !is_sparks && !says(provider, "hive")))
    {
        format!("it is of the format {other}")
    } else if is_sparks
        && !table.columns()[1].is_empty()
        && !says("spark.sql.partitionProvider", "catalog")
    {
        "the metastore does not hold its partitions; run MSCK REPAIR TABLE".into()
    } else {
        match table.input_format() {
            class if class == PARQUET[0] => return Ok(FileFormat::Parquet),
            class if class == ORC[0] => return Ok(FileFormat::Orc),
            class => format!("it is read with `{class}`, and is neither Parquet nor ORC"),
        }
    };
    Err(Error::unsupported(format!("`{}` cannot be upgraded: {why}", table.name())))
}

/// Reads each file's footer and the key's columns. Returns the number of files.
pub(super) async fn check_files(
    new: &NewTable,
    format: FileFormat,
    folders: Vec<(Vec<String>, Location)>,
    context: &Context,
) -> Result<u64> {
    let schema = storable(&new.schema)?;
    let key = Key::new(&schema, &new.key)?;
    let names = files::stored_schema(&schema);
    let sources = &schema.fields()[schema.fields().len() - new.partitioning.len()..];
    let list = |(texts, folder): (Vec<String>, Location)| async move {
        let values = columns::parse_values(sources, &texts)?;
        let listed = files::list(&folder, context).await?;
        Ok::<_, Error>(Vec::from_iter(listed.into_iter().map(|file| (file, values.clone()))))
    };
    let listed = stream::iter(folders).map(list).buffered(REQUESTS_AT_ONCE).try_concat().await?;
    let describe = |(file, values): (StoredFile, Vec<Scalar>)| {
        let names = names.clone();
        async move {
            let (records, _) = files::measure(&file, format, context).await?;
            let mut data = DataFile::new(file.location, file.bytes, records);
            data.constants.extend(sources.iter().filter_map(|field| field_id(field)).zip(values));
            data.format = format;
            data.schema = Some(names);
            Ok::<_, Error>(data)
        }
    };
    let files: Vec<_> =
        stream::iter(listed).map(describe).buffered(REQUESTS_AT_ONCE).try_collect().await?;
    let count = files.len() as u64;
    if !key.is_empty() {
        let inputs =
            Inputs { projection: Projection::new(key.0.clone()), files, deletes: Vec::new() };
        check_keys(inputs, key, context).await?;
    }
    Ok(count)
}

async fn check_keys(inputs: Inputs, key: Key, context: &Context) -> Result<()> {
    let mut sorted = scan_sorted(inputs, RowOrder::Sorted(Arc::new(key.clone())), context);
    let mut last = None::<RecordBatch>;
    let mut repeats = 0;
    let mut example = None;
    while let Some(batch) = sorted.try_next().await? {
        let key = key.clone();
        let before = last.take();
        let count = move || {
            let mut columns = key.0.fields().iter().zip(batch.columns());
            if let Some((field, _)) = columns.find(|(_, column)| column.null_count() > 0) {
                return Err(Error::invalid(format!(
                    "the key column `{}` has nulls; nothing was changed",
                    field.name()
                )));
            }
            let batch =
                arrow_select::concat::concat_batches(&key.0, before.iter().chain([&batch]))?;
            let is_same = key.equality(&batch)?;
            let repeated =
                Vec::from_iter((1..batch.num_rows()).filter(|row| is_same(row - 1, *row)));
            let spell = |row: &usize| {
                batch.columns().iter().map(|c| array_value_to_string(c, *row)).collect()
            };
            let first: Option<Result<Vec<_>, _>> = repeated.first().map(spell);
            let last = batch.num_rows().checked_sub(1).map(|last| batch.slice(last, 1));
            Ok((last, repeated.len(), first.transpose()?))
        };
        let (end, found, first) = context.compute(count).await?;
        last = end;
        repeats += found;
        example = example.or(first);
    }
    example.map_or(Ok(()), |values: Vec<String>| {
        Err(Error::invalid(format!(
            "{repeats} rows repeat another row's key, such as ({}); remove them in Hive, or choose another key; nothing was changed",
            values.join(", ")
        )))
    })
}
