//! Makes a Hive table a Mixed-Hive table, and back. Only metadata is written.
//!
//! The stores go into a folder beside the table's, where Hive neither reads nor deletes them. One
//! change to the metastore's entry is the upgrade, and all that follows is an ordinary sync.

use std::sync::Arc;

use amoro_api::{
    Alteration, Change, Context, Error, Location, NewTable, OpenOptions, Report, Result, TableName,
};
use amoro_connectors::hive::Table;
use amoro_iceberg_integration::store::Store;
use amoro_optimizer::fields::{field_id, storable};
use amoro_optimizer::{DataFile, FileFormat, Inputs, Projection, RowOrder, scan_sorted};
use arrow_array::RecordBatch;
use arrow_cast::display::array_value_to_string;
use arrow_schema::Schema;
use futures::{StreamExt, TryStreamExt, stream};

use super::catalog::{HiveCatalog, ORC, PARQUET, report};
use super::metastore::{ENABLED, KEY, ROOT, fields, flags, is_mixed};
use super::{columns, files};
use crate::contents::Contents;
use crate::key::Key;
use crate::settings::{BASE_FORMAT, CLOSED};
use crate::table::MixedTable;
use crate::{Mixed, folder};

fn format_of(table: &Table) -> Result<FileFormat> {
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

pub(super) async fn upgrade(
    catalog: &HiveCatalog,
    name: &TableName,
    key: &[String],
    dry_run: bool,
    context: &Context,
) -> Result<Report> {
    let (entry, key) =
        (catalog.entry(name), Vec::from_iter(key.iter().map(|one| one.trim().to_lowercase())));
    let (mut metastore, found) = entry.any().await?;
    if is_mixed(&found) {
        let table = catalog.table(name, &OpenOptions::new(), context).await?;
        return resume(&table, &key, dry_run, context).await;
    }
    let format = format_of(&found)?;
    let [own, partitioning] = found.columns();
    let own = fields(&own)?;
    own.iter().filter(|_| format == FileFormat::Orc).try_for_each(files::check_fits_orc)?;
    let schema = Arc::new(Schema::new([own, fields(&partitioning)?].concat()));
    let mut new = NewTable::new("mixed-hive", schema)
        .with_key(&key)
        .with_partitioning(partitioning.into_iter().map(|(name, _)| name));
    new.properties
        .extend((format == FileFormat::Orc).then(|| (BASE_FORMAT.key().into(), "orc".into())));
    new.properties.insert(super::OWNER.into(), entry.owner(&found));
    let root = free_root(&Location::parse(&found.location())?, context).await?;
    folder::create(Mixed::HIVE, &root, &new.clone().with_dry_run(true), context).await?;

    let folders = entry.folders_of(&mut metastore, &found).await?;
    let mut change = Change::default();
    change.files_added = check_files(&new, format, folders, context).await?;
    let notes = vec![format!("its stores are in {root}, which must be kept with the table")];
    if dry_run {
        return Ok(report(change, notes, true));
    }
    let context = &context.uncancellable();
    folder::create(Mixed::HIVE, &root, &new, context).await?;
    // The check may have taken long, and the entry is written back whole.
    let (mut metastore, latest) = entry.any().await?;
    if is_mixed(&latest) || latest.columns() != found.columns() {
        return Err(Error::conflict("the table changed in the metastore meanwhile; run again"));
    }
    let parameters = latest.parameters().into_iter().chain(flags(&key, &root)).collect();
    metastore
        .alter_table(name.database()?, name.name(), latest.with_parameters(&parameters), None)
        .await?;

    let mut report = report(Change::default(), notes, false);
    let sync = async {
        super::sync(&catalog.table(name, &OpenOptions::new(), context).await?, context).await
    };
    match sync.await {
        Ok(commit) => report.record_commit(commit, Default::default()),
        Err(error) => report.record_error(
            &error.context("the table is upgraded, but run this again to list its files"),
        ),
    }
    Ok(report)
}

/// Ends an upgrade that was broken off, or calls off an undoing that was.
async fn resume(
    table: &MixedTable,
    key: &[String],
    dry_run: bool,
    context: &Context,
) -> Result<Report> {
    if !table.key.iter().map(|one| one.to_lowercase()).eq(key.iter().cloned()) {
        return Err(Error::invalid(format!(
            "the table is upgraded already, with the key ({}); to change that, undo it first",
            table.key.join(", ")
        )));
    }
    let mut report = set_closed(table.written(), false, dry_run, context).await?;
    if !dry_run {
        report
            .record_commit(super::sync(table, &context.uncancellable()).await?, Default::default());
    }
    Ok(report)
}

async fn set_closed(
    store: &Store,
    is_closed: bool,
    dry_run: bool,
    context: &Context,
) -> Result<Report> {
    let alteration = match is_closed {
        true => Alteration::SetProperty(CLOSED.into(), "true".into()),
        false => Alteration::RemoveProperty(CLOSED.into()),
    };
    store.table().alter(&[alteration], dry_run, context).await?.into_result()
}

/// Stores that are there already are never used or removed: they may hold a dropped table's rows.
async fn free_root(table: &Location, context: &Context) -> Result<Location> {
    if table.name().is_empty() {
        return Err(Error::unsupported(format!(
            "the table fills {table}, so there is no folder beside it"
        )));
    }
    for number in 1..=1000 {
        let suffix = if number == 1 { String::new() } else { format!("-{number}") };
        // A rename has the metastore replace the table's path wherever a partition's contains it.
        let root = table.parent().join(&format!("_mixed{suffix}.{}", table.name()));
        if context.storage().list(&root.join("base/metadata")).await?.0.is_empty() {
            return Ok(root);
        }
    }
    Err(Error::unsupported(format!(
        "there are too many `_mixed` folders beside {table}; remove some"
    )))
}

/// Reads each file's footer and the key's columns. Returns the number of files.
async fn check_files(
    new: &NewTable,
    format: FileFormat,
    folders: Vec<(Vec<String>, Location)>,
    context: &Context,
) -> Result<u64> {
    let schema = storable(&new.schema)?;
    let (key, names) = (Key::new(&schema, &new.key)?, files::stored_schema(&schema));
    let sources = &schema.fields()[schema.fields().len() - new.partitioning.len()..];
    let list = |(texts, folder): (Vec<String>, Location)| async move {
        let values = columns::parse_values(sources, &texts)?;
        let listed = files::list(&folder, context).await?;
        Ok::<_, Error>(Vec::from_iter(listed.into_iter().map(|file| (file, values.clone()))))
    };
    let listed = stream::iter(folders).map(list).buffered(16).try_concat().await?;
    let describe = |(file, values): (amoro_api::StoredFile, Vec<amoro_optimizer::Scalar>)| {
        let names = names.clone();
        async move {
            let (records, _) = files::measure(&file, format, context).await?;
            let mut data = DataFile::new(file.location, file.bytes, records);
            data.constants.extend(sources.iter().filter_map(|field| field_id(field)).zip(values));
            (data.format, data.schema) = (format, Some(names));
            Ok::<_, Error>(data)
        }
    };
    let files: Vec<_> = stream::iter(listed).map(describe).buffered(16).try_collect().await?;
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
    let (mut last, mut repeats, mut example) = (None::<RecordBatch>, 0, None);
    while let Some(batch) = sorted.try_next().await? {
        let (key, before) = (key.clone(), last.take());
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
        (last, repeats, example) = (end, repeats + found, example.or(first));
    }
    example.map_or(Ok(()), |values: Vec<String>| {
        Err(Error::invalid(format!(
            "{repeats} rows repeat another row's key, such as ({}); remove them in Hive, or choose another key; nothing was changed",
            values.join(", ")
        )))
    })
}

pub(super) async fn undo(
    catalog: &HiveCatalog,
    name: &TableName,
    dry_run: bool,
    context: &Context,
) -> Result<Vec<String>> {
    let table = catalog.table(name, &OpenOptions::new(), context).await?;
    check_is_published(&table, context).await?;
    let (entry, context) = (catalog.entry(name), &context.uncancellable());
    let notes = table.hive.iter().map(|hive| {
        format!(
            "the folders base and change in {} can be deleted; Hive may read in {}",
            hive.root.parent(),
            hive.root
        )
    });
    if dry_run {
        return Ok(notes.collect());
    }
    // No write can land after this, so what the check finds stays true.
    let _ = set_closed(table.written(), true, false, context).await?;
    if let Err(error) = check_is_published(&table, context).await {
        return set_closed(table.written(), false, false, context).await.and(Err(error));
    }
    let (mut metastore, found) = entry.mixed().await?;
    let mut parameters = found.parameters();
    parameters.retain(|key, _| ![ENABLED, KEY, ROOT].contains(&key.as_str()));
    metastore
        .alter_table(name.database()?, name.name(), found.with_parameters(&parameters), None)
        .await?;
    Ok(notes.collect())
}

async fn check_is_published(table: &MixedTable, context: &Context) -> Result<()> {
    let (state, Some(hive)) = (table.load(context).await?, &table.hive) else { return Ok(()) };
    hive.check_is_owner(&state)?;
    let mut contents = Contents::read(&state, state.heads(), context).await?;
    let drift = super::survey(hive, &state, &contents, |_| true, context).await?;
    let (mut is_whole, marks) =
        (drift.lagging.is_empty(), drift.marks.clone().map_or_else(|| state.marks(), Ok)?);
    drift.apply(&state, &mut contents)?;
    for (path, files) in &contents.partitions {
        is_whole &= super::is_published(&state, &marks, path, files)?;
    }
    match is_whole {
        true => Ok(()),
        false => Err(Error::invalid(
            "Hive does not have all of the table's rows yet; run `optimize --full` first",
        )),
    }
}
