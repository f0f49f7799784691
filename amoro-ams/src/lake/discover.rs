//! Finds the tables of a catalog.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use amoro_api::{CatalogRequest, Result};

use super::index::Listing;
use super::{Record, catalog_of, whole_name};
use crate::leader::Leader;
use crate::store::Batch;
use crate::{Event, EventKind, time};

/// A catalog rests this many times as long as its listing took, so a large one costs little.
const REST_PER_WORK: u32 = 100;
const LONGEST_REST: Duration = Duration::from_secs(180);

pub(crate) async fn discover(leader: &Leader, catalog: &str) -> Result<()> {
    loop {
        let start = Instant::now();
        discover_once(leader, catalog).await?;
        let rest = (start.elapsed() * REST_PER_WORK).min(LONGEST_REST);
        tokio::time::sleep(rest.max(leader.config.refresh)).await;
    }
}

/// A catalog that fails keeps its tables, and has the error in its listing.
pub(crate) async fn discover_once(leader: &Leader, catalog: &str) -> Result<()> {
    let (index, before) = (&leader.index, leader.index.listing(catalog));
    let listed = async { leader.lake.catalog(catalog).await?.tables(&leader.context).await };
    let mut names: HashSet<_> = match listed.await {
        Ok(tables) => tables.iter().map(|table| whole_name(catalog, table)).collect(),
        Err(error) => {
            let message = format!("cannot list the catalog `{catalog}`: {error}");
            let is_news = before.error.is_none();
            index.set_listing(catalog, Listing { error: Some(error.to_string()), ..before });
            if !is_news {
                return Ok(());
            }
            tracing::warn!("{message}");
            let failure = Event::new(EventKind::Failure, "catalog", message);
            return leader.store.commit(Batch::new().with_events([failure])).await;
        }
    };
    names.retain(|name| leader.config.selection.takes(name));
    let (listed_ms, has_endpoint) = (Some(time::now()), has_endpoint(leader, catalog).await);
    let listing = Listing { tables: names.len(), listed_ms, has_endpoint, error: None };
    let mut unlisted = Vec::new();
    index.for_each(|table| {
        if catalog_of(&table.name) == catalog && !names.remove(&table.name) {
            unlisted.push(table.name.clone());
        }
    });
    // One may have been created since the listing. The look finds out.
    unlisted.iter().for_each(|name| index.look_soon(name));
    names.into_iter().for_each(|name| index.add(Record::new(name)));
    index.set_listing(catalog, listing);
    Ok(())
}

/// A catalog that has a protocol answers even a request for nothing, with a refusal in that protocol.
async fn has_endpoint(leader: &Leader, catalog: &str) -> bool {
    let Ok(catalog) = leader.lake.catalog(catalog).await else { return false };
    catalog.serve(&CatalogRequest::new("GET", "/"), &leader.context).await.is_ok()
}
