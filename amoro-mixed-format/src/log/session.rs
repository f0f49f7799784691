//! A writer's hold on the log.

use std::sync::Arc;
use std::time::Instant;

use amoro_api::{ChangeKind, Commit, Context, Error, Result, Rows};
use amoro_connectors::topic::{IDLE_LIMIT, Topic};
use amoro_iceberg_integration::store::{Revision, StoreState, Verdict};
use arrow_array::RecordBatch;
use futures::TryStreamExt;
use futures::future::join_all;
use parking_lot::Mutex;

use super::cursors::{Cursors, POSITION, STORE, TOPIC};
use super::message::{Upstream, header};
use super::retract::retract;
use super::{Address, json};
use crate::changes::steps;
use crate::commits::landed;
use crate::key::Key;
use crate::records;
use crate::settings::{CHANGE_BUCKETS, buckets};
use crate::state::State;
use crate::table::MixedTable;

/// The property for the highest epoch that was handed out, and who has it.
const WRITER: &str = "amoro.log.writer";
/// How often a take-over starts again because another engine committed meanwhile.
const ATTEMPTS: usize = 5;
const UNOPENED: &str = "nothing was written, since the log cannot be opened (--set log-store.enabled=false writes without it)";
const TAKEN_OVER: &str =
    "another writer has taken the table's log over, and only one can have it at a time";

pub(crate) struct Session {
    pub(super) address: Address,
    id: String,
    key: Key,
    /// With the time of its last use.
    topic: tokio::sync::Mutex<(Arc<dyn Topic>, Instant)>,
    progress: Mutex<Progress>,
}

struct Progress {
    epoch: i64,
    /// After the last message that the broker has confirmed.
    cursors: Cursors,
    has_sent: bool,
    /// For the turns of an unkeyed table's partitions.
    batches: usize,
}

fn writer_of(store: &StoreState) -> (i64, &str) {
    let parsed = store.properties().get(WRITER).and_then(|text| {
        let (epoch, id) = text.split_once(':')?;
        Some((epoch.parse().ok()?, id))
    });
    parsed.unwrap_or((0, ""))
}

/// What the messages of one batch have in common.
struct Sending {
    upstream: Upstream,
    epoch: i64,
    partitions: usize,
    /// Counts the session's batches.
    number: usize,
}

impl Session {
    /// Takes the log over, and retracts what the last writer left uncommitted.
    pub(super) async fn start(
        table: &MixedTable,
        address: Address,
        context: &Context,
    ) -> Result<Arc<Self>> {
        let stored = table.written().load(context).await?;
        Cursors::stored(&stored, &address)?;
        let new_partitions =
            buckets(&table.settings(stored.properties().clone()), &CHANGE_BUCKETS)?;
        let topic = table.log.open(&address, Some(new_partitions as usize)).await;
        let topic = topic.map_err(|e| e.context(UNOPENED))?;
        for _ in 0..ATTEMPTS {
            let (state, id, epoch) = fence(table, context).await?;
            let committed = Cursors::stored(state.written(), &address)?;
            let cursors = committed.clone().unwrap_or_else(|| Cursors::new(topic.partitions()));
            if cursors.partitions.len() > topic.partitions() || cursors.partitions.is_empty() {
                return Err(lost(&address));
            }
            let session = Self {
                progress: Mutex::new(Progress { epoch, cursors, has_sent: false, batches: 0 }),
                topic: (topic.clone(), Instant::now()).into(),
                address: address.clone(),
                key: state.key.clone(),
                id,
            };
            let flipped = session.flip().await?;
            let mut revision = Revision::default();
            if let Some(committed) = committed {
                retract(table, &session, topic.as_ref(), committed, &flipped, context).await?;
                // Readers must know which commits of other engines came after the retraction.
                revision.operation = session.has_sent().then_some("append");
                revision.not_before_ms = state.next_time_ms();
            }
            let context = &context.uncancellable();
            let seal = |latest| {
                let (session, state) = (&session, &state);
                let revision = revision.clone();
                async move { session.seal(table, state, &latest, revision, context).await }
            };
            match table.written().commit(seal, context).await? {
                Commit::Conflict(why) if why != TAKEN_OVER => {}
                commit => {
                    session.next_epoch();
                    return landed(commit).map(|()| Arc::new(session));
                }
            }
        }
        Err(Error::conflict(
            "other engines commit too often for the log to be taken over; write again",
        ))
    }

    /// Whether it still has this log, as far as `store` shows.
    pub(super) fn holds(&self, address: &Address, store: &StoreState) -> bool {
        self.address == *address
            && writer_of(store).1 == self.id
            && store.properties().contains_key(POSITION)
    }

    pub fn has_sent(&self) -> bool {
        self.progress.lock().has_sent
    }

    pub(super) fn next_epoch(&self) {
        let mut progress = self.progress.lock();
        progress.epoch += 1;
        progress.has_sent = false;
    }

    /// Closes the earlier epochs in each partition, and says where.
    async fn flip(&self) -> Result<Cursors> {
        let flips = {
            let Progress { epoch, cursors, .. } = &mut *self.progress.lock();
            cursors.partitions.iter_mut().for_each(|cursor| cursor.closed = *epoch - 1);
            vec![vec![header(cursors.upstream, *epoch - 1, None)]; cursors.partitions.len()]
        };
        self.deliver(flips).await?;
        Ok(self.progress.lock().cursors.clone())
    }

    /// `messages` are those of each partition.
    async fn deliver(&self, messages: Vec<Vec<Vec<u8>>>) -> Result<()> {
        let (topic, last_used) = &mut *self.topic.lock().await;
        if last_used.elapsed() > IDLE_LIMIT {
            *topic = self.address.open(None).await?;
            if topic.partitions() < messages.len() {
                return Err(lost(&self.address));
            }
        }
        let send = |(partition, messages): (usize, Vec<Vec<u8>>)| {
            let topic = topic.clone();
            async move {
                let end = topic.send(partition, messages).await?;
                let cursor = &mut self.progress.lock().cursors.partitions[partition];
                let before = std::mem::replace(&mut cursor.offset, end);
                if end > before { Ok(()) } else { Err(lost(&self.address)) }
            }
        };
        let lots = messages.into_iter().enumerate().filter(|(_, messages)| !messages.is_empty());
        let results = join_all(lots.map(send)).await;
        *last_used = Instant::now();
        results.into_iter().collect()
    }

    /// Sends rows as JSON, each with its kind, to one partition.
    pub(super) async fn send_rows(
        &self,
        partition: usize,
        rows: Vec<(ChangeKind, &[u8])>,
    ) -> Result<()> {
        let Sending { upstream, epoch, partitions, .. } = self.will_send();
        let message = |(kind, row)| [&header(upstream, epoch, Some(kind))[..], row].concat();
        let mut messages = vec![Vec::new(); partitions];
        messages[partition] = rows.into_iter().map(message).collect();
        self.deliver(messages).await
    }

    fn will_send(&self) -> Sending {
        let mut progress = self.progress.lock();
        progress.has_sent = true;
        progress.batches += 1;
        Sending {
            upstream: progress.cursors.upstream,
            epoch: progress.epoch,
            partitions: progress.cursors.partitions.len(),
            number: progress.batches,
        }
    }

    pub(super) async fn send(&self, batch: RecordBatch, context: &Context) -> Result<()> {
        if batch.num_rows() == 0 {
            return Ok(());
        }
        let Sending { upstream, epoch, partitions, number } = self.will_send();
        let key = self.key.clone();
        let encode = move || {
            let own = batch.num_columns() - 1;
            let write_row =
                json::row_writer(&batch.schema_ref().fields()[..own], &batch.columns()[..own])?;
            let hashes = key.hashes(&batch)?;
            let mut messages = vec![Vec::new(); partitions];
            for (row, kind) in records::kinds(&batch).enumerate() {
                let mut message = header(upstream, epoch, Some(kind));
                write_row(row, &mut message)?;
                let turn = hashes.get(row).map_or(number, |hash| *hash as usize);
                messages[turn % partitions].push(message);
            }
            Ok(messages)
        };
        self.deliver(context.compute(encode).await?).await
    }

    /// Passes each batch of records on once the log has it.
    pub fn tee(self: &Arc<Self>, records: Rows, context: &Context) -> Rows {
        let schema = records.schema().clone();
        let session = self.clone();
        let context = context.clone();
        let batches = records.and_then(move |batch| {
            let (session, context) = (session.clone(), context.clone());
            async move { session.send(batch.clone(), &context).await.map(|()| batch) }
        });
        Rows::new(schema, batches)
    }

    /// Makes a commit record where its rows end in the log. They were sent after `began`.
    pub async fn seal(
        &self,
        table: &MixedTable,
        began: &State,
        latest: &StoreState,
        mut revision: Revision,
        context: &Context,
    ) -> Result<Verdict> {
        if writer_of(latest).1 != self.id {
            return Ok(Verdict::End(Commit::Conflict(TAKEN_OVER.into())));
        }
        // Readers would get that commit's rows after these, and the files would have them before.
        if self.has_sent() && !self.key.is_empty() {
            let now = table.load(context).await?;
            let since = steps(&now, began.heads().into(), now.heads().into());
            if since
                .is_none_or(|steps| steps.iter().any(|step| step.has_rows() && step.log.is_none()))
            {
                return Ok(Verdict::End(Commit::Conflict(
                    "another writer committed rows that are not in the log meanwhile; write again"
                        .into(),
                )));
            }
        }
        let Progress { epoch, cursors, .. } = &*self.progress.lock();
        revision.summary.insert(POSITION.into(), cursors.to_string());
        revision.properties.extend([
            (POSITION.into(), cursors.to_string()),
            (TOPIC.into(), self.address.topic.clone()),
            (STORE.into(), latest.location()?.to_url()),
            (WRITER.into(), format!("{}:{}", epoch + 1, self.id)),
        ]);
        Ok(revision.into())
    }
}

/// After this commit no earlier writer's can land. Gives the state, and our id and epoch.
async fn fence(table: &MixedTable, context: &Context) -> Result<(State, String, i64)> {
    let id = &format!("{:x}", crate::outputs::random_id());
    let claim = |latest: StoreState| async move {
        let writer = format!("{}:{id}", writer_of(&latest).0.saturating_add(1));
        Ok(Revision { properties: [(WRITER.into(), writer)].into(), ..Revision::default() }.into())
    };
    landed(table.written().commit(claim, context).await?)?;
    let state = table.load(context).await?;
    match writer_of(state.written()) {
        (epoch, holder) if holder == id => Ok((state, id.clone(), epoch)),
        _ => Err(Error::conflict(TAKEN_OVER)),
    }
}

pub(super) fn lost(address: &Address) -> Error {
    Error::not_found(format!(
        "the topic `{}` no longer has the messages after the last commit; to start the log anew, and its readers with it, remove the property {POSITION}",
        address.topic
    ))
}
