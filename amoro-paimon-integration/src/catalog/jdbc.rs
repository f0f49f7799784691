//! Java's JDBC catalog, in the same database tables and with the same lock.

use std::time::{Duration, Instant};

use amoro_api::internal::databases::{Backend, Found};
use amoro_api::internal::{FolderPurge, unless_missing};
use amoro_api::{
    CatalogConfig, Context, Error, ErrorKind, Location, NewTable, Result, async_trait,
};
use amoro_connectors::sql::{Client, Statement};
use futures::future::BoxFuture;
use sqlx::Row;

use super::{Authority, Lock, create_in_empty, folder_of};

/// As in Java: a lock that is older than this is taken for a dead writer's.
const LOCK_SECONDS: i64 = 8 * 60;
/// The most that a time zone differs from UTC.
const ZONE_SECONDS: i64 = 14 * 3600;
const TABLES: &str = "paimon_tables";
const CREATE_TABLES: [&str; 2] = [
    "CREATE TABLE IF NOT EXISTS paimon_tables (catalog_key VARCHAR(255) NOT NULL, database_name VARCHAR(255) NOT NULL, \
     table_name VARCHAR(255) NOT NULL, PRIMARY KEY (catalog_key, database_name, table_name))",
    "CREATE TABLE IF NOT EXISTS paimon_database_properties (catalog_key VARCHAR(255) NOT NULL, \
     database_name VARCHAR(255) NOT NULL, property_key VARCHAR(255), property_value VARCHAR(1000), \
     PRIMARY KEY (catalog_key, database_name, property_key))",
];
const KEEP_DATABASE: &str = "INSERT INTO paimon_database_properties VALUES ($1, $2, 'exists', 'true') ON CONFLICT DO NOTHING";
const CREATE_LOCKS: &str = "CREATE TABLE IF NOT EXISTS paimon_distributed_locks (lock_id VARCHAR(255) NOT NULL, \
     acquired_at TIMESTAMP DEFAULT CURRENT_TIMESTAMP NOT NULL, expire_time_seconds BIGINT DEFAULT 0 NOT NULL, PRIMARY KEY (lock_id))";

pub(super) struct Jdbc {
    config: CatalogConfig,
    client: Client,
    key: String,
    warehouse: Location,
}

impl Jdbc {
    pub fn new(config: &CatalogConfig) -> Result<Self> {
        config.check_options(&["uri", "warehouse", "catalog-key", "lock.enabled"])?;
        let key = config.option("catalog-key").unwrap_or("jdbc").into();
        let warehouse = Location::parse(config.required("warehouse")?)?;
        Ok(Self { config: config.clone(), client: Client::new(config)?, key, warehouse })
    }

    fn query<'q>(&self, sql: &'q str, more: &[&str]) -> Statement<'q> {
        more.iter().fold(sqlx::query(sql).bind(self.key.clone()), |query, text| {
            query.bind(text.to_string())
        })
    }

    async fn prepare(&self) -> Result<()> {
        drop(self.client.connect(true).await?);
        if !self.client.has_table(TABLES).await? {
            self.client.execute(CREATE_TABLES.map(sqlx::query).into()).await?;
        }
        Ok(())
    }

    async fn names(&self, sql: &str, more: &[&str]) -> Result<Vec<String>> {
        let rows = self.client.fetch_from(TABLES, self.query(sql, more)).await?;
        rows.iter()
            .map(|row| {
                row.try_get(0)
                    .map_err(|e| Error::corrupt("a name in the catalog is no text").with_source(e))
            })
            .collect()
    }
}

#[async_trait]
impl Backend<Authority> for Jdbc {
    async fn databases(&self, _: &Context) -> Result<Vec<String>> {
        let sql = "SELECT database_name FROM paimon_tables WHERE catalog_key = $1 \
             UNION SELECT database_name FROM paimon_database_properties WHERE catalog_key = $1";
        self.names(sql, &[]).await
    }

    async fn tables(&self, database: &str, _: &Context) -> Result<Vec<String>> {
        self.names(
            "SELECT table_name FROM paimon_tables WHERE catalog_key = $1 AND database_name = $2",
            &[database],
        )
        .await
    }

    async fn create_database(&self, database: &str, _: &Context) -> Result<()> {
        self.prepare().await?;
        self.client.execute(vec![self.query(KEEP_DATABASE, &[database])]).await
    }

    async fn drop_database(&self, database: &str, _: &Context) -> Result<()> {
        let sql =
            "DELETE FROM paimon_database_properties WHERE catalog_key = $1 AND database_name = $2";
        self.client.execute(vec![self.query(sql, &[database])]).await
    }

    async fn find(
        &self,
        database: &str,
        table: &str,
        _: &Context,
    ) -> Result<Option<Found<Authority>>> {
        let sql = "SELECT table_name FROM paimon_tables WHERE catalog_key = $1 AND database_name = $2 AND table_name = $3";
        if unless_missing(self.names(sql, &[database, table]).await)?
            .is_none_or(|names| names.is_empty())
        {
            return Ok(None);
        }
        let lock =
            RowLock { client: self.client.clone(), id: format!("{}.{database}.{table}", self.key) };
        let location = folder_of(&self.warehouse, database, table);
        let authority = Authority::locked(&location, &self.config, lock);
        Ok(Some(Found { authority, ..Found::at(location) }))
    }

    async fn check_alone(&self, _: &str, _: &str, purge: &FolderPurge) -> Result<()> {
        purge.check_spares("the warehouse", &self.warehouse)
    }

    async fn forget(&self, database: &str, table: &str) -> Result<()> {
        let entry = "DELETE FROM paimon_tables WHERE catalog_key = $1 AND database_name = $2 AND table_name = $3";
        let options = "DELETE FROM paimon_table_properties WHERE catalog_key = $1 AND database_name = $2 AND table_name = $3";
        let mut steps =
            vec![self.query(KEEP_DATABASE, &[database]), self.query(entry, &[database, table])];
        // Java may keep a copy of the table's options there.
        if self.client.has_table("paimon_table_properties").await? {
            steps.push(self.query(options, &[database, table]));
        }
        self.client.execute(steps).await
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
        self.prepare().await?;
        create_in_empty(&folder_of(&self.warehouse, database, table), new, context).await?;
        let add = "INSERT INTO paimon_tables (catalog_key, database_name, table_name) VALUES ($1, $2, $3)";
        self.client
            .execute(vec![
                self.query(KEEP_DATABASE, &[database]),
                self.query(add, &[database, table]),
            ])
            .await
    }
}

struct RowLock {
    client: Client,
    id: String,
}

impl RowLock {
    async fn acquire(&self, id: &str) -> Result<()> {
        // PostgreSQL's column has no zone, and each client fills and judges it in its own. So our
        // row claims a longer life, by which we also know that it is in UTC.
        let life = LOCK_SECONDS + if self.client.is_sqlite() { 0 } else { ZONE_SECONDS };
        let is_stale = match self.client.is_sqlite() {
            true => {
                "strftime('%s', 'now') - strftime('%s', acquired_at) > expire_time_seconds".into()
            }
            false => format!(
                "EXTRACT(EPOCH FROM AGE(NOW(), acquired_at)) > CASE expire_time_seconds \
                 WHEN {life} THEN {LOCK_SECONDS} ELSE expire_time_seconds + {ZONE_SECONDS} END"
            ),
        };
        let stale =
            format!("DELETE FROM paimon_distributed_locks WHERE lock_id = $1 AND {is_stale}");
        let take = "INSERT INTO paimon_distributed_locks (lock_id, expire_time_seconds) VALUES ($1, $2) ON CONFLICT DO NOTHING RETURNING lock_id";
        if !self.client.has_table("paimon_distributed_locks").await? {
            self.client.execute(vec![sqlx::query(CREATE_LOCKS)]).await?;
        }
        let start = Instant::now();
        while self.client.fetch(sqlx::query(take).bind(id.to_owned()).bind(life)).await?.is_empty()
        {
            if start.elapsed().as_secs() as i64 > LOCK_SECONDS {
                let why = format!(
                    "another writer holds the lock `{id}`; if it is dead, delete that row of paimon_distributed_locks"
                );
                return Err(Error::new(ErrorKind::Storage, why));
            }
            self.client.execute(vec![sqlx::query(&stale).bind(id.to_owned())]).await?;
            tokio::time::sleep(Duration::from_millis(fastrand::u64(20..200))).await;
        }
        Ok(())
    }
}

#[async_trait]
impl Lock for RowLock {
    async fn run(&self, suffix: &str, work: BoxFuture<'_, Result<()>>) -> Result<()> {
        let id = format!("{}{suffix}", self.id);
        self.acquire(&id).await.map_err(|e| e.with_retryable(false))?;
        let result = work.await;
        let release = sqlx::query("DELETE FROM paimon_distributed_locks WHERE lock_id = $1")
            .bind(id.to_owned());
        if let Err(error) = self.client.execute(vec![release]).await {
            tracing::warn!("the lock `{id}` stays until it times out: {error}");
        }
        result
    }
}
