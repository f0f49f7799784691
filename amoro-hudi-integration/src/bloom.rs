//! The footer by which Hudi's bloom index finds a key's file.

use amoro_api::{Error, Properties, Result};
use amoro_optimizer::{ByteOrder, Digest};
use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, StringArray};
use arrow_schema::DataType;
use base64::Engine;
use bytes::BufMut;

use crate::schema::KEY;

/// Java's defaults: 30 hashes and 43 bits a key, until the filter has this size. More keys then
/// saturate Java's, while ours takes fewer hashes, which its header declares.
const MAX_BITS: u64 = 2 * 2_587_966;
const MAX_HASHES: u32 = 30;
const BITS_PER_KEY: u64 = 44;
/// Guessed for a file whose size is not known beforehand.
const USUAL_KEYS: u64 = 1_000_000;

pub(crate) struct KeyDigest {
    expected: u64,
    count: u64,
    /// The first keys wait, so that a small file gets a small filter.
    waiting: Vec<StringArray>,
    filter: Option<Filter>,
    bounds: Option<(String, String)>,
}

impl KeyDigest {
    pub fn new(expected: Option<u64>) -> Self {
        Self {
            expected: expected.unwrap_or(USUAL_KEYS),
            count: 0,
            waiting: Vec::new(),
            filter: None,
            bounds: None,
        }
    }

    fn fill(&mut self, keys: u64) -> &Filter {
        let filter = self.filter.get_or_insert_with(|| Filter::new(keys));
        self.waiting.drain(..).for_each(|keys| filter.add(&keys));
        filter
    }

    /// Java compares UTF-16, which differs from UTF-8 only past U+FFFF.
    fn widen(&mut self, keys: &StringArray) {
        let before = |a: &&str, b: &&str| a.encode_utf16().cmp(b.encode_utf16());
        let (low, high) = self.bounds.take().unzip();
        let all = || keys.iter().flatten().chain(low.as_deref()).chain(high.as_deref());
        let is_plain = keys.is_ascii() && low.iter().chain(&high).all(|bound| bound.is_ascii());
        let bounds = match is_plain {
            true => all().next().map(|first| all().fold((first, first), widened)),
            false => all().min_by(before).zip(all().max_by(before)),
        };
        self.bounds = bounds.map(|(low, high)| (low.into(), high.into()));
    }
}

fn widened<'a>((low, high): (&'a str, &'a str), key: &'a str) -> (&'a str, &'a str) {
    let is_below = |a: &str, b: &str| ByteOrder(a.as_bytes()) < ByteOrder(b.as_bytes());
    if is_below(high, key) {
        (low, key)
    } else if is_below(key, low) {
        (key, high)
    } else {
        (low, high)
    }
}

impl Digest for KeyDigest {
    fn column(&self) -> usize {
        KEY
    }

    fn add(&mut self, values: &ArrayRef) -> Result<()> {
        let keys = arrow_cast::cast(values, &DataType::Utf8)?.as_string::<i32>().clone();
        if keys.null_count() > 0 {
            return Err(Error::corrupt("some rows have no record key"));
        }
        self.count += keys.len() as u64;
        self.widen(&keys);
        self.waiting.push(keys);
        if self.count * BITS_PER_KEY > MAX_BITS {
            self.fill(self.expected.max(self.count));
        }
        Ok(())
    }

    fn finish(&mut self) -> Properties {
        let count = self.count;
        let bytes =
            base64::engine::general_purpose::STANDARD.encode(self.fill(count).serialize(count));
        let mut footer = Properties::from([
            ("org.apache.hudi.bloomfilter".into(), bytes),
            ("hoodie_bloom_filter_type_code".into(), "DYNAMIC_V0".into()),
        ]);
        if let Some((low, high)) = self.bounds.take() {
            footer.extend([
                ("hoodie_min_record_key".into(), low),
                ("hoodie_max_record_key".into(), high),
            ]);
        }
        footer
    }
}

struct Filter {
    hashes: u32,
    bit_count: u32,
    bits: Vec<u8>,
}

const MIX: u32 = 0x5bd1_e995;

impl Filter {
    fn new(keys: u64) -> Self {
        let bit_count = keys.max(1).saturating_mul(BITS_PER_KEY).min(MAX_BITS);
        let best = (bit_count as f64 / keys.max(1) as f64 * std::f64::consts::LN_2).round() as u32;
        Self::with(best.clamp(1, MAX_HASHES), bit_count as u32)
    }

    fn with(hashes: u32, bit_count: u32) -> Self {
        Self { hashes, bit_count, bits: vec![0; bit_count.div_ceil(8) as usize] }
    }

    /// Each hash of a key seeds its next, so several keys take turns to keep the core busy.
    fn add(&mut self, keys: &StringArray) {
        const TURNS: usize = 64;
        let mut words = Vec::new();
        let mut states = Vec::with_capacity(TURNS);
        for first in (0..keys.len()).step_by(TURNS) {
            words.clear();
            states.clear();
            states.extend(
                (first..keys.len().min(first + TURNS))
                    .map(|row| Murmur::new(keys.value(row).as_bytes(), &mut words)),
            );
            for _ in 0..self.hashes {
                for state in &mut states {
                    let bit = (state.next(&words) as i32).unsigned_abs() % self.bit_count;
                    self.bits[bit as usize / 8] |= 1 << (bit % 8);
                }
            }
        }
    }

    /// As a dynamic filter of one row.
    fn serialize(&self, keys: u64) -> Vec<u8> {
        const MURMUR: u8 = 1;
        let mut header = (-1i32).to_be_bytes().to_vec();
        header.put_u32(self.hashes);
        header.put_u8(MURMUR);
        header.put_u32(self.bit_count);
        let keys = keys.min(i32::MAX as u64) as u32;
        let counts = [keys.max(1), keys, 1].map(u32::to_be_bytes).concat();
        [&header[..], &counts, &header, &self.bits].concat()
    }
}

/// MurmurHash2 of one key as Hadoop has it: the last bytes are taken backwards, and with their sign.
struct Murmur {
    hash: u32,
    length: u32,
    /// Its blocks, which are mixed once for all seeds.
    words: std::ops::Range<usize>,
    tail: Option<u32>,
}

impl Murmur {
    fn new(key: &[u8], words: &mut Vec<u32>) -> Self {
        let (blocks, tail) = key.as_chunks();
        let start = words.len();
        let spread = blocks.iter().map(|block| u32::from_le_bytes(*block).wrapping_mul(MIX));
        words.extend(spread.map(|word| (word ^ word >> 24).wrapping_mul(MIX)));
        let tail = (!tail.is_empty())
            .then(|| tail.iter().fold(0, |word, byte| word << 8 ^ *byte as i8 as u32));
        Self { hash: 0, length: key.len() as u32, words: start..words.len(), tail }
    }

    #[inline]
    fn next(&mut self, words: &[u32]) -> u32 {
        let mut hash = words[self.words.clone()]
            .iter()
            .fold(self.hash ^ self.length, |hash, word| hash.wrapping_mul(MIX) ^ word);
        hash = self.tail.map_or(hash, |tail| (hash ^ tail).wrapping_mul(MIX));
        hash = (hash ^ hash >> 13).wrapping_mul(MIX);
        self.hash = hash ^ hash >> 15;
        self.hash
    }
}
