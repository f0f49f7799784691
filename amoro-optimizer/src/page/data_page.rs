//! Decodes the selected rows of one data page.

use amoro_api::Result;
use arrow_buffer::bit_chunk_iterator::BitChunks;
use parquet::basic::Type;
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::schema::types::ColumnDescriptor;

use super::codec::decompress;
use super::header::{self, Header};
use super::stored::Stored;
use super::values::{parse_plain, take_prefixed};
use super::{Page, Plain, Selection, Values, damaged, rle, value_width};

#[derive(Default)]
pub(super) struct PageBuffers {
    repetition: Vec<u8>,
    definition: Vec<u8>,
    indices: Vec<u32>,
    booleans: Vec<u8>,
    offsets: Vec<usize>,
    keep: Vec<bool>,
    kept: Vec<u8>,
}

/// A data page's repetition levels, definition levels and values.
pub(super) fn split_sections<'a>(
    header: &Header,
    mut stored: &'a [u8],
    chunk: &ColumnChunkMetaData,
    buffer: &'a mut Vec<u8>,
) -> Result<[&'a [u8]; 3]> {
    let cut = || damaged("its levels are cut short");
    if header.kind == header::DATA_PAGE_V2 {
        let repetition = stored.split_off(..header.level_bytes[1]).ok_or_else(cut)?;
        let definition = stored.split_off(..header.level_bytes[0]).ok_or_else(cut)?;
        let raw_bytes =
            header.raw_bytes.checked_sub(repetition.len() + definition.len()).ok_or_else(cut)?;
        let values = if header.values_are_raw {
            stored
        } else {
            decompress(chunk.compression(), stored, raw_bytes, buffer)?
        };
        return Ok([repetition, definition, values]);
    }
    let mut raw = decompress(chunk.compression(), stored, header.raw_bytes, buffer)?;
    let mut levels = |max_level, encoding| match (max_level, encoding) {
        (0, _) => Ok(&[][..]),
        (_, header::RLE) => take_prefixed(&mut raw).ok_or_else(cut),
        _ => Err(damaged("a level encoding that the footer does not list")),
    };
    let repetition = levels(chunk.column_descr().max_rep_level(), header.level_encodings[1])?;
    let definition = levels(chunk.column_descr().max_def_level(), header.level_encodings[0])?;
    Ok([repetition, definition, raw])
}

pub(super) struct PageSource<'a> {
    pub header: &'a Header,
    pub column: &'a ColumnDescriptor,
    pub sections: [&'a [u8]; 3],
    pub stored: Option<Stored<'a>>,
    pub dictionary: Option<Dictionary<'a>>,
}

#[derive(Clone, Copy)]
pub(super) struct Dictionary<'a> {
    pub entries: Plain<'a>,
    pub size: usize,
    pub stored: Option<Stored<'a>>,
}

impl PageBuffers {
    /// Decodes the selected part of a page. `rows` counts the rows begun in the chunk so far.
    pub fn decode<'a>(
        &'a mut self,
        source: &PageSource<'a>,
        selection: &Selection,
        rows: &mut usize,
    ) -> Result<Page<'a>> {
        let PageSource { header, column, sections: [_, _, mut raw], dictionary, .. } = *source;
        let count = self.decode_levels(source)?;
        // Some writers count no nulls, and they differ on what a nested column's are.
        let [nulls, page_rows] = header.nulls_and_rows;
        let is_flat = column.path().parts().len() == 1 && column.max_rep_level() == 0;
        if header.kind == header::DATA_PAGE_V2
            && is_flat
            && (nulls > header.count - count || page_rows != header.count)
        {
            return Err(damaged("its header miscounts its rows or nulls"));
        }
        let levels =
            self.select_levels(header.count, column.max_def_level() as u8, selection, rows)?;
        let filtered = levels < header.count;

        let mut stored = None;
        let values = match (header.encoding, column.physical_type()) {
            (header::PLAIN | header::PLAIN_DICTIONARY | header::RLE_DICTIONARY, _)
            | (header::RLE, Type::BOOLEAN)
                if count == 0 =>
            {
                Values::Plain(Plain { data: &[], offsets: &[0] })
            }
            (header::PLAIN_DICTIONARY | header::RLE_DICTIONARY, _) => {
                let Dictionary { entries, size, stored: stored_entries } =
                    dictionary.ok_or_else(|| damaged("its dictionary is missing"))?;
                let width = raw.split_off_first().ok_or_else(|| damaged("it has no indices"))?;
                rle::decode(raw, usize::from(*width), count, &mut self.indices)?;
                if rle::highest(&self.indices) as usize >= size {
                    return Err(damaged("an index lies outside its dictionary"));
                }
                if filtered {
                    retain(&mut self.indices, &self.keep);
                }
                // Where no value repeats, the dictionary is the page's values, in their order.
                if self.indices.len() == size && self.indices.iter().copied().eq(0..size as u32) {
                    stored = stored_entries;
                    Values::Plain(entries)
                } else {
                    Values::Indexed(entries, &self.indices)
                }
            }
            (header::PLAIN | header::RLE, Type::BOOLEAN) => {
                decode_booleans(raw, header.encoding, count, &mut self.booleans)?;
                if filtered {
                    retain(&mut self.booleans, &self.keep);
                }
                Values::Plain(Plain { data: &self.booleans, offsets: &[] })
            }
            (header::PLAIN, _) => {
                let mut data =
                    &raw[..parse_plain(raw, column, header, count, &mut self.offsets)?.data.len()];
                if filtered {
                    retain_plain(
                        data,
                        value_width(column),
                        &self.keep,
                        &mut self.offsets,
                        &mut self.kept,
                    );
                    data = &self.kept;
                } else if data.len() == raw.len() {
                    stored = source.stored;
                }
                Values::Plain(Plain { data, offsets: &self.offsets })
            }
            _ => return Err(damaged("an encoding that the footer does not list")),
        };
        Ok(Page {
            levels,
            repetition: &self.repetition,
            definition: &self.definition,
            values,
            stored,
        })
    }

    /// Returns the number of non-null values.
    fn decode_levels(&mut self, source: &PageSource<'_>) -> Result<usize> {
        let count = source.header.count;
        let decode = |input, max: u8, out: &mut Vec<u8>| {
            rle::decode(input, rle::bit_width(max.into()), count, out)?;
            if rle::highest(out) <= max.into() {
                Ok(())
            } else {
                Err(damaged("a level is too deep"))
            }
        };
        self.repetition.clear();
        self.definition.clear();
        let max_repetition = source.column.max_rep_level() as u8;
        let max_definition = source.column.max_def_level() as u8;
        if max_repetition > 0 {
            decode(source.sections[0], max_repetition, &mut self.repetition)?;
        }
        if max_definition == 0 || rle::is_run_of(source.sections[1], max_definition, count) {
            return Ok(count);
        }
        decode(source.sections[1], max_definition, &mut self.definition)?;
        Ok(self.definition.iter().filter(|level| **level == max_definition).count())
    }

    /// Drops the levels of unselected rows and returns how many remain. If any went, `keep` then
    /// says which values stay.
    fn select_levels(
        &mut self,
        levels: usize,
        max_definition: u8,
        selection: &Selection,
        rows: &mut usize,
    ) -> Result<usize> {
        let first = *rows;
        let continues = self.repetition.first().is_some_and(|level| *level > 0);
        *rows += levels - self.repetition.iter().filter(|level| **level > 0).count();
        let from = first
            .checked_sub(usize::from(continues))
            .ok_or_else(|| damaged("it starts inside a row"))?;
        let Selection { rows: wanted, live } = selection;
        if live.is_none() && wanted.start <= from && *rows <= wanted.end {
            return Ok(levels);
        }

        let selected =
            |row: usize| wanted.contains(&row) && live.as_ref().is_none_or(|live| live.value(row));
        self.keep.clear();
        if self.repetition.is_empty() {
            let count = *rows - first;
            self.keep.resize(count.next_multiple_of(64), true);
            if let Some(live) = live.as_ref().filter(|_| count > 0) {
                let words = BitChunks::new(live.values(), live.offset() + first, count);
                for (keep, word) in
                    self.keep.as_chunks_mut::<64>().0.iter_mut().zip(words.iter_padded())
                {
                    *keep = std::array::from_fn(|bit| word >> bit & 1 == 1);
                }
            }
            self.keep.truncate(count);
            self.keep[..wanted.start.saturating_sub(first).min(count)].fill(false);
            self.keep[wanted.end.saturating_sub(first).min(count)..].fill(false);
        } else {
            let mut begun = first;
            self.keep.extend(self.repetition.iter().map(|level| {
                begun += usize::from(*level == 0);
                selected(begun - 1)
            }));
            retain(&mut self.repetition, &self.keep);
        }
        let kept = self.keep.iter().filter(|keep| **keep).count();
        if !self.definition.is_empty() {
            let present: Vec<_> =
                self.definition.iter().map(|level| *level == max_definition).collect();
            retain(&mut self.definition, &self.keep);
            retain(&mut self.keep, &present);
        }
        Ok(kept)
    }
}

fn decode_booleans(mut raw: &[u8], encoding: i32, count: usize, out: &mut Vec<u8>) -> Result<()> {
    let cut = || damaged("its values are cut short");
    if encoding == header::RLE {
        rle::decode(take_prefixed(&mut raw).ok_or_else(cut)?, 1, count, out)?;
        out.iter_mut().for_each(|value| *value &= 1);
        return Ok(());
    }
    let bits = raw.get(..count.div_ceil(8)).ok_or_else(cut)?;
    out.clear();
    out.extend((0..count).map(|index| bits[index / 8] >> (index % 8) & 1));
    Ok(())
}

// Free of branches, since scattered deletes defeat the branch predictor.
fn retain<T: Copy>(values: &mut Vec<T>, keep: &[bool]) {
    let mut kept = 0;
    for (index, keep) in keep[..values.len()].iter().enumerate() {
        values[kept] = values[index];
        kept += usize::from(*keep);
    }
    values.truncate(kept);
}

fn retain_plain(
    data: &[u8],
    width: Option<usize>,
    keep: &[bool],
    offsets: &mut Vec<usize>,
    out: &mut Vec<u8>,
) {
    out.clear();
    let (mut start, mut kept) = (0, 0);
    for run in keep.chunk_by(|a, b| a == b) {
        let end = start + run.len();
        match width {
            _ if !run[0] => {}
            Some(width) => out.extend_from_slice(&data[start * width..end * width]),
            None => {
                let dropped = offsets[start] - out.len();
                out.extend_from_slice(&data[offsets[start]..offsets[end]]);
                for index in start..end {
                    offsets[kept] = offsets[index] - dropped;
                    kept += 1;
                }
            }
        }
        start = end;
    }
    if width.is_none() {
        offsets.truncate(kept);
        offsets.push(out.len());
    }
}
