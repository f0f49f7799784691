use hashbrown::HashTable;

use super::physical::{Physical, PlainBuffer};
use crate::page::decode::Plain;

const UNMAPPED: u32 = u32::MAX;

/// The dictionary of a chunk being written, into which the inputs' dictionaries are merged.
pub(super) struct Dictionary<T> {
    physical: T,
    entries: PlainBuffer,
    table: HashTable<u32>,
    /// Our index for each entry of the input's dictionary. It is filled on first use, so that a
    /// deleted row's value never reaches the output.
    remap: Vec<u32>,
}

impl<T: Physical> Dictionary<T> {
    pub fn new(physical: T) -> Self {
        Self { physical, entries: PlainBuffer::new(), table: HashTable::new(), remap: Vec::new() }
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
    }

    /// Our index of `values[index]`, which is added if it is new.
    #[inline]
    pub fn intern(&mut self, values: Plain<'_>, index: usize) -> u32 {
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
