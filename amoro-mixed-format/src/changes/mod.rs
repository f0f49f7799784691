//! Change reads. A position is the sequence numbers of both stores, and for a reader of the live
//! log its place there.

mod appended;
mod steps;

use amoro_api::{ChangeKind, ChangeOptions, Changes, Context, Error, ErrorKind, Result, Rows};
use futures::TryStreamExt;

pub(crate) use steps::{Step, steps};

use crate::contents::Contents;
use crate::log::{self, Cursors};
use crate::state::{Pair, State, sequence};
use crate::table::MixedTable;
use crate::{merge, timeline};

/// The last commit of each store that a reader has had.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Place {
    pub change: i64,
    pub base: i64,
}

impl From<Pair<'_>> for Place {
    fn from(pair: Pair) -> Self {
        Self { change: sequence(pair.change), base: sequence(pair.base) }
    }
}

impl Place {
    pub fn to_position(self, log: Option<&Cursors>) -> String {
        let log = log.map(|cursors| format!("-{cursors}")).unwrap_or_default();
        format!("{}-{}{log}", self.change, self.base)
    }

    fn parse(position: &str) -> Option<(Self, Option<Cursors>)> {
        let mut parts = position.splitn(3, '-');
        let place = Self { change: parts.next()?.parse().ok()?, base: parts.next()?.parse().ok()? };
        match parts.next() {
            Some(log) => Some((place, Some(Cursors::parse(log)?))),
            None => Some((place, None)),
        }
    }
}

/// Hive deletes the files that it overwrites, whichever snapshots list them.
fn explain_missing(state: &State, rows: Rows, way_out: &'static str) -> Rows {
    let schema = rows.schema().clone();
    let is_hive = state.is_hive;
    let explain = move |error: Error| match is_hive && error.kind() == ErrorKind::NotFound {
        true => error.context(format!("Hive seems to have replaced files; {way_out}")),
        false => error,
    };
    Rows::new(schema, rows.map_err(explain))
}

pub(crate) async fn changes(
    table: &MixedTable,
    options: &ChangeOptions,
    context: &Context,
) -> Result<Changes> {
    let from = options.from.as_deref().map(str::trim);
    let parsed = from.and_then(Place::parse);
    if let Some((place, Some(cursors))) = parsed {
        let Some(wait_ms) = options.wait_ms.filter(|_| options.to.is_none()) else {
            return Err(Error::invalid(
                "this position is in the live log, where a reader can only follow (--follow)",
            ));
        };
        return log::follow(table, place, cursors, wait_ms, context).await;
    }
    let state = table.load(context).await?;
    let last = match &options.to {
        Some(to) if let Some((place, None)) = Place::parse(to.trim()) => place,
        Some(id) => timeline::find(&state, id)?.pair.into(),
        None => state.heads().into(),
    };
    // The log's place is stored with the commit, so it follows on from the files with no gap.
    let is_following = options.wait_ms.is_some() && options.to.is_none();
    let cursors = if is_following { Cursors::live(&state)? } else { None };
    let position = last.to_position(cursors.as_ref());
    let Some(from) = from else {
        let last = steps::pair(&state, last).ok_or_else(|| Changes::gone(&position))?;
        let contents = Contents::read(&state, last, context).await?;
        let all =
            merge::reader(&state, &mut contents.files(), state.schema().clone(), None, context)?;
        let rows = explain_missing(&state, all(), "run `optimize`, which takes that in");
        return Ok(Changes::new(ChangeKind::Insert.for_all(rows), position));
    };
    let first = parsed.map(|(place, _)| place);
    let first = first.or_else(|| Some(timeline::find(&state, from).ok()?.pair.into()));
    let steps = first.and_then(|first| steps(&state, first, last));
    let steps = steps.ok_or_else(|| Changes::gone(from))?.into_iter().filter(Step::has_rows);
    let commits = steps.map(|step| step.rows(state.clone(), context.clone())).collect();
    Ok(Changes::in_turn(state.schema(), commits, position))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fuzz_positions() {
        let samples = ["0-0", "12-3-a1b2:5.0,340282366920938463463374607431768211455.-1,0.7"];
        amoro_fuzz::fuzz_text(&samples, |text| {
            let (place, cursors) = Place::parse(text).ok_or(())?;
            assert_eq!(Place::parse(&place.to_position(cursors.as_ref())), Some((place, cursors)));
            Ok::<_, ()>(())
        });
    }

    #[test]
    fn a_position_that_could_not_be_given_back_is_refused() {
        for position in ["1-1-\u{e9}ab:0.0", "1-1-a\"bc:0.0", "1-1-a1b2:", "1", "1--1"] {
            assert_eq!(Place::parse(position), None, "{position}");
        }
    }
}
