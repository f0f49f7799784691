//! The catalog that Java calls JDBC and PyIceberg calls SQL, in the same database tables.

use std::sync::Arc;
use std::time::Duration;

use amoro_api::{
    Catalog, CatalogConfig, Context, Error, ErrorKind, Location, NewTable, OpenOptions, Result,
    Table, TableName,
};
use async_trait::async_trait;
use sqlx::any::{AnyArguments, AnyRow};
use sqlx::query::Query;
use sqlx::{Any, AnyConnection, Connection, Row};

use super::discover::version;
use super::sql_uri::Database;
use super::{Head, MetadataFile, Pointer, Swap, default_location, is_table, no_such_table, option};
use crate::create::first_metadata;
use crate::metadata::parse_raw;
use crate::state::State;
use crate::table::IcebergTable;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const QUERY_TIMEOUT: Duration = Duration::from_secs(60);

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
const NAMESPACE_LOCATION: &str = "SELECT property_value FROM iceberg_namespace_properties \
     WHERE catalog_name = $1 AND namespace = $2 AND property_key = 'location'";
const ADD_NAMESPACE: &str = "INSERT INTO iceberg_namespace_properties \
     (catalog_name, namespace, property_key, property_value) VALUES ($1, $2, 'exists', 'true') \
     ON CONFLICT DO NOTHING";
// Older catalogs have no `iceberg_type`, and readers take a null there for a table.
const ADD_TABLE: &str = "INSERT INTO iceberg_tables \
     (catalog_name, table_namespace, table_name, metadata_location) VALUES ($1, $2, $3, $4)";

#[derive(Debug, Clone)]
pub(super) struct SqlCatalog {
    config: Arc<CatalogConfig>,
    database: Database,
}

type Statement<'q> = Query<'q, Any, AnyArguments<'q>>;

impl SqlCatalog {
    pub fn new(config: CatalogConfig) -> Result<Self> {
        sqlx::any::install_default_drivers();
        Ok(Self { database: Database::parse(option(&config, "uri")?)?, config: Arc::new(config) })
    }

    /// A connection for each step: hours can lie between a plan and its commit.
    async fn connect(&self, create: bool) -> Result<AnyConnection> {
        self.within(CONNECT_TIMEOUT, AnyConnection::connect(&self.database.url(create))).await
    }

    async fn within<T>(
        &self,
        limit: Duration,
        step: impl Future<Output = sqlx::Result<T>>,
    ) -> Result<T> {
        let failed = Error::new(
            ErrorKind::Storage,
            format!("cannot use {:?} of the catalog `{}`", self.database, self.config.name),
        );
        match tokio::time::timeout(limit, step).await {
            Ok(Ok(value)) => Ok(value),
            Ok(Err(sqlx::Error::Configuration(_))) => {
                Err(failed.with_source("its uri is malformed"))
            }
            // The database answered, so the statement did not run, unless the server was going down.
            Ok(Err(sqlx::Error::Database(error))) => {
                let may_have_run = error.code().is_some_and(|code| {
                    code.len() == 5
                        && ["08", "53", "57", "58", "XX"]
                            .iter()
                            .any(|class| code.starts_with(class))
                });
                Err(failed.with_source(error.message().to_owned()).with_retryable(may_have_run))
            }
            Ok(Err(error)) => Err(failed.with_source(error).with_retryable(true)),
            Err(_) => Err(failed
                .with_source(format!("no answer in {} seconds", limit.as_secs()))
                .with_retryable(true)),
        }
    }

    async fn fetch(&self, statement: Statement<'_>) -> Result<Vec<AnyRow>> {
        let mut connection = self.connect(false).await?;
        let rows = self.within(QUERY_TIMEOUT, statement.fetch_all(&mut connection)).await?;
        // The rows are in hand, whatever becomes of the goodbye.
        let _ = connection.close().await;
        Ok(rows)
    }

    fn about_namespace<'q>(&self, sql: &'q str, name: &TableName) -> Statement<'q> {
        sqlx::query(sql).bind(self.config.name.clone()).bind(name.namespace().join("."))
    }

    fn about<'q>(&self, sql: &'q str, name: &TableName) -> Statement<'q> {
        self.about_namespace(sql, name).bind(name.name().to_owned())
    }

    async fn metadata_location(&self, name: &TableName) -> Result<Option<String>> {
        let rows = self
            .fetch(self.about(&format!("SELECT * FROM iceberg_tables WHERE {ROW}"), name))
            .await?;
        Ok(rows.iter().filter(|row| !is_view(row)).find_map(|row| text(row, "metadata_location")))
    }

    /// A namespace's own location, or else its folder in the warehouse.
    async fn location_for(&self, name: &TableName) -> Result<Location> {
        let rows = self.fetch(self.about_namespace(NAMESPACE_LOCATION, name)).await?;
        match rows.first().and_then(|row| text(row, "property_value")) {
            Some(location) => Ok(Location::parse(&location)?.join(name.name())),
            None => {
                Ok(default_location(&Location::parse(option(&self.config, "warehouse")?)?, name))
            }
        }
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

fn file_name(number: u64, file: &MetadataFile) -> String {
    format!("{}/{number:05}-{}{}", file.folder, uuid::Uuid::new_v4(), file.extension)
}

#[async_trait]
impl Catalog for SqlCatalog {
    async fn tables(&self, _: &Context) -> Result<Vec<TableName>> {
        let rows = self
            .fetch(
                sqlx::query("SELECT * FROM iceberg_tables WHERE catalog_name = $1")
                    .bind(self.config.name.clone()),
            )
            .await?;
        let name = |row: &AnyRow| {
            let namespace = text(row, "table_namespace")
                .unwrap_or_default()
                .split('.')
                .map(str::to_owned)
                .collect();
            TableName::new(namespace, text(row, "table_name").unwrap_or_default())
        };
        let mut names =
            rows.iter().filter(|row| !is_view(row)).map(name).collect::<Result<Vec<_>>>()?;
        names.sort();
        Ok(names)
    }

    async fn open_table(
        &self,
        name: &TableName,
        options: &OpenOptions,
        context: &Context,
    ) -> Result<Arc<dyn Table>> {
        let pointer = SqlPointer { catalog: self.clone(), name: name.clone() };
        IcebergTable::open(Box::new(pointer), options, &self.config.table_defaults, context).await
    }

    async fn create_table(
        &self,
        name: &TableName,
        table: &NewTable,
        context: &Context,
    ) -> Result<()> {
        let defaults = &self.config.table_defaults;
        first_metadata(&Location::parse("/")?, table, defaults)?;
        // The database may not exist yet, and a dry run must not make it.
        if self.metadata_location(name).await.is_ok_and(|found| found.is_some()) {
            return Err(Error::new(ErrorKind::AlreadyExists, format!("the table `{name}` exists")));
        }
        if table.dry_run {
            return Ok(());
        }
        let mut connection = self.connect(true).await?;
        if self.fetch(sqlx::query("SELECT table_name FROM iceberg_tables LIMIT 1")).await.is_err() {
            for statement in CREATE_TABLES {
                self.within(QUERY_TIMEOUT, sqlx::query(statement).execute(&mut connection)).await?;
            }
        }
        let mut location = self.location_for(name).await?;
        // A renamed or dropped table may still live there.
        if is_table(&location, context).await? {
            location = location.parent().join(&format!(
                "{}-{}",
                name.name(),
                uuid::Uuid::new_v4().simple()
            ));
        }
        let metadata = first_metadata(&location, table, defaults)?;
        let path = file_name(0, &metadata);
        self.within(
            QUERY_TIMEOUT,
            self.about_namespace(ADD_NAMESPACE, name).execute(&mut connection),
        )
        .await?;
        context.storage().create(&Location::parse(&path)?, metadata.bytes).await?;
        let added = self
            .within(
                QUERY_TIMEOUT,
                self.about(ADD_TABLE, name).bind(path.clone()).execute(&mut connection),
            )
            .await;
        if added.as_ref().is_err_and(|error| !error.is_retryable()) {
            context.storage().discard(&[Location::parse(&path)?]).await;
        }
        added.map(drop)
    }
}

struct SqlPointer {
    catalog: SqlCatalog,
    name: TableName,
}

#[async_trait]
impl Pointer for SqlPointer {
    async fn current(&self, context: &Context) -> Result<Head> {
        match self.catalog.metadata_location(&self.name).await? {
            Some(pointer) => {
                Ok(Head { location: Location::parse(&pointer)?, pointer: Some(pointer) })
            }
            None => Err(self.missing(context).await),
        }
    }

    async fn swap(&self, base: &State, next: &MetadataFile, context: &Context) -> Swap {
        let recorded = file_name(
            version(base.head.location.name()).map_or(0, |number| number.saturating_add(1)),
            next,
        );
        let location = match base.paths.resolve(&recorded) {
            Ok(location) => location,
            Err(error) => return Swap::Refused(error),
        };
        let pointer = if base.paths.is_relocated() { location.to_string() } else { recorded };
        let prepared = async {
            context.storage().create(&location, next.bytes.clone()).await?;
            self.catalog.connect(false).await
        };
        let sql = format!(
            "UPDATE iceberg_tables SET metadata_location = $4, previous_metadata_location = $5 WHERE {ROW} AND metadata_location = $5"
        );
        let update = self
            .catalog
            .about(&sql, &self.name)
            .bind(pointer)
            .bind(base.head.pointer.clone().unwrap_or_default());
        let swap = match prepared.await {
            Err(error) => Swap::Refused(error),
            Ok(mut connection) => {
                match self.catalog.within(QUERY_TIMEOUT, try_update(update, &mut connection)).await
                {
                    Ok(true) => Swap::Done,
                    Ok(false) => Swap::Lost,
                    Err(error) if error.is_retryable() => Swap::Unknown(error),
                    Err(error) => Swap::Refused(error),
                }
            }
        };
        // A file that the catalog never names would make the table ambiguous by path.
        if matches!(swap, Swap::Lost | Swap::Refused(_))
            && !self.names(&location, context).await.unwrap_or(true)
        {
            context.storage().discard(&[location]).await;
        }
        swap
    }
}

impl SqlPointer {
    async fn missing(&self, context: &Context) -> Error {
        let error = no_such_table(&self.catalog, &self.catalog.config, &self.name, context).await;
        let sql = "SELECT catalog_name FROM iceberg_tables WHERE catalog_name <> $1 AND table_namespace = $2 AND table_name = $3";
        let elsewhere =
            self.catalog.fetch(self.catalog.about(sql, &self.name)).await.unwrap_or_default();
        match elsewhere.first().and_then(|row| text(row, "catalog_name")) {
            Some(other) => {
                error.with_source(format!("the database holds it under the catalog name `{other}`"))
            }
            None => error,
        }
    }

    /// Whether `file` is the table's metadata, or is in its log.
    async fn names(&self, file: &Location, context: &Context) -> Result<bool> {
        let head = self.current(context).await?.location;
        let bytes = context.storage().read(&head).await?;
        let logged = context.compute(move || parse_raw(&bytes)?.logged_names()).await?;
        Ok(head == *file || logged.iter().any(|name| name == file.name()))
    }
}
