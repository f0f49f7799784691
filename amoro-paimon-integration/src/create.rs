//! A new table: its first schema, and the options that it may have.

use amoro_api::internal::did_you_mean;
use amoro_api::{Context, Error, ErrorKind, Location, NewTable, Properties, Result, Settings};
use arrow_schema::{DataType, FieldRef};
use serde_json::json;

use crate::engine::Engine;
use crate::folder::Folder;
use crate::schema::TableSchema;
use crate::settings::{FileSettings, normalize};
use crate::support::{self, Need};
use crate::types::TypeWriter;

const RESERVED: [&str; 5] = ["_SEQUENCE_NUMBER", "_VALUE_KIND", "_LEVEL", "_ROW_ID", "rowkind"];

const FLAGS: [&str; 5] = [
    "write-only",
    "deletion-vectors.enabled",
    "ignore-delete",
    "row-tracking.enabled",
    "force-lookup",
];

pub(crate) fn first_schema(table: &NewTable) -> Result<TableSchema> {
    check_columns(table)?;
    let required = |field: &FieldRef| {
        let is_nullable = field.is_nullable() && !table.key.contains(field.name());
        field.as_ref().clone().with_nullable(is_nullable).into()
    };
    let mut writer = TypeWriter::default();
    let mut options = normalize(&table.properties)?;
    let fields =
        writer.fields(&table.schema.fields().iter().map(required).collect::<Vec<_>>(), 0)?;
    if !table.key.is_empty() {
        options.entry("bucket".into()).or_insert("1".into());
    }
    // Not the default of every release.
    options.entry("file.format".into()).or_insert("parquet".into());
    let schema = TableSchema::parse(json!({
        "version": 3,
        "id": 0,
        "fields": fields,
        "highestFieldId": writer.next_id - 1,
        "partitionKeys": table.partitioning,
        "primaryKeys": table.key,
        "options": options,
        "timeMillis": crate::now_ms(),
    }))?;
    support::check(&schema, Need::Read)?;
    check_options(&schema).map(|()| schema)
}

/// Fails on names, a key or a partitioning that Paimon does not take.
fn check_columns(table: &NewTable) -> Result<()> {
    if !table.sort_order.is_empty() {
        return Err(Error::unsupported(
            "a Paimon table stores no sort order; give one to optimize instead",
        ));
    }
    let names: Vec<_> = table.schema.fields().iter().map(|field| field.name()).collect();
    if let Some(name) =
        names.iter().find(|name| RESERVED.contains(&name.as_str()) || name.starts_with("_KEY_"))
    {
        return Err(Error::invalid(format!("Paimon keeps the column name `{name}` for itself")));
    }
    for list in [&table.key, &table.partitioning] {
        for (at, name) in list.iter().enumerate() {
            match table.schema.fields().find(name) {
                None if name.contains('(') => {
                    return Err(Error::unsupported(format!(
                        "Paimon partitions by plain columns, not by `{name}`"
                    )));
                }
                None => {
                    return Err(Error::invalid(format!(
                        "there is no column `{name}`{}",
                        did_you_mean(name, &names)
                    )));
                }
                Some((_, field)) if field.data_type().is_nested() || list[..at].contains(name) => {
                    return Err(Error::invalid(format!(
                        "`{name}` is nested or given twice, so it cannot be in a key or a partitioning"
                    )));
                }
                Some(_) => {}
            }
        }
    }
    let is_keyed = !table.key.is_empty();
    if is_keyed
        && (table.partitioning.iter().any(|name| !table.key.contains(name))
            || table.key.len() == table.partitioning.len())
    {
        return Err(Error::unsupported(
            "the key must hold all partition columns and at least one more",
        ));
    }
    Ok(())
}

/// Fails on options under which Java or we could not work.
pub(crate) fn check_options(schema: &TableSchema) -> Result<()> {
    FileSettings::new(
        schema,
        &Settings::new(Properties::new(), schema.options.clone(), Properties::new()),
    )?;
    let buckets = schema.buckets()?;
    let bucket_key = schema.listed("bucket-key")?;
    let unfit = |at: &usize| {
        schema.partition.contains(at)
            || schema.stored[*at].data_type().is_nested()
            || (schema.is_keyed() && !schema.key.contains(at))
    };
    let has_no_text = |at: &usize| {
        let data_type = schema.stored[*at].data_type();
        *data_type == DataType::Binary || data_type.is_floating()
    };
    let count = |key: &str, usual| schema.number(key).map(|number| number.unwrap_or(usual));
    let are_in_order = |kind: &str| {
        let least =
            count(&format!("{kind}.num-retained.min"), count("snapshot.num-retained.min", 10)?)?;
        let most = count(
            &format!("{kind}.num-retained.max"),
            count("snapshot.num-retained.max", i32::MAX)?,
        )?;
        Ok::<_, Error>(0 < least && least <= most)
    };
    for key in schema.options.keys() {
        let column =
            key.strip_prefix("fields.").and_then(|rest| rest.strip_suffix(".aggregate-function"));
        column.map(|name| schema.places(key, name)).transpose()?;
    }
    let is_no_flag =
        |key: &&str| schema.option(key).is_some() && !schema.flag(key) && !schema.is(key, "false");
    if let Some(key) = FLAGS.into_iter().find(is_no_flag) {
        return Err(Error::invalid(format!("{key} must be true or false")));
    }
    let mistakes = [
        (
            !are_in_order("snapshot")? || !are_in_order("changelog")?,
            "num-retained.min, which is 10 unless set, must be from 1 to num-retained.max",
        ),
        (
            schema.option("changelog-producer").is_some()
                && !schema.is("changelog-producer", "none")
                && !schema.is_keyed(),
            "a changelog-producer needs a key",
        ),
        (
            schema.is("merge-engine", "first-row") && schema.is("changelog-producer", "input"),
            "the first-row engine takes no input changelog",
        ),
        (
            schema.flag("ignore-delete") && schema.flag("partial-update.remove-record-on-delete"),
            "ignore-delete rules out remove-record-on-delete",
        ),
        (count("num-levels", 2)? < 2, "num-levels must be at least 2"),
        (buckets == 0 || buckets < -2, "bucket must be -1 or above 0"),
        (
            bucket_key.iter().any(unfit),
            "a bucket-key has plain columns that are in the key, if there is one, and not in the partitioning",
        ),
        (
            buckets > 0 && bucket_key.is_empty() && !schema.is_keyed(),
            "a table with buckets and no key needs a bucket-key",
        ),
        (buckets == -1 && !bucket_key.is_empty(), "a bucket-key needs a number as bucket"),
        (
            schema.tracks_rows() && (schema.is_keyed() || buckets > 0),
            "row-tracking.enabled is for tables with no key and no buckets",
        ),
        (
            schema.partition.iter().any(has_no_text),
            "a column of floats or bytes cannot name a partition",
        ),
        (
            !schema.is_keyed()
                && schema.option("merge-engine").or(schema.option("sequence.field")).is_some(),
            "a merge-engine or a sequence.field needs a key",
        ),
    ];
    if let Some((_, rule)) = mistakes.iter().find(|(is_made, _)| *is_made) {
        return Err(Error::invalid(*rule));
    }
    Engine::of(schema).map(drop)
}

pub(crate) async fn in_folder(
    location: &Location,
    table: &NewTable,
    context: &Context,
) -> Result<()> {
    let schema = first_schema(table)?;
    let folder = Folder::main(location);
    if folder.is_table(context).await? {
        return Err(Error::new(
            ErrorKind::AlreadyExists,
            format!("there is already a table at {location}"),
        ));
    }
    if table.dry_run {
        return Ok(());
    }
    context.storage().create(&folder.file("schema", 0)?, format!("{:#}", schema.json)).await
}
