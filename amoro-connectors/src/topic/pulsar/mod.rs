//! The `pulsar` crate needs `protoc` to build, so this speaks the protocol itself.

mod commands;
mod connection;
mod frame;

use amoro_api::{Error, Moment, Result, async_trait};
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use tokio::sync::Mutex;

use super::{Messages, Offset, Topic, expired, no_answer, patiently};
use commands::*;
use connection::Connection;

/// The most messages that are under way.
const WINDOW: usize = 1000;
const MAX_PARTITIONS: u32 = 10_000;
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
        let mut connection = Connection::open(address, None).await?;
        let answer = connection.ask(question).await?.partitions_answer.unwrap_or_default();
        let names = match (answer.count(), answer.failure.filter(|why| !why.is_empty())) {
            (_, Some(why)) => return Err(no_answer(address, why)),
            (0, None) => vec![topic],
            (count @ ..=MAX_PARTITIONS, None) => {
                (0..count).map(|at| format!("{topic}-partition-{at}")).collect()
            }
            (count, None) => {
                return Err(Error::unsupported(format!(
                    "the topic `{name}` has {count} partitions, and at most {MAX_PARTITIONS} are supported"
                )));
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
        let mut connection = Connection::to_owner(address, topic).await?;
        let producer = Some(Producer { topic: topic.into(), ..Producer::default() });
        let answer =
            connection.ask(Command { kind: PRODUCER, producer, ..Command::default() }).await?;
        Ok(Self {
            connection,
            name: answer.producer_success.unwrap_or_default().producer_name,
            sent: 0,
        })
    }

    async fn send(&mut self, address: &str, messages: &[Vec<u8>]) -> Result<Offset> {
        let mut frames = Vec::new();
        let mut end = 0;
        let publish_time = Moment::NOW.timestamp_ms() as u64;
        for (payload, sequence_id) in messages.iter().zip(self.sent..) {
            let metadata = Metadata {
                producer_name: self.name.clone(),
                sequence_id,
                publish_time,
                uncompressed_size: Some(payload.len() as u32),
                ..Metadata::default()
            };
            let command = Command {
                kind: SEND,
                send: Some(Sending { producer_id: 0, sequence_id }),
                ..Command::default()
            };
            frame::encode(&mut frames, &command, Some((&metadata, payload)));
        }
        patiently(address, self.connection.write(&frames)).await?;
        let due = self.sent + messages.len() as u64;
        while self.sent < due {
            if let Some(receipt) = patiently(address, self.connection.next()).await?.command.receipt
            {
                self.sent += 1;
                end = offset_after(receipt.id);
            }
        }
        Ok(end)
    }
}

struct Reader {
    connection: Connection,
    topic: String,
    from: Offset,
    /// The messages that the broker may still send. A batch can overdraw them.
    permits: i64,
}

impl Reader {
    async fn open(address: &str, topic: String, from: Offset) -> Result<Self> {
        let mut connection = Connection::to_owner(address, &topic).await?;
        let last = from.wrapping_sub(1);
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

    async fn grant_permits(&mut self) -> Result<()> {
        if self.permits > WINDOW as i64 / 2 {
            return Ok(());
        }
        let more = WINDOW as i64 - self.permits.min(0);
        self.permits += more;
        let flow = Some(Flow { consumer_id: 0, permits: more as u32 });
        self.connection.tell(Command { kind: FLOW, flow, ..Command::default() }).await
    }

    async fn next(mut self) -> Result<Option<(Messages, Self)>> {
        let mut messages = Vec::new();
        while messages.is_empty() || (self.connection.has_more() && messages.len() < WINDOW) {
            self.grant_permits().await?;
            let frame = self.connection.next().await?;
            let Some(delivery) = &frame.command.message else { continue };
            self.permits -= frame.permits();
            // Some brokers start with the message that was named. A new ledger starts at entry 0.
            match offset_after(delivery.id.clone()) {
                end if end <= self.from => {}
                end if self.from > 0 && end != self.from + 1 && end as u64 != 1 => {
                    return Err(expired(&self.topic));
                }
                end => {
                    self.from = end;
                    messages.extend(frame.messages().into_iter().map(|message| (end, message)));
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
        let mut slot = slot.lock().await;
        let mut end = 0;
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
        let address = self.address.clone();
        let topic = self.partitions[partition].0.clone();
        let open = async move {
            let reader = patiently(&address, Reader::open(&address, topic, from)).await?;
            Ok::<_, Error>(stream::try_unfold(reader, Reader::next))
        };
        stream::once(open).try_flatten().boxed()
    }
}

#[cfg(test)]
mod tests {
    use tokio::io::{AsyncReadExt, AsyncWriteExt};
    use tokio::net::TcpListener;

    use super::frame::Frame;
    use super::*;

    /// Sends three batches, each once it has a permit left.
    async fn broker(listener: TcpListener, batch: &[&str]) {
        let (mut stream, _) = listener.accept().await.unwrap();
        let mut connected = Vec::new();
        frame::encode(&mut connected, &Command::default(), None);
        stream.write_all(&connected).await.unwrap();
        let mut permits = 0;
        for entry in 0..3 {
            while permits <= 0 {
                let mut bytes = vec![0; stream.read_u32().await.unwrap() as usize];
                stream.read_exact(&mut bytes).await.unwrap();
                let flow = Frame::decode(bytes.into()).unwrap().command.flow;
                permits += flow.map_or(0, |flow| i64::from(flow.permits));
            }
            stream.write_all(&frame::tests::batch(entry, batch)).await.unwrap();
            permits -= batch.len() as i64;
        }
    }

    #[tokio::test]
    async fn a_reader_gets_every_message_of_batches_that_overdraw_its_permits() {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap().to_string();
        let batch = vec!["{}"; 3 * WINDOW];
        let read = async {
            let connection = Connection::open(&address, None).await?;
            let mut reader = Reader { connection, topic: "t".into(), from: 0, permits: 0 };
            for end in 1..=3 {
                let messages;
                (messages, reader) = reader.next().await?.unwrap();
                assert!(messages == vec![(end, "{}".into()); batch.len()]);
            }
            Ok(())
        };
        let ((), result) = tokio::join!(broker(listener, &batch), patiently(&address, read));
        result.unwrap();
    }
}
