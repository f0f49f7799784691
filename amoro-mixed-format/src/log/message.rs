//! Amoro's messages: a header of 18 bytes, and a row as JSON.

use amoro_api::ChangeKind;
use bytes::Bytes;

const MAGIC: &[u8; 4] = b"net\x01";

/// Four hex digits that tell one writing job from another.
pub(super) type Upstream = [u8; 4];

#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct Message {
    pub upstream: Upstream,
    pub epoch: i64,
    /// `None` in a flip, which closes all epochs up to its own.
    pub kind: Option<ChangeKind>,
    pub row: Bytes,
}

/// The row follows it.
pub(super) fn header(upstream: Upstream, epoch: i64, kind: Option<ChangeKind>) -> Vec<u8> {
    let flip_and_action = kind.map_or([1, 0], |kind| [0, kind as u8]);
    [&MAGIC[..], &upstream, &epoch.to_be_bytes(), &flip_and_action].concat()
}

impl Message {
    /// `None` for anything else that is on the topic.
    pub fn parse(bytes: &Bytes) -> Option<Self> {
        let (upstream, rest) = bytes.strip_prefix(MAGIC)?.split_first_chunk()?;
        let (epoch, rest) = rest.split_first_chunk()?;
        let (kind, row) = match rest {
            [1, _, row @ ..] => (None, row),
            [0, action, row @ ..] => (Some(*ChangeKind::ALL.get(usize::from(*action))?), row),
            _ => return None,
        };
        let upstream = *upstream;
        let epoch = i64::from_be_bytes(*epoch);
        Some(Self { upstream, epoch, kind, row: bytes.slice_ref(row) })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_insert_has_the_bytes_that_amoro_gives_it() {
        let bytes = [header(*b"a1b2", 1, Some(ChangeKind::Insert)), br#"{"id":1}"#.into()].concat();
        let hex = String::from_iter(bytes.iter().map(|byte| format!("{byte:02x}")));
        assert_eq!(
            hex,
            "6e657401 61316232 0000000000000001 00 00 7b226964223a317d".replace(' ', "")
        );
        let kind = Some(ChangeKind::Insert);
        let row = Bytes::from(r#"{"id":1}"#);
        let parsed = Message::parse(&bytes.clone().into());
        assert_eq!(parsed, Some(Message { upstream: *b"a1b2", epoch: 1, kind, row }));
        assert_eq!(header(*b"a1b2", 7, None)[15..], [7, 1, 0]);
        assert!((0..18).all(|cut| Message::parse(&bytes[..cut].to_vec().into()).is_none()));
    }
}
