//! The folders that other tables write into.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use amoro_api::{Context, Location, Result, TableName};
use futures::{StreamExt, stream};
use parking_lot::Mutex;

use super::discover::discover;
use super::filesystem::Warehouse;
use super::{Backend, Head, IcebergCatalog};
use crate::metadata::{RawObject, parse_raw};
use crate::settings::FOLDER_PROPERTIES;

/// A survey that took longer than this is used again, for twenty times as long as it took. Without
/// that, sweeping a whole catalog would take the square of its size.
const SLOW: Duration = Duration::from_secs(2);

#[derive(Clone, Default)]
pub(crate) struct Neighbours {
    /// Each with the name of its table.
    claims: Vec<(String, Location)>,
    /// Why some tables' folders are not known.
    pub gap: Option<String>,
}

/// A catalog's last slow survey, and when it is stale.
pub(super) type Remembered = Mutex<Option<(Instant, Neighbours)>>;

impl Neighbours {
    pub fn folders(&self) -> impl Iterator<Item = &Location> {
        self.claims.iter().map(|(_, folder)| folder)
    }

    async fn survey<F: Future<Output = Result<Option<Head>>>>(
        names: Result<Vec<String>>,
        head: impl Fn(String) -> F,
        context: &Context,
    ) -> Self {
        let claimed = |name: String| async {
            let folders = async {
                let Some(head) = head(name.clone()).await? else { return Ok(Vec::new()) };
                let file = head.read(context).await?;
                context.compute(move || claimed_folders(&parse_raw(&file)?)).await
            };
            (folders.await, name)
        };
        let mut found =
            Self { gap: names.as_ref().err().map(ToString::to_string), ..Self::default() };
        let mut results = stream::iter(names.unwrap_or_default()).map(claimed).buffer_unordered(8);
        while let Some((folders, name)) = results.next().await {
            match folders {
                Ok(folders) => {
                    found.claims.extend(folders.into_iter().map(|folder| (name.clone(), folder)))
                }
                Err(error) => found.gap = Some(format!("{name}: {error}")),
            }
        }
        found
    }

    /// All of a catalog's tables but one.
    pub(super) async fn in_catalog(
        catalog: &IcebergCatalog,
        but: &TableName,
        may_be_stale: bool,
        context: &Context,
    ) -> Self {
        let start = Instant::now();
        let remembered =
            catalog.neighbours.lock().clone().filter(|(until, _)| may_be_stale && start < *until);
        let mut all = match remembered {
            Some((_, all)) => all,
            None => {
                let tables = catalog.all_tables(context).await;
                let by_text: HashMap<_, _> =
                    tables.iter().flatten().map(|name| (name.to_string(), name.clone())).collect();
                let by_text = &by_text;
                let head = |name: String| async move {
                    catalog.backend.head(&by_text[&name], context).await
                };
                let all =
                    Self::survey(tables.map(|_| by_text.keys().cloned().collect()), head, context)
                        .await;
                *catalog.neighbours.lock() =
                    (start.elapsed() > SLOW).then(|| (start + 21 * start.elapsed(), all.clone()));
                all
            }
        };
        let own = but.to_string();
        all.claims.retain(|(name, _)| !name.eq_ignore_ascii_case(&own));
        all
    }

    /// The tables beside a table's folder.
    pub(super) async fn beside(table: &Location, context: &Context) -> Self {
        let mut names = Warehouse(table.parent()).tables(&[], context).await;
        names.iter_mut().for_each(|names| names.retain(|name| name != table.name()));
        let head = |name: String| async move {
            let folder = table.parent().join(&name).join("metadata");
            let last = discover(&folder, context).await?.names.pop();
            Ok(last.map(|name| Head::of_file(folder.join(&name))))
        };
        Self::survey(names, head, context).await
    }
}

fn claimed_folders(raw: &RawObject) -> Result<Vec<Location>> {
    let properties: RawObject = raw.get("properties")?.unwrap_or_default();
    let custom =
        FOLDER_PROPERTIES.into_iter().filter_map(|key| properties.get::<String>(key).ok()?);
    custom.chain([raw.require("location")?]).map(|folder| Location::parse(&folder)).collect()
}
