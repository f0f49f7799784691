//! The calls about tables that exist.

use amoro_api::{CatalogAlteration, Error, ErrorKind, Result, TableName};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::Endpoint;
use super::answer::{Answer, Refusal, changing, done, ok};
use super::namespaces::unless_absent;
use super::route::check_new_name;
use super::secrets::public_metadata;
use crate::catalog::Head;
use crate::metadata::{RawObject, is_store, parse_raw, properties_of};

#[derive(Deserialize)]
pub(super) struct Identifier {
    namespace: Vec<String>,
    name: String,
}

impl Identifier {
    pub fn into_name(self) -> Result<TableName> {
        TableName::new(self.namespace, self.name)
    }
}

#[derive(Deserialize)]
pub(super) struct Renaming {
    source: Identifier,
    destination: Identifier,
}

#[derive(Serialize)]
#[serde(rename_all = "kebab-case")]
pub(super) struct Loaded {
    /// A staged table has none.
    #[serde(skip_serializing_if = "Option::is_none")]
    metadata_location: Option<String>,
    metadata: RawObject,
    /// Always empty: a client brings its own credentials for storage.
    config: RawObject,
}

impl Loaded {
    pub fn new(metadata_location: Option<String>, metadata: RawObject) -> Self {
        Self { metadata_location, metadata, config: RawObject::default() }
    }
}

impl Endpoint {
    pub(super) async fn find_head(&self, name: &TableName) -> Result<Option<Head>> {
        // A Mixed table keeps its change store in its own folder.
        if self.is_in_table(name.namespace()).await? {
            return Ok(None);
        }
        unless_absent(self.catalog.backend.head(name, &self.context).await)
    }

    pub(super) async fn head(&self, name: &TableName) -> Answer<Head> {
        self.find_head(name).await?.ok_or_else(|| Refusal::no_table(name))
    }

    /// The current metadata, uninterpreted, so that a table with features we lack is still served.
    pub(super) async fn read(&self, name: &TableName) -> Answer<(Head, RawObject)> {
        let mut head = self.head(name).await?;
        let file = match head.read(&self.context).await {
            // A writer may have moved on, and deleted the file.
            Err(error) if error.kind() == ErrorKind::NotFound => {
                head = self.head(name).await?;
                head.read(&self.context).await?
            }
            read => read?,
        };
        let raw = self.context.compute(move || parse_raw(&file)).await;
        let raw = raw.map_err(|e| e.context(&head.location))?;
        if is_store(&properties_of(&raw)?) {
            return Err(store_refusal(name));
        }
        Ok((head, raw))
    }

    /// Fails on a store of a Mixed table. A table whose metadata is lost can still be dropped.
    async fn check_is_plain(&self, name: &TableName) -> Answer<()> {
        match self.head(name).await?.properties(&self.context).await {
            Ok(properties) if is_store(&properties) => Err(store_refusal(name)),
            Err(error) if !matches!(error.kind(), ErrorKind::NotFound | ErrorKind::Corrupt) => {
                Err(error.into())
            }
            _ => Ok(()),
        }
    }

    pub(super) async fn list_tables(&self, namespace: &[String]) -> Answer {
        self.namespace(namespace).await?;
        let mut names = self.catalog.backend.tables(namespace, &self.context).await?;
        names.sort();
        let mut identifiers = Vec::new();
        for name in names {
            // The change store of a Mixed table is no table to its users.
            if name.ends_with("_change_") {
                let table = TableName::new(namespace.to_vec(), name.clone())?;
                let properties = self.catalog.properties(&table, &self.context).await;
                if properties.is_ok_and(|found| is_store(&found)) {
                    continue;
                }
            }
            identifiers.push(json!({"namespace": namespace, "name": name}));
        }
        ok(&json!({"identifiers": identifiers}))
    }

    pub(super) async fn load_table(&self, name: &TableName) -> Answer {
        let (head, raw) = self.read(name).await?;
        let metadata = self.context.compute(move || public_metadata(raw)).await?;
        let location = head.pointer.unwrap_or_else(|| head.location.to_url());
        ok(&Loaded::new(Some(location), metadata))
    }

    /// The answer to a change that has landed. Any other error would have the client delete files.
    pub(super) async fn load_changed(&self, name: TableName) -> Answer {
        match self.load_table(&name).await {
            Ok(reply) => Ok(changing(reply, [name])),
            Err(_) => Err(Refusal::unknown(
                &name,
                format!("the change landed, but `{name}` could not be read back; load it again"),
            )),
        }
    }

    pub(super) async fn drop_table(&self, name: TableName, purge: bool) -> Answer {
        self.check_is_plain(&name).await?;
        if !purge && (self.is_filesystem() || self.is_managed()) {
            return Err(Refusal::unsupported(format!(
                "a catalog of the type `{}` cannot drop a table and keep its files; to delete them for good, ask for a purge",
                self.catalog.config.kind
            )));
        }
        let drop = if purge { CatalogAlteration::PurgeTable } else { CatalogAlteration::DropTable };
        self.alter(drop(name.clone())).await?;
        Ok(changing(done(), [name]))
    }

    pub(super) async fn rename_table(&self, renaming: Renaming) -> Answer {
        let from = renaming.source.into_name()?;
        let to = renaming.destination.into_name()?;
        check_new_name(to.name())?;
        self.check_is_plain(&from).await?;
        self.namespace(to.namespace()).await?;
        self.alter(CatalogAlteration::RenameTable(from.clone(), to.clone())).await?;
        Ok(changing(done(), [from, to]))
    }
}

fn store_refusal(name: &TableName) -> Refusal {
    Refusal::from(Error::invalid(format!(
        "`{name}` is a store of an Amoro Mixed table, and as plain Iceberg it has the wrong rows; use it through amoro"
    )))
}
