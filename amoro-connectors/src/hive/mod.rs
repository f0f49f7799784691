//! A client for the Hive Metastore, from version 2.3 on.

mod connection;
mod lock;
mod records;
mod thrift;
mod types;

use amoro_api::ErrorKind::{AlreadyExists, InvalidInput, NotFound, Storage};
use amoro_api::internal::{FolderPurge, unless_missing};
use amoro_api::{Error, Location, Properties, Result};

pub use connection::Metastore;
pub use lock::Lock;
pub use records::{Database, Partition, Table};
use thrift::{Struct, Value};
pub use types::{columns_of, parse_type};

const TABLES_PER_CALL: usize = 100;
const PARTITIONS_PER_CALL: usize = 500;

fn fields(reply: Option<Value>) -> Struct {
    reply.and_then(|reply| reply.fields()).unwrap_or_default()
}

fn names(reply: Option<Value>) -> Vec<String> {
    reply.and_then(|reply| reply.texts()).unwrap_or_default()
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
        let reply = self.call("get_database", Struct::of(1, name), &[NotFound]).await;
        unless_missing(reply.map(fields).map(Database))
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
            let new = Database::new(database).with_properties(place.into_iter().collect());
            self.create_database(new).await?;
        }
        match self.location_of(database).await? {
            Some(folder) => Location::parse(&folder),
            None => Err(Error::invalid(format!("the database `{database}` has no location"))),
        }
    }

    async fn location_of(&mut self, database: &str) -> Result<Option<String>> {
        Ok(self.database(database).await?.and_then(|found| found.properties().remove("location")))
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
        let all = names(self.call("get_all_tables", Struct::of(1, database), &[]).await?);
        for lot in all.chunks(TABLES_PER_CALL) {
            let request =
                Struct::of(1, Struct::of(1, database).with(2, lot).with(3, capabilities()));
            let reply = fields(self.call("get_table_objects_by_name_req", request, &[]).await?);
            tables.extend(reply.get(1, Value::structs).into_iter().map(Table));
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
            if let Some(folder) = self.location_of(&name).await?.and_then(parse) {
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
        let request = Struct::of(1, database).with(2, name).with(3, capabilities());
        let reply = self.call("get_table_req", Struct::of(1, request), &[Storage, NotFound]).await;
        unless_missing(reply.map(|reply| Table(fields(reply).get(1, Value::fields))))
    }

    pub async fn create_table(&mut self, table: Table) -> Result<()> {
        let kinds = [AlreadyExists, InvalidInput, Storage, NotFound];
        self.call("create_table", Struct::of(1, table.0), &kinds).await.map(drop)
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
        let of_table = || Struct::of(1, database).with(2, table);
        let mut partitions = Vec::new();
        let all = names(self.call("get_partition_names", of_table(), &[]).await?);
        for lot in all.chunks(PARTITIONS_PER_CALL) {
            let found = self.call("get_partitions_by_names", of_table().with(3, lot), &[]).await?;
            let found = found.and_then(|found| found.structs()).unwrap_or_default();
            partitions.extend(found.into_iter().map(Partition));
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
        let arguments = Struct::of(1, database).with(2, table).with(3, partition.0);
        self.call("alter_partition", arguments, &[InvalidInput]).await.map(drop)
    }
}
