//! Makes a Hive table a Mixed-Hive table. Only metadata is written.
//!
//! The stores go into a folder beside the table's, where Hive neither reads nor deletes them. One
//! change to the metastore's entry is the upgrade, and all that follows is an ordinary sync.

use std::sync::Arc;

use amoro_api::{
    Change, Context, Error, Location, NewTable, OpenOptions, Report, Result, TableName,
};
use amoro_optimizer::FileFormat;
use arrow_schema::Schema;

use super::catalog::{HiveCatalog, report};
use super::files;
use super::fitness::{check_files, format_of};
use super::metastore::{fields, flags, is_mixed};
use super::undo::set_closed;
use crate::settings::BASE_FORMAT;
use crate::table::MixedTable;
use crate::{Mixed, folder};

pub(super) async fn upgrade(
    catalog: &HiveCatalog,
    name: &TableName,
    key: &[String],
    dry_run: bool,
    context: &Context,
) -> Result<Report> {
    let entry = catalog.entry(name);
    let key = Vec::from_iter(key.iter().map(|one| one.trim().to_lowercase()));
    let (mut metastore, found) = entry.any().await?;
    if is_mixed(&found) {
        let table = catalog.table(name, &OpenOptions::new(), context).await?;
        return resume(&table, &key, dry_run, context).await;
    }
    let format = format_of(&found)?;
    let [own, partitioning] = found.columns();
    let own = fields(&own)?;
    let is_orc = format == FileFormat::Orc;
    if is_orc {
        own.iter().try_for_each(files::check_fits_orc)?;
    }
    let schema = Arc::new(Schema::new([own, fields(&partitioning)?].concat()));
    let mut new = NewTable::new("mixed-hive", schema)
        .with_key(&key)
        .with_partitioning(partitioning.into_iter().map(|(name, _)| name));
    if is_orc {
        new.properties.insert(BASE_FORMAT.key().into(), "orc".into());
    }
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
        let commit = super::sync(table, &context.uncancellable()).await?;
        report.record_commit(commit, Default::default());
    }
    Ok(report)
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
