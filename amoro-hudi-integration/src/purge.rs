//! Which files a purge of a table deletes, and in which order.

use amoro_api::internal::databases::TablePurge;
use amoro_api::internal::{FolderPurge, unless_missing};
use amoro_api::{Context, Location, Properties, Result, Settings};

use crate::config::{Config, FILES};

/// `None` if `root` holds no table.
pub(crate) async fn plan(
    root: &Location,
    defaults: &Properties,
    context: &Context,
) -> Result<Option<TablePurge>> {
    let Some(config) = Config::read(root, context).await? else { return Ok(None) };
    let [main, backup] = FILES;
    let stored = unless_missing(context.storage().read(&config.location()).await)?;
    let last = if stored == Some(config.file()) { main } else { backup };
    Settings::new(Properties::new(), config.properties, defaults.clone()).check_may_delete()?;
    // Its metadata table is in there too.
    let is_own = |path: &str| path.starts_with(".hoodie/");
    let files = FolderPurge::plan(root, last, is_own, context).await?;
    // A data file that outlived the timeline would pass for one of an archived commit.
    let stage = |path: &str| match path {
        _ if path.starts_with(".hoodie/metadata/") => 1,
        _ if path.starts_with(".hoodie/") => 2,
        _ => 0,
    };
    Ok(Some(TablePurge { files, stage: Box::new(stage) }))
}
