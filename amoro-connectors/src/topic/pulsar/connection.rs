//! One conversation with a broker.

use amoro_api::{Error, Result};
use bytes::{Buf, BufMut, Bytes};
use prost::Message;
use tokio::io::{AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;

use super::commands::*;
use crate::topic::no_answer;

const PROTOCOL_VERSION: i32 = 12;
const MAX_FRAME_BYTES: u32 = 128 << 20;
const MAX_REDIRECTS: usize = 20;
const HAS_CHECKSUM: &[u8] = &[0x0e, 0x01];

pub(super) struct Connection {
    stream: BufReader<TcpStream>,
    address: String,
}

/// Adds a frame to `out`.
pub(super) fn frame(out: &mut Vec<u8>, command: &Command, message: Option<(&Metadata, &[u8])>) {
    let rest = message.map_or(0, |(metadata, payload)| 4 + metadata.encoded_len() + payload.len());
    out.put_u32((4 + command.encoded_len() + rest) as u32);
    out.put_u32(command.encoded_len() as u32);
    out.extend(command.encode_to_vec());
    if let Some((metadata, payload)) = message {
        out.put_u32(metadata.encoded_len() as u32);
        out.extend(metadata.encode_to_vec());
        out.extend(payload);
    }
}

/// Splits off a part that starts with its length.
fn take_sized(bytes: &mut Bytes) -> Option<Bytes> {
    let length = bytes.try_get_u32().ok()? as usize;
    (length <= bytes.len()).then(|| bytes.split_to(length))
}

impl Connection {
    /// `broker` is the one that a proxy at `address` is to reach.
    pub async fn open(address: &str, broker: Option<&str>) -> Result<Self> {
        let host = |url: &str| {
            Some(url.trim().trim_end_matches('/').trim_start_matches("pulsar://").to_owned())
                .filter(|host| !host.contains(['/', '@']))
        };
        let target = host(address).ok_or_else(|| {
            Error::unsupported(
                "a Pulsar address looks like pulsar://host:6650; TLS is not supported",
            )
        })?;
        let stream = TcpStream::connect(&target)
            .await
            .and_then(|stream| stream.set_nodelay(true).map(|()| stream));
        let mut connection = Self {
            stream: BufReader::new(stream.map_err(|e| no_answer(address, e))?),
            address: address.into(),
        };
        let connect = Connect {
            client_version: "amoro-rs".into(),
            protocol_version: Some(PROTOCOL_VERSION),
            proxy_to_broker_url: broker.and_then(host),
        };
        connection
            .ask(Command { kind: CONNECT, connect: Some(connect), ..Command::default() })
            .await?;
        Ok(connection)
    }

    /// To the broker that serves a topic.
    pub async fn to_owner(address: &str, topic: &str) -> Result<Self> {
        let (mut connection, mut authoritative) = (Self::open(address, None).await?, None);
        for request_id in 0..MAX_REDIRECTS as u64 {
            let lookup = Some(Question { topic: topic.into(), request_id, authoritative });
            let owner = connection
                .ask(Command { kind: LOOKUP, lookup, ..Command::default() })
                .await?
                .lookup_answer
                .unwrap_or_default();
            let (Some(url), 0 | 1) = (owner.url.as_deref(), owner.answer()) else {
                return Err(no_answer(address, owner.failure()));
            };
            connection = if owner.through_proxy() {
                Self::open(address, Some(url)).await?
            } else {
                Self::open(url, None).await?
            };
            if owner.answer() == 1 {
                return Ok(connection);
            }
            authoritative = owner.authoritative;
        }
        Err(no_answer(address, "its redirects do not end"))
    }

    pub async fn write(&mut self, frames: &[u8]) -> Result<()> {
        self.stream.write_all(frames).await.map_err(|e| no_answer(&self.address, e))
    }

    pub async fn tell(&mut self, command: Command) -> Result<()> {
        let mut out = Vec::new();
        frame(&mut out, &command, None);
        self.write(&out).await
    }

    pub async fn ask(&mut self, command: Command) -> Result<Command> {
        self.tell(command).await?;
        Ok(self.next().await?.0)
    }

    /// The next command that is no ping, with its message's payload. A refusal is an error.
    pub async fn next(&mut self) -> Result<(Command, Bytes)> {
        loop {
            let read = async {
                let length = self.stream.read_u32().await?;
                let mut frame =
                    vec![0; if length <= MAX_FRAME_BYTES { length as usize } else { 0 }];
                self.stream.read_exact(&mut frame).await.map(|_| Bytes::from(frame))
            };
            let mut rest = read.await.map_err(|e| no_answer(&self.address, e))?;
            let command = take_sized(&mut rest).and_then(|command| Command::decode(command).ok());
            let command = command
                .ok_or_else(|| no_answer(&self.address, "it does not speak Pulsar's protocol"))?;
            let refusal = command
                .error
                .as_ref()
                .map(|error| &*error.message)
                .or(command.send_error.as_ref().map(|error| &*error.message));
            if let Some(why) =
                refusal.or(CLOSED.contains(&command.kind).then_some("it has given the topic up"))
            {
                return Err(no_answer(&self.address, why));
            }
            if command.kind == PING {
                self.tell(Command { kind: PONG, pong: Some(Pong {}), ..Command::default() })
                    .await?;
                continue;
            }
            rest.advance(if rest.starts_with(HAS_CHECKSUM) { rest.len().min(6) } else { 0 });
            take_sized(&mut rest);
            return Ok((command, rest));
        }
    }

    /// Whether more has arrived already.
    pub fn has_more(&self) -> bool {
        !self.stream.buffer().is_empty()
    }
}
