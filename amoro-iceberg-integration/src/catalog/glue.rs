//! The AWS Glue Data Catalog. A commit is an update that names the version which it read.

use amoro_api::internal::unless_missing;
use amoro_api::{CatalogConfig, Context, Error, Location, Properties, Result, TableName};
use amoro_connectors::http::{Client, Request, Response, all_pages};
use async_trait::async_trait;
use serde_json::{Value, json};

use super::aws;
use super::backend::one_level;
use super::hive_entry::{columns, pointer_in, require_pointer, with_pointer};
use super::{Backend, Head, Swap};
use crate::metadata::Metadata;

/// The members of a table and of a database that can be written back.
const TABLE_INPUT: [&str; 8] = [
    "Name",
    "Description",
    "Owner",
    "Retention",
    "StorageDescriptor",
    "PartitionKeys",
    "TableType",
    "Parameters",
];
const DATABASE_INPUT: [&str; 3] = ["Name", "CreateTableDefaultPermissions", "TargetDatabase"];
const DATABASE_PROPERTIES: [(&str, &str); 2] =
    [("comment", "Description"), ("location", "LocationUri")];

pub(super) struct Glue {
    client: Client,
    catalog_id: Option<String>,
    skip_archive: bool,
}

fn parameters(entry: &Value) -> Properties {
    serde_json::from_value(entry["Parameters"].clone()).unwrap_or_default()
}

fn only(keys: &[&str], entry: &Value) -> Value {
    keys.iter()
        .filter(|key| !entry[**key].is_null())
        .map(|key| (*key, entry[*key].clone()))
        .collect()
}

fn names<'a>(entries: impl IntoIterator<Item = &'a Value>) -> Vec<String> {
    entries.into_iter().filter_map(|entry| Some(entry["Name"].as_str()?.into())).collect()
}

fn database_properties(database: &Value) -> Properties {
    let own = DATABASE_PROPERTIES
        .iter()
        .filter_map(|(key, member)| Some((key.to_string(), database[member].as_str()?.into())));
    parameters(database).into_iter().chain(own).collect()
}

fn database_input(database: &Value, mut properties: Properties) -> Value {
    let mut input = only(&DATABASE_INPUT, database);
    for (key, member) in DATABASE_PROPERTIES {
        if let Some(value) = properties.remove(key) {
            input[member] = value.into();
        }
    }
    input["Parameters"] = json!(properties);
    input
}

fn table_input(table: &Value, pointer: &str, metadata: &Metadata) -> Value {
    let mut input = only(&TABLE_INPUT, table);
    let before = table["StorageDescriptor"]["Columns"].as_array();
    let column = |((name, kind, comment), field): ((String, String, Option<String>), &Value)| {
        // People write comments and parameters straight into Glue.
        let known = before.into_iter().flatten().find(|column| {
            column["Name"].as_str().is_some_and(|known| known.eq_ignore_ascii_case(&name))
        });
        let mut column = known.cloned().unwrap_or(json!({"Name": name}));
        let mut own = parameters(&column);
        let facts = [
            ("id", field["id"].to_string()),
            ("optional", (field["required"] != true).to_string()),
            ("current", "true".into()),
        ];
        own.extend(facts.map(|(key, value)| (format!("iceberg.field.{key}"), value)));
        (column["Type"], column["Parameters"]) = (kind.into(), json!(own));
        comment.into_iter().for_each(|comment| column["Comment"] = comment.into());
        column
    };
    let fields = metadata.schema.json["fields"].as_array().into_iter().flatten();
    let mut storage = table["StorageDescriptor"].as_object().cloned().unwrap_or_default();
    storage
        .insert("Columns".into(), columns(metadata).into_iter().zip(fields).map(column).collect());
    storage.insert("Location".into(), metadata.location.clone().into());
    input["StorageDescriptor"] = storage.into();
    input["Parameters"] = json!(with_pointer(parameters(table), pointer, metadata));
    input
}

impl Glue {
    pub fn new(config: &CatalogConfig) -> Result<Self> {
        Ok(Self {
            client: aws::client(config, "glue", &["warehouse", "glue.id", "glue.skip-archive"])?,
            catalog_id: config.option("glue.id").map(str::to_owned),
            skip_archive: !config
                .option("glue.skip-archive")
                .is_some_and(|flag| flag.eq_ignore_ascii_case("false")),
        })
    }

    async fn send(&self, operation: &str, mut body: Value) -> Result<Response> {
        body["CatalogId"] = json!(self.catalog_id);
        body.as_object_mut().into_iter().for_each(|body| body.retain(|_, value| !value.is_null()));
        let request = Request::new("POST", "/")
            .with_json(&body)
            .with_header("content-type", "application/x-amz-json-1.1")
            .with_header("x-amz-target", format!("AWSGlue.{operation}"));
        self.client
            .send(&if operation.starts_with("Get") { request.repeatable() } else { request })
            .await
    }

    async fn call(&self, operation: &str, body: Value) -> Result<Value> {
        self.client.json(&self.send(operation, body).await?)
    }

    async fn database(&self, namespace: &[String]) -> Result<Value> {
        Ok(self.call("GetDatabase", json!({"Name": one_level(namespace)?})).await?["Database"]
            .clone())
    }

    async fn table(&self, name: &TableName) -> Result<Value> {
        Ok(self
            .call(
                "GetTable",
                json!({"DatabaseName": one_level(name.namespace())?, "Name": name.name()}),
            )
            .await?["Table"]
            .clone())
    }

    async fn all_tables(&self, namespace: &[String]) -> Result<Vec<Value>> {
        let database = one_level(namespace)?;
        all_pages("TableList", "NextToken", |token| {
            self.call("GetTables", json!({"DatabaseName": database, "NextToken": token}))
        })
        .await
    }

    async fn create_table(&self, name: &TableName, mut input: Value) -> Result<()> {
        input["Name"] = name.name().into();
        self.call(
            "CreateTable",
            json!({"DatabaseName": one_level(name.namespace())?, "TableInput": input}),
        )
        .await
        .map(drop)
    }
}

#[async_trait]
impl Backend for Glue {
    async fn namespaces(&self, _: &Context) -> Result<Vec<Vec<String>>> {
        let databases = all_pages("DatabaseList", "NextToken", |token| {
            self.call("GetDatabases", json!({"NextToken": token}))
        })
        .await?;
        Ok(names(&databases).into_iter().map(|name| vec![name]).collect())
    }

    async fn namespace(&self, namespace: &[String], _: &Context) -> Result<Option<Properties>> {
        Ok(unless_missing(self.database(namespace).await)?.as_ref().map(database_properties))
    }

    async fn create_namespace(&self, namespace: &[String], properties: &Properties) -> Result<()> {
        let input = database_input(&json!({"Name": one_level(namespace)?}), properties.clone());
        self.call("CreateDatabase", json!({"DatabaseInput": input})).await.map(drop)
    }

    async fn alter_namespace(
        &self,
        namespace: &[String],
        set: &Properties,
        remove: &[String],
    ) -> Result<()> {
        let database = self.database(namespace).await?;
        let kept =
            database_properties(&database).into_iter().filter(|(key, _)| !remove.contains(key));
        let input = database_input(&database, kept.chain(set.clone()).collect());
        self.call("UpdateDatabase", json!({"Name": one_level(namespace)?, "DatabaseInput": input}))
            .await
            .map(drop)
    }

    async fn drop_namespace(&self, namespace: &[String]) -> Result<()> {
        // Glue would drop them along.
        if let Some(table) = names(&self.all_tables(namespace).await?).first() {
            return Err(Error::unsupported(format!(
                "the namespace holds `{table}`, which is of another format"
            )));
        }
        self.call("DeleteDatabase", json!({"Name": one_level(namespace)?})).await.map(drop)
    }

    async fn tables(&self, namespace: &[String], _: &Context) -> Result<Vec<String>> {
        Ok(names(
            self.all_tables(namespace)
                .await?
                .iter()
                .filter(|table| pointer_in(&parameters(table)).is_some()),
        ))
    }

    async fn head(&self, name: &TableName, _: &Context) -> Result<Option<Head>> {
        unless_missing(self.table(name).await)?
            .map(|table| Head::at(require_pointer(&parameters(&table), name)?))
            .transpose()
    }

    async fn other_pointers(&self, name: &TableName, _: &str) -> Result<Vec<(String, String)>> {
        let pair = |table: &Value| {
            let other =
                table["Name"].as_str().filter(|other| !other.eq_ignore_ascii_case(name.name()))?;
            Some((other.to_owned(), pointer_in(&parameters(table))?.clone()))
        };
        Ok(self.all_tables(name.namespace()).await?.iter().filter_map(pair).collect())
    }

    async fn register(&self, name: &TableName, pointer: &str, metadata: &Metadata) -> Result<()> {
        self.create_table(
            name,
            table_input(&json!({"TableType": "EXTERNAL_TABLE"}), pointer, metadata),
        )
        .await
    }

    /// Glue cannot rename, so this copies the entry and drops the old one.
    async fn rename(&self, from: &TableName, to: &TableName) -> Result<()> {
        let table = self.table(from).await?;
        self.create_table(to, only(&TABLE_INPUT, &table)).await?;
        if pointer_in(&parameters(&self.table(from).await?)) != pointer_in(&parameters(&table)) {
            self.drop_table(to).await?;
            return Err(Error::unsupported(format!(
                "a writer committed to `{from}` meanwhile; stop it, and rename again"
            )));
        }
        self.drop_table(from)
            .await
            .map_err(|e| e.context(format!("`{to}` was made, and `{from}` must still be dropped")))
    }

    async fn drop_table(&self, name: &TableName) -> Result<()> {
        self.call(
            "DeleteTable",
            json!({"DatabaseName": one_level(name.namespace())?, "Name": name.name()}),
        )
        .await
        .map(drop)
    }

    async fn move_pointer(
        &self,
        name: &TableName,
        from: &str,
        to: &str,
        [_, metadata]: [&Metadata; 2],
    ) -> Result<Swap> {
        let table = self.table(name).await?;
        if require_pointer(&parameters(&table), name)? != from {
            return Ok(Swap::Lost);
        }
        let version = table["VersionId"].as_str().ok_or_else(|| {
            Error::unsupported(
                "the catalog gives no version of the table, so a commit could overwrite another",
            )
        })?;
        let update = json!({
            "DatabaseName": one_level(name.namespace())?,
            "TableInput": table_input(&table, to, metadata),
            "VersionId": version,
            "SkipArchive": self.skip_archive,
        });
        Ok(match self.send("UpdateTable", update).await {
            Ok(response) if response.status == 200 => Swap::Done,
            Ok(response) if response.error_type().starts_with("ConcurrentModification") => {
                Swap::Lost
            }
            Ok(response) => self.client.error(&response).into(),
            Err(error) => error.into(),
        })
    }

    fn folder(&self, warehouse: &Location, namespace: &[String]) -> Location {
        warehouse.join(&format!("{}.db", namespace.join(".")))
    }
}
