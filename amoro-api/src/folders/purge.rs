use std::collections::BTreeSet;

use futures::{StreamExt, TryStreamExt, stream};

use super::{FolderCatalog, REQUESTS};
use crate::internal::FolderPurge;
use crate::{
    Catalog, Change, Context, Error, Location, OpenOptions, Properties, Result, Settings, TableName,
};

/// Written first and deleted last, since only the format knows which file defines its table.
const MARK: &str = ".amoro-purge";

pub(super) async fn is_begun(folder: &Location, context: &Context) -> Result<bool> {
    Ok(context.storage().size(&folder.join(MARK)).await?.is_some())
}

impl FolderCatalog {
    pub(super) async fn purge(
        &self,
        name: &TableName,
        dry_run: bool,
        context: &Context,
    ) -> Result<Change> {
        let folder = self.folder(name.namespace())?.join(name.name());
        let described = async {
            self.open_table(name, &OpenOptions::new(), context).await?.describe(context).await
        };
        match described.await {
            Ok(info) if !Location::parse(&info.location)?.is_same_as(&folder) => {
                return Err(Error::unsupported(format!(
                    "{folder} belongs to a table at {}, so it is a copy or has moved; remove the folder yourself",
                    info.location
                )));
            }
            Ok(info) => Settings::new(Properties::new(), info.properties, self.defaults.clone())
                .check_may_delete()?,
            // It passed these checks when the purge began.
            Err(_) if is_begun(&folder, context).await? => {}
            Err(error) => return Err(error),
        }
        let purge = FolderPurge::plan(&folder, MARK, |_| false, context).await?;
        purge.check_spares("the warehouse", &self.warehouse)?;
        for table in self.tables_inside(&folder, &purge, context).await? {
            purge.check_spares(&format!("another table, {table}"), &table)?;
        }
        if !dry_run {
            context.storage().write(&folder.join(MARK), "").await?;
            purge.run(|_| 0, context).await?;
        }
        Ok(purge.change())
    }

    async fn tables_inside(
        &self,
        folder: &Location,
        purge: &FolderPurge,
        context: &Context,
    ) -> Result<Vec<Location>> {
        let mut inner = BTreeSet::new();
        for path in purge.paths() {
            inner.extend(path.match_indices('/').map(|(end, _)| folder.join(&path[..end])));
        }
        let probe = |place: Location| async move {
            Ok::<_, Error>(self.format.detect(&place, context).await?.then_some(place))
        };
        let found: Vec<_> = stream::iter(inner).map(probe).buffered(REQUESTS).try_collect().await?;
        Ok(found.into_iter().flatten().collect())
    }
}
