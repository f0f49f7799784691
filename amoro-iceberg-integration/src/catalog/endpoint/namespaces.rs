//! The calls about namespaces.

use std::collections::BTreeSet;

use amoro_api::internal::unless_missing;
use amoro_api::{
    AlterOptions, Catalog, CatalogAlteration, Error, ErrorKind, Properties, Result, TableName,
};
use serde::Deserialize;
use serde_json::json;

use super::Endpoint;
use super::answer::{Answer, Refusal, done, ok};
use super::fence::{check_names_no_place, parse_folder};
use super::route::check_new_name;
use super::secrets::public;
use crate::catalog::is_table;

#[derive(Deserialize)]
pub(super) struct NewNamespace {
    namespace: Vec<String>,
    properties: Option<Properties>,
}

#[derive(Deserialize)]
pub(super) struct PropertyChanges {
    removals: Option<BTreeSet<String>>,
    updates: Option<Properties>,
}

/// Nothing is in a catalog whose database has not been made, or under a name that it cannot have.
pub(super) fn unless_absent<T>(found: Result<Option<T>>) -> Result<Option<T>> {
    match found {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::InvalidInput) => {
            Ok(None)
        }
        found => found,
    }
}

impl Endpoint {
    /// Its properties, secrets too.
    pub(super) async fn namespace(&self, namespace: &[String]) -> Answer<Properties> {
        self.find_namespace(namespace).await?.ok_or_else(|| Refusal::no_namespace(namespace))
    }

    pub(super) async fn find_namespace(&self, namespace: &[String]) -> Result<Option<Properties>> {
        if self.is_in_table(namespace).await? {
            return Ok(None);
        }
        match unless_absent(self.catalog.backend.namespace(namespace, &self.context).await) {
            // A database that other formats share may not have our tables yet.
            Err(_) if self.all_namespaces().await.is_ok_and(|all| all.is_empty()) => Ok(None),
            found => found,
        }
    }

    /// In a filesystem catalog, a table's folder and those in it would pass for namespaces.
    pub(super) async fn is_in_table(&self, namespace: &[String]) -> Result<bool> {
        let Some(mut folder) = self.warehouse()?.filter(|_| self.is_filesystem()) else {
            return Ok(false);
        };
        for level in namespace {
            folder = folder.join(level);
            if is_table(&folder, &self.context).await? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    async fn all_namespaces(&self) -> Result<Vec<Vec<String>>> {
        Ok(unless_missing(self.catalog.namespaces(&self.context).await)?.unwrap_or_default())
    }

    async fn children(&self, parent: &[String]) -> Result<Vec<Vec<String>>> {
        let mut all = self.all_namespaces().await?;
        all.retain(|namespace| {
            namespace.len() == parent.len() + 1 && namespace.starts_with(parent)
        });
        Ok(all)
    }

    pub(super) async fn list_namespaces(&self, parent: Vec<String>) -> Answer {
        if !parent.is_empty() {
            self.namespace(&parent).await?;
        }
        ok(&json!({"namespaces": self.children(&parent).await?}))
    }

    pub(super) async fn load_namespace(&self, namespace: &[String]) -> Answer {
        ok(
            &json!({"namespace": namespace, "properties": public(&self.namespace(namespace).await?)}),
        )
    }

    pub(super) async fn create_namespace(&self, new: NewNamespace) -> Answer {
        let (namespace, mut properties) = (new.namespace, new.properties.unwrap_or_default());
        TableName::check_namespace(&namespace)?;
        namespace.iter().try_for_each(|level| check_new_name(level))?;
        if self.is_in_table(&namespace).await? {
            let name = namespace.join(".");
            return Err(Error::invalid(format!("`{name}` would lie in a table's folder")).into());
        }
        // Spark names an owner unasked, and these catalogs have no place for one.
        if self.is_filesystem() || self.is_managed() {
            properties.remove("owner");
        }
        self.check_namespace_properties(&properties).await?;
        self.alter(CatalogAlteration::CreateNamespace(namespace.clone(), properties)).await?;
        let stored = self.find_namespace(&namespace).await?.unwrap_or_default();
        ok(&json!({"namespace": namespace, "properties": public(&stored)}))
    }

    pub(super) async fn alter_namespace(
        &self,
        namespace: Vec<String>,
        changes: PropertyChanges,
    ) -> Answer {
        let removals = changes.removals.unwrap_or_default();
        let mut updates = changes.updates.unwrap_or_default();
        if let Some(key) = removals.iter().find(|key| updates.contains_key(*key)) {
            let message = format!("`{key}` is both to be set and to be removed");
            return Err(Refusal::new(422, "UnprocessableEntityException", message));
        }
        let before = self.namespace(&namespace).await?;
        let (removed, missing): (Vec<_>, Vec<_>) =
            removals.into_iter().partition(|key| before.contains_key(key));
        let updated: Vec<_> = updates.keys().collect();
        let reply = ok(&json!({"updated": updated, "removed": removed, "missing": missing}));
        updates.retain(|key, value| before.get(key) != Some(value));
        self.check_namespace_properties(&updates).await?;
        self.alter(CatalogAlteration::AlterNamespace(namespace, updates, removed)).await?;
        reply
    }

    pub(super) async fn drop_namespace(&self, namespace: Vec<String>) -> Answer {
        self.namespace(&namespace).await?;
        let tables = self.catalog.backend.tables(&namespace, &self.context).await?;
        if !tables.is_empty() || !self.children(&namespace).await?.is_empty() {
            let message = format!(
                "the namespace `{}` is not empty; drop what it holds first",
                namespace.join(".")
            );
            return Err(Refusal::new(409, "NamespaceNotEmptyException", message));
        }
        self.alter(CatalogAlteration::DropNamespace(namespace)).await?;
        Ok(done())
    }

    async fn check_namespace_properties(&self, properties: &Properties) -> Result<()> {
        for (key, value) in properties {
            match key.as_str() {
                "location" => self.check_namespace_folder(&parse_folder(value)?).await?,
                _ => check_names_no_place(key)?,
            }
        }
        Ok(())
    }

    /// An `Ok` means that the catalog has changed, even if some files could not be deleted.
    pub(super) async fn alter(&self, alteration: CatalogAlteration) -> Result<()> {
        let report = self.catalog.alter(&alteration, &AlterOptions::new(), &self.context).await?;
        report.failures.iter().for_each(|failure| tracing::warn!("{}", failure.message));
        Ok(())
    }
}
