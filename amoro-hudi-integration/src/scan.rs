//! The snapshot, read-optimized and incremental views.

use std::sync::Arc;

use amoro_api::{Context, Error, Result, Rows, ScanOptions, View as Wanted};
use amoro_optimizer::{Filter, fields};

use crate::keys::may_match;
use crate::names::{Name, is_instant};
use crate::reader::Reader;
use crate::schema::META_COLUMNS;
use crate::state::State;
use crate::support::{self, Need, refusal};
use crate::view::{Slice, View};

pub(crate) async fn scan(
    state: &Arc<State>,
    options: &ScanOptions,
    context: &Context,
) -> Result<Rows> {
    support::check(state, Need::ReadRows)?;
    let until = match &options.snapshot {
        Some(name) => Some(state.find(name, context).await?),
        None => None,
    };
    let reader = Reader::new(state, until, context).await?;
    let schema = &reader.schema;
    let all = &reader.schema.file.schema;
    let columns = options
        .columns
        .as_deref()
        .map_or(Ok(schema.columns.clone()), |names| fields::select(all, names))?;
    let mut filter = options.filter.as_deref().map(|text| Filter::parse(text, all)).transpose()?;
    let view = View::load(state, reader.until.as_deref(), context).await?;
    let wanted = view.live().filter(|((partition, _), _)| {
        filter.as_ref().is_none_or(|filter| may_match(filter, partition, &state.config, schema))
    });
    let mut groups = Vec::from_iter(wanted.map(|(place, group)| (place, group.current())));
    if let Some(split) = options.split {
        let bytes = |slice: &Slice| slice.files().map(|file| file.bytes).sum();
        let chosen = split.choose(groups.iter().map(|(place, slice)| (*place, bytes(slice))));
        groups.retain(|(place, _)| chosen.contains(place));
    }
    let mut slices = Vec::from_iter(groups.into_iter().map(|(_, slice)| slice));
    match &options.view {
        Wanted::Snapshot => {}
        Wanted::ReadOptimized => slices.iter_mut().for_each(|slice| slice.logs.clear()),
        Wanted::Since(since) => {
            let since = Since::new(state, since.trim())?;
            slices.retain(|slice| since.may_be_in(slice, state));
            let own = options.filter.iter().map(|condition| format!(" AND ({condition}\n)"));
            filter = Some(Filter::parse(&(since.condition() + &String::from_iter(own)), all)?);
        }
        _ => return Err(Error::unsupported("this view of a Hudi table is not supported")),
    }
    Ok(Rows::new(columns.clone(), reader.rows(slices, columns, filter)))
}

/// The writes that came after one.
struct Since<'a> {
    time: &'a str,
    /// Those that began before it and completed after it.
    overlapping: Vec<&'a str>,
}

impl<'a> Since<'a> {
    fn new(state: &'a State, time: &'a str) -> Result<Self> {
        if !is_instant(time) {
            return Err(Error::invalid(format!(
                "`{time}` is not an instant such as 20240131235959000"
            )));
        }
        if !state.config.has_meta_fields() {
            return Err(refusal("no meta fields, which an incremental scan needs"));
        }
        let end = state
            .timeline
            .write(time)
            .and_then(|write| write.completion_time.as_deref())
            .unwrap_or(time);
        let earlier = state.timeline.completed_writes().filter(|write| write.time.as_str() < time);
        let overlapping = earlier.filter(|write| write.completion_time.as_deref() > Some(end));
        Ok(Self { time, overlapping: overlapping.map(|write| write.time.as_str()).collect() })
    }

    fn condition(&self) -> String {
        let column = META_COLUMNS[0];
        let others = self.overlapping.iter().map(|time| format!(" OR {column} = '{time}'"));
        format!("({column} > '{}'{})", self.time, String::from_iter(others))
    }

    /// Before version 8, a log's name does not say when it was written.
    fn may_be_in(&self, slice: &Slice, state: &State) -> bool {
        slice.files().filter_map(|file| Name::parse(file.location.name())).any(|name| {
            name.instant > self.time
                || self.overlapping.contains(&name.instant)
                || (name.log_version.is_some() && !state.config.has_completion_times())
        })
    }
}
