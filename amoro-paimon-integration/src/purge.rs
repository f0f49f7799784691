//! Which files a purge of a table deletes, and in which order.

use amoro_api::internal::FolderPurge;
use amoro_api::internal::databases::TablePurge;
use amoro_api::{Context, Error, Location, Properties, Result, Settings};

use crate::folder::Folder;
use crate::schema::texts;

/// `None` if `root` holds no table.
pub(crate) async fn plan(
    root: &Location,
    defaults: &Properties,
    context: &Context,
) -> Result<Option<TablePurge>> {
    let folder = Folder::main(root);
    let Some(id) = folder.ids("schema", context).await?.pop() else { return Ok(None) };
    // As JSON, since a table with a type that we cannot read can still be deleted.
    let options = texts(&folder.json("schema", id, context).await?["options"]);
    if let Some(path) = options.get("path")
        && !Location::parse(path)?.is_same_as(root)
    {
        return Err(Error::unsupported(format!(
            "{root} belongs to a table at {path}, so it is a copy or has moved; remove the folder yourself"
        )));
    }
    let has_iceberg_view =
        options.get("metadata.iceberg.storage").is_some_and(|storage| storage != "disabled");
    Settings::new(Properties::new(), options, defaults.clone()).check_may_delete()?;
    let is_own = |path: &str| match path.split('/').collect::<Vec<_>>()[..] {
        ["schema", _] | ["branch", _, "schema", _] => true,
        ["metadata", _] => has_iceberg_view,
        _ => false,
    };
    let files = FolderPurge::plan(root, &format!("schema/schema-{id}"), is_own, context).await?;
    let latest = folder.ids("snapshot", context).await?.pop();
    let latest = latest.map(|id| format!("snapshot/snapshot-{id}"));
    // Readers see the latest rows and then none, but never older ones or missing files.
    let stage = move |path: &str| match path.split('/').next() {
        _ if Some(path) == latest.as_deref() => 1,
        Some("snapshot" | "tag" | "branch" | "consumer" | "changelog" | "metadata") => 0,
        Some("schema") => 3,
        _ => 2,
    };
    Ok(Some(TablePurge { files, stage: Box::new(stage) }))
}
