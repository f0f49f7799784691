//! The catalog that Java calls JDBC and PyIceberg calls SQL, in the same database tables.

use std::collections::BTreeSet;

use amoro_api::{CatalogConfig, Context, Properties, Result, TableName};
use amoro_connectors::sql::{Client, Statement};
use async_trait::async_trait;
use sqlx::any::AnyRow;
use sqlx::{AnyConnection, Row};

use super::{Backend, Head, Swap};
use crate::metadata::Metadata;

const TABLES: &str = "iceberg_tables";
const CREATE_TABLES: [&str; 2] = [
    "CREATE TABLE IF NOT EXISTS iceberg_tables (catalog_name VARCHAR(255) NOT NULL, \
     table_namespace VARCHAR(255) NOT NULL, table_name VARCHAR(255) NOT NULL, \
     metadata_location VARCHAR(1000), previous_metadata_location VARCHAR(1000), \
     iceberg_type VARCHAR(5), PRIMARY KEY (catalog_name, table_namespace, table_name))",
    "CREATE TABLE IF NOT EXISTS iceberg_namespace_properties (catalog_name VARCHAR(255) NOT NULL, \
     namespace VARCHAR(255) NOT NULL, property_key VARCHAR(255) NOT NULL, \
     property_value VARCHAR(1000), PRIMARY KEY (catalog_name, namespace, property_key))",
];
const ROW: &str = "catalog_name = $1 AND table_namespace = $2 AND table_name = $3";
const PROPERTIES: &str = "iceberg_namespace_properties WHERE catalog_name = $1 AND namespace = $2";
const SET_PROPERTY: &str = "INSERT INTO iceberg_namespace_properties \
     (catalog_name, namespace, property_key, property_value) VALUES ($1, $2, $3, $4) \
     ON CONFLICT (catalog_name, namespace, property_key) DO UPDATE SET property_value = $4";
const NAMESPACES: &str = "SELECT table_namespace AS name FROM iceberg_tables WHERE catalog_name = $1 \
     UNION SELECT namespace FROM iceberg_namespace_properties WHERE catalog_name = $1";
/// The property that keeps an empty namespace in being.
const EXISTS: &str = "exists";
// Older catalogs have no `iceberg_type`, and readers take a null there for a table.
const ADD_TABLE: &str = "INSERT INTO iceberg_tables \
     (catalog_name, table_namespace, table_name, metadata_location) VALUES ($1, $2, $3, $4)";

pub(super) struct Sql {
    name: String,
    client: Client,
}

impl Sql {
    pub fn new(config: &CatalogConfig) -> Result<Self> {
        config.check_options(&["uri", "warehouse"])?;
        Ok(Self { client: Client::new(config)?, name: config.name.clone() })
    }

    fn about_namespace<'q>(&self, sql: &'q str, namespace: &[String]) -> Statement<'q> {
        sqlx::query(sql).bind(self.name.clone()).bind(namespace.join("."))
    }

    fn about<'q>(&self, sql: &'q str, name: &TableName) -> Statement<'q> {
        self.about_namespace(sql, name.namespace()).bind(name.name().to_owned())
    }
}

/// False if no row matched, or if the database was locked or picked another writer.
async fn try_update(update: Statement<'_>, connection: &mut AnyConnection) -> sqlx::Result<bool> {
    const BUSY: [&str; 7] = ["5", "6", "261", "517", "40001", "40P01", "55P03"];
    match update.execute(connection).await {
        Err(sqlx::Error::Database(error))
            if error.code().is_some_and(|code| BUSY.contains(&&*code)) =>
        {
            Ok(false)
        }
        result => result.map(|done| done.rows_affected() > 0),
    }
}

fn text(row: &AnyRow, column: &str) -> Option<String> {
    row.try_get(column).ok()
}

fn is_view(row: &AnyRow) -> bool {
    text(row, "iceberg_type").is_some_and(|kind| kind != "TABLE")
}

#[async_trait]
impl Backend for Sql {
    async fn namespaces(&self, _: &Context) -> Result<Vec<Vec<String>>> {
        let mut namespaces = BTreeSet::new();
        for row in
            self.client.fetch_from(TABLES, sqlx::query(NAMESPACES).bind(self.name.clone())).await?
        {
            let levels: Vec<_> =
                text(&row, "name").unwrap_or_default().split('.').map(str::to_owned).collect();
            namespaces.extend((1..=levels.len()).map(|depth| levels[..depth].to_vec()));
        }
        Ok(namespaces.into_iter().collect())
    }

    async fn namespace(
        &self,
        namespace: &[String],
        context: &Context,
    ) -> Result<Option<Properties>> {
        let rows = self
            .client
            .fetch(self.about_namespace(&format!("SELECT * FROM {PROPERTIES}"), namespace))
            .await?;
        let pairs = rows
            .iter()
            .filter_map(|row| Some((text(row, "property_key")?, text(row, "property_value")?)));
        let properties = pairs.filter(|(key, _)| key != EXISTS).collect();
        let exists = !rows.is_empty()
            || self.namespaces(context).await?.iter().any(|known| known == namespace);
        Ok(exists.then_some(properties))
    }

    async fn create_namespace(&self, namespace: &[String], properties: &Properties) -> Result<()> {
        self.alter_namespace(namespace, properties, &[]).await
    }

    async fn alter_namespace(
        &self,
        namespace: &[String],
        set: &Properties,
        remove: &[String],
    ) -> Result<()> {
        let delete = format!("DELETE FROM {PROPERTIES} AND property_key = $3");
        let removals =
            remove.iter().map(|key| self.about_namespace(&delete, namespace).bind(key.clone()));
        let pairs = set.clone().into_iter().chain([(EXISTS.into(), "true".into())]);
        let updates = pairs.map(|(key, value)| {
            self.about_namespace(SET_PROPERTY, namespace).bind(key).bind(value)
        });
        self.client.execute(removals.chain(updates).collect()).await
    }

    async fn drop_namespace(&self, namespace: &[String]) -> Result<()> {
        self.client
            .execute(vec![self.about_namespace(&format!("DELETE FROM {PROPERTIES}"), namespace)])
            .await
    }

    async fn tables(&self, namespace: &[String], _: &Context) -> Result<Vec<String>> {
        let sql = "SELECT * FROM iceberg_tables WHERE catalog_name = $1 AND table_namespace = $2";
        let rows = self.client.fetch(self.about_namespace(sql, namespace)).await?;
        Ok(rows
            .iter()
            .filter(|row| !is_view(row))
            .filter_map(|row| text(row, "table_name"))
            .collect())
    }

    async fn head(&self, name: &TableName, _: &Context) -> Result<Option<Head>> {
        let rows = self
            .client
            .fetch_from(TABLES, self.about(&format!("SELECT * FROM {TABLES} WHERE {ROW}"), name))
            .await?;
        rows.iter()
            .filter(|row| !is_view(row))
            .find_map(|row| text(row, "metadata_location"))
            .map(Head::at)
            .transpose()
    }

    async fn register(&self, name: &TableName, pointer: &str, _: &Metadata) -> Result<()> {
        self.client.execute(vec![self.about(ADD_TABLE, name).bind(pointer.to_owned())]).await
    }

    async fn rename(&self, from: &TableName, to: &TableName) -> Result<()> {
        let sql =
            format!("UPDATE iceberg_tables SET table_namespace = $4, table_name = $5 WHERE {ROW}");
        self.client
            .execute(vec![
                self.about(&sql, from).bind(to.namespace().join(".")).bind(to.name().to_owned()),
            ])
            .await
    }

    async fn drop_table(&self, name: &TableName) -> Result<()> {
        self.client
            .execute(vec![self.about(&format!("DELETE FROM iceberg_tables WHERE {ROW}"), name)])
            .await
    }

    async fn move_pointer(
        &self,
        name: &TableName,
        from: &str,
        to: &str,
        _: [&Metadata; 2],
    ) -> Result<Swap> {
        let sql = format!(
            "UPDATE iceberg_tables SET metadata_location = $4, previous_metadata_location = $5 WHERE {ROW} AND metadata_location = $5"
        );
        let update = self.about(&sql, name).bind(to.to_owned()).bind(from.to_owned());
        let mut connection = self.client.connect(false).await?;
        let updated = self.client.run(try_update(update, &mut connection)).await;
        Ok(updated.map_or_else(Swap::from, |moved| if moved { Swap::Done } else { Swap::Lost }))
    }

    async fn prepare(&self) -> Result<()> {
        let mut connection = self.client.connect(true).await?;
        if !self.client.has_table(TABLES).await? {
            for statement in CREATE_TABLES {
                self.client.run(sqlx::query(statement).execute(&mut connection)).await?;
            }
        }
        Ok(())
    }

    async fn other_pointers(
        &self,
        name: &TableName,
        folder: &str,
    ) -> Result<Vec<(String, String)>> {
        let sql = format!(
            "SELECT * FROM iceberg_tables WHERE NOT ({ROW}) AND REPLACE(metadata_location, $4, '') <> metadata_location"
        );
        let rows = self.client.fetch(self.about(&sql, name).bind(folder.to_owned())).await?;
        let name = |row| {
            ["catalog_name", "table_namespace", "table_name"]
                .map(|part| text(row, part).unwrap_or_default())
                .join(".")
        };
        Ok(rows
            .iter()
            .filter_map(|row| Some((name(row), text(row, "metadata_location")?)))
            .collect())
    }

    async fn explain_missing(&self, name: &TableName) -> Option<String> {
        let sql = "SELECT catalog_name FROM iceberg_tables WHERE catalog_name <> $1 AND table_namespace = $2 AND table_name = $3";
        let other =
            text(self.client.fetch(self.about(sql, name)).await.ok()?.first()?, "catalog_name")?;
        Some(format!(": the database holds it under the catalog name `{other}`"))
    }
}
