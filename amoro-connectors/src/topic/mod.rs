//! Kafka's and Pulsar's topics, as logs that are read from an offset.

#[cfg(feature = "kafka")]
mod kafka;
#[cfg(feature = "pulsar")]
mod pulsar;

use std::sync::Arc;
use std::time::Duration;

use amoro_api::{Error, ErrorKind, Result, async_trait};
use bytes::Bytes;
use futures::stream::BoxStream;

/// A place between two messages of a partition. Later ones are greater, and 0 is its start.
pub type Offset = u128;
/// Some messages in order, each with the offset after it. Those of a batch of Pulsar's share one,
/// and come together.
pub type Messages = Vec<(Offset, Bytes)>;

/// The longest that a broker may take to answer.
pub const PATIENCE: Duration = Duration::from_secs(20);
/// A broker may hang up on a topic, or a reader of one, that was not used for this long.
pub const IDLE_LIMIT: Duration = Duration::from_secs(20);

/// An open topic.
#[async_trait]
pub trait Topic: Send + Sync {
    /// How many it has.
    fn partitions(&self) -> usize;

    /// Adds at least one message, and returns the offset after the last. Nothing is sent twice, so
    /// after an error any of them may be there.
    async fn send(&self, partition: usize, messages: Vec<Vec<u8>>) -> Result<Offset>;

    /// The offset before the oldest message that the broker still has.
    async fn start(&self, _partition: usize) -> Result<Offset> {
        Ok(0)
    }

    /// The messages after `from`, without end.
    fn read(&self, partition: usize, from: Offset) -> BoxStream<'static, Result<Messages>>;
}

/// Connects to a topic of the `kind` `kafka` or `pulsar`. With `new_partitions`, a Kafka topic that
/// is missing is created. Pulsar goes by its own settings for that.
#[allow(unused_variables, reason = "a build may have neither")]
pub async fn open(
    kind: &str,
    address: &str,
    name: &str,
    new_partitions: Option<usize>,
) -> Result<Arc<dyn Topic>> {
    match kind.trim().to_lowercase().as_str() {
        #[cfg(feature = "kafka")]
        "kafka" => Ok(Arc::new(
            patiently(address, kafka::Kafka::open(address, name, new_partitions)).await?,
        )),
        #[cfg(feature = "pulsar")]
        "pulsar" => Ok(Arc::new(patiently(address, pulsar::Pulsar::open(address, name)).await?)),
        other => Err(Error::unsupported(format!(
            "the log type `{other}` is not kafka or pulsar, or this build lacks that cargo feature"
        ))),
    }
}

#[allow(dead_code, reason = "a build may have neither")]
fn no_answer(address: &str, why: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Storage, format!("the broker at {address} failed: {why}"))
        .with_retryable(true)
}

#[allow(dead_code, reason = "a build may have neither")]
async fn patiently<T>(address: &str, request: impl Future<Output = Result<T>>) -> Result<T> {
    tokio::time::timeout(PATIENCE, request)
        .await
        .unwrap_or_else(|_| Err(no_answer(address, "it does not answer")))
}

#[allow(dead_code, reason = "a build may have neither")]
fn expired(topic: &str) -> Error {
    Error::not_found(format!(
        "the topic `{topic}` no longer has the messages that are to be read next; give it a longer retention"
    ))
}
