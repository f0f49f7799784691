//! Sends a writer's changes to the file groups that hold their keys.

use std::sync::Arc;

use amoro_api::{Context, Error, Result};
use arrow_array::{Int64Array, RecordBatch, StringArray, UInt32Array};
use arrow_select::take::take_record_batch;
use futures::stream::{self, BoxStream};
use futures::{Stream, StreamExt, TryStreamExt};
use roaring::RoaringTreemap;

use super::index::{Change, Index};
use super::stage::{Shelf, Stage};
use super::{Changes, Keys};
use crate::Scalar;
use crate::batch::unpack_batch;
use crate::job::{Budget, Job};
use crate::partitioner::Partitioner;

/// Reads some keys, as often as it is called.
pub type KeySource = Box<dyn Fn() -> BoxStream<'static, Result<Keys>> + Send + Sync>;

/// A file group that may hold some of the keys.
pub struct Holder {
    /// Its partition.
    pub home: String,
    /// The keys of its rows.
    pub live: KeySource,
    /// The keys in its base file, if some of those are deleted. Such a key comes back to this
    /// group, since other writers look for it there.
    pub stored: Option<KeySource>,
}

/// What is to happen to some rows.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Destination {
    /// No holder has their keys.
    New,
    /// They are upserts to the holder at this place in the list.
    Update(usize),
    /// Their keys are to be deleted from that holder.
    Removal(usize),
}

/// The rows of one destination.
pub struct Routed {
    /// Where they go.
    pub destination: Destination,
    /// Their size in memory.
    pub bytes: u64,
    /// As they were given.
    pub rows: BoxStream<'static, Result<RecordBatch>>,
}

/// Each change's destinations, by its number.
struct Routes {
    fresh: RoaringTreemap,
    /// Updates, and then removals, for each holder.
    held: Vec<RoaringTreemap>,
    /// Those that have found the holder that they update.
    placed: RoaringTreemap,
    /// Those that lost to a row in another partition.
    dropped: RoaringTreemap,
}

/// Routes the winning change of each key; all changes have rows, and come with their partitions.
/// A key that a holder in another partition has is removed from there. `holders` is awaited once
/// all changes were read. Also returns the number of changes.
pub async fn route(
    changes: impl Stream<Item = Result<(Changes, StringArray)>>,
    holders: impl Future<Output = Result<Vec<Holder>>>,
    context: &Context,
) -> Result<(Vec<Routed>, u64)> {
    // The caller's stream can pause, or wait for other work in the same context.
    let job = Job::unreserved(
        Budget { keys: 256 << 20, fan_out: 256 << 20, ..Budget::default() },
        context,
    );
    let changes = changes.map_ok(|(changes, homes)| (changes, Some(homes)));
    let stage = Stage::fill(&job, changes, &Shelf::new(&job, job.budget.fan_out / 2)).await?;
    let (holders, count) = (holders.await?, stage.count);
    let (fresh, placed, dropped) = Default::default();
    let mut routes =
        Routes { fresh, placed, dropped, held: vec![RoaringTreemap::new(); 2 * holders.len()] };
    for pass in 0..stage.passes {
        let index = Index::build(&job, &stage, pass).await?;
        let mut sources = Vec::new();
        sources.extend(holders.iter().enumerate().map(|(at, holder)| (at, &holder.live, true)));
        sources.extend(
            holders
                .iter()
                .enumerate()
                .filter_map(|(at, holder)| Some((at, holder.stored.as_ref()?, false))),
        );
        for (at, source, is_live) in sources {
            let mut lots = source();
            while let Some(keys) = lots.try_next().await? {
                let (index, home) = (index.clone(), holders[at].home.clone());
                let meet = move || {
                    index.meet(&keys, |_, change, is_outranked| {
                        routes.note(at, change.home() == home, change, is_live, is_outranked)
                    });
                    Ok(routes)
                };
                routes = context.compute(meet).await?;
            }
        }
        let find_new = move || {
            let upserts = index.winners().filter(|change| !change.is_delete());
            routes.fresh.extend(upserts.map(Change::number));
            Ok(routes)
        };
        routes = context.compute(find_new).await?;
    }
    let partitioner = Partitioner::new(&job, job.budget.fan_out / 4);
    let mut routed = Vec::new();
    for lot in context.compute(move || routes.distribute(&stage, partitioner)?.finish()).await? {
        let destination = match lot.values[..] {
            [Scalar::Integer(0)] => Destination::New,
            [Scalar::Integer(at)] if at % 2 == 1 => Destination::Update(at as usize / 2),
            [Scalar::Integer(at)] => Destination::Removal(at as usize / 2 - 1),
            _ => return Err(Error::internal("rows have no destination")),
        };
        let context = context.clone();
        let rows = stream::iter(lot.lots).then(move |block| {
            let context = context.clone();
            async move { context.compute(move || unpack_batch(&block)).await }
        });
        routed.push(Routed { destination, bytes: lot.bytes, rows: rows.boxed() });
    }
    routed.sort_by_key(|routed| routed.destination);
    Ok((routed, count))
}

impl Routes {
    fn note(
        &mut self,
        holder: usize,
        is_home: bool,
        change: Change<'_>,
        is_live: bool,
        is_outranked: bool,
    ) {
        let number = change.number();
        match (is_home && !change.is_delete(), is_live) {
            (true, _) => {
                if self.placed.insert(number) || is_live {
                    self.held[2 * holder].insert(number);
                }
            }
            (false, true) if is_outranked => drop(self.dropped.insert(number)),
            (false, true) => drop(self.held[2 * holder + 1].insert(number)),
            (false, false) => {}
        }
    }

    /// May block.
    fn distribute(self, stage: &Arc<Stage>, mut partitioner: Partitioner) -> Result<Partitioner> {
        let all = [self.fresh - &self.placed].into_iter().chain(self.held);
        let all = all.map(|numbers| (numbers - &self.dropped).into_iter().peekable()).enumerate();
        let mut cursors: Vec<_> = all.collect();
        cursors.retain_mut(|(_, numbers)| numbers.peek().is_some());
        for part in &stage.parts {
            let (mut places, mut destinations) = (Vec::new(), Vec::new());
            for (destination, numbers) in &mut cursors {
                while let Some(number) = numbers.next_if(|number| *number < part.numbers.end) {
                    places.push((number - part.numbers.start) as u32);
                    destinations.push(*destination as i64);
                }
            }
            if let Some(rows) = part.rows.as_ref().filter(|_| !places.is_empty()) {
                let picked = take_record_batch(&rows.batch()?, &UInt32Array::from(places))?;
                partitioner.push(picked, vec![Arc::new(Int64Array::from(destinations))])?;
            }
        }
        Ok(partitioner)
    }
}
