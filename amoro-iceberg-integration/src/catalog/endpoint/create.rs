//! The three ways to a new table: at once, staged and then committed, or registered.

use std::collections::HashMap;
use std::sync::Arc;

use amoro_api::{CatalogAlteration, Error, ErrorKind, Location, Properties, Result, TableName};
use serde::Deserialize;
use serde_json::{Value, json};

use super::answer::{Answer, Refusal, ok};
use super::definition::{check_schema, fields};
use super::draft::{Draft, is_action};
use super::fence::{Expected, Fence, denied, parse_folder};
use super::requirements::Requirement;
use super::route::check_new_name;
use super::secrets::public;
use super::tables::Loaded;
use super::{Endpoint, blame_client, reparse};
use crate::catalog::folder::write_first_version;
use crate::catalog::is_metadata_file;
use crate::create::inherited_properties;
use crate::metadata::{Metadata, MetadataFile, RawObject, parse_raw, parse_version};
use crate::partition::FIRST_FIELD_ID;
use crate::paths::Paths;
use crate::settings::{METADATA_PATH, check_usable};

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) struct CreateRequest {
    name: String,
    location: Option<String>,
    schema: Value,
    partition_spec: Option<Value>,
    write_order: Option<Value>,
    stage_create: Option<bool>,
    properties: Option<Properties>,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) struct RegisterRequest {
    name: String,
    metadata_location: String,
    overwrite: Option<bool>,
}

impl Endpoint {
    pub(super) async fn create_table(&self, namespace: Vec<String>, new: CreateRequest) -> Answer {
        let name = TableName::new(namespace, new.name.clone())?;
        let parent = self.check_room(&name).await?;
        let fence = Fence::new(self, &name, None, parent.clone());
        let location = match new.location.clone().filter(|location| !location.is_empty()) {
            Some(location) => location,
            None => self.pick_location(&name, parent, &fence).await?,
        };
        let is_staged = new.stage_create == Some(true);
        let defaults = inherited_properties(&public(&self.catalog.config.table_defaults));
        let updates = new.into_updates(location, defaults).map_err(blame_client)?;
        let first = self.first_file(updates).await?;
        // A filesystem table has no other folder to go to, if a failed writer has left files.
        let expected = if self.is_filesystem() { Expected::StagedFiles } else { Expected::Nothing };
        fence.check(&first.metadata, expected).await?;
        if is_staged {
            make_local_folder(&Location::parse(&first.metadata.location)?.join("metadata"))?;
            // Its secrets are the client's own, and it sends back no more than it is given.
            return ok(&Loaded::new(None, first.metadata.raw.clone()));
        }
        self.publish(name, first).await
    }

    /// The commit of a staged table. Nothing was kept of the staging, so all is checked again.
    pub(super) async fn commit_staged(
        &self,
        name: TableName,
        requirements: &[Requirement],
        mut updates: Vec<RawObject>,
    ) -> Answer {
        if !requirements.iter().all(Requirement::holds_for_no_table) {
            let why = "a commit with `assert-create` can require nothing of an existing table";
            return Err(Error::invalid(why).into());
        }
        if self.find_head(&name).await?.is_some() {
            let why = format!("requirement failed: the table `{name}` already exists");
            return Err(Error::conflict(why).into());
        }
        let parent = self.check_room(&name).await?;
        let fence = Fence::new(self, &name, None, parent.clone());
        if !updates.iter().any(|update| is_action(update, "set-location")) {
            let location = self.pick_location(&name, parent, &fence).await?;
            updates.push(reparse(&json!({"action": "set-location", "location": location}))?);
        }
        let first = self.first_file(updates).await?;
        fence.check(&first.metadata, Expected::StagedFiles).await?;
        self.publish(name, first).await
    }

    pub(super) async fn register_table(
        &self,
        namespace: Vec<String>,
        request: RegisterRequest,
    ) -> Answer {
        let name = TableName::new(namespace, request.name)?;
        if self.is_filesystem() {
            return Err(Refusal::unsupported("a filesystem catalog cannot register tables"));
        }
        if request.overwrite == Some(true) && self.find_head(&name).await?.is_some() {
            return Err(Refusal::unsupported("`overwrite` is not supported; drop the table first"));
        }
        self.check_room(&name).await?;
        let fence = Fence::new(self, &name, None, None);
        let file = parse_folder(&request.metadata_location)?;
        if !is_metadata_file(file.name()) {
            return Err(Error::invalid(format!("{file} is not a metadata file")).into());
        }
        fence.check_loose(std::slice::from_ref(&file), true).await?;
        let bytes = self.context.storage().read(&file).await.map_err(blame_client)?;
        let parse = move || {
            let metadata = Metadata::from_file(&bytes)?;
            metadata.check_is_plain().map(|()| metadata)
        };
        let metadata = self.context.compute(parse).await.map_err(blame_client)?;
        fence.check(&metadata, Expected::Table).await?;
        self.check_has_no_twin(&metadata).await?;
        self.alter(CatalogAlteration::RegisterTable(name.clone(), file.to_string())).await?;
        self.load_changed(name).await
    }

    /// A table that has moved still needs the files in its old folder, which a twin would delete.
    async fn check_has_no_twin(&self, table: &Metadata) -> Result<()> {
        for other in self.catalog.all_tables(&self.context).await? {
            let uuid = self.uuid_of(&other).await?.flatten();
            if uuid.is_some() && uuid == table.uuid {
                return Err(denied(format!(
                    "this is the table `{other}`, which has a name already"
                )));
            }
        }
        Ok(())
    }

    /// Fails unless a table can get this name. Returns the folder for its namespace's tables.
    async fn check_room(&self, name: &TableName) -> Answer<Option<Location>> {
        if self.is_managed() {
            return Err(Refusal::unsupported(
                "in a catalog of the type `s3tables` tables are not created or registered this way, since the service picks their folders; create it with amoro",
            ));
        }
        check_new_name(name.name())?;
        let (namespace, warehouse) = (name.namespace(), self.warehouse()?);
        // On an object store, a folder comes into being with its first file.
        let is_implied = self.is_filesystem()
            && warehouse.as_ref().is_some_and(|folder| folder.local_path().is_none());
        let own = match self.find_namespace(namespace).await? {
            Some(mut properties) => properties.remove("location"),
            None if is_implied => None,
            None => return Err(Refusal::no_namespace(namespace)),
        };
        if self.find_head(name).await?.is_some() {
            return Err(Refusal::table_exists(name));
        }
        let usual = warehouse.map(|warehouse| self.catalog.backend.folder(&warehouse, namespace));
        Ok(own.map(|folder| Location::parse(&folder)).transpose()?.or(usual))
    }

    async fn pick_location(
        &self,
        name: &TableName,
        parent: Option<Location>,
        fence: &Fence<'_>,
    ) -> Result<String> {
        let parent = parent.ok_or_else(|| {
            Error::unsupported("the catalog has no `warehouse`, so it has no place for new tables")
        })?;
        let mut folder = parent.join(name.name());
        // A renamed or dropped table may still live there.
        if !self.is_filesystem() && !fence.is_free(&folder).await? {
            folder = parent.join(&format!("{}-{}", name.name(), uuid::Uuid::new_v4().simple()));
        }
        Ok(folder.to_url())
    }

    async fn first_file(&self, updates: Vec<RawObject>) -> Result<MetadataFile> {
        let config = self.catalog.config.clone();
        let build = move || {
            let metadata = Draft::create(&updates)?;
            metadata.check_is_plain()?;
            let settings = check_usable(&metadata, &config.table_defaults)?;
            let custom = metadata.properties.get(METADATA_PATH.key()).map_or("", String::as_str);
            let folder = Paths::default().folder_for_writing(&metadata, custom, "metadata")?;
            MetadataFile::new(Arc::new(metadata), &settings, folder)
        };
        self.context.compute(build).await.map_err(blame_client)
    }

    async fn publish(&self, name: TableName, first: MetadataFile) -> Answer {
        let (storage, path) = (self.context.storage(), first.new_path(0));
        let file = Location::parse(&path)?;
        let added = if self.is_filesystem() {
            write_first_version(&Location::parse(&first.metadata.location)?, &first, &self.context)
                .await
        } else {
            storage.write(&file, first.bytes.clone()).await?;
            self.catalog.backend.register(&name, &path, &first.metadata).await
        };
        let Err(error) = added else { return self.load_changed(name).await };
        // Even a refusal can be the answer to a retry of a request that had landed.
        let refusal = match self.uuid_of(&name).await {
            Ok(Some(uuid)) if uuid == first.metadata.uuid => return self.load_changed(name).await,
            Ok(Some(_)) => Refusal::table_exists(&name),
            Ok(None) if !error.is_retryable() => error.into(),
            _ => {
                let why = format!("the table may or may not have been created: {error}");
                return Err(Refusal::unknown(&name, why));
            }
        };
        if !self.is_filesystem() {
            storage.discard(&[file]).await;
        }
        Err(refusal)
    }

    /// `None` if there is no such table.
    async fn uuid_of(&self, name: &TableName) -> Result<Option<Option<String>>> {
        let Some(head) = self.find_head(name).await? else { return Ok(None) };
        let file = head.read(&self.context).await?;
        self.context.compute(move || parse_raw(&file)?.get("table-uuid")).await.map(Some)
    }
}

/// DuckDB writes a staged table's manifests without making their folder.
fn make_local_folder(folder: &Location) -> Result<()> {
    folder.local_path().map_or(Ok(()), std::fs::create_dir_all).map_err(|e| {
        Error::new(ErrorKind::Storage, format!("cannot make the folder {folder}")).with_source(e)
    })
}

impl CreateRequest {
    /// The catalog assigns a new table's ids, whatever the client's were.
    pub(super) fn into_updates(
        self,
        location: String,
        mut properties: Properties,
    ) -> Result<Vec<RawObject>> {
        properties.extend(self.properties.unwrap_or_default());
        let version =
            properties.remove("format-version").map_or(Ok(2), |text| parse_version(&text))?;
        let (mut schema, mut ids) = (self.schema, HashMap::new());
        check_schema(&schema, version)?;
        renumber(&mut schema, &mut ids);
        let follow = |id: &mut Value| -> Result<()> {
            let new = id.as_i64().and_then(|old| ids.get(&old));
            *id =
                json!(new.ok_or_else(|| Error::invalid(format!("the schema has no field {id}")))?);
            Ok(())
        };
        let key = schema.get_mut("identifier-field-ids").and_then(Value::as_array_mut);
        key.into_iter().flatten().try_for_each(follow)?;
        let [mut spec, mut order] = [self.partition_spec, self.write_order]
            .map(|given| given.unwrap_or(json!({"fields": []})));
        for (id, field) in (FIRST_FIELD_ID..).zip(fields(&mut spec)?) {
            follow(&mut field["source-id"])?;
            field["field-id"] = id.into();
        }
        fields(&mut order)?.iter_mut().try_for_each(|field| follow(&mut field["source-id"]))?;
        (schema["schema-id"], spec["spec-id"], order["order-id"]) = (0.into(), 0.into(), 1.into());
        reparse(&json!([
            {"action": "upgrade-format-version", "format-version": version},
            {"action": "add-schema", "schema": schema},
            {"action": "add-spec", "spec": spec},
            {"action": "add-sort-order", "sort-order": order},
            {"action": "set-location", "location": location},
            {"action": "set-properties", "updates": properties},
        ]))
    }
}

/// Numbers a type's fields from 1 on, each level before what it holds, as Java does. `ids` gets the
/// new id for each old one.
fn renumber(kind: &mut Value, ids: &mut HashMap<i64, usize>) {
    let mut assign = |id: &mut Value| {
        let new = ids.len() + 1;
        ids.insert(id.as_i64().unwrap_or_default(), new);
        *id = new.into();
    };
    let parts: &[&str] = match kind["type"].as_str() {
        Some("list") => &["element"],
        Some("map") => &["key", "value"],
        _ => {
            let Ok(members) = fields(kind) else { return };
            members.iter_mut().for_each(|member| assign(&mut member["id"]));
            return members.iter_mut().for_each(|member| renumber(&mut member["type"], ids));
        }
    };
    parts.iter().for_each(|part| assign(&mut kind[format!("{part}-id")]));
    parts.iter().for_each(|part| renumber(&mut kind[part], ids));
}
