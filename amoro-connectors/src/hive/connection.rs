//! Calls to a metastore, over plain TCP.

use std::io;
use std::time::Duration;

use amoro_api::{Error, ErrorKind, Result};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use super::thrift::{Flaw, Reply, Struct, Value, decode_reply, encode_call};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const CALL_TIMEOUT: Duration = Duration::from_secs(120);
const MAX_REPLY_BYTES: usize = 256 << 20;
const UNKNOWN_METHOD: i64 = 1;

/// One conversation with a metastore. After a [retryable](Error::is_retryable) error, a change may
/// have been made.
#[derive(Debug)]
pub struct Metastore {
    stream: TcpStream,
    address: String,
}

impl Metastore {
    /// `uris` is `thrift://host:9083`, or several with commas between, of which the first that
    /// answers is taken.
    pub async fn connect(uris: &str) -> Result<Self> {
        let mut failure = None;
        for uri in uris.split(',').map(str::trim) {
            let host = uri.strip_prefix("thrift://").map(|host| host.trim_end_matches('/'));
            let host = host.filter(|host| !host.is_empty() && !host.contains(['@', '/']));
            let host =
                host.ok_or_else(|| Error::invalid("`uri` must look like thrift://host:9083"))?;
            let has_port = host.rsplit(']').next().is_some_and(|end| end.contains(':'));
            let address = if has_port { host.to_owned() } else { format!("{host}:9083") };
            match within(CONNECT_TIMEOUT, TcpStream::connect(&address)).await {
                Ok(stream) => return Ok(Self { stream, address }),
                Err(error) => failure = Some(no_answer(&address, error)),
            }
        }
        Err(failure.unwrap_or_else(|| Error::invalid("`uri` is empty")))
    }

    pub(super) async fn reconnect(&self) -> Result<Self> {
        Self::connect(&format!("thrift://{}", self.address)).await
    }

    /// `kinds` say what the method's first exceptions mean. Any other is a failure of the service.
    pub(super) async fn call(
        &mut self,
        method: &str,
        arguments: Struct,
        kinds: &[ErrorKind],
    ) -> Result<Option<Value>> {
        let request = encode_call(method, arguments);
        let reply = within(CALL_TIMEOUT, self.exchange(&request)).await;
        let reply = reply.map_err(|error| no_answer(&self.address, error))?;
        let failed = |kind, message: String| {
            let message = crate::first_line(&message);
            Error::new(
                kind,
                format!("the metastore at {} failed {method}: {message}", self.address),
            )
            .with_retryable(kind == ErrorKind::Storage)
        };
        let mut fields = match reply {
            Reply::Answer(fields) => fields,
            Reply::Failure(fields) => {
                let is_unknown = fields.get(2, Value::integer) == UNKNOWN_METHOD;
                let kind = if is_unknown { ErrorKind::Unsupported } else { ErrorKind::Storage };
                return Err(failed(kind, fields.get(1, Value::text)));
            }
        };
        match fields.0.pop_first() {
            Some((id @ 1.., exception)) => {
                let kind = kinds.get(id as usize - 1).copied().unwrap_or(ErrorKind::Storage);
                Err(failed(kind, exception.fields().unwrap_or_default().get(1, Value::text)))
            }
            result => Ok(result.map(|(_, value)| value)),
        }
    }

    async fn exchange(&mut self, request: &[u8]) -> io::Result<Reply> {
        self.stream.write_all(request).await?;
        let mut reply = Vec::new();
        loop {
            reply.reserve(64 << 10);
            if self.stream.read_buf(&mut reply).await? == 0 || reply[0] != 0x80 {
                return Err(io::Error::other(
                    "it hung up or does not speak plain Thrift (SASL, Kerberos and TLS are not supported)",
                ));
            }
            if reply.len() > MAX_REPLY_BYTES {
                let limit = MAX_REPLY_BYTES >> 20;
                return Err(io::Error::other(format!("its reply is larger than {limit} MiB")));
            }
            // Nothing gives a reply's length, but it ends as a struct does.
            if reply.ends_with(&[0]) {
                match decode_reply(&reply) {
                    Err(Flaw::EndsEarly) => {}
                    whole => return whole.map_err(|flaw| io::Error::other(flaw.to_string())),
                }
            }
        }
    }
}

async fn within<T>(limit: Duration, step: impl Future<Output = io::Result<T>>) -> io::Result<T> {
    tokio::time::timeout(limit, step).await.unwrap_or_else(|_| Err(io::ErrorKind::TimedOut.into()))
}

fn no_answer(address: &str, error: io::Error) -> Error {
    Error::new(ErrorKind::Storage, format!("the metastore at {address} does not answer"))
        .with_source(error)
        .with_retryable(true)
}
