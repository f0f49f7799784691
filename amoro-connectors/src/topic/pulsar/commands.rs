//! The parts of Pulsar's protocol that we use, by their numbers in `PulsarApi.proto`.

use prost::Message;

pub(super) const CONNECT: i32 = 2;
pub(super) const SUBSCRIBE: i32 = 4;
pub(super) const PRODUCER: i32 = 5;
pub(super) const SEND: i32 = 6;
pub(super) const FLOW: i32 = 11;
pub(super) const CLOSED: [i32; 2] = [15, 16];
pub(super) const PING: i32 = 18;
pub(super) const PONG: i32 = 19;
pub(super) const PARTITIONS: i32 = 21;
pub(super) const LOOKUP: i32 = 23;

/// The answers to a lookup that name a broker.
pub(super) const REDIRECT: i32 = 0;
pub(super) const OWNER: i32 = 1;

/// Its kind is the number of the one other field that is set.
#[derive(Clone, PartialEq, Message)]
pub(super) struct Command {
    #[prost(int32, required, tag = "1")]
    pub kind: i32,
    #[prost(message, optional, tag = "2")]
    pub connect: Option<Connect>,
    #[prost(message, optional, tag = "4")]
    pub subscribe: Option<Subscribe>,
    #[prost(message, optional, tag = "5")]
    pub producer: Option<Producer>,
    #[prost(message, optional, tag = "6")]
    pub send: Option<Sending>,
    #[prost(message, optional, tag = "7")]
    pub receipt: Option<Receipt>,
    #[prost(message, optional, tag = "8")]
    pub send_error: Option<SendError>,
    #[prost(message, optional, tag = "9")]
    pub message: Option<Delivery>,
    #[prost(message, optional, tag = "11")]
    pub flow: Option<Flow>,
    #[prost(message, optional, tag = "14")]
    pub error: Option<Refusal>,
    #[prost(message, optional, tag = "17")]
    pub producer_success: Option<ProducerSuccess>,
    #[prost(message, optional, tag = "19")]
    pub pong: Option<Pong>,
    #[prost(message, optional, tag = "21")]
    pub partitions: Option<Question>,
    #[prost(message, optional, tag = "22")]
    pub partitions_answer: Option<Partitions>,
    #[prost(message, optional, tag = "23")]
    pub lookup: Option<Question>,
    #[prost(message, optional, tag = "24")]
    pub lookup_answer: Option<Owner>,
}

#[derive(Clone, PartialEq, Message)]
pub(super) struct Connect {
    #[prost(string, required, tag = "1")]
    pub client_version: String,
    #[prost(int32, optional, tag = "4")]
    pub protocol_version: Option<i32>,
    #[prost(string, optional, tag = "6")]
    pub proxy_to_broker_url: Option<String>,
}

#[derive(Clone, PartialEq, Message)]
pub(super) struct Subscribe {
    #[prost(string, required, tag = "1")]
    pub topic: String,
    #[prost(string, required, tag = "2")]
    pub subscription: String,
    #[prost(int32, required, tag = "3")]
    pub kind: i32,
    #[prost(uint64, required, tag = "4")]
    pub consumer_id: u64,
    #[prost(uint64, required, tag = "5")]
    pub request_id: u64,
    #[prost(bool, optional, tag = "8")]
    pub durable: Option<bool>,
    #[prost(message, optional, tag = "9")]
    pub start: Option<MessageId>,
    #[prost(int32, optional, tag = "13")]
    pub initial_position: Option<i32>,
}

#[derive(Clone, PartialEq, Message)]
pub(super) struct Producer {
    #[prost(string, required, tag = "1")]
    pub topic: String,
    #[prost(uint64, required, tag = "2")]
    pub producer_id: u64,
    #[prost(uint64, required, tag = "3")]
    pub request_id: u64,
}

#[derive(Clone, PartialEq, Message)]
pub(super) struct ProducerSuccess {
    #[prost(string, required, tag = "2")]
    pub producer_name: String,
}

#[derive(Clone, PartialEq, Message)]
pub(super) struct Sending {
    #[prost(uint64, required, tag = "1")]
    pub producer_id: u64,
    #[prost(uint64, required, tag = "2")]
    pub sequence_id: u64,
}

#[derive(Clone, PartialEq, Message)]
pub(super) struct Metadata {
    #[prost(string, required, tag = "1")]
    pub producer_name: String,
    #[prost(uint64, required, tag = "2")]
    pub sequence_id: u64,
    #[prost(uint64, required, tag = "3")]
    pub publish_time: u64,
    #[prost(int32, optional, tag = "8")]
    pub compression: Option<i32>,
    #[prost(uint32, optional, tag = "9")]
    pub uncompressed_size: Option<u32>,
    /// Set only in a batch, even one of one message.
    #[prost(int32, optional, tag = "11")]
    pub messages_in_batch: Option<i32>,
}

/// It precedes each message of a batch.
#[derive(Clone, PartialEq, Message)]
pub(super) struct Batched {
    #[prost(int32, required, tag = "3")]
    pub payload_size: i32,
}

#[derive(Clone, PartialEq, Message)]
pub(super) struct Receipt {
    #[prost(message, optional, tag = "3")]
    pub id: Option<MessageId>,
}

#[derive(Clone, PartialEq, Message)]
pub(super) struct SendError {
    #[prost(string, required, tag = "4")]
    pub message: String,
}

#[derive(Clone, PartialEq, Message)]
pub(super) struct Delivery {
    #[prost(message, optional, tag = "2")]
    pub id: Option<MessageId>,
}

#[derive(Clone, PartialEq, Message)]
pub(super) struct MessageId {
    #[prost(uint64, required, tag = "1")]
    pub ledger: u64,
    #[prost(uint64, required, tag = "2")]
    pub entry: u64,
}

#[derive(Clone, PartialEq, Message)]
pub(super) struct Flow {
    #[prost(uint64, required, tag = "1")]
    pub consumer_id: u64,
    #[prost(uint32, required, tag = "2")]
    pub permits: u32,
}

#[derive(Clone, PartialEq, Message)]
pub(super) struct Refusal {
    #[prost(string, required, tag = "3")]
    pub message: String,
}

#[derive(Clone, PartialEq, Message)]
pub(super) struct Pong {}

#[derive(Clone, PartialEq, Message)]
pub(super) struct Question {
    #[prost(string, required, tag = "1")]
    pub topic: String,
    #[prost(uint64, required, tag = "2")]
    pub request_id: u64,
    #[prost(bool, optional, tag = "3")]
    pub authoritative: Option<bool>,
}

#[derive(Clone, PartialEq, Message)]
pub(super) struct Partitions {
    #[prost(uint32, optional, tag = "1")]
    pub count: Option<u32>,
    #[prost(string, optional, tag = "5")]
    pub failure: Option<String>,
}

#[derive(Clone, PartialEq, Message)]
pub(super) struct Owner {
    #[prost(string, optional, tag = "1")]
    pub url: Option<String>,
    #[prost(int32, optional, tag = "3")]
    pub answer: Option<i32>,
    #[prost(bool, optional, tag = "5")]
    pub authoritative: Option<bool>,
    #[prost(string, optional, tag = "7")]
    pub failure: Option<String>,
    #[prost(bool, optional, tag = "8")]
    pub through_proxy: Option<bool>,
}
