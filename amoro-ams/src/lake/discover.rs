//! Finds the tables of a catalog.

use std::time::{Duration, Instant};

use amoro_api::internal::unless_missing;
use amoro_api::{CatalogRequest, ErrorKind, Result};

use super::index::Listing;
use super::{Record, catalog_of};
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
    let mut names = match leader.lake.table_names(catalog, &leader.context).await {
        Ok(names) => names,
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
    let listed_ms = Some(time::now());
    let has_endpoint = match before.has_endpoint {
        None => has_endpoint(leader, catalog).await,
        known => known,
    };
    let listing = Listing { tables: names.len(), listed_ms, has_endpoint, error: None };
    index.take_listing(catalog, names).into_iter().for_each(|new| index.add(Record::new(new)));
    index.set_listing(catalog, listing);
    Ok(())
}

/// For a table that is not found. One that has lost a file is not found either, but is still listed.
///
/// One listing answers for all tables that were dropped before it.
pub(super) async fn is_dropped(leader: &Leader, table: &str) -> Result<bool> {
    if !leader.index.is_unlisted(table) {
        let catalog = catalog_of(table);
        let names = unless_missing(leader.lake.table_names(catalog, &leader.context).await)?;
        leader.index.take_listing(catalog, names.unwrap_or_default());
    }
    Ok(leader.index.is_unlisted(table))
}

/// A catalog that has a protocol answers even a request for nothing, with a refusal in that protocol.
async fn has_endpoint(leader: &Leader, catalog: &str) -> Option<bool> {
    let catalog = leader.lake.catalog(catalog).await.ok()?;
    match catalog.serve(&CatalogRequest::new("GET", "/"), &leader.context).await {
        Ok(_) => Some(true),
        Err(error) => (error.kind() == ErrorKind::Unsupported).then_some(false),
    }
}
