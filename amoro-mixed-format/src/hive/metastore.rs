//! A table's entry in the Hive Metastore.

use std::collections::HashMap;

use amoro_api::{Error, Location, Properties, Result, TableName, async_trait};
use amoro_connectors::hive::{Metastore, Table, parse_type};
use arrow_schema::Field;

use super::{Move, Registration};

pub(super) const ENABLED: &str = "arctic.enabled";
pub(super) const KEY: &str = "arctic.table.primary-keys";
pub(super) const ROOT: &str = "arctic.table.root-location";

/// The input format, the output format and the serde.
pub(super) const PARQUET: [&str; 3] = [
    "org.apache.hadoop.hive.ql.io.parquet.MapredParquetInputFormat",
    "org.apache.hadoop.hive.ql.io.parquet.MapredParquetOutputFormat",
    "org.apache.hadoop.hive.ql.io.parquet.serde.ParquetHiveSerDe",
];
pub(super) const ORC: [&str; 3] = [
    "org.apache.hadoop.hive.ql.io.orc.OrcInputFormat",
    "org.apache.hadoop.hive.ql.io.orc.OrcOutputFormat",
    "org.apache.hadoop.hive.ql.io.orc.OrcSerde",
];

#[derive(Clone)]
pub(super) struct Entry {
    pub uri: String,
    pub name: TableName,
    /// Of the entry that was opened. Another may take its name.
    pub created: Option<i64>,
}

pub(super) fn is_mixed(table: &Table) -> bool {
    table.parameters().get(ENABLED).is_some_and(|value| value.eq_ignore_ascii_case("true"))
}

pub(super) fn flags(key: &[String], root: &Location) -> Properties {
    let key = (!key.is_empty()).then(|| (KEY.into(), key.join(",")));
    [(ENABLED.into(), "true".into()), (ROOT.into(), root.to_url())].into_iter().chain(key).collect()
}

pub(super) fn fields(columns: &[(String, String)]) -> Result<Vec<Field>> {
    let parse = |(name, spelled): &(String, String)| {
        parse_type(name, spelled).ok_or_else(|| {
            Error::unsupported(format!(
                "the Hive column `{name}` is of type {spelled}, which is not supported"
            ))
        })
    };
    columns.iter().map(parse).collect()
}

impl Entry {
    /// As the stores record it.
    pub fn owner(&self, table: &Table) -> String {
        format!("{} {}", table.created(), self.name.to_string().to_lowercase())
    }

    /// Whatever its format.
    pub async fn any(&self) -> Result<(Metastore, Table)> {
        let mut metastore = Metastore::connect(&self.uri).await?;
        match metastore.table(self.name.database()?, self.name.name()).await? {
            Some(table) => Ok((metastore, table)),
            None => Err(Error::not_found(format!("the metastore has no table `{}`", self.name))),
        }
    }

    pub async fn mixed(&self) -> Result<(Metastore, Table)> {
        match self.any().await? {
            (_, table) if self.created.is_some_and(|created| created != table.created()) => {
                Err(Error::conflict(format!(
                    "`{}` was replaced by another table since it was opened",
                    self.name
                )))
            }
            (metastore, table) if is_mixed(&table) => Ok((metastore, table)),
            _ => Err(Error::not_found(format!(
                "`{}` is not a mixed-hive table; `amoro upgrade` makes one of a Hive table",
                self.name
            ))),
        }
    }

    pub async fn folders_of(
        &self,
        metastore: &mut Metastore,
        table: &Table,
    ) -> Result<Vec<(Vec<String>, Location)>> {
        if table.columns()[1].is_empty() {
            return Ok(vec![(Vec::new(), Location::parse(&table.location())?)]);
        }
        let mut folders = Vec::new();
        for partition in metastore.partitions(self.name.database()?, self.name.name()).await? {
            let values = partition.values();
            let format = partition.input_format();
            if format != table.input_format() {
                return Err(Error::unsupported(format!(
                    "the partition {values:?} is stored as {format}, unlike its table"
                )));
            }
            folders.push((values, Location::parse(&partition.location())?));
        }
        Ok(folders)
    }
}

#[async_trait]
impl Registration for Entry {
    async fn columns(&self) -> Result<Vec<Field>> {
        fields(&self.mixed().await?.1.columns()[0])
    }

    async fn folders(&self) -> Result<Vec<(Vec<String>, Location)>> {
        let (mut metastore, table) = self.mixed().await?;
        self.folders_of(&mut metastore, &table).await
    }

    async fn repoint(&self, moves: &[Move]) -> Result<()> {
        let (mut metastore, table) = self.mixed().await?;
        let database = self.name.database()?;
        let name = self.name.name();
        let starts_at = |one: &Move, folder: Option<String>| {
            Ok::<_, Error>(folder.as_deref().map(Location::parse).transpose()? == one.from)
        };
        if let [one] = moves
            && one.values.is_empty()
        {
            if starts_at(one, Some(table.location()))? {
                let table = table.clone().with_location(&spelled_like(&table, &one.to));
                let parameters =
                    table.parameters().into_iter().chain(one.parameters.clone()).collect();
                metastore
                    .alter_table(database, name, table.with_parameters(&parameters), None)
                    .await?;
            }
            return Ok(());
        }
        let all = metastore.partitions(database, name).await?;
        let all = HashMap::<_, _>::from_iter(all.iter().map(|one| (one.values(), one)));
        for one in moves {
            let old = all.get(&one.values).copied();
            let mut parameters = one.parameters.clone();
            parameters.insert(ENABLED.into(), "true".into());
            let new =
                table.partition(&one.values, &spelled_like(&table, &one.to), old, &parameters);
            match old {
                _ if !starts_at(one, old.map(|old| old.location()))? => {}
                Some(_) => metastore.alter_partition(database, name, new).await?,
                None => metastore.add_partition(new).await?,
            }
        }
        Ok(())
    }
}

/// With the table's own scheme, since to Hadoop `s3a` is not `s3`.
fn spelled_like(table: &Table, folder: &Location) -> String {
    let own = table.location();
    let url = folder.to_url();
    match (own.split_once("://"), url.split_once("://")) {
        (Some((scheme, _)), Some(("s3", rest))) if scheme.starts_with("s3") => {
            format!("{scheme}://{rest}")
        }
        _ => url,
    }
}
