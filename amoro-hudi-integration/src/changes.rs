//! The changes of each write, from the file groups that it touched. A position is an instant.

use std::sync::Arc;

use amoro_api::{ChangeKind, ChangeOptions, Changes, Context, Result, Rows};
use amoro_optimizer::changes::difference;
use amoro_optimizer::fields::field_id;

use crate::config::RECORD_KEY;
use crate::listing::Listing;
use crate::reader::Reader;
use crate::state::State;
use crate::support::{self, Need};
use crate::view::{GroupId, View};

/// The position before the first write.
const START: &str = "0";

pub(crate) async fn changes(
    state: Arc<State>,
    options: &ChangeOptions,
    context: &Context,
) -> Result<Changes> {
    support::check(&state, Need::ReadRows)?;
    // A pending write can complete after later ones, so the changes stop before it.
    let is_settled = |time: &&String| state.pending_writes().all(|write| write.time > **time);
    let last = match &options.to {
        Some(name) if name == START => START.into(),
        Some(name) => state.find(name, context).await?,
        None => state.commits.keys().rfind(is_settled).map_or(START.into(), String::clone),
    };
    let listing = Arc::new(Listing::all(&state.config.root, context).await?);
    let reader = Reader::new(&state, None, context).await?;
    let columns = reader.schema.columns.clone();
    let Some(from) = options.from.as_deref().map(str::trim) else {
        let all = rows_at(&reader, &listing, &last, |_| true).await?;
        return Ok(Changes::new(ChangeKind::Insert.for_all(all), last));
    };
    let mut previous = match from {
        START
            if state.readable(context).await?.len() == state.commits.len()
                && state.archived(context).await?.is_empty() =>
        {
            START.into()
        }
        _ => state.find(from, context).await.map_err(|_| Changes::gone(from))?,
    };
    let readable = state.readable(context).await?;
    let last = last.max(previous.clone());
    let mut commits = Vec::new();
    for (time, commit) in state.commits.iter().filter(|(time, _)| **time <= last) {
        if *time <= previous {
            continue;
        }
        // After a savepoint, the commits that follow may be cleaned.
        if readable.binary_search_by_key(&time, |write| &write.time).is_err() {
            return Err(Changes::gone(from));
        }
        let reader = reader.clone();
        let listing = listing.clone();
        let times = [std::mem::replace(&mut previous, time.clone()), time.clone()];
        let places = commit.places();
        commits.extend((!commit.is_service()).then_some(async move {
            let is_touched = |(partition, file_id): &GroupId| {
                places.contains(&(partition.clone(), Some(file_id.clone())))
            };
            let before = rows_at(&reader, &listing, &times[0], is_touched).await?;
            let after = rows_at(&reader, &listing, &times[1], is_touched).await?;
            let key = reader
                .state
                .config
                .list(RECORD_KEY)
                .into_iter()
                .filter_map(|name| field_id(&reader.schema.find(&name)?.1));
            Ok(difference(before, after, key.collect(), &reader.context))
        }));
    }
    Ok(Changes::in_turn(&columns, commits, last))
}

async fn rows_at(
    reader: &Reader,
    listing: &Listing,
    time: &str,
    is_wanted: impl Fn(&GroupId) -> bool,
) -> Result<Rows> {
    let view = View::whole(&reader.state, listing, Some(time), &reader.context).await?;
    let columns = &reader.schema.columns;
    let slices =
        view.live().filter(|(id, _)| is_wanted(id)).map(|(_, group)| group.current()).collect();
    let reader = Reader { until: Some(time.into()), ..reader.clone() };
    Ok(Rows::new(columns.clone(), reader.rows(slices, columns.clone(), None)))
}
