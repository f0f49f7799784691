//! The Hive Metastore, with the lock that Java and PyIceberg take.

use amoro_api::{CatalogConfig, Context, Error, Properties, Result, TableName};
use amoro_connectors::hive::{Database, Lock, Metastore, Table};
use async_trait::async_trait;

use super::backend::one_level;
use super::hive_entry::{POINTER, columns, pointer_in, require_pointer, with_pointer};
use super::{Backend, Head, Swap};
use crate::metadata::Metadata;

const LOCK_ENABLED: &str = "engine.hive.lock-enabled";
/// Those that Java gives a table which Hive itself need not read.
const CLASSES: [&str; 3] = [
    "org.apache.hadoop.mapred.FileInputFormat",
    "org.apache.hadoop.mapred.FileOutputFormat",
    "org.apache.hadoop.hive.serde2.lazy.LazySimpleSerDe",
];

pub(super) struct Hive {
    uri: String,
    warehouse: Option<String>,
    locks: Option<String>,
}

impl Hive {
    pub fn new(config: &CatalogConfig) -> Result<Self> {
        config.check_options(&["uri", "warehouse", LOCK_ENABLED])?;
        let [warehouse, locks] =
            ["warehouse", LOCK_ENABLED].map(|key| config.option(key).map(str::to_owned));
        Ok(Self { uri: config.required("uri")?.into(), warehouse, locks })
    }

    async fn connect(&self) -> Result<Metastore> {
        Metastore::connect(&self.uri).await
    }

    async fn swap(
        metastore: &mut Metastore,
        lock: Option<&Lock>,
        name: &TableName,
        from: &str,
        to: &str,
        metadata: &Metadata,
    ) -> Result<Swap> {
        let database = one_level(name.namespace())?;
        let table = metastore.table(database, name.name()).await?;
        let Some(table) =
            table.filter(|table| pointer_in(&table.parameters()).is_some_and(|now| now == from))
        else {
            return Ok(Swap::Lost);
        };
        let parameters = with_pointer(table.parameters(), to, metadata);
        let table =
            table.with_parameters(&parameters).with_storage(&metadata.location, &columns(metadata));
        if let Some(lock) = lock {
            metastore.heartbeat(lock).await?;
        }
        Ok(match metastore.alter_table(database, name.name(), table, Some((POINTER, from))).await {
            Ok(()) => Swap::Done,
            Err(error) if error.to_string().contains("The table has been modified") => Swap::Lost,
            Err(error) => error.into(),
        })
    }
}

#[async_trait]
impl Backend for Hive {
    async fn namespaces(&self, _: &Context) -> Result<Vec<Vec<String>>> {
        Ok(self
            .connect()
            .await?
            .database_names()
            .await?
            .into_iter()
            .map(|name| vec![name])
            .collect())
    }

    async fn namespace(&self, namespace: &[String], _: &Context) -> Result<Option<Properties>> {
        Ok(self
            .connect()
            .await?
            .database(one_level(namespace)?)
            .await?
            .map(|database| database.properties()))
    }

    async fn create_namespace(&self, namespace: &[String], properties: &Properties) -> Result<()> {
        let (name, mut properties) = (one_level(namespace)?, properties.clone());
        if let Some(warehouse) = &self.warehouse {
            properties
                .entry("location".into())
                .or_insert(format!("{}/{name}.db", warehouse.trim_end_matches('/')));
        }
        self.connect().await?.create_database(Database::new(name).with_properties(properties)).await
    }

    async fn alter_namespace(
        &self,
        namespace: &[String],
        set: &Properties,
        remove: &[String],
    ) -> Result<()> {
        let (name, mut metastore) = (one_level(namespace)?, self.connect().await?);
        let database = metastore
            .database(name)
            .await?
            .ok_or_else(|| Error::not_found("the namespace has gone"))?;
        let mut properties = database.properties();
        properties.retain(|key, _| !remove.contains(key));
        properties.extend(set.clone());
        metastore.alter_database(name, database.with_properties(properties)).await
    }

    async fn drop_namespace(&self, namespace: &[String]) -> Result<()> {
        self.connect().await?.drop_database(one_level(namespace)?).await
    }

    async fn tables(&self, namespace: &[String], _: &Context) -> Result<Vec<String>> {
        let tables = self.connect().await?.tables(one_level(namespace)?).await?;
        Ok(tables
            .iter()
            .filter(|table| pointer_in(&table.parameters()).is_some())
            .map(Table::name)
            .collect())
    }

    async fn head(&self, name: &TableName, _: &Context) -> Result<Option<Head>> {
        let table = self.connect().await?.table(one_level(name.namespace())?, name.name()).await?;
        table.map(|table| Head::at(require_pointer(&table.parameters(), name)?)).transpose()
    }

    async fn other_pointers(&self, name: &TableName, _: &str) -> Result<Vec<(String, String)>> {
        let tables = self.connect().await?.tables(one_level(name.namespace())?).await?;
        let others = tables.iter().filter(|table| !table.name().eq_ignore_ascii_case(name.name()));
        Ok(others
            .filter_map(|table| Some((table.name(), pointer_in(&table.parameters())?.clone())))
            .collect())
    }

    async fn register(&self, name: &TableName, pointer: &str, metadata: &Metadata) -> Result<()> {
        let table = Table::external(one_level(name.namespace())?, name.name(), CLASSES);
        let parameters = with_pointer(table.parameters(), pointer, metadata);
        self.connect()
            .await?
            .create_table(
                table
                    .with_parameters(&parameters)
                    .with_storage(&metadata.location, &columns(metadata)),
            )
            .await
    }

    async fn rename(&self, from: &TableName, to: &TableName) -> Result<()> {
        let database = one_level(from.namespace())?;
        let target = one_level(to.namespace())?;
        let mut metastore = self.connect().await?;
        // Writing the entry back could otherwise undo a commit.
        let is_unlocked =
            self.locks.as_ref().is_some_and(|flag| flag.eq_ignore_ascii_case("false"));
        let lock =
            if is_unlocked { None } else { Some(metastore.lock(database, from.name()).await?) };
        let renamed = async {
            let table = metastore.table(database, from.name()).await?.filter(Table::is_external);
            let table = table.ok_or_else(|| {
                Error::unsupported(format!(
                    "`{from}` is a managed table, whose folder Hive would move"
                ))
            })?;
            let pointer = require_pointer(&table.parameters(), from)?;
            metastore
                .alter_table(
                    database,
                    from.name(),
                    table.with_name(target, to.name()),
                    Some((POINTER, &pointer)),
                )
                .await
        };
        let renamed = renamed.await;
        if let Some(lock) = lock {
            metastore.unlock(lock).await;
        }
        renamed
    }

    async fn drop_table(&self, name: &TableName) -> Result<()> {
        self.connect().await?.drop_table(one_level(name.namespace())?, name.name()).await
    }

    async fn move_pointer(
        &self,
        name: &TableName,
        from: &str,
        to: &str,
        [base, metadata]: [&Metadata; 2],
    ) -> Result<Swap> {
        let mut metastore = self.connect().await?;
        let locks = base.properties.get(LOCK_ENABLED).or(self.locks.as_ref());
        if locks.is_some_and(|flag| flag.eq_ignore_ascii_case("false")) {
            return Self::swap(&mut metastore, None, name, from, to, metadata).await;
        }
        let lock = metastore.lock(one_level(name.namespace())?, name.name()).await?;
        let swap = Self::swap(&mut metastore, Some(&lock), name, from, to, metadata).await;
        metastore.unlock(lock).await;
        swap
    }
}
