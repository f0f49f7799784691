//! The `pulsar` crate needs `protoc` to build, so this speaks the protocol itself.

mod commands;
mod connection;

use amoro_api::{Error, Moment, Result, async_trait};
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use tokio::sync::Mutex;

use super::{Messages, Offset, Topic, expired, no_answer, patiently};
use commands::*;
use connection::{Connection, frame};

/// The most messages that are under way.
const WINDOW: usize = 1000;
const EARLIEST: i32 = 1;

pub(super) struct Pulsar {
    address: String,
    /// Each partition is a topic of its own. A producer is taken out while it sends.
    partitions: Vec<(String, Mutex<Option<Sender>>)>,
}

struct Sender {
    connection: Connection,
    name: String,
    sent: u64,
}

fn offset_after(id: Option<MessageId>) -> Offset {
    id.map_or(0, |id| (Offset::from(id.ledger) << 64 | Offset::from(id.entry)).saturating_add(1))
}

impl Pulsar {
    pub async fn open(address: &str, name: &str) -> Result<Self> {
        let topic = match name.matches('/').count() {
            0 => format!("persistent://public/default/{name}"),
            _ if name.contains("://") => name.into(),
            _ => format!("persistent://{name}"),
        };
        let question = Command {
            kind: PARTITIONS,
            partitions: Some(Question { topic: topic.clone(), ..Question::default() }),
            ..Command::default()
        };
        let answer = Connection::open(address, None)
            .await?
            .ask(question)
            .await?
            .partitions_answer
            .unwrap_or_default();
        let names = match (answer.count(), answer.failure.filter(|why| !why.is_empty())) {
            (_, Some(why)) => return Err(no_answer(address, why)),
            (0, None) => vec![topic],
            (count, None) => {
                (0..count.min(10_000)).map(|at| format!("{topic}-partition-{at}")).collect()
            }
        };
        Ok(Self {
            address: address.into(),
            partitions: names.into_iter().map(|name| (name, Mutex::default())).collect(),
        })
    }
}

impl Sender {
    async fn open(address: &str, topic: &str) -> Result<Self> {
        let (mut connection, producer) = (
            Connection::to_owner(address, topic).await?,
            Some(Producer { topic: topic.into(), ..Producer::default() }),
        );
        let answer =
            connection.ask(Command { kind: PRODUCER, producer, ..Command::default() }).await?;
        Ok(Self {
            connection,
            name: answer.producer_success.unwrap_or_default().producer_name,
            sent: 0,
        })
    }

    async fn send(&mut self, address: &str, messages: &[Vec<u8>]) -> Result<Offset> {
        let (mut frames, mut end, publish_time) =
            (Vec::new(), 0, Moment::NOW.timestamp_ms() as u64);
        for (payload, sequence_id) in messages.iter().zip(self.sent..) {
            let metadata = Metadata {
                producer_name: self.name.clone(),
                sequence_id,
                publish_time,
                uncompressed_size: Some(payload.len() as u32),
            };
            let command = Command {
                kind: SEND,
                send: Some(Sending { producer_id: 0, sequence_id }),
                ..Command::default()
            };
            frame(&mut frames, &command, Some((&metadata, payload)));
        }
        patiently(address, self.connection.write(&frames)).await?;
        let due = self.sent + messages.len() as u64;
        while self.sent < due {
            if let Some(receipt) = patiently(address, self.connection.next()).await?.0.receipt {
                (self.sent, end) = (self.sent + 1, offset_after(receipt.id));
            }
        }
        Ok(end)
    }
}

struct Reader {
    connection: Connection,
    topic: String,
    from: Offset,
    /// The messages that the broker may still send.
    permits: usize,
}

impl Reader {
    async fn open(address: &str, topic: String, from: Offset) -> Result<Self> {
        let (mut connection, last) =
            (Connection::to_owner(address, &topic).await?, from.wrapping_sub(1));
        let subscribe = Subscribe {
            topic: topic.clone(),
            subscription: format!("amoro-{:016x}", fastrand::u64(..)),
            durable: Some(false),
            start: Some(MessageId { ledger: (last >> 64) as u64, entry: last as u64 }),
            initial_position: Some(EARLIEST),
            ..Subscribe::default()
        };
        connection
            .ask(Command { kind: SUBSCRIBE, subscribe: Some(subscribe), ..Command::default() })
            .await?;
        Ok(Self { connection, topic, from, permits: 0 })
    }

    async fn next(mut self) -> Result<Option<(Messages, Self)>> {
        let mut messages = Vec::new();
        while messages.is_empty() || (self.connection.has_more() && messages.len() < WINDOW) {
            if self.permits <= WINDOW / 2 {
                self.connection
                    .tell(Command {
                        kind: FLOW,
                        flow: Some(Flow { consumer_id: 0, permits: WINDOW as u32 }),
                        ..Command::default()
                    })
                    .await?;
                self.permits += WINDOW;
            }
            let (command, payload) = self.connection.next().await?;
            let Some(delivery) = command.message else { continue };
            self.permits -= 1;
            // Some brokers start with the message that was named. A new ledger starts at entry 0.
            match offset_after(delivery.id) {
                end if end <= self.from => {}
                end if self.from > 0 && end != self.from + 1 && end as u64 != 1 => {
                    return Err(expired(&self.topic));
                }
                end => {
                    self.from = end;
                    messages.push((end, payload));
                }
            }
        }
        Ok(Some((messages, self)))
    }
}

#[async_trait]
impl Topic for Pulsar {
    fn partitions(&self) -> usize {
        self.partitions.len()
    }

    async fn send(&self, partition: usize, messages: Vec<Vec<u8>>) -> Result<Offset> {
        let (topic, slot) = &self.partitions[partition];
        let (mut slot, mut end) = (slot.lock().await, 0);
        let mut sender = match slot.take() {
            Some(sender) => sender,
            None => patiently(&self.address, Sender::open(&self.address, topic)).await?,
        };
        for lot in messages.chunks(WINDOW) {
            end = sender.send(&self.address, lot).await?;
        }
        *slot = Some(sender);
        Ok(end)
    }

    fn read(&self, partition: usize, from: Offset) -> BoxStream<'static, Result<Messages>> {
        let (address, topic) = (self.address.clone(), self.partitions[partition].0.clone());
        let open = async move {
            Ok::<_, Error>(stream::try_unfold(
                patiently(&address, Reader::open(&address, topic, from)).await?,
                Reader::next,
            ))
        };
        stream::once(open).try_flatten().boxed()
    }
}
