//! Reads the live log. Commits that are not in it, such as other engines', come from their files,
//! each in its turn.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use amoro_api::{ChangeKind, Changes, Context, Error, ErrorKind, Result, Rows};
use amoro_connectors::topic::{IDLE_LIMIT, Messages, Offset};
use bytes::Bytes;
use futures::future::select_all;
use futures::stream::{self, BoxStream};
use futures::{FutureExt, TryStreamExt};

use super::cursors::Seen;
use super::message::Message;
use super::{Address, Cursors, json};
use crate::changes::{Place, Step, steps};
use crate::state::State;
use crate::table::MixedTable;

/// How often the table is read for commits that are not in the log.
const RELOAD_EVERY: Duration = Duration::from_secs(1);
/// How soon a cancellation is noticed.
const NAP: Duration = Duration::from_millis(200);
/// The most readers whose connections one open table keeps.
const MAX_KEPT: usize = 16;

/// Its messages to come, and those at hand.
type Partition = (BoxStream<'static, Result<Messages>>, VecDeque<(Offset, Bytes)>);

/// Where a reader's next rows come from.
enum Next {
    /// The files of a commit that is not in the log.
    Commit(Step),
    /// The log, as far as it may be read before such a commit.
    Log { limit: Option<Cursors> },
}

/// It is kept between calls, for the one that goes on from its position.
pub(super) struct Reader {
    place: Place,
    cursors: Cursors,
    partitions: Vec<Partition>,
    state: State,
    loaded: Instant,
    /// `state` has all that was committed before this epoch's first message was sent.
    known_epoch: i64,
    last_used: Instant,
}

pub(crate) async fn follow(
    table: &MixedTable,
    place: Place,
    cursors: Cursors,
    wait_ms: u64,
    context: &Context,
) -> Result<Changes> {
    let kept = {
        let mut readers = table.log.readers.lock();
        readers.retain(|reader| reader.last_used.elapsed() < IDLE_LIMIT);
        let at = readers.iter().position(|one| one.place == place && one.cursors == cursors);
        at.map(|at| readers.remove(at))
    };
    let mut reader = match kept {
        Some(reader) => reader,
        None => Reader::open(table, place, cursors, context).await?,
    };
    let changes = reader.next(table, Duration::from_millis(wait_ms), context).await?;
    reader.last_used = Instant::now();
    let mut readers = table.log.readers.lock();
    readers.insert(0, reader);
    readers.truncate(MAX_KEPT);
    Ok(changes)
}

fn check_is_same_log(state: &State, place: Place, cursors: &Cursors) -> Result<()> {
    let is_same = |live: Cursors| {
        live.upstream == cursors.upstream && live.partitions.len() == cursors.partitions.len()
    };
    match Cursors::live(state)?.is_some_and(is_same) {
        true => Ok(()),
        false => Err(Changes::gone(&place.to_position(Some(cursors)))),
    }
}

impl Reader {
    async fn open(
        table: &MixedTable,
        place: Place,
        cursors: Cursors,
        context: &Context,
    ) -> Result<Self> {
        let state = table.load(context).await?;
        check_is_same_log(&state, place, &cursors)?;
        let address =
            Address::of(&state.settings)?.ok_or_else(|| Error::internal("there is no log"))?;
        let topic = table.log.open(&address, None).await?;
        if topic.partitions() < cursors.partitions.len() {
            return Err(Changes::gone(&place.to_position(Some(&cursors))));
        }
        let all = cursors.partitions.iter().enumerate();
        let partitions =
            all.map(|(at, cursor)| (topic.read(at, cursor.offset), VecDeque::new())).collect();
        let loaded = Instant::now();
        let last_used = Instant::now();
        Ok(Self { place, cursors, partitions, state, loaded, known_epoch: i64::MIN, last_used })
    }

    fn position(&self) -> String {
        self.place.to_position(Some(&self.cursors))
    }

    async fn next(
        &mut self,
        table: &MixedTable,
        wait: Duration,
        context: &Context,
    ) -> Result<Changes> {
        let start = Instant::now();
        loop {
            context.check_cancelled()?;
            let waiting = self.partitions.iter().flat_map(|(_, waiting)| waiting);
            let ours = waiting.filter_map(|(_, bytes)| Message::parse(bytes));
            let epoch =
                ours.filter(|one| one.upstream == self.cursors.upstream).map(|one| one.epoch).max();
            if epoch > Some(self.known_epoch) || self.loaded.elapsed() > RELOAD_EVERY {
                self.state = table.load(context).await?;
                self.loaded = Instant::now();
                self.known_epoch = self.known_epoch.max(epoch.unwrap_or(i64::MIN));
                check_is_same_log(&self.state, self.place, &self.cursors)?;
            }
            let limit = match self.next_commit()? {
                Next::Commit(step) => {
                    self.place = step.after;
                    let rows = step.rows(self.state.clone(), context.clone());
                    return Ok(Changes::in_turn(self.state.schema(), vec![rows], self.position()));
                }
                Next::Log { limit } => limit,
            };
            if let Some(changes) = self.take(limit.as_ref(), context).await? {
                return Ok(changes);
            }
            let left = wait.saturating_sub(start.elapsed());
            if !self.fetch(left.min(NAP)).await? && left.is_zero() {
                let none = Rows::new(ChangeKind::schema(self.state.schema()), stream::empty());
                return Ok(Changes::new(none, self.position()));
            }
        }
    }

    /// Moves past the commits that the log has given.
    fn next_commit(&mut self) -> Result<Next> {
        let later = steps(&self.state, self.place, self.state.heads().into());
        let mut unread = None;
        for step in later.ok_or_else(|| Changes::gone(&self.position()))? {
            match &step.log {
                None if step.has_rows() => {
                    return Ok(match unread {
                        Some(end) => Next::Log { limit: Some(end) },
                        None => Next::Commit(step),
                    });
                }
                Some(end) if !self.cursors.has_reached(end) => unread = step.log,
                _ if unread.is_none() => self.place = step.after,
                _ => {}
            }
        }
        Ok(Next::Log { limit: None })
    }

    /// The messages that have arrived, up to `limit`.
    async fn take(
        &mut self,
        limit: Option<&Cursors>,
        context: &Context,
    ) -> Result<Option<Changes>> {
        let mut rows = Vec::new();
        let mut foreign = 0;
        let before = self.cursors.clone();
        for (partition, (_, waiting)) in self.partitions.iter_mut().enumerate() {
            let end = limit.and_then(|limit| limit.partitions.get(partition));
            let is_due =
                |(offset, _): &mut (Offset, Bytes)| end.is_none_or(|end| *offset <= end.offset);
            while let Some(message) = waiting.pop_front_if(is_due) {
                match self.cursors.pass(partition, &message) {
                    Seen::Row(row) => rows.push(row),
                    Seen::Foreign => foreign += 1,
                    Seen::Nothing => {}
                }
            }
        }
        if self.cursors == before {
            return Ok(None);
        }
        let schema = ChangeKind::schema(self.state.schema());
        let decode = move || {
            let columns = json::decode(&schema.fields()[..schema.fields().len() - 1], &rows)?;
            ChangeKind::label(&schema, &columns, rows.iter().filter_map(|row| row.kind))
        };
        let mut changes = Changes::new(context.compute(decode).await?.into(), self.position());
        changes.notes.extend((foreign > 0).then(|| {
            format!("{foreign} messages on the topic are not this table's, and were passed over")
        }));
        Ok(Some(changes))
    }

    /// Waits for more of the partitions that have none at hand. Returns whether any came.
    async fn fetch(&mut self, wait: Duration) -> Result<bool> {
        let empty = self.partitions.iter_mut().filter(|(_, waiting)| waiting.is_empty());
        let reads = Vec::from_iter(empty.map(|(messages, waiting)| {
            let read = async move {
                let ended = || Error::new(ErrorKind::Storage, "the broker has ended the log");
                waiting.extend(messages.try_next().await?.ok_or_else(ended)?);
                Result::<_>::Ok(())
            };
            read.boxed()
        }));
        if reads.is_empty() {
            return Err(Error::corrupt("the topic lacks messages that a commit names"));
        }
        let Ok((first, _, others)) = tokio::time::timeout(wait, select_all(reads)).await else {
            return Ok(false);
        };
        // A busy partition must not starve the others.
        others.into_iter().filter_map(FutureExt::now_or_never).collect::<Result<()>>()?;
        first.map(|()| true)
    }
}
