//! A table that is opened by path. Its commit is the creation of the next `vN.metadata.json`.

use amoro_api::{
    Context, Error, ErrorKind, Location, NewTable, Properties, Result, StorageAccess, TableName,
};
use async_trait::async_trait;
use parking_lot::Mutex;
use tokio::sync::OnceCell;

use super::discover::{
    EXTENSIONS, HINT, discover, filesystem_version, is_metadata_file, is_table, version,
};
use super::{Head, IcebergCatalog, Neighbours, Pointer, Swap};
use crate::commit::NextMetadata;
use crate::create::first_metadata;
use crate::metadata::MetadataFile;
use crate::settings::METADATA_PATH;
use crate::state::State;

pub(crate) struct FolderPointer {
    folder: Location,
    position: Mutex<Position>,
    /// A file that the user picked where none was certain, and the version that follows it.
    picked: Option<(String, u64)>,
    catalog: Option<(IcebergCatalog, TableName)>,
    access: StorageAccess,
    is_atomic: OnceCell<()>,
}

#[derive(Clone)]
enum Position {
    /// The current file, when it was last looked for.
    Current(String),
    /// An older file that the user asked for, or the one that they picked.
    Fixed(String),
}

impl FolderPointer {
    /// `location` is a table's folder or one of its metadata files.
    pub async fn open(location: &Location, context: &Context) -> Result<Self> {
        if !is_metadata_file(location.name()) {
            let folder = location.join("metadata");
            let position = Position::Current(certain_current(&folder, context).await?);
            return Ok(Self::new(folder, position, None));
        }
        let (folder, name) = (location.parent(), location.name().to_owned());
        let (position, picked) = match discover(&folder, context).await {
            Ok(found) if found.current.is_none() => {
                let highest =
                    found.names.iter().filter_map(|name| version(name)).max().unwrap_or(0);
                (Position::Fixed(name.clone()), Some((name, highest.saturating_add(1))))
            }
            Ok(found) if found.current.as_ref() == Some(&name) => (Position::Current(name), None),
            Err(error) if error.kind() == ErrorKind::Storage => return Err(error),
            _ => (Position::Fixed(name), None),
        };
        Ok(Self::new(folder, position, picked))
    }

    fn new(folder: Location, position: Position, picked: Option<(String, u64)>) -> Self {
        Self {
            folder,
            position: Mutex::new(position),
            picked,
            catalog: None,
            access: StorageAccess::default(),
            is_atomic: OnceCell::new(),
        }
    }

    pub(super) fn in_catalog(self, catalog: &IcebergCatalog, name: &TableName) -> Self {
        Self { catalog: Some((catalog.clone(), name.clone())), ..self.with_access(&catalog.access) }
    }

    pub fn with_access(self, access: &StorageAccess) -> Self {
        Self { access: access.clone(), ..self }
    }

    /// The name of version `number`, if it exists.
    async fn find(&self, number: u64, context: &Context) -> Result<Option<String>> {
        for name in EXTENSIONS.map(|extension| format!("v{number}{extension}")) {
            if context.storage().size(&self.folder.join(&name)).await?.is_some() {
                return Ok(Some(name));
            }
        }
        Ok(None)
    }

    async fn follow(&self, mut name: String, context: &Context) -> Result<String> {
        while let Some(next) = filesystem_version(&name).and_then(|number| number.checked_add(1)) {
            match self.find(next, context).await? {
                Some(next) => name = next,
                None if context.storage().size(&self.folder.join(&name)).await?.is_some() => {
                    return Ok(name);
                }
                // Writers have deleted old versions, and we fell behind.
                None => break,
            }
        }
        certain_current(&self.folder, context).await
    }
}

async fn certain_current(folder: &Location, context: &Context) -> Result<String> {
    let found = discover(folder, context).await?;
    found.current.ok_or_else(|| {
        let last = found.names[found.names.len().saturating_sub(3)..].join(", ");
        Error::unsupported(format!("cannot tell which metadata file in {folder} is current (the last are {last}); open the table through its catalog, or give the file"))
    })
}

#[async_trait]
impl Pointer for FolderPointer {
    async fn current(&self, context: &Context) -> Result<Head> {
        let mut position = self.position.lock().clone();
        if let (Position::Fixed(_), Some((_, next))) = (&position, &self.picked)
            && let Some(name) = self.find(*next, context).await?
        {
            position = Position::Current(name);
        }
        let name = match position {
            Position::Fixed(name) => name,
            Position::Current(name) => {
                let name = self.follow(name, context).await?;
                *self.position.lock() = Position::Current(name.clone());
                name
            }
        };
        Ok(Head::of_file(self.folder.join(&name)))
    }

    fn folder(&self) -> Option<&Location> {
        Some(&self.folder)
    }

    fn check_writable(&self, state: &State) -> Result<()> {
        let file = &state.head.location;
        match &*self.position.lock() {
            Position::Fixed(_) if self.picked.is_none() => Err(Error::unsupported(format!(
                "{file} is not the table's current metadata, so it is read-only; give the table's folder to change it"
            ))),
            _ if state.paths.is_relocated() => Ok(()),
            Position::Current(_) if filesystem_version(file.name()).is_some() => Ok(()),
            _ => Err(Error::unsupported(format!(
                "the table at {} belongs to a catalog, which would not learn of a commit made by path; add that catalog to amoro.toml and give the table as catalog.namespace.table",
                self.folder.parent()
            ))),
        }
    }

    fn access(&self) -> StorageAccess {
        self.access.clone()
    }

    async fn check_atomic(&self, context: &Context) -> Result<()> {
        self.is_atomic
            .get_or_try_init(|| context.storage().check_atomic_create(&self.folder))
            .await
            .copied()
    }

    async fn neighbours(&self, context: &Context) -> Neighbours {
        match &self.catalog {
            Some((catalog, name)) => Neighbours::in_catalog(catalog, name, true, context).await,
            None => Neighbours::beside(&self.folder.parent(), context).await,
        }
    }

    async fn swap(&self, base: &State, next: &NextMetadata, context: &Context) -> Swap {
        if let Err(error) = self.check_atomic(context).await {
            return Swap::Refused(error);
        }
        let next = &next.file;
        let number = match (&self.picked, base.head.location.name()) {
            (Some((picked, next)), name) if picked == name => *next,
            (_, name) => version(name).unwrap_or(0).saturating_add(1),
        };
        // Creating the file shuts out writers with the same codec; this is for the others.
        match self.find(number, context).await {
            Ok(None) => {}
            Ok(Some(_)) => return Swap::Lost,
            Err(error) => return Swap::Refused(error),
        }
        // With the base gone, writers that delete old versions may have passed and freed our number.
        match context.storage().size(&base.head.location).await {
            Ok(Some(_)) => {}
            Ok(None) => return Swap::Lost,
            Err(error) => return Swap::Refused(error),
        }
        let name = format!("v{number}{}", next.extension);
        match context.storage().create(&self.folder.join(&name), next.bytes.clone()).await {
            Ok(()) => {
                *self.position.lock() = Position::Current(name);
                Swap::Done
            }
            Err(error) if error.kind() == ErrorKind::AlreadyExists => Swap::Lost,
            Err(error) => error.into(),
        }
    }

    async fn settle(&self, context: &Context) {
        let Position::Current(name) = self.position.lock().clone() else { return };
        if let Some(number) = filesystem_version(&name) {
            write_hint(&self.folder, number, context).await;
        }
    }
}

/// The hint may lag, so a failure is no failure of the commit.
async fn write_hint(folder: &Location, number: u64, context: &Context) {
    let storage = context.storage();
    let written = async {
        // Hadoop refuses a local file whose checksum file is stale.
        if folder.local_path().is_some() {
            storage.delete(&folder.join(&format!(".{HINT}.crc"))).await?;
        }
        storage.write(&folder.join(HINT), number.to_string()).await
    };
    if let Err(error) = written.await {
        tracing::warn!("committed, but the version hint lags until the next commit: {error}");
    }
}

/// Creates a filesystem table.
pub(crate) async fn create_in_folder(
    location: &Location,
    table: &NewTable,
    catalog_defaults: &Properties,
    context: &Context,
) -> Result<()> {
    let metadata = first_metadata(location, table, catalog_defaults)?;
    if table.properties.contains_key(METADATA_PATH.key()) {
        return Err(Error::invalid(
            "a filesystem table keeps its metadata in its own folder; leave out write.metadata.path",
        ));
    }
    if is_table(location, context).await? {
        return Err(Error::new(
            ErrorKind::AlreadyExists,
            format!("there is already a table at {location}"),
        ));
    }
    if table.dry_run { Ok(()) } else { write_first_version(location, &metadata, context).await }
}

/// Of several writers that do this at once, one succeeds.
pub(super) async fn write_first_version(
    location: &Location,
    metadata: &MetadataFile,
    context: &Context,
) -> Result<()> {
    let (storage, folder) = (context.storage(), location.join("metadata"));
    storage.check_atomic_create(&folder).await?;
    let file = folder.join(&format!("v1{}", metadata.extension));
    storage.create(&file, metadata.bytes.clone()).await?;
    write_hint(&folder, 1, context).await;
    Ok(())
}
