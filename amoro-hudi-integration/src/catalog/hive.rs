//! The Hive Metastore, where Hudi's sync registers tables.

use std::collections::BTreeMap;

use amoro_api::internal::FolderPurge;
use amoro_api::internal::databases::{Backend, Found};
use amoro_api::{
    CatalogConfig, Context, Error, ErrorKind, Location, NewTable, Properties, Result, async_trait,
};
use amoro_connectors::hive::{Metastore, Table, columns_of};

use crate::create;

const OUTPUT: &str = "org.apache.hadoop.hive.ql.io.parquet.MapredParquetOutputFormat";
const SERDE: &str = "org.apache.hadoop.hive.ql.io.parquet.serde.ParquetHiveSerDe";
const PROVIDER: &str = "spark.sql.sources.provider";

pub(super) struct Hive {
    uri: String,
    warehouse: Option<Location>,
}

impl Hive {
    pub fn new(config: &CatalogConfig) -> Result<Self> {
        // The last is for another format in the same unified catalog.
        config.check_options(&["uri", "warehouse", "lock.enabled"])?;
        Ok(Self {
            uri: config.required("uri")?.into(),
            warehouse: config.option("warehouse").map(Location::parse).transpose()?,
        })
    }
}

fn is_hudi(table: &Table) -> bool {
    let class = table.input_format();
    class.starts_with("org.apache.hudi.")
        || class.starts_with("com.uber.hoodie.")
        || table
            .parameters()
            .get(PROVIDER)
            .is_some_and(|provider| provider.eq_ignore_ascii_case("hudi"))
}

/// The names under which one table is registered: with and without `_ro` and `_rt`. The given one
/// is last.
async fn names_of(metastore: &mut Metastore, database: &str, table: &str) -> Result<Vec<String>> {
    let place = |entry: Table| Location::parse(&entry.location()).ok();
    let table = table.to_lowercase();
    let mut names = Vec::new();
    let Some(own) = metastore.table(database, &table).await?.and_then(place) else {
        return Ok(names);
    };
    let base = table.strip_suffix("_ro").or(table.strip_suffix("_rt")).unwrap_or(&table);
    for name in ["", "_ro", "_rt"].map(|suffix| format!("{base}{suffix}")) {
        let found = metastore.table(database, &name).await?.filter(is_hudi).and_then(place);
        if name != table && found.is_some_and(|found| found.is_same_as(&own)) {
            names.push(name);
        }
    }
    names.push(table);
    Ok(names)
}

#[async_trait]
impl Backend for Hive {
    async fn databases(&self, _: &Context) -> Result<Vec<String>> {
        Metastore::connect(&self.uri).await?.database_names().await
    }

    /// A merge-on-read table is often registered again as `_ro` and `_rt`. It is listed once.
    async fn tables(&self, database: &str, _: &Context) -> Result<Vec<String>> {
        let mut tables = Metastore::connect(&self.uri).await?.tables(database).await?;
        tables.retain(is_hudi);
        tables
            .sort_by_key(|table| (table.name().ends_with("_ro"), table.name().len(), table.name()));
        let by_place = tables
            .iter()
            .rev()
            .map(|table| (table.location().trim_end_matches('/').to_owned(), table.name()));
        Ok(BTreeMap::from_iter(by_place).into_values().collect())
    }

    async fn create_database(&self, database: &str, _: &Context) -> Result<()> {
        let mut metastore = Metastore::connect(&self.uri).await?;
        metastore.folder_of(database, self.warehouse.as_ref()).await.map(drop)
    }

    async fn find(&self, database: &str, table: &str, _: &Context) -> Result<Option<Found>> {
        let entry = Metastore::connect(&self.uri).await?.table(database, table).await?;
        entry
            .filter(is_hudi)
            .map(|entry| Location::parse(&entry.location()).map(Found::at))
            .transpose()
    }

    async fn check_alone(&self, database: &str, table: &str, purge: &FolderPurge) -> Result<()> {
        if let Some(warehouse) = &self.warehouse {
            purge.check_spares("the warehouse", warehouse)?;
        }
        let mut metastore = Metastore::connect(&self.uri).await?;
        let own = names_of(&mut metastore, database, table).await?;
        metastore.check_alone(purge, database, &own, Table::location).await
    }

    async fn forget(&self, database: &str, table: &str) -> Result<()> {
        let mut metastore = Metastore::connect(&self.uri).await?;
        for name in names_of(&mut metastore, database, table).await? {
            metastore.drop_table(database, &name).await?;
        }
        Ok(())
    }

    async fn create(
        &self,
        database: &str,
        table: &str,
        new: &NewTable,
        context: &Context,
    ) -> Result<()> {
        let mut metastore = Metastore::connect(&self.uri).await?;
        if metastore.table(database, table).await?.is_some() {
            return Err(Error::new(
                ErrorKind::AlreadyExists,
                format!("the metastore has a table {database}.{table} already"),
            ));
        }
        // Before the database is made, so its folder is not known yet.
        let nowhere = Location::parse(&format!("/{}/{table}", uuid::Uuid::new_v4()))?;
        let (config, schema) = create::define(&nowhere, Some(database), new, context).await?;
        if new.dry_run {
            return Ok(());
        }
        let location = metastore.folder_of(database, self.warehouse.as_ref()).await?.join(table);
        create::in_folder(&location, Some(database), new, context).await?;
        let input = match config.is_merge_on_read {
            true => "org.apache.hudi.hadoop.realtime.HoodieParquetRealtimeInputFormat",
            false => "org.apache.hudi.hadoop.HoodieParquetInputFormat",
        };
        let mut columns = columns_of(schema.file.schema.fields());
        let keys = Vec::from_iter(new.partitioning.iter().filter_map(|key| {
            Some(columns.remove(columns.iter().position(|(name, ..)| name == key)?))
        }));
        let parameters = Properties::from([
            ("EXTERNAL".into(), "TRUE".into()),
            (PROVIDER.into(), "hudi".into()),
        ]);
        let entry =
            Table::external(database, table, [input, OUTPUT, SERDE]).with_parameters(&parameters);
        let entry = entry.with_storage(&location.to_url(), &columns).with_partition_keys(&keys);
        metastore.create_table(entry).await
    }
}
