//! The Hive Metastore, with the lock that Java takes.

use amoro_api::internal::FolderPurge;
use amoro_api::internal::databases::{Backend, Found};
use amoro_api::{
    CatalogConfig, Context, Error, ErrorKind, Location, NewTable, Properties, Result, async_trait,
};
use amoro_connectors::hive::{Metastore, Table, columns_of};
use futures::future::BoxFuture;

use super::{Authority, Lock, create_in_empty};

const CLASSES: [&str; 3] = [
    "org.apache.paimon.hive.mapred.PaimonInputFormat",
    "org.apache.paimon.hive.mapred.PaimonOutputFormat",
    "org.apache.paimon.hive.PaimonSerDe",
];

pub(super) struct Hive {
    config: CatalogConfig,
    uri: String,
}

impl Hive {
    pub fn new(config: &CatalogConfig) -> Result<Self> {
        config.check_options(&["uri", "warehouse", "lock.enabled"])?;
        Ok(Self { config: config.clone(), uri: config.required("uri")?.into() })
    }

    fn warehouse(&self) -> Result<Option<Location>> {
        self.config.option("warehouse").map(Location::parse).transpose()
    }
}

fn is_paimon(table: &Table) -> bool {
    table.input_format() == CLASSES[0]
}

/// With `location-in-properties`, the metastore's own location is a stand-in.
fn place(table: &Table) -> String {
    table.parameters().remove("paimon_location").unwrap_or(table.location())
}

#[async_trait]
impl Backend<Authority> for Hive {
    async fn databases(&self, _: &Context) -> Result<Vec<String>> {
        Metastore::connect(&self.uri).await?.database_names().await
    }

    async fn tables(&self, database: &str, _: &Context) -> Result<Vec<String>> {
        let tables = Metastore::connect(&self.uri).await?.tables(database).await?;
        Ok(tables.iter().filter(|table| is_paimon(table)).map(Table::name).collect())
    }

    async fn create_database(&self, database: &str, _: &Context) -> Result<()> {
        let warehouse = self.warehouse()?;
        Metastore::connect(&self.uri).await?.folder_of(database, warehouse.as_ref()).await.map(drop)
    }

    async fn find(
        &self,
        database: &str,
        table: &str,
        _: &Context,
    ) -> Result<Option<Found<Authority>>> {
        let entry = Metastore::connect(&self.uri).await?.table(database, table).await?;
        let Some(entry) = entry.filter(is_paimon) else { return Ok(None) };
        let location = Location::parse(&place(&entry))?;
        let lock =
            TableLock { uri: self.uri.clone(), database: database.into(), table: table.into() };
        let authority = Authority::locked(&location, &self.config, lock);
        Ok(Some(Found { authority, ..Found::at(location) }))
    }

    async fn check_alone(&self, database: &str, table: &str, purge: &FolderPurge) -> Result<()> {
        if let Some(warehouse) = self.warehouse()? {
            purge.check_spares("the warehouse", &warehouse)?;
        }
        let mut metastore = Metastore::connect(&self.uri).await?;
        metastore.check_alone(purge, database, &[table.into()], place).await
    }

    async fn forget(&self, database: &str, table: &str) -> Result<()> {
        Metastore::connect(&self.uri).await?.drop_table(database, table).await
    }

    async fn create(
        &self,
        database: &str,
        table: &str,
        new: &NewTable,
        context: &Context,
    ) -> Result<()> {
        if new.dry_run {
            return Ok(());
        }
        let mut metastore = Metastore::connect(&self.uri).await?;
        let schema = crate::create::first_schema(new)?;
        if schema.flag("metastore.partitioned-table") {
            return Err(crate::support::refusal("metastore.partitioned-table = true"));
        }
        if metastore.table(database, table).await?.is_some() {
            return Err(Error::new(
                ErrorKind::AlreadyExists,
                format!("the metastore has a table {database}.{table} already"),
            ));
        }
        let warehouse = self.warehouse()?;
        let location = metastore.folder_of(database, warehouse.as_ref()).await?.join(table);
        create_in_empty(&location, new, context).await?;
        let columns = columns_of(schema.columns.fields());
        let parameters = [
            ("EXTERNAL", "TRUE"),
            ("table_type", "PAIMON"),
            ("storage_handler", "org.apache.paimon.hive.PaimonStorageHandler"),
        ];
        let parameters: Properties =
            parameters.map(|(key, value)| (key.into(), value.into())).into();
        let entry = Table::external(database, table, CLASSES).with_parameters(&parameters);
        metastore.create_table(entry.with_storage(&location.to_url(), &columns)).await
    }
}

struct TableLock {
    uri: String,
    database: String,
    table: String,
}

#[async_trait]
impl Lock for TableLock {
    async fn run(&self, suffix: &str, work: BoxFuture<'_, Result<()>>) -> Result<()> {
        let not_begun = |e: Error| e.with_retryable(false);
        let mut metastore = Metastore::connect(&self.uri).await.map_err(not_begun)?;
        let lock = metastore
            .lock(&self.database, &format!("{}{suffix}", self.table))
            .await
            .map_err(not_begun)?;
        let result = work.await;
        metastore.unlock(lock).await;
        result
    }
}
