//! A client for the Hive Metastore, from version 2.3 on.

mod connection;
mod records;
mod thrift;
mod types;

use std::time::{Duration, Instant};

use amoro_api::ErrorKind::{AlreadyExists, InvalidInput, NotFound, Storage};
use amoro_api::internal::{FolderPurge, unless_missing};
use amoro_api::{Error, Location, Properties, Result};

pub use connection::Metastore;
pub use records::{Database, Partition, Table};
use thrift::{Struct, Value};
pub use types::{columns_of, parse_type};

const TABLES_PER_CALL: usize = 100;
const PARTITIONS_PER_CALL: usize = 500;
const LOCK_TIMEOUT: Duration = Duration::from_secs(180);

/// An exclusive lock on a table, which the metastore drops after some minutes without a heartbeat.
#[derive(Debug)]
#[must_use]
pub struct Lock(i64);

fn fields(reply: Option<Value>) -> Struct {
    reply.and_then(|reply| reply.fields()).unwrap_or_default()
}

fn names(reply: Option<Value>) -> Vec<String> {
    reply
        .and_then(|reply| reply.items())
        .unwrap_or_default()
        .iter()
        .filter_map(Value::text)
        .collect()
}

/// Without this claim, one insert-only table fails the request for all that are asked for with it.
fn capabilities() -> Struct {
    const INSERT_ONLY_TABLES: i32 = 2;
    Struct::of(1, [INSERT_ONLY_TABLES])
}

fn user() -> String {
    ["HADOOP_USER_NAME", "USER"]
        .into_iter()
        .find_map(|name| std::env::var(name).ok())
        .unwrap_or("amoro".into())
}

#[allow(missing_docs)]
impl Metastore {
    pub async fn database_names(&mut self) -> Result<Vec<String>> {
        self.call("get_all_databases", Struct::default(), &[]).await.map(names)
    }

    pub async fn database(&mut self, name: &str) -> Result<Option<Database>> {
        unless_missing(
            self.call("get_database", Struct::of(1, name), &[NotFound])
                .await
                .map(fields)
                .map(Database),
        )
    }

    pub async fn create_database(&mut self, database: Database) -> Result<()> {
        self.call("create_database", Struct::of(1, database.0), &[AlreadyExists, InvalidInput])
            .await
            .map(drop)
    }

    /// The folder of a database. One that is new is created, in `warehouse` if that is given.
    pub async fn folder_of(
        &mut self,
        database: &str,
        warehouse: Option<&Location>,
    ) -> Result<Location> {
        if self.database(database).await?.is_none() {
            let place = warehouse
                .map(|folder| ("location".into(), folder.join(&format!("{database}.db")).to_url()));
            self.create_database(
                Database::new(database).with_properties(place.into_iter().collect()),
            )
            .await?;
        }
        let folder =
            self.database(database).await?.and_then(|found| found.properties().remove("location"));
        Location::parse(
            &folder.ok_or_else(|| {
                Error::invalid(format!("the database `{database}` has no location"))
            })?,
        )
    }

    pub async fn alter_database(&mut self, name: &str, database: Database) -> Result<()> {
        self.call("alter_database", Struct::of(1, name).with(2, database.0), &[Storage, NotFound])
            .await
            .map(drop)
    }

    /// Fails unless it is empty, and deletes no files.
    pub async fn drop_database(&mut self, name: &str) -> Result<()> {
        let arguments = Struct::of(1, name).with(2, false).with(3, false);
        self.call("drop_database", arguments, &[NotFound, InvalidInput]).await.map(drop)
    }

    /// Of all formats.
    pub async fn tables(&mut self, database: &str) -> Result<Vec<Table>> {
        let mut tables = Vec::new();
        for lot in names(self.call("get_all_tables", Struct::of(1, database), &[]).await?)
            .chunks(TABLES_PER_CALL)
        {
            let request =
                Struct::of(1, Struct::of(1, database).with(2, lot).with(3, capabilities()));
            let reply = fields(self.call("get_table_objects_by_name_req", request, &[]).await?);
            tables.extend(reply.get(1, Value::items).iter().filter_map(Value::fields).map(Table));
        }
        Ok(tables)
    }

    /// Fails if `purge` would touch a database's folder, or that of any table but the `own` ones of
    /// `database`. `place` tells where a table is.
    pub async fn check_alone(
        &mut self,
        purge: &FolderPurge,
        database: &str,
        own: &[String],
        place: fn(&Table) -> String,
    ) -> Result<()> {
        // A view has no location.
        let parse = |text: String| Location::parse(&text).ok();
        for name in self.database_names().await? {
            let found = self.database(&name).await?;
            if let Some(folder) =
                found.and_then(|found| parse(found.properties().remove("location")?))
            {
                purge.check_spares(&format!("the database `{name}`"), &folder)?;
            }
            for table in self.tables(&name).await? {
                let is_own = name.eq_ignore_ascii_case(database)
                    && own.iter().any(|own| own.eq_ignore_ascii_case(&table.name()));
                if let Some(folder) = parse(place(&table)).filter(|_| !is_own) {
                    purge.check_apart(&format!("the table `{name}.{}`", table.name()), &folder)?;
                }
            }
        }
        Ok(())
    }

    pub async fn table(&mut self, database: &str, name: &str) -> Result<Option<Table>> {
        let reply = self
            .call(
                "get_table_req",
                Struct::of(1, Struct::of(1, database).with(2, name).with(3, capabilities())),
                &[Storage, NotFound],
            )
            .await;
        unless_missing(reply.map(|reply| Table(fields(reply).get(1, Value::fields))))
    }

    pub async fn create_table(&mut self, table: Table) -> Result<()> {
        self.call(
            "create_table",
            Struct::of(1, table.0),
            &[AlreadyExists, InvalidInput, Storage, NotFound],
        )
        .await
        .map(drop)
    }

    /// A metastore that has HIVE-26882 refuses the change unless a parameter has its `expected`
    /// value. An older one ignores that.
    pub async fn alter_table(
        &mut self,
        database: &str,
        name: &str,
        table: Table,
        expected: Option<(&str, &str)>,
    ) -> Result<()> {
        // Otherwise it lists all of the table's files, to count them.
        let mut context = Properties::from([("DO_NOT_UPDATE_STATS".into(), "true".into())]);
        if let Some((key, value)) = expected {
            context.extend([
                ("expected_parameter_key".into(), key.into()),
                ("expected_parameter_value".into(), value.into()),
            ]);
        }
        let arguments =
            Struct::of(1, database).with(2, name).with(3, table.0).with(4, Struct::of(1, &context));
        self.call("alter_table_with_environment_context", arguments, &[InvalidInput])
            .await
            .map(drop)
    }

    /// Deletes no files.
    pub async fn drop_table(&mut self, database: &str, name: &str) -> Result<()> {
        self.call("drop_table", Struct::of(1, database).with(2, name).with(3, false), &[NotFound])
            .await
            .map(drop)
    }

    /// All of them, however many.
    pub async fn partitions(&mut self, database: &str, table: &str) -> Result<Vec<Partition>> {
        let (of_table, mut partitions) = (|| Struct::of(1, database).with(2, table), Vec::new());
        for lot in names(self.call("get_partition_names", of_table(), &[]).await?)
            .chunks(PARTITIONS_PER_CALL)
        {
            let found = self.call("get_partitions_by_names", of_table().with(3, lot), &[]).await?;
            partitions.extend(
                found
                    .and_then(|found| found.items())
                    .iter()
                    .flatten()
                    .filter_map(Value::fields)
                    .map(Partition),
            );
        }
        Ok(partitions)
    }

    pub async fn add_partition(&mut self, partition: Partition) -> Result<()> {
        self.call("add_partition", Struct::of(1, partition.0), &[InvalidInput, AlreadyExists])
            .await
            .map(drop)
    }

    /// Deletes no files.
    pub async fn drop_partition(
        &mut self,
        database: &str,
        table: &str,
        values: &[String],
    ) -> Result<()> {
        let arguments = Struct::of(1, database).with(2, table).with(3, values).with(4, false);
        self.call("drop_partition", arguments, &[NotFound]).await.map(drop)
    }

    pub async fn alter_partition(
        &mut self,
        database: &str,
        table: &str,
        partition: Partition,
    ) -> Result<()> {
        self.call(
            "alter_partition",
            Struct::of(1, database).with(2, table).with(3, partition.0),
            &[InvalidInput],
        )
        .await
        .map(drop)
    }

    /// Waits up to three minutes for the lock that Iceberg's and Paimon's writers take.
    pub async fn lock(&mut self, database: &str, name: &str) -> Result<Lock> {
        const EXCLUSIVE: i32 = 3;
        const TABLE: i32 = 2;
        const ACQUIRED: i64 = 1;
        const WAITING: i64 = 2;
        let component = Struct::of(1, EXCLUSIVE).with(2, TABLE).with(3, database).with(4, name);
        let agent = format!("amoro-rs-{:032x}", fastrand::u128(..));
        let host = std::env::var("HOSTNAME").unwrap_or("unknown".into());
        let request = Struct::of(1, vec![component])
            .with(3, user().as_str())
            .with(4, host.as_str())
            .with(5, agent.as_str());
        let answer = match self.call("lock", Struct::of(1, request), &[]).await {
            Ok(answer) => fields(answer),
            Err(error) => {
                if let Err(error) = self.release_unanswered(database, name, &agent).await {
                    tracing::warn!(
                        "a lock on {database}.{name} may stay until it times out: {error}"
                    );
                }
                return Err(error);
            }
        };
        let (lock, mut state) =
            (Lock(answer.get(1, Value::integer)), Ok(answer.get(2, Value::integer)));
        let (start, mut wait) = (Instant::now(), Duration::from_millis(20));
        while matches!(state, Ok(WAITING)) && start.elapsed() < LOCK_TIMEOUT {
            tokio::time::sleep(wait.mul_f64(0.5 + fastrand::f64())).await;
            // Those behind us wait for as long as we do not notice our turn.
            wait = (wait * 3 / 2).min(Duration::from_secs(1));
            state = self
                .about(&lock, "check_lock")
                .await
                .map(|answer| fields(answer).get(2, Value::integer));
        }
        if let Ok(ACQUIRED) = state {
            return Ok(lock);
        }
        self.unlock(lock).await;
        Err(state.err().unwrap_or_else(|| {
            Error::new(
                Storage,
                format!("another writer holds the metastore's lock on {database}.{name}"),
            )
        }))
    }

    /// A request whose answer was lost may still have been granted.
    async fn release_unanswered(&self, database: &str, name: &str, agent: &str) -> Result<()> {
        let mut fresh = self.reconnect().await?;
        let locks = fields(
            fresh
                .call("show_locks", Struct::of(1, Struct::of(1, database).with(2, name)), &[])
                .await?,
        );
        for lock in locks.get(1, Value::items).iter().filter_map(Value::fields) {
            if lock.get(13, Value::text) == agent {
                fresh.unlock(Lock(lock.get(1, Value::integer))).await;
            }
        }
        Ok(())
    }

    /// Fails if the lock was lost.
    pub async fn heartbeat(&mut self, lock: &Lock) -> Result<()> {
        self.about(lock, "heartbeat").await.map(drop)
    }

    /// A lock that stays would hold other writers up, so a broken connection is replaced for this.
    pub async fn unlock(&mut self, lock: Lock) {
        if self.about(&lock, "unlock").await.is_err()
            && let Err(error) = async { self.reconnect().await?.about(&lock, "unlock").await }.await
        {
            tracing::warn!("the metastore's lock {} may stay until it times out: {error}", lock.0);
        }
    }

    async fn about(&mut self, lock: &Lock, method: &str) -> Result<Option<Value>> {
        self.call(method, Struct::of(1, Struct::of(1, lock.0)), &[]).await
    }
}
