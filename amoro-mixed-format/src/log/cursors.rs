//! A place in all partitions of the log.

use std::fmt;

use amoro_api::{Error, Result};
use amoro_connectors::topic::Offset;
use amoro_iceberg_integration::store::{StoreSnapshot, StoreState};
use bytes::Bytes;

use super::Address;
use super::message::{Message, Upstream};
use crate::state::State;

/// The property and the summary's key for the end of the committed rows.
pub(super) const POSITION: &str = "amoro.log.position";
/// The property for the topic that this is in.
pub(super) const TOPIC: &str = "amoro.log.topic";
/// And for where the store was that wrote it. A copy's epochs would close its original's.
pub(super) const STORE: &str = "amoro.log.store";

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Cursors {
    /// All of our messages for a table have the same one, until its log starts anew.
    pub(super) upstream: Upstream,
    pub(super) partitions: Vec<Cursor>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Cursor {
    pub offset: Offset,
    /// A message of this epoch or an earlier one is from a writer that has lost the log.
    pub closed: i64,
}

/// What a message is to a reader.
pub(super) enum Seen {
    Row(Message),
    Foreign,
    Nothing,
}

impl Cursors {
    /// For a new log.
    pub(super) fn new(partitions: usize) -> Self {
        let mut upstream = [0; 4];
        upstream.copy_from_slice(format!("{:04x}", fastrand::u16(..)).as_bytes());
        Self { upstream, partitions: vec![Cursor::default(); partitions] }
    }

    pub fn parse(text: &str) -> Option<Self> {
        let cursor = |text: &str| {
            let (offset, closed) = text.split_once('.')?;
            Some(Cursor { offset: offset.parse().ok()?, closed: closed.parse().ok()? })
        };
        let (upstream, cursors) = text.split_once(':')?;
        if !upstream.bytes().all(|digit| digit.is_ascii_hexdigit()) {
            return None;
        }
        let partitions = cursors.split(',').map(cursor).collect::<Option<_>>()?;
        Some(Self { upstream: upstream.as_bytes().try_into().ok()?, partitions })
    }

    pub fn of_commit(commit: &StoreSnapshot) -> Option<Self> {
        Self::parse(commit.summary.get(POSITION)?)
    }

    /// `None` before the first write to this topic.
    pub(super) fn stored(store: &StoreState, address: &Address) -> Result<Option<Self>> {
        let properties = store.properties();
        let text =
            properties.get(POSITION).filter(|_| properties.get(TOPIC) == Some(&address.topic));
        if text.is_some() && properties.get(STORE) != Some(&store.location()?.to_url()) {
            return Err(Error::unsupported(format!(
                "the topic `{}` is the log of the table that this one was copied from; give the copy another log-store.topic, or if the table has moved remove the property {POSITION}",
                address.topic
            )));
        }
        let damaged = || Error::corrupt(format!("the property {POSITION} is damaged; remove it"));
        text.map(|text| Self::parse(text).ok_or_else(damaged)).transpose()
    }

    /// The same for the table's log, if it has one.
    pub fn live(state: &State) -> Result<Option<Self>> {
        Address::of(&state.settings)?
            .map_or(Ok(None), |address| Self::stored(state.written(), &address))
    }

    pub(super) fn has_reached(&self, other: &Self) -> bool {
        self.partitions
            .iter()
            .zip(&other.partitions)
            .all(|(ours, theirs)| ours.offset >= theirs.offset)
    }

    /// Moves past a message. Writers and readers go by this alike, so they agree on what counts.
    pub(super) fn pass(&mut self, partition: usize, (offset, bytes): &(Offset, Bytes)) -> Seen {
        let cursor = &mut self.partitions[partition];
        cursor.offset = *offset;
        match Message::parse(bytes).filter(|message| message.upstream == self.upstream) {
            None => Seen::Foreign,
            Some(Message { kind: None, epoch, .. }) => {
                cursor.closed = cursor.closed.max(epoch);
                Seen::Nothing
            }
            Some(message) if message.epoch <= cursor.closed => Seen::Nothing,
            Some(message) => Seen::Row(message),
        }
    }
}

impl fmt::Display for Cursors {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let cursors = self.partitions.iter().map(|one| format!("{}.{}", one.offset, one.closed));
        write!(f, "{}:{}", self.upstream.escape_ascii(), Vec::from_iter(cursors).join(","))
    }
}
