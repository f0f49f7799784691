//! Tables whose metadata files we write, while a catalog stores the name of the current one.

use amoro_api::{Context, Location, NewTable, Result, StorageAccess, TableName};
use async_trait::async_trait;

use super::backend::Deleter;
use super::{Head, IcebergCatalog, Neighbours, Pointer, Swap, is_table, version};
use crate::commit::NextMetadata;
use crate::create::first_metadata;
use crate::metadata::parse_raw;
use crate::state::State;

pub(super) async fn create_with_file(
    catalog: &IcebergCatalog,
    name: &TableName,
    table: &NewTable,
    context: &Context,
) -> Result<()> {
    let (backend, config) = (&catalog.backend, &catalog.config);
    let folder = match backend
        .namespace(name.namespace(), context)
        .await?
        .and_then(|mut found| found.remove("location"))
    {
        Some(own) => Location::parse(&own)?,
        None => backend.folder(&Location::parse(config.required("warehouse")?)?, name.namespace()),
    };
    let mut location = folder.join(name.name());
    // A renamed or dropped table may still live there.
    if is_table(&location, context).await? {
        location = folder.join(&format!("{}-{}", name.name(), uuid::Uuid::new_v4().simple()));
    }
    let first = first_metadata(&location, table, &config.table_defaults)?;
    let path = first.new_path(0);
    context.storage().write(&Location::parse(&path)?, first.bytes).await?;
    let added = backend.register(name, &path, &first.metadata).await;
    if added.as_ref().is_err_and(|error| !error.is_retryable()) {
        context.storage().discard(&[Location::parse(&path)?]).await;
    }
    added
}

pub(super) struct StoredPointer {
    pub catalog: IcebergCatalog,
    pub name: TableName,
}

#[async_trait]
impl Pointer for StoredPointer {
    async fn current(&self, context: &Context) -> Result<Head> {
        self.catalog.head(&self.name, context).await
    }

    async fn swap(&self, base: &State, next: &NextMetadata, context: &Context) -> Swap {
        let recorded = next.file.new_path(
            version(base.head.location.name()).map_or(0, |number| number.saturating_add(1)),
        );
        let location = match base.paths.resolve(&recorded) {
            Ok(location) => location,
            Err(error) => return Swap::Refused(error),
        };
        let to = if base.paths.is_relocated() { location.to_string() } else { recorded };
        let moved = async {
            context.storage().write(&location, next.file.bytes.clone()).await?;
            let from = base.head.pointer.as_deref().unwrap_or_default();
            self.catalog
                .backend
                .move_pointer(&self.name, from, &to, [&base.metadata, &next.file.metadata])
                .await
        };
        let swap = moved.await.unwrap_or_else(Swap::Refused);
        // A file that the catalog never names would make the table ambiguous by path.
        if matches!(swap, Swap::Lost | Swap::Refused(_))
            && !self.names(&location, context).await.unwrap_or(true)
        {
            context.storage().discard(&[location]).await;
        }
        swap
    }

    async fn neighbours(&self, context: &Context) -> Neighbours {
        Neighbours::in_catalog(&self.catalog, &self.name, true, context).await
    }

    async fn twin(&self, folder: &Location) -> Result<Option<String>> {
        let ending = format!("{}/{}", folder.parent().name(), folder.name());
        let others = self.catalog.backend.other_pointers(&self.name, &ending).await?;
        let is_beside = |pointer: &str| {
            Location::parse(pointer).is_ok_and(|file| file.parent().is_same_as(folder))
        };
        Ok(others.into_iter().find(|(_, pointer)| is_beside(pointer)).map(|(name, _)| name))
    }

    fn access(&self) -> StorageAccess {
        self.catalog.access.clone()
    }

    fn is_managed(&self) -> bool {
        self.catalog.backend.deleter() == Deleter::Service
    }

    fn keeps_our_log(&self) -> bool {
        !self.is_managed()
    }
}

impl StoredPointer {
    /// Whether `file` is the table's metadata, or is in its log.
    async fn names(&self, file: &Location, context: &Context) -> Result<bool> {
        let head = self.current(context).await?;
        let bytes = head.read(context).await?;
        let logged = context.compute(move || parse_raw(&bytes)?.logged_names()).await?;
        Ok(head.location == *file || logged.iter().any(|name| name == file.name()))
    }
}
