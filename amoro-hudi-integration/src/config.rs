//! `hoodie.properties`, and the folders that it implies.

use amoro_api::internal::unless_missing;
use amoro_api::{Context, Error, Location, Properties, Result};
use bytes::Bytes;

use crate::commit::files::replace;
use crate::properties;

/// Java keeps the second while it replaces the first.
pub(crate) const FILES: [&str; 2] =
    [".hoodie/hoodie.properties", ".hoodie/hoodie.properties.backup"];

pub(crate) const TABLE_NAME: &str = "hoodie.table.name";
pub(crate) const VERSION: &str = "hoodie.table.version";
pub(crate) const TYPE: &str = "hoodie.table.type";
pub(crate) const RECORD_KEY: &str = "hoodie.table.recordkey.fields";
pub(crate) const PARTITIONING: &str = "hoodie.table.partition.fields";
pub(crate) const CREATE_SCHEMA: &str = "hoodie.table.create.schema";
pub(crate) const HIVE_STYLE: &str = "hoodie.datasource.write.hive_style_partitioning";
pub(crate) const URL_ENCODE: &str = "hoodie.datasource.write.partitionpath.urlencode";
/// From version 9, and before it.
pub(crate) const ORDERING: [&str; 2] =
    ["hoodie.table.ordering.fields", "hoodie.table.precombine.field"];

/// The items between commas, without the empty ones.
pub(crate) fn split_list(text: &str) -> Vec<String> {
    text.split(',').map(str::trim).filter(|item| !item.is_empty()).map(String::from).collect()
}

#[derive(Clone)]
pub(crate) struct Config {
    pub root: Location,
    pub properties: Properties,
    pub version: u32,
    pub is_merge_on_read: bool,
    file: Bytes,
}

impl Config {
    pub async fn exists(root: &Location, context: &Context) -> Result<bool> {
        for name in FILES {
            if context.storage().size(&root.join(name)).await?.is_some() {
                return Ok(true);
            }
        }
        Ok(false)
    }

    pub async fn read(root: &Location, context: &Context) -> Result<Option<Self>> {
        let mut damage = None;
        for name in [FILES[0], FILES[1], FILES[0]] {
            let location = root.join(name);
            match unless_missing(context.storage().read(&location).await)?
                .map(|file| Self::parse(root, file))
            {
                Some(Ok(config)) => return Ok(Some(config)),
                Some(Err(error)) => damage = Some(error.context(location)),
                None => {}
            }
        }
        damage.map_or(Ok(None), Err)
    }

    pub fn parse(root: &Location, file: Bytes) -> Result<Self> {
        let properties = properties::parse(&file);
        let mut config =
            Self { root: root.clone(), properties, version: 0, is_merge_on_read: false, file };
        let unknown = |key: &str, config: &Self| {
            Error::corrupt(format!("{key} cannot be `{}`", config.get(key).unwrap_or_default()))
        };
        config
            .get(TABLE_NAME)
            .ok_or_else(|| Error::corrupt("it is cut short, or has no hoodie.table.name"))?;
        config.version =
            config.get(VERSION).unwrap_or("0").parse().map_err(|_| unknown(VERSION, &config))?;
        config.is_merge_on_read = match config.get(TYPE) {
            Some("MERGE_ON_READ") => true,
            Some("COPY_ON_WRITE") | None => false,
            Some(_) => return Err(unknown(TYPE, &config)),
        };
        Ok(config)
    }

    pub fn location(&self) -> Location {
        self.root.join(FILES[0])
    }

    pub fn file(&self) -> Bytes {
        self.file.clone()
    }

    /// Replaces the file in one step. The caller holds the lock.
    pub async fn edit(
        &self,
        changes: &[(String, Option<String>)],
        context: &Context,
    ) -> Result<()> {
        replace(&self.location(), properties::edit(&self.file, changes).into(), context).await
    }

    pub fn get(&self, key: &str) -> Option<&str> {
        self.properties.get(key).map(|value| value.trim()).filter(|value| !value.is_empty())
    }

    pub fn is(&self, key: &str, value: &str) -> bool {
        self.get(key).is_some_and(|found| found.eq_ignore_ascii_case(value))
    }

    pub fn list(&self, key: &str) -> Vec<String> {
        split_list(self.get(key).unwrap_or_default())
    }

    /// Without the `:TYPE` that a custom key generator adds.
    pub fn partition_fields(&self) -> Vec<String> {
        let fields = self.list(PARTITIONING).into_iter();
        fields.map(|field| field.split(':').next().unwrap_or_default().into()).collect()
    }

    pub fn ordering_fields(&self) -> Vec<String> {
        ORDERING
            .iter()
            .map(|key| self.list(key))
            .find(|fields| !fields.is_empty())
            .unwrap_or_default()
    }

    pub fn has_meta_fields(&self) -> bool {
        !self.is("hoodie.populate.meta.fields", "false")
    }

    /// From version 8, instants record when they completed, and a log file belongs to one of them.
    pub fn has_completion_times(&self) -> bool {
        self.version >= 8
    }

    pub fn meta(&self, path: &str) -> Location {
        self.root.join(&format!(".hoodie/{path}"))
    }

    pub fn timeline(&self) -> Location {
        let [old, new] = self.timelines();
        if self.has_completion_times() { new } else { old }
    }

    /// Before version 8, and from then on.
    pub fn timelines(&self) -> [Location; 2] {
        ["", self.get("hoodie.timeline.path").unwrap_or("timeline")].map(|path| self.meta(path))
    }

    pub fn archive(&self) -> Location {
        match self.has_completion_times() {
            true => {
                self.timeline().join(self.get("hoodie.timeline.history.path").unwrap_or("history"))
            }
            false => self.meta(self.get("hoodie.archivelog.folder").unwrap_or("archived")),
        }
    }

    pub fn heartbeat(&self, time: &str) -> Location {
        self.meta(&format!(".heartbeat/{time}"))
    }

    pub fn markers(&self, time: &str) -> Location {
        self.meta(&format!(".temp/{time}"))
    }

    /// Fails on a partition or a name, perhaps from a plan, that leads out of the table's data.
    pub fn data_file(&self, partition: &str, name: &str) -> Result<Location> {
        let is_outside = |part: &str| part == ".." || part == ".hoodie";
        if name.is_empty()
            || name.contains('/')
            || partition.split('/').chain([name]).any(is_outside)
        {
            return Err(Error::corrupt(format!("`{partition}/{name}` is not a file of the table")));
        }
        Ok(self.root.join(&format!("{partition}/{name}")))
    }
}
