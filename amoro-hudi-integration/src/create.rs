//! A new table: its `hoodie.properties`, and no instant.

use amoro_api::{
    Context, Error, ErrorKind, Location, NewTable, Order, Properties, Result, Settings,
};
use amoro_optimizer::{ColumnOrder, fields};

use crate::commit::files::publish;
use crate::config::{
    CREATE_SCHEMA, Config, HIVE_STYLE, ORDERING, PARTITIONING, RECORD_KEY, TABLE_NAME, TYPE,
    URL_ENCODE, VERSION, split_list,
};
use crate::keys::{GENERATOR_CLASS, GENERATOR_TYPE, KeyGenerator};
use crate::properties;
use crate::ranking::{MODE, MergeMode, PAYLOAD, Ranking, STRATEGY};
use crate::schema::{TableSchema, to_avro};
use crate::settings::{self, INDEX, SORT_COLUMNS};
use crate::state::State;
use crate::support::{self, Need};

const DATABASE: &str = "hoodie.database.name";

/// Checks all of a definition, and writes nothing.
pub(crate) async fn define(
    location: &Location,
    database: Option<&str>,
    table: &NewTable,
    context: &Context,
) -> Result<(Config, TableSchema)> {
    let mut all = settings::normalize(&table.properties)?;
    let derived = [
        RECORD_KEY,
        PARTITIONING,
        CREATE_SCHEMA,
        GENERATOR_CLASS,
        GENERATOR_TYPE,
        "hoodie.populate.meta.fields",
        "hoodie.timeline.layout.version",
    ];
    if let Some(key) = all
        .keys()
        .find(|key| derived.contains(&key.as_str()) || key.starts_with("hoodie.table.metadata."))
    {
        return Err(Error::invalid(format!(
            "{key} cannot be set; it follows from the columns, the key and the partitioning"
        )));
    }
    if let Some(expression) = table.partitioning.iter().find(|expression| expression.contains('('))
    {
        return Err(Error::unsupported(format!(
            "a Hudi table is partitioned by plain columns, unlike `{expression}`; add a column with that value"
        )));
    }
    let name = all.entry(TABLE_NAME.into()).or_insert(location.name().into()).clone();
    let schema = schema_of(&name, table)?;
    all.extend(database.map(|database| (DATABASE.into(), database.into())));
    all.insert(CREATE_SCHEMA.into(), schema.avro.to_string());
    describe_rows(table, &schema, &mut all)?;
    let checksum = crc32fast::hash(
        format!("{}.{name}", all.get(DATABASE).map_or("", String::as_str)).as_bytes(),
    );
    all.insert("hoodie.table.checksum".into(), checksum.to_string());

    let entries = Vec::from_iter(all.iter().map(|(key, value)| (key.clone(), Some(value.clone()))));
    let config = Config::parse(location, properties::edit(b"", &entries).into())
        .map_err(|e| Error::invalid(e.to_string()))?;
    let settings = Settings::new(Properties::new(), all, Properties::new());
    let state = State::load(config.clone(), settings, &Default::default(), context).await?;
    support::check(&state, Need::Rewrite)?;
    KeyGenerator::new(&config, &schema, None)?;
    Ranking::new(&state, &schema)?;
    Ok((config, schema))
}

/// Its record is named after the table, as Spark would name it.
fn schema_of(name: &str, table: &NewTable) -> Result<TableSchema> {
    let mut record = name.replace(|c: char| !c.is_ascii_alphanumeric(), "_");
    if !record.starts_with(|c: char| !c.is_ascii_digit()) {
        record.insert(0, '_');
    }
    let stored = fields::storable(&table.schema)?;
    TableSchema::new(to_avro(
        &format!("{record}_record"),
        &format!("hoodie.{record}"),
        stored.fields(),
    )?)
}

/// It is set to 9 unless it is given.
fn version_in(all: &mut Properties) -> Result<u32> {
    match all.entry(VERSION.into()).or_insert("9".into()).trim() {
        "6" => Ok(6),
        "8" => Ok(8),
        "9" => Ok(9),
        other => Err(Error::invalid(format!("{VERSION} is 6, 8 or 9, not `{other}`"))),
    }
}

fn type_in(all: &Properties) -> Result<&'static str> {
    let given = all.get(TYPE).map_or("mor", |kind| kind.trim());
    match given.to_lowercase().replace('-', "_").as_str() {
        "mor" | "merge_on_read" => Ok("MERGE_ON_READ"),
        "cow" | "copy_on_write" => Ok("COPY_ON_WRITE"),
        other => {
            Err(Error::invalid(format!("{TYPE} is MERGE_ON_READ or COPY_ON_WRITE, not `{other}`")))
        }
    }
}

/// The ordering fields, under whichever version's key they were given.
fn take_ordering(all: &mut Properties, version: u32, schema: &TableSchema) -> Result<Vec<String>> {
    let [new, old] = ORDERING.map(|key| all.remove(key));
    let ordering = split_list(&new.or(old).unwrap_or_default());
    if ordering.len() > 1 && version < 9 {
        return Err(Error::invalid("several ordering fields need version 9"));
    }
    for name in ordering.iter().filter(|name| schema.find(name).is_none()) {
        fields::select(&schema.columns, &[name])?;
    }
    Ok(ordering)
}

fn check_sort_order(table: &NewTable, schema: &TableSchema) -> Result<()> {
    let order = (!table.sort_order.is_empty()).then(|| Order::Sort(table.sort_order.clone()));
    ColumnOrder::new(order.as_ref(), &schema.columns)?;
    let plain = fields::select(&schema.columns, &table.sort_order);
    plain.map(drop).map_err(|e| e.context("Hudi sorts by plain columns, upwards"))
}

/// The properties that say how rows are keyed, placed and merged, as their version spells them.
fn describe_rows(table: &NewTable, schema: &TableSchema, all: &mut Properties) -> Result<()> {
    let version = version_in(all)?;
    let kind = type_in(all)?;
    let ordering = take_ordering(all, version, schema)?;
    check_sort_order(table, schema)?;

    let by_default = if ordering.is_empty() { MergeMode::CommitTime } else { MergeMode::EventTime };
    let named = [MergeMode::CommitTime, MergeMode::EventTime].into_iter().find(|mode| {
        [MODE, PAYLOAD]
            .iter()
            .any(|key| all.get(*key).is_some_and(|said| mode.spellings().contains(&said.as_str())))
    });
    let [mode, payload, strategy] = named.unwrap_or(by_default).spellings();
    let (generator, class) = match (table.key.len(), table.partitioning.len()) {
        (_, 0) => ("NON_PARTITION", "Nonpartitioned"),
        (0 | 1, 1) => ("SIMPLE", "Simple"),
        _ => ("COMPLEX", "Complex"),
    };
    // Elsewhere a key is unique in the table, and not only in its partition.
    let moves_rows = !table.key.is_empty()
        && table.partitioning.iter().any(|column| !table.key.contains(column));
    let is_old = version < 8;
    let class = format!("org.apache.hudi.keygen.{class}KeyGenerator");
    all.insert(TYPE.into(), kind.into());
    let defaults = [
        (true, RECORD_KEY, table.key.join(",")),
        (true, PARTITIONING, table.partitioning.join(",")),
        (true, ORDERING[usize::from(version < 9)], ordering.join(",")),
        (true, SORT_COLUMNS.key(), table.sort_order.join(",")),
        (true, HIVE_STYLE, "true".into()),
        (true, URL_ENCODE, "false".into()),
        (true, "hoodie.datasource.write.drop.partition.columns", "false".into()),
        (true, "hoodie.table.timeline.timezone", "UTC".into()),
        (true, "hoodie.timeline.layout.version", if is_old { "1" } else { "2" }.into()),
        (true, "hoodie.archivelog.folder", if is_old { "archived" } else { "history" }.into()),
        (moves_rows, INDEX.key(), "GLOBAL_SIMPLE".into()),
        (is_old, GENERATOR_CLASS, class),
        (version < 9, PAYLOAD, payload.into()),
        (version == 8, STRATEGY, strategy.into()),
        (!is_old, MODE, mode.into()),
        (!is_old, GENERATOR_TYPE, generator.into()),
        (!is_old, "hoodie.table.initial.version", version.to_string()),
        (!is_old, "hoodie.timeline.path", "timeline".into()),
        (!is_old, "hoodie.timeline.history.path", "history".into()),
        (version == 9, "hoodie.table.format", "native".into()),
    ];
    for (_, key, value) in
        defaults.into_iter().filter(|(applies, _, value)| *applies && !value.is_empty())
    {
        all.entry(key.into()).or_insert(value);
    }
    Ok(())
}

/// Fails if anything lies there: Hudi would take files with names like its own for the table's.
pub(crate) async fn in_folder(
    location: &Location,
    database: Option<&str>,
    table: &NewTable,
    context: &Context,
) -> Result<()> {
    context.storage().check_vacant(location).await?;
    let (config, _) = define(location, database, table, context).await?;
    if table.dry_run {
        return Ok(());
    }
    publish(&config.location(), config.file(), context).await?;
    // Java fails to list a local folder that is not there.
    let is_on_disk = config.location().local_path().is_some_and(|file| file.exists());
    if let Some(timeline) = config.timeline().local_path().filter(|_| is_on_disk) {
        std::fs::create_dir_all(&timeline).map_err(|e| {
            Error::new(ErrorKind::Storage, format!("cannot create {}", timeline.display()))
                .with_source(e)
        })?;
    }
    Ok(())
}
