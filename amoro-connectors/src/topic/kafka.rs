//! Kafka's topics, through `rskafka`.

use std::time::Duration;

use amoro_api::{Error, Result, async_trait};
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryFutureExt, TryStreamExt};
use rskafka::BackoffConfig;
use rskafka::client::error::{Error as KafkaError, ProtocolError};
use rskafka::client::partition::{Compression, OffsetAt, PartitionClient, UnknownTopicHandling};
use rskafka::client::{Client, ClientBuilder};
use rskafka::record::Record;

use super::{Messages, Offset, Topic, expired, no_answer, patiently};

/// A broker takes a megabyte at once, unless it is told otherwise.
const LOT_BYTES: usize = 768 << 10;
const RECORD_OVERHEAD: usize = 16;
const FETCH_BYTES: i32 = 4 << 20;
const FETCH_WAIT_MS: i32 = 5000;
/// A new topic takes a moment to get its leaders, and a restarted broker to come back.
const RETRY_FOR: Duration = Duration::from_secs(5);

pub(super) struct Kafka {
    address: String,
    name: String,
    producers: Vec<PartitionClient>,
}

/// The client's errors hold whole requests and chains of retries.
fn failure(address: &str, error: KafkaError) -> Error {
    match error {
        KafkaError::ServerError { protocol_error: ProtocolError::MessageTooLarge, .. } => {
            Error::invalid(format!(
                "a row is larger than the broker at {address} takes; raise the topic's max.message.bytes"
            ))
        }
        KafkaError::ServerError { protocol_error, .. } => no_answer(address, protocol_error),
        KafkaError::Connection(_) => no_answer(address, "it cannot be reached"),
        other => no_answer(address, other),
    }
}

async fn answer<T>(
    address: &str,
    request: impl Future<Output = Result<T, KafkaError>>,
) -> Result<T> {
    patiently(address, request.map_err(|e| failure(address, e))).await
}

async fn connect(address: &str, retry_for: Duration) -> Result<Client> {
    let backoff = BackoffConfig {
        init_backoff: Duration::from_millis(20),
        max_backoff: Duration::from_secs(1),
        base: 2.0,
        deadline: Some(retry_for),
    };
    let brokers = address.split(',').map(|broker| broker.trim().to_owned()).collect();
    ClientBuilder::new(brokers)
        .client_id("amoro-rs")
        .backoff_config(backoff)
        .build()
        .await
        .map_err(|e| failure(address, e))
}

impl Kafka {
    pub async fn open(address: &str, name: &str, new_partitions: Option<usize>) -> Result<Self> {
        let client = connect(address, RETRY_FOR).await?;
        let failed = |e| failure(address, e);
        let topics = client.list_topics().await.map_err(failed)?;
        let found = topics.into_iter().find(|topic| topic.name == name);
        let count = match (found, new_partitions) {
            (Some(topic), _) => topic.partitions.len(),
            (None, Some(count)) => {
                create(&client, name, count).await.map(|()| count).map_err(failed)?
            }
            (None, None) => {
                return Err(Error::not_found(format!(
                    "the broker at {address} has no topic `{name}`"
                )));
            }
        };
        // A retry could store a message twice.
        let hasty = connect(address, Duration::ZERO).await?;
        let mut producers = Vec::new();
        for partition in 0..count as i32 {
            let ready = client.partition_client(name, partition, UnknownTopicHandling::Retry).await;
            ready.map_err(failed)?.get_offset(OffsetAt::Latest).await.map_err(failed)?;
            let producer = hasty.partition_client(name, partition, UnknownTopicHandling::Error);
            producers.push(producer.await.map_err(failed)?);
        }
        Ok(Self { address: address.into(), name: name.into(), producers })
    }
}

/// With three replicas, or as many as there are brokers.
async fn create(client: &Client, name: &str, partitions: usize) -> Result<(), KafkaError> {
    let controller = client.controller_client()?;
    let mut replicas = 3;
    loop {
        match controller.create_topic(name, partitions as i32, replicas, 10_000).await {
            Err(KafkaError::ServerError {
                protocol_error: ProtocolError::InvalidReplicationFactor,
                ..
            }) if replicas > 1 => replicas -= 1,
            created => return created,
        }
    }
}

#[async_trait]
impl Topic for Kafka {
    fn partitions(&self) -> usize {
        self.producers.len()
    }

    async fn send(&self, partition: usize, messages: Vec<Vec<u8>>) -> Result<Offset> {
        let mut messages = messages.into_iter().peekable();
        let mut end = 0;
        let timestamp = chrono::Utc::now();
        while messages.peek().is_some() {
            let (mut lot, mut bytes) = (Vec::new(), 0);
            while let Some(value) =
                messages.next_if(|next| bytes == 0 || bytes + next.len() <= LOT_BYTES)
            {
                bytes += value.len() + RECORD_OVERHEAD;
                lot.push(Record {
                    key: None,
                    value: Some(value),
                    headers: Default::default(),
                    timestamp,
                });
            }
            let produce = self.producers[partition].produce(lot, Compression::NoCompression);
            let offsets = answer(&self.address, produce).await?;
            end = offsets.last().map_or(end, |last| *last as Offset + 1);
        }
        Ok(end)
    }

    async fn start(&self, partition: usize) -> Result<Offset> {
        let earliest = self.producers[partition].get_offset(OffsetAt::Earliest);
        Ok(answer(&self.address, earliest).await?.try_into().unwrap_or(0))
    }

    fn read(&self, partition: usize, from: Offset) -> BoxStream<'static, Result<Messages>> {
        let (address, name) = (self.address.clone(), self.name.clone());
        // A broker answers a connection's requests in turn, so a reader that waits needs its own.
        let open = async move {
            let find = async {
                let client = connect(&address, RETRY_FOR).await?;
                client
                    .partition_client(&name, partition as i32, UnknownTopicHandling::Retry)
                    .await
                    .map_err(|e| failure(&address, e))
            };
            let reader = patiently(&address, find).await?;
            let next = async |(reader, address, from): (PartitionClient, String, Offset)| {
                let messages = patiently(&address, fetch(&reader, &address, from)).await?;
                let end = messages.last().map_or(from, |(end, _)| *end);
                Ok(Some((messages, (reader, address, end))))
            };
            Ok::<_, Error>(stream::try_unfold((reader, address, from), next))
        };
        stream::once(open)
            .try_flatten()
            .try_filter(|messages| std::future::ready(!messages.is_empty()))
            .boxed()
    }
}

async fn fetch(reader: &PartitionClient, address: &str, from: Offset) -> Result<Messages> {
    let from = from.try_into().unwrap_or(i64::MAX);
    match reader.fetch_records(from, 1..FETCH_BYTES, FETCH_WAIT_MS).await {
        Ok((records, _)) => Ok(records
            .into_iter()
            .map(|one| (one.offset as Offset + 1, one.record.value.unwrap_or_default().into()))
            .collect()),
        Err(KafkaError::ServerError {
            protocol_error: ProtocolError::OffsetOutOfRange, ..
        }) => Err(expired(reader.topic())),
        Err(error) => Err(failure(address, error)),
    }
}
