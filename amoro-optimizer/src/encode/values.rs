//! The values of a chunk being written: dictionary or plain, with bounds and a bloom filter.

use std::ops::Range;

use parquet::basic::{ConvertedType, Type};
use parquet::bloom_filter::Sbbf;
use parquet::schema::types::ColumnDescriptor;

use super::dictionary::Dictionary;
use super::physical::{self, Bounds, Physical, PlainBuffer, bounds, plain_bounds};
use crate::page::{Plain, Values, rle, value_width};

/// Values seen before deciding whether a dictionary pays.
pub(super) const SAMPLE: usize = 4096;

/// One page's values, as they were appended to its body.
pub(super) struct PageValues {
    pub indexed: bool,
    pub bounds: Option<Bounds>,
    pub nans: u64,
    /// For byte arrays, their size without length prefixes.
    pub unencoded_bytes: u64,
}

/// A whole chunk's values.
pub(super) struct ChunkValues {
    /// The dictionary page's body and its number of entries.
    pub dictionary: Option<(Vec<u8>, usize)>,
    pub bounds: Option<Bounds>,
}

pub(super) trait ValueEncoder: Send {
    fn new_dictionary(&mut self, entries: usize);

    /// The mean encoded size of `values`, at least 1.
    fn mean_bytes(&self, values: Values<'_>) -> usize;

    /// `expected` is the number of values that the whole chunk will likely hold.
    fn append(&mut self, values: Values<'_>, range: Range<usize>, expected: usize);

    /// The size of the open page's values.
    fn page_bytes(&self) -> usize;

    fn dictionary_bytes(&self) -> usize;

    /// Whether the dictionary has outgrown its limit, so that the open page must end.
    fn is_dictionary_full(&self) -> bool;

    fn finish_page(&mut self, body: &mut Vec<u8>, bloom: Option<&mut Sbbf>) -> PageValues;

    /// Whether the chunk has given up its dictionary.
    fn is_plain(&self) -> bool;

    /// Takes note of a whole page of plain values that it does not hold.
    fn pass_page(&mut self, values: Plain<'_>, bloom: Option<&mut Sbbf>) -> PageValues;

    /// Ends the chunk and starts the next.
    fn finish_chunk(&mut self, bloom: Option<&mut Sbbf>) -> ChunkValues;
}

/// With a `dictionary_limit` of 0, all values are plain.
pub(super) fn value_encoder(
    column: &ColumnDescriptor,
    dictionary_limit: usize,
    page_limit: usize,
) -> Box<dyn ValueEncoder> {
    fn boxed<T: Physical>(
        physical: T,
        limit: usize,
        page_limit: usize,
        is_boolean: bool,
    ) -> Box<dyn ValueEncoder> {
        Box::new(Typed {
            physical,
            is_boolean,
            limit,
            page_limit,
            expanded_bytes: 0,
            mode: Mode::first(limit),
            dictionary: Dictionary::new(physical, limit),
            indexed_pages: 0,
            indices: Vec::new(),
            plain: PlainBuffer::new(),
            bounds: None,
        })
    }
    let limit = dictionary_limit;
    match (column.physical_type(), value_width(column)) {
        (Type::BOOLEAN, _) => boxed(physical::Boolean, 0, page_limit, true),
        (Type::INT32, _) => boxed(physical::Int32, limit, page_limit, false),
        (Type::INT64, _) => boxed(physical::Int64, limit, page_limit, false),
        (Type::FLOAT, _) => boxed(physical::Float, limit, page_limit, false),
        (Type::DOUBLE, _) => boxed(physical::Double, limit, page_limit, false),
        // Java writes no dictionaries of fixed-width bytes in version 1 pages, and some readers
        // rely on that.
        (_, Some(width)) if column.converted_type() == ConvertedType::DECIMAL => {
            boxed(physical::WideDecimal(width), 0, page_limit, false)
        }
        (_, Some(width)) => boxed(physical::Binary(Some(width)), 0, page_limit, false),
        (_, None) if column.converted_type() == ConvertedType::DECIMAL => {
            boxed(physical::RaggedDecimal, limit, page_limit, false)
        }
        (_, None) => boxed(physical::Binary(None), limit, page_limit, false),
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Mode {
    /// Indexed, until the sample shows whether that pays.
    Trial,
    Indexed,
    Plain,
}

impl Mode {
    fn first(dictionary_limit: usize) -> Self {
        if dictionary_limit == 0 { Self::Plain } else { Self::Trial }
    }
}

struct Typed<T> {
    physical: T,
    is_boolean: bool,
    limit: usize,
    page_limit: usize,
    /// The size of `indices` as plain values.
    expanded_bytes: usize,
    mode: Mode,
    dictionary: Dictionary<T>,
    indexed_pages: usize,
    indices: Vec<u32>,
    plain: PlainBuffer,
    bounds: Option<Bounds>,
}

impl<T: Physical> Typed<T> {
    /// Small files keep dictionaries that a large chunk should not, and the other way round.
    fn end_trial(&mut self, expected: usize) {
        let (seen, distinct) = (self.indices.len(), self.dictionary.len());
        // Repeats in a row say nothing about how many values there are, so they count once.
        let draws = self.indices.chunk_by(|a, b| a == b).count();
        // By the birthday bound, `draws` from this many values collide as often as was seen.
        let universe = (draws * draws).checked_div(2 * (draws - distinct)).unwrap_or(usize::MAX);
        let capacity = self.limit / (self.dictionary_bytes() / distinct.max(1)).max(1);
        if distinct * 8 <= seen || universe <= capacity.min(expected / 3) {
            self.mode = Mode::Indexed;
        } else {
            self.expand();
        }
    }

    /// Gives up the dictionary, unless a few long values would make one enormous page.
    fn expand(&mut self) {
        if self.expanded_bytes > 2 * self.page_limit {
            self.mode = Mode::Indexed;
            return;
        }
        self.expanded_bytes = 0;
        self.plain.gather(self.physical, self.dictionary.entries(), &self.indices);
        self.indices.clear();
        self.dictionary.clear();
        self.mode = Mode::Plain;
    }

    fn index_width(&self) -> usize {
        rle::bit_width(self.dictionary.len().saturating_sub(1) as u32).max(1)
    }

    fn finish_indexed_page(&mut self, body: &mut Vec<u8>) -> PageValues {
        let (physical, entries) = (self.physical, self.dictionary.entries());
        let value = |index: &u32| physical.value(entries, *index as usize);
        let bounds = if self.dictionary.len() < self.indices.len() {
            let mut used = vec![false; self.dictionary.len()];
            self.indices.iter().for_each(|index| used[*index as usize] = true);
            bounds(
                physical,
                (0..).zip(used).filter(|(_, used)| *used).map(|(index, _)| value(&index)),
            )
        } else {
            bounds(physical, self.indices.iter().map(value))
        };
        let nans = count_nans(physical, self.indices.iter().map(value));
        body.push(self.index_width() as u8);
        rle::encode(&self.indices, self.index_width(), body);
        let unencoded_bytes =
            std::mem::take(&mut self.expanded_bytes).saturating_sub(4 * self.indices.len()) as u64;
        self.indices.clear();
        self.indexed_pages += 1;
        if self.is_dictionary_full() {
            self.mode = Mode::Plain;
        }
        PageValues { indexed: true, bounds, nans, unencoded_bytes }
    }

    fn finish_plain_page(&mut self, body: &mut Vec<u8>, bloom: Option<&mut Sbbf>) -> PageValues {
        let page = summarise(self.physical, self.plain.view(), bloom);
        if self.is_boolean {
            let pack = |eight: &[u8]| eight.iter().rev().fold(0, |bits, value| bits << 1 | value);
            body.extend(self.plain.data.chunks(8).map(pack));
        } else {
            body.extend_from_slice(&self.plain.data);
        }
        self.plain.clear();
        page
    }

    fn widen_bounds(&mut self, page: &PageValues) {
        let both = self
            .bounds
            .iter()
            .chain(&page.bounds)
            .flat_map(|bounds| [&bounds.min[..], &bounds.max[..]]);
        self.bounds = bounds(self.physical, both);
    }
}

fn summarise<T: Physical>(physical: T, plain: Plain<'_>, bloom: Option<&mut Sbbf>) -> PageValues {
    let values = || physical.each(plain);
    if let Some(bloom) = bloom {
        values().for_each(|value| bloom.insert(value));
    }
    PageValues {
        indexed: false,
        bounds: plain_bounds(physical, plain),
        nans: count_nans(physical, values()),
        unencoded_bytes: plain.data.len().saturating_sub(4 * physical.count(plain)) as u64,
    }
}

fn count_nans<'a, T: Physical>(physical: T, values: impl Iterator<Item = &'a [u8]>) -> u64 {
    if T::HAS_NAN { values.filter(|value| physical.key(value).is_none()).count() as u64 } else { 0 }
}

impl<T: Physical> ValueEncoder for Typed<T> {
    fn new_dictionary(&mut self, entries: usize) {
        self.dictionary.new_source(entries);
    }

    fn mean_bytes(&self, values: Values<'_>) -> usize {
        let (Values::Plain(plain) | Values::Indexed(plain, _)) = values;
        (plain.data.len() / self.physical.count(plain).max(1)).max(1)
    }

    fn append(&mut self, values: Values<'_>, range: Range<usize>, expected: usize) {
        let known = self.indices.len();
        match (self.mode, values) {
            (Mode::Plain, Values::Plain(plain)) => {
                self.plain.extend(self.physical, plain, range.start, range.end)
            }
            (Mode::Plain, Values::Indexed(source, indices)) => {
                self.plain.gather(self.physical, source, &indices[range])
            }
            (_, Values::Plain(plain)) => {
                self.indices.extend(range.map(|index| self.dictionary.intern(plain, index)))
            }
            (_, Values::Indexed(source, indices)) => {
                self.dictionary.translate(source, &indices[range], &mut self.indices)
            }
        }
        let (physical, entries) = (self.physical, self.dictionary.entries());
        let length = |index: &u32| {
            physical.width().unwrap_or_else(|| {
                entries.offsets[*index as usize + 1] - entries.offsets[*index as usize]
            })
        };
        self.expanded_bytes += self.indices[known..].iter().map(length).sum::<usize>();
        if self.is_dictionary_full() && self.indexed_pages == 0 {
            self.expand();
        } else if self.mode == Mode::Trial && self.indices.len() >= SAMPLE {
            self.end_trial(expected);
        }
    }

    fn page_bytes(&self) -> usize {
        let plain = if self.is_boolean { self.plain.data.len() / 8 } else { self.plain.data.len() };
        plain + self.indices.len() * self.index_width() / 8
    }

    fn dictionary_bytes(&self) -> usize {
        self.dictionary.entries().data.len()
    }

    fn is_dictionary_full(&self) -> bool {
        self.mode != Mode::Plain && self.dictionary_bytes() > self.limit
    }

    fn finish_page(&mut self, body: &mut Vec<u8>, bloom: Option<&mut Sbbf>) -> PageValues {
        if self.mode == Mode::Trial && !self.indices.is_empty() {
            // The page ended before the sample was whole: judge by the page alone.
            if self.dictionary.len() * 2 < self.indices.len() {
                self.mode = Mode::Indexed
            } else {
                self.expand()
            }
        }
        let page = match self.mode {
            Mode::Indexed => self.finish_indexed_page(body),
            Mode::Trial | Mode::Plain => self.finish_plain_page(body, bloom),
        };
        self.widen_bounds(&page);
        page
    }

    fn is_plain(&self) -> bool {
        self.mode == Mode::Plain
    }

    fn pass_page(&mut self, values: Plain<'_>, bloom: Option<&mut Sbbf>) -> PageValues {
        let page = summarise(self.physical, values, bloom);
        self.widen_bounds(&page);
        page
    }

    fn finish_chunk(&mut self, bloom: Option<&mut Sbbf>) -> ChunkValues {
        let entries = self.dictionary.entries();
        if let Some(bloom) = bloom {
            self.physical.each(entries).for_each(|value| bloom.insert(value));
        }
        let dictionary =
            (self.indexed_pages > 0).then(|| (entries.data.to_vec(), self.dictionary.len()));
        self.dictionary.clear();
        self.indexed_pages = 0;
        self.mode = Mode::first(self.limit);
        ChunkValues { dictionary, bounds: self.bounds.take() }
    }
}
