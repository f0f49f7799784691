//! Thrift's binary protocol. Values keep the fields that we do not know, so that a table which is
//! read, changed and written back loses nothing, whichever version of Hive made it.

use std::collections::BTreeMap;

use amoro_api::Properties;

const MAX_DEPTH: usize = 32;
/// In one list, set or map.
const MAX_ITEMS: usize = 1 << 22;

/// The kind of a message that answers a call.
const REPLY: u8 = 2;

const BOOL: u8 = 2;
const BYTE: u8 = 3;
const DOUBLE: u8 = 4;
const I16: u8 = 6;
const I32: u8 = 8;
const I64: u8 = 10;
const STRING: u8 = 11;
const STRUCT: u8 = 12;
const MAP: u8 = 13;
const SET: u8 = 14;
const LIST: u8 = 15;
const UUID: u8 = 16;

/// A value's type and its bytes.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct Value(u8, Vec<u8>);

/// A struct's fields, by id.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(super) struct Struct(pub BTreeMap<i16, Value>);

/// Why some bytes are no value.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Flaw {
    /// More of them may make one.
    EndsEarly,
    Damaged,
    TooDeep,
    TooManyItems,
}

impl std::fmt::Display for Flaw {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::EndsEarly | Self::Damaged => f.write_str("its reply is damaged"),
            Self::TooDeep => write!(f, "its reply is nested deeper than {MAX_DEPTH} levels"),
            Self::TooManyItems => write!(f, "its reply has a list of over {MAX_ITEMS} items"),
        }
    }
}

fn take<const N: usize>(input: &mut &[u8]) -> Result<[u8; N], Flaw> {
    let (first, rest) = input.split_first_chunk().ok_or(Flaw::EndsEarly)?;
    *input = rest;
    Ok(*first)
}

fn take_length(input: &mut &[u8]) -> Result<usize, Flaw> {
    i32::from_be_bytes(take(input)?).try_into().map_err(|_| Flaw::Damaged)
}

fn take_count(input: &mut &[u8]) -> Result<usize, Flaw> {
    let count = take_length(input)?;
    if count <= MAX_ITEMS { Ok(count) } else { Err(Flaw::TooManyItems) }
}

fn skip(kind: u8, input: &mut &[u8], depth: usize) -> Result<(), Flaw> {
    let inner = depth.checked_sub(1).ok_or(Flaw::TooDeep)?;
    let length = match kind {
        BOOL | BYTE => 1,
        I16 => 2,
        I32 => 4,
        DOUBLE | I64 => 8,
        UUID => 16,
        STRING => take_length(input)?,
        STRUCT => loop {
            match take(input)? {
                [0] => return Ok(()),
                [kind] => take::<2>(input).and_then(|_| skip(kind, input, inner))?,
            }
        },
        MAP => {
            let [key, value] = take(input)?;
            return (0..take_count(input)?).try_for_each(|_| {
                skip(key, input, inner)?;
                skip(value, input, inner)
            });
        }
        SET | LIST => {
            let [item] = take(input)?;
            return (0..take_count(input)?).try_for_each(|_| skip(item, input, inner));
        }
        _ => return Err(Flaw::Damaged),
    };
    input.split_off(..length).map(drop).ok_or(Flaw::EndsEarly)
}

impl Value {
    fn take(kind: u8, input: &mut &[u8]) -> Result<Self, Flaw> {
        let start = *input;
        skip(kind, input, MAX_DEPTH)?;
        Ok(Self(kind, start[..start.len() - input.len()].into()))
    }

    fn bytes_of(&self, kind: u8) -> Option<&[u8]> {
        (self.0 == kind).then_some(&self.1)
    }

    pub fn text(&self) -> Option<String> {
        Some(String::from_utf8_lossy(self.bytes_of(STRING)?.get(4..)?).into())
    }

    pub fn integer(&self) -> Option<i64> {
        match self.0 {
            I32 => Some(i32::from_be_bytes(*self.1.first_chunk()?).into()),
            I64 => Some(i64::from_be_bytes(*self.1.first_chunk()?)),
            _ => None,
        }
    }

    pub fn fields(&self) -> Option<Struct> {
        Struct::take(&mut self.bytes_of(STRUCT)?).ok()
    }

    fn items(&self) -> Option<Vec<Self>> {
        let input = &mut self.bytes_of(LIST)?;
        let [kind] = take(input).ok()?;
        (0..take_count(input).ok()?).map(|_| Self::take(kind, input).ok()).collect()
    }

    /// A list of strings.
    pub fn texts(&self) -> Option<Vec<String>> {
        Some(self.items()?.iter().filter_map(Self::text).collect())
    }

    /// A list of structs.
    pub fn structs(&self) -> Option<Vec<Struct>> {
        Some(self.items()?.iter().filter_map(Self::fields).collect())
    }

    pub fn properties(&self) -> Option<Properties> {
        let input = &mut self.bytes_of(MAP)?;
        let [key, value] = take(input).ok()?;
        let count = take_count(input).ok()?;
        let mut text = |kind| Self::take(kind, input).ok()?.text();
        (0..count).map(|_| Some((text(key)?, text(value)?))).collect()
    }

    fn container(
        kind: u8,
        item_kinds: &[u8],
        count: usize,
        items: impl IntoIterator<Item = Self>,
    ) -> Self {
        let mut bytes = [item_kinds, &(count as i32).to_be_bytes()].concat();
        items.into_iter().for_each(|item| bytes.extend(item.1));
        Self(kind, bytes)
    }
}

impl From<&str> for Value {
    fn from(text: &str) -> Self {
        Self(STRING, [&(text.len() as i32).to_be_bytes(), text.as_bytes()].concat())
    }
}

impl From<bool> for Value {
    fn from(flag: bool) -> Self {
        Self(BOOL, vec![flag.into()])
    }
}

impl From<i32> for Value {
    fn from(number: i32) -> Self {
        Self(I32, number.to_be_bytes().into())
    }
}

impl From<i64> for Value {
    fn from(number: i64) -> Self {
        Self(I64, number.to_be_bytes().into())
    }
}

impl From<Struct> for Value {
    fn from(fields: Struct) -> Self {
        let field = |(id, Self(kind, bytes)): (i16, Self)| {
            [&[kind][..], &id.to_be_bytes(), &bytes].concat()
        };
        Self(STRUCT, fields.0.into_iter().flat_map(field).chain([0]).collect())
    }
}

impl From<Vec<Struct>> for Value {
    fn from(items: Vec<Struct>) -> Self {
        Self::container(LIST, &[STRUCT], items.len(), items.into_iter().map(Self::from))
    }
}

impl<const N: usize> From<[i32; N]> for Value {
    fn from(items: [i32; N]) -> Self {
        Self::container(LIST, &[I32], N, items.map(Self::from))
    }
}

impl From<&[String]> for Value {
    fn from(items: &[String]) -> Self {
        Self::container(LIST, &[STRING], items.len(), items.iter().map(|item| item.as_str().into()))
    }
}

impl From<&Properties> for Value {
    fn from(properties: &Properties) -> Self {
        let pairs =
            properties.iter().flat_map(|(key, value)| [key.as_str().into(), value.as_str().into()]);
        Self::container(MAP, &[STRING, STRING], properties.len(), pairs)
    }
}

impl Struct {
    fn take(input: &mut &[u8]) -> Result<Self, Flaw> {
        let mut fields = BTreeMap::new();
        loop {
            match take(input)? {
                [0] => return Ok(Self(fields)),
                [kind] => {
                    fields.insert(i16::from_be_bytes(take(input)?), Value::take(kind, input)?)
                }
            };
        }
    }

    pub fn of(id: i16, value: impl Into<Value>) -> Self {
        Self::default().with(id, value)
    }

    pub fn with(mut self, id: i16, value: impl Into<Value>) -> Self {
        self.0.insert(id, value.into());
        self
    }

    /// A field as `read` takes it, or the type's default if it is absent.
    pub fn get<T: Default>(&self, id: i16, read: fn(&Value) -> Option<T>) -> T {
        self.0.get(&id).and_then(read).unwrap_or_default()
    }
}

pub(super) fn encode_call(method: &str, arguments: Struct) -> Vec<u8> {
    [&[0x80, 1, 0, 1][..], &Value::from(method).1, &[0; 4], &Value::from(arguments).1].concat()
}

#[derive(Debug)]
pub(super) enum Reply {
    /// The method's result as field 0, or one of its exceptions.
    Answer(Struct),
    /// The call did not get that far.
    Failure(Struct),
}

pub(super) fn decode_reply(mut input: &[u8]) -> Result<Reply, Flaw> {
    let [.., kind] = take::<4>(&mut input)?;
    // The method's name and the call's number.
    skip(STRING, &mut input, 1)?;
    take::<4>(&mut input)?;
    Struct::take(&mut input).map(if kind == REPLY { Reply::Answer } else { Reply::Failure })
}

#[cfg(test)]
mod tests {
    use amoro_fuzz::{fuzz, refusal};

    use super::*;
    use crate::hive::{Database, Partition, Table};

    fn reply(result: impl Into<Value>) -> Vec<u8> {
        let mut bytes = encode_call("get_table_req", Struct::of(0, result));
        bytes[3] = REPLY;
        bytes
    }

    fn table() -> Table {
        let column = |name: &str| [(name.into(), "map<int,string>".into(), Some("é".into()))];
        let table = Table::external("db", "t", ["input", "output", "serde"]);
        table.with_storage("file:/t", &column("a")).with_partition_keys(&column("p"))
    }

    #[test]
    fn fuzz_replies() {
        let properties = Properties::from([("location".into(), "file:/db".into())]);
        let partition = table().partition(&["1".into()], "file:/t/p=1", None, &properties);
        let other_kinds = Struct::of(1, true).with(2, 7i64).with(3, [1, 2]);
        let samples = [
            reply(table().0),
            reply(partition.0),
            reply(Database::new("db").with_properties(properties).0),
            reply(other_kinds.with(4, Value(SET, vec![I16, 0, 0, 0, 1, 0, 9]))),
        ];
        fuzz(&samples, |bytes| {
            let (Reply::Answer(all) | Reply::Failure(all)) = decode_reply(bytes)?;
            let result = all.get(0, Value::fields);
            assert_eq!(Value::from(result.clone()).fields().as_ref(), Some(&result));
            let table = Table(result.clone()).with_location("file:/u");
            let partition = Partition(result.clone());
            let moved = table.partition(&partition.values(), "x", Some(&partition), &[].into());
            Ok::<_, Flaw>((table.columns(), table.created(), moved, Database(result).properties()))
        });
    }

    #[test]
    fn a_part_of_a_reply_waits_for_the_rest() {
        let whole = reply(table().0);
        for cut in 0..whole.len() {
            assert_eq!(refusal(&whole[..cut], decode_reply), Flaw::EndsEarly);
        }
    }

    #[test]
    fn replies_past_the_limits_are_refused() {
        let nested = |depth| (1..depth).fold(Struct::default(), |inner, _| Struct::of(1, inner));
        assert!(decode_reply(&reply(nested(MAX_DEPTH))).is_ok());
        assert_eq!(refusal(&reply(nested(MAX_DEPTH + 1)), decode_reply), Flaw::TooDeep);
        let list = |count| reply(Value::container(LIST, &[STRUCT], count, []));
        assert_eq!(refusal(&list(MAX_ITEMS + 1), decode_reply), Flaw::TooManyItems);
        assert_eq!(refusal(&reply(Value(STRING, vec![0xff; 4])), decode_reply), Flaw::Damaged);
        assert_eq!(refusal(&reply(Value(99, Vec::new())), decode_reply), Flaw::Damaged);
    }
}
