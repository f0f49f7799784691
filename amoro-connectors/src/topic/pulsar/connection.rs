//! One conversation with a broker.

use std::io;

use amoro_api::{Error, Result};
use tokio::io::{AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;

use super::commands::*;
use super::frame::{self, Frame};
use crate::topic::no_answer;

const PROTOCOL_VERSION: i32 = 12;
const MAX_REDIRECTS: u64 = 20;

pub(super) struct Connection {
    stream: BufReader<TcpStream>,
    address: String,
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
        let mut connection = Self::open(address, None).await?;
        let mut authoritative = None;
        for request_id in 0..MAX_REDIRECTS {
            let lookup = Some(Question { topic: topic.into(), request_id, authoritative });
            let command = Command { kind: LOOKUP, lookup, ..Command::default() };
            let owner = connection.ask(command).await?.lookup_answer.unwrap_or_default();
            let (Some(url), REDIRECT | OWNER) = (owner.url.as_deref(), owner.answer()) else {
                return Err(no_answer(address, owner.failure()));
            };
            connection = if owner.through_proxy() {
                Self::open(address, Some(url)).await?
            } else {
                Self::open(url, None).await?
            };
            if owner.answer() == OWNER {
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
        frame::encode(&mut out, &command, None);
        self.write(&out).await
    }

    pub async fn ask(&mut self, command: Command) -> Result<Command> {
        self.tell(command).await?;
        Ok(self.next().await?.command)
    }

    /// The next frame that is no ping. A refusal is an error.
    pub async fn next(&mut self) -> Result<Frame> {
        loop {
            let frame = self.read().await.map_err(|e| no_answer(&self.address, e))?;
            if let Some(why) = refusal(&frame.command) {
                return Err(no_answer(&self.address, why));
            }
            if frame.command.kind != PING {
                return Ok(frame);
            }
            self.tell(Command { kind: PONG, pong: Some(Pong {}), ..Command::default() }).await?;
        }
    }

    async fn read(&mut self) -> io::Result<Frame> {
        let mut bytes = vec![0; frame::checked_length(self.stream.read_u32().await?)?];
        self.stream.read_exact(&mut bytes).await?;
        Frame::decode(bytes.into())
    }

    /// Whether more has arrived already.
    pub fn has_more(&self) -> bool {
        !self.stream.buffer().is_empty()
    }
}

fn refusal(command: &Command) -> Option<&str> {
    match (&command.error, &command.send_error) {
        (Some(Refusal { message }), _) | (_, Some(SendError { message })) => Some(message),
        _ => CLOSED.contains(&command.kind).then_some("it has given the topic up"),
    }
}
