use hashbrown::HashTable;

use super::physical::{Physical, PlainBuffer};
use crate::page::Plain;

const UNMAPPED: u32 = u32::MAX;
/// A smaller table stays in the cache, and is not worth a window.
const WINDOW_FROM: usize = 1 << 10;

/// The dictionary of a chunk being written, into which the inputs' dictionaries are merged.
pub(super) struct Dictionary<T> {
    physical: T,
    entries: PlainBuffer,
    table: HashTable<u32>,
    /// Our index for each entry of the input's dictionary. It is filled on first use, so that a
    /// deleted row's value never reaches the output.
    remap: Vec<u32>,
    /// For whole numbers from `window_start` on: their index plus one, or 0 if the table must be
    /// asked. Ids and dates lie close together, and this finds them with one load.
    window: Vec<u32>,
    window_start: i64,
    window_length: usize,
}

impl<T: Physical> Dictionary<T> {
    /// `limit` is the size up to which it will grow.
    pub fn new(physical: T, limit: usize) -> Self {
        Self {
            physical,
            entries: PlainBuffer::new(),
            table: HashTable::new(),
            remap: Vec::new(),
            window: Vec::new(),
            window_start: 0,
            window_length: (limit.min(2 << 20) / size_of::<u32>()).max(1),
        }
    }

    pub fn len(&self) -> usize {
        self.table.len()
    }

    pub fn entries(&self) -> Plain<'_> {
        self.entries.view()
    }

    pub fn new_source(&mut self, entries: usize) {
        self.remap.clear();
        self.remap.resize(entries, UNMAPPED);
    }

    /// Frees the entries. The input's dictionary stays current, with nothing mapped.
    pub fn clear(&mut self) {
        self.entries = PlainBuffer::new();
        self.table = HashTable::new();
        self.remap.fill(UNMAPPED);
        self.window = Vec::new();
    }

    /// Our index of `values[index]`, which is added if it is new.
    #[inline(always)]
    pub fn intern(&mut self, values: Plain<'_>, index: usize) -> u32 {
        let Some(number) = self.physical.integer(self.physical.value(values, index)) else {
            return self.look_up(values, index);
        };
        let slot = usize::try_from(number.wrapping_sub(self.window_start)).unwrap_or(usize::MAX);
        match self.window.get(slot) {
            Some(0) => {
                let found = self.look_up(values, index);
                self.window[slot] = found + 1;
                found
            }
            Some(known) => known - 1,
            None => {
                if self.window.is_empty() && self.len() >= WINDOW_FROM {
                    self.open_window();
                }
                self.look_up(values, index)
            }
        }
    }

    /// Around the numbers so far. Its pages cost nothing until they are used.
    #[cold]
    fn open_window(&mut self) {
        let (physical, entries) = (self.physical, self.entries.view());
        let numbers =
            (0..self.len()).filter_map(|at| physical.integer(physical.value(entries, at)));
        let (least, most) = numbers.fold((i64::MAX, i64::MIN), |(a, b), n| (a.min(n), b.max(n)));
        self.window_start = least.midpoint(most).saturating_sub(self.window_length as i64 / 2);
        // Numbers that are far apart would touch all of it and seldom be in it.
        let is_dense = least.abs_diff(most) < self.window_length as u64;
        self.window = vec![0; if is_dense { self.window_length } else { 1 }];
    }

    #[inline]
    fn look_up(&mut self, values: Plain<'_>, index: usize) -> u32 {
        let physical = self.physical;
        let value = physical.value(values, index);
        let hash = physical.hash(value);
        let entries = self.entries.view();
        match self.table.find(hash, |known| physical.value(entries, *known as usize) == value) {
            Some(known) => *known,
            None => self.add(values, index, hash),
        }
    }

    #[inline(never)]
    fn add(&mut self, values: Plain<'_>, index: usize, hash: u64) -> u32 {
        let (physical, added) = (self.physical, self.table.len() as u32);
        self.entries.extend(physical, values, index, index + 1);
        let entries = self.entries.view();
        self.table.insert_unique(hash, added, |known| {
            physical.hash(physical.value(entries, *known as usize))
        });
        added
    }

    /// Appends our index for each of `indices` into the input's dictionary `source`.
    pub fn translate(&mut self, source: Plain<'_>, indices: &[u32], out: &mut Vec<u32>) {
        let mut remap = std::mem::take(&mut self.remap);
        out.extend(indices.iter().map(|index| {
            let mapped = &mut remap[*index as usize];
            if *mapped == UNMAPPED {
                *mapped = self.intern(source, *index as usize);
            }
            *mapped
        }));
        self.remap = remap;
    }
}

#[cfg(test)]
mod tests {
    use super::super::physical::Int64;
    use super::*;

    #[test]
    fn each_number_has_one_index_inside_the_window_and_outside() {
        let mut random = fastrand::Rng::with_seed(1);
        for middle in [0, -5000, i64::MAX - 100, i64::MIN + 100] {
            let mut dictionary = Dictionary::new(Int64, 16 << 10);
            let mut known = std::collections::HashMap::new();
            for step in 0..30_000 {
                let reach = if step < 10_000 { 1500 } else { 6000 };
                let number = middle.saturating_add(random.i64(-reach..reach));
                let number =
                    if step > 10_000 && step % 100 == 0 { number ^ i64::MIN } else { number };
                let found =
                    dictionary.intern(Plain { data: &number.to_le_bytes(), offsets: &[] }, 0);
                let next = known.len() as u32;
                assert_eq!(found, *known.entry(number).or_insert(next));
            }
            assert_eq!(dictionary.window.len(), 4096);
        }
    }
}
