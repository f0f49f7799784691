//! A frame: its length, a command, and perhaps an entry of a topic, which is one message or a batch.

use std::io;

use bytes::{Buf, BufMut, Bytes};
use prost::Message;

use super::commands::{Batched, Command, Metadata};

const MAX_FRAME_BYTES: u32 = 128 << 20;
const MAX_BATCH_MESSAGES: i32 = 1 << 20;
/// Four bytes of a checksum follow it.
const HAS_CHECKSUM: &[u8] = &[0x0e, 0x01];

/// Adds a frame to `out`.
pub(super) fn encode(out: &mut Vec<u8>, command: &Command, entry: Option<(&Metadata, &[u8])>) {
    let rest = entry.map_or(0, |(metadata, payload)| 4 + metadata.encoded_len() + payload.len());
    out.put_u32((4 + command.encoded_len() + rest) as u32);
    put_sized(out, command);
    if let Some((metadata, payload)) = entry {
        put_sized(out, metadata);
        out.extend(payload);
    }
}

fn put_sized(out: &mut Vec<u8>, part: &impl Message) {
    out.put_u32(part.encoded_len() as u32);
    out.extend(part.encode_to_vec());
}

fn take(bytes: &mut Bytes, length: usize) -> Option<Bytes> {
    (length <= bytes.len()).then(|| bytes.split_to(length))
}

/// Splits off a part that starts with its length.
fn take_sized<M: Message + Default>(bytes: &mut Bytes) -> Option<M> {
    let length = bytes.try_get_u32().ok()? as usize;
    M::decode(take(bytes, length)?).ok()
}

fn not_pulsar() -> io::Error {
    io::Error::other("it does not speak Pulsar's protocol")
}

/// The length that a frame states. A huge one is the start of another protocol's greeting.
pub(super) fn checked_length(stated: u32) -> io::Result<usize> {
    if stated <= MAX_FRAME_BYTES { Ok(stated as usize) } else { Err(not_pulsar()) }
}

pub(super) struct Frame {
    pub command: Command,
    metadata: Metadata,
    payload: Bytes,
}

impl Frame {
    /// From what follows its length.
    pub fn decode(mut bytes: Bytes) -> io::Result<Self> {
        let command = take_sized(&mut bytes).ok_or_else(not_pulsar)?;
        if bytes.starts_with(HAS_CHECKSUM) {
            bytes.advance(bytes.len().min(HAS_CHECKSUM.len() + 4));
        }
        let metadata = take_sized(&mut bytes).unwrap_or_default();
        Ok(Self { command, metadata, payload: bytes })
    }

    /// How many of a reader's permits the broker counts for its entry.
    pub fn permits(&self) -> i64 {
        self.metadata.messages_in_batch().max(1).into()
    }

    /// Those of its entry. One that cannot be taken apart, such as a compressed one, stays whole:
    /// the reader decides whether a message that it does not understand is an error.
    pub fn messages(&self) -> Vec<Bytes> {
        self.split_batch().unwrap_or_else(|| vec![self.payload.clone()])
    }

    fn split_batch(&self) -> Option<Vec<Bytes>> {
        let count = self.metadata.messages_in_batch?;
        if !(1..=MAX_BATCH_MESSAGES).contains(&count) || self.metadata.compression() != 0 {
            return None;
        }
        let mut rest = self.payload.clone();
        let next = |_| {
            let Batched { payload_size } = take_sized(&mut rest)?;
            take(&mut rest, payload_size.try_into().ok()?)
        };
        let messages = (0..count).map(next).collect::<Option<_>>()?;
        rest.is_empty().then_some(messages)
    }
}

#[cfg(test)]
pub(super) mod tests {
    use amoro_fuzz::{fuzz, refusal};

    use super::*;
    use crate::topic::pulsar::commands::{Delivery, MessageId, Owner};

    const MESSAGE: i32 = 9;

    fn delivery(entry: u64, metadata: &Metadata, payload: &[u8]) -> Vec<u8> {
        let message = Some(Delivery { id: Some(MessageId { ledger: 0, entry }) });
        let command = Command { kind: MESSAGE, message, ..Command::default() };
        let mut out = Vec::new();
        encode(&mut out, &command, Some((metadata, payload)));
        out
    }

    /// The frame that delivers `messages` as one entry.
    pub fn batch(entry: u64, messages: &[&str]) -> Vec<u8> {
        let mut payload = Vec::new();
        for message in messages {
            put_sized(&mut payload, &Batched { payload_size: message.len() as i32 });
            payload.extend(message.as_bytes());
        }
        let messages_in_batch = Some(messages.len() as i32);
        delivery(entry, &Metadata { messages_in_batch, ..Metadata::default() }, &payload)
    }

    fn messages(mut frame: &[u8]) -> io::Result<Vec<Bytes>> {
        checked_length(frame.try_get_u32()?)?;
        Ok(Frame::decode(frame.to_vec().into())?.messages())
    }

    #[test]
    fn fuzz_frames() {
        let lookup_answer = Some(Owner { url: Some("pulsar://b".into()), ..Owner::default() });
        let mut answer = Vec::new();
        encode(&mut answer, &Command { lookup_answer, ..Command::default() }, None);
        let with_checksum = [&answer, HAS_CHECKSUM, &[1, 2, 3, 4, 0, 0, 0, 0, b'x']].concat();
        assert_eq!(messages(&with_checksum).unwrap(), ["x"]);
        let single = delivery(1, &Metadata::default(), b"{}");
        fuzz(&[answer, with_checksum, single, batch(7, &["{}", "", "[1]"])], messages);
    }

    #[test]
    fn a_batch_is_taken_apart_only_if_all_of_it_can_be() {
        let payload = b"\0\0\0\x02\x18\x01a\0\0\0\x02\x18\x02bc";
        let read = |messages_in_batch, compression| {
            let metadata = Metadata { messages_in_batch, compression, ..Metadata::default() };
            messages(&delivery(0, &metadata, payload)).unwrap()
        };
        assert_eq!(read(Some(2), None), ["a", "bc"]);
        assert_eq!(read(Some(2), Some(1)), [&payload[..]]);
        for count in [None, Some(-1), Some(0), Some(1), Some(3), Some(i32::MAX)] {
            assert_eq!(read(count, None), [&payload[..]], "{count:?}");
        }
    }

    #[test]
    fn a_frame_past_the_limit_is_refused() {
        assert!(checked_length(MAX_FRAME_BYTES).is_ok());
        let error = refusal(b"HTTP/1.1 400", |mut bytes| checked_length(bytes.get_u32()));
        assert_eq!(error.to_string(), "it does not speak Pulsar's protocol");
    }
}
