//! Thrift's binary protocol. Values keep the fields that we do not know, so that a table which is
//! read, changed and written back loses nothing, whichever version of Hive made it.

use std::collections::BTreeMap;

use amoro_api::Properties;

const MAX_DEPTH: usize = 32;

const BOOL: u8 = 2;
const I32: u8 = 8;
const I64: u8 = 10;
const STRING: u8 = 11;
const STRUCT: u8 = 12;
const MAP: u8 = 13;
const SET: u8 = 14;
const LIST: u8 = 15;

/// A value's type and its bytes.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct Value(u8, Vec<u8>);

/// A struct's fields, by id.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(super) struct Struct(pub BTreeMap<i16, Value>);

fn take<const N: usize>(input: &mut &[u8]) -> Option<[u8; N]> {
    input.split_off(..N)?.try_into().ok()
}

fn take_count(input: &mut &[u8]) -> Option<usize> {
    i32::from_be_bytes(take(input)?).try_into().ok()
}

/// `None` if the input ends too soon.
fn skip(kind: u8, input: &mut &[u8], depth: usize) -> Option<()> {
    let inner = depth.checked_sub(1)?;
    let length = match kind {
        BOOL | 3 => 1,
        6 => 2,
        I32 => 4,
        4 | I64 => 8,
        16 => 16,
        STRING => take_count(input)?,
        STRUCT => loop {
            match take(input)? {
                [0] => break 0,
                [kind] => take::<2>(input).and_then(|_| skip(kind, input, inner))?,
            }
        },
        MAP => {
            let [key, value] = take(input)?;
            (0..take_count(input)?).try_for_each(|_| {
                skip(key, input, inner).and_then(|()| skip(value, input, inner))
            })?;
            0
        }
        SET | LIST => {
            let [item] = take(input)?;
            (0..take_count(input)?).try_for_each(|_| skip(item, input, inner))?;
            0
        }
        _ => return None,
    };
    input.split_off(..length).map(drop)
}

impl Value {
    fn take(kind: u8, input: &mut &[u8]) -> Option<Self> {
        let start = *input;
        skip(kind, input, MAX_DEPTH)?;
        Some(Self(kind, start[..start.len() - input.len()].into()))
    }

    fn bytes_of(&self, kind: u8) -> Option<&[u8]> {
        (self.0 == kind).then_some(&self.1)
    }

    pub fn text(&self) -> Option<String> {
        Some(String::from_utf8_lossy(self.bytes_of(STRING)?.get(4..)?).into())
    }

    pub fn integer(&self) -> Option<i64> {
        match self.0 {
            I32 => Some(i32::from_be_bytes(take(&mut &self.1[..])?).into()),
            _ => Some(i64::from_be_bytes(take(&mut self.bytes_of(I64)?)?)),
        }
    }

    pub fn fields(&self) -> Option<Struct> {
        Struct::take(&mut self.bytes_of(STRUCT)?)
    }

    pub fn items(&self) -> Option<Vec<Self>> {
        let input = &mut self.bytes_of(LIST)?;
        let [kind] = take(input)?;
        (0..take_count(input)?).map(|_| Self::take(kind, input)).collect()
    }

    pub fn properties(&self) -> Option<Properties> {
        let input = &mut self.bytes_of(MAP)?;
        let [key, value] = take(input)?;
        (0..take_count(input)?)
            .map(|_| Some((Self::take(key, input)?.text()?, Self::take(value, input)?.text()?)))
            .collect()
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
    fn take(input: &mut &[u8]) -> Option<Self> {
        let mut fields = BTreeMap::new();
        loop {
            match take(input)? {
                [0] => return Some(Self(fields)),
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

/// Whether it is a reply rather than a failure of the protocol, and its fields. `None` until the
/// input holds all of it.
pub(super) fn decode_reply(mut input: &[u8]) -> Option<(bool, Struct)> {
    let [.., kind] = take::<4>(&mut input)?;
    skip(STRING, &mut input, 1)?;
    take::<4>(&mut input)?;
    Some((kind == 2, Struct::take(&mut input)?))
}
