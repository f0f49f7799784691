//! Finds the rows whose key was deleted after them, in memory or by a partitioned join on disk.

use std::hash::BuildHasher;
use std::hint::black_box;
use std::sync::Arc;

use amoro_api::Result;
use arrow_array::RecordBatch;
use arrow_row::{RowConverter, Rows, SortField};
use arrow_schema::{DataType, Field, SchemaRef};
use hashbrown::HashTable;
use hashbrown::hash_table::Entry;
use parking_lot::Mutex;

use crate::batch::{field_values, one_nan};
use crate::fields::field_id;
use crate::job::Job;
use crate::spill::{Block, Spill};

/// Spilled keys are joined in one pass while they take up to this many times their budget.
const PARTITIONS: usize = 256;

/// Turns a key's columns into bytes that are equal when the keys are.
pub(crate) struct KeyEncoder {
    ids: Vec<i32>,
    converter: RowConverter,
}

impl KeyEncoder {
    /// Each column of `key` is a path to one field.
    pub fn new(key: &SchemaRef) -> Result<Self> {
        fn leaf(field: &Field) -> &Field {
            match field.data_type() {
                DataType::Struct(members) if members.len() == 1 => leaf(&members[0]),
                _ => field,
            }
        }
        let leaves: Vec<_> = key.fields().iter().map(|field| leaf(field)).collect();
        let converter = RowConverter::new(
            leaves.iter().map(|field| SortField::new(field.data_type().clone())).collect(),
        )?;
        Ok(Self { ids: leaves.into_iter().filter_map(field_id).collect(), converter })
    }

    pub fn ids(&self) -> &[i32] {
        &self.ids
    }

    pub fn encode(&self, batch: &RecordBatch) -> Result<Rows> {
        let columns = self.ids.iter().map(|id| field_values(batch, *id).map(one_nan));
        Ok(self.converter.convert_columns(&columns.collect::<Result<Vec<_>>>()?)?)
    }
}

/// A row that is looked up.
#[derive(Clone, Copy)]
pub(crate) struct Probe {
    pub sequence: i64,
    pub file: usize,
    pub position: u64,
}

/// Keys, each with the highest sequence at which it was deleted.
pub(crate) struct KeySet {
    job: Arc<Job>,
    limit: u64,
    table: KeyTable,
    spilled: Option<Mutex<Spilled>>,
}

struct Spilled {
    keys: Partitions,
    probes: Partitions,
}

impl KeySet {
    /// `expected` keys are a hint. Beyond `limit` bytes, the set moves to disk.
    pub fn new(job: &Arc<Job>, limit: u64, expected: u64) -> Self {
        let limit = limit.max(1 << 20);
        let table = KeyTable::with_capacity(expected, limit);
        Self { job: job.clone(), limit, table, spilled: None }
    }

    pub fn is_spilled(&self) -> bool {
        self.spilled.is_some()
    }

    pub fn insert(&mut self, keys: &Rows, sequence_of: impl Fn(usize) -> i64) -> Result<()> {
        for (row, key) in keys.iter().enumerate() {
            if self.spilled.is_none() && self.table.would_outgrow(key.data(), self.limit) {
                self.spill()?;
            }
            match &self.spilled {
                None => self.table.insert(key.data(), sequence_of(row)),
                Some(spilled) => spilled.lock().keys.push(key.data(), &[sequence_of(row)])?,
            }
        }
        Ok(())
    }

    fn spill(&mut self) -> Result<()> {
        let (table, disk) = (std::mem::take(&mut self.table), Spill::new(&self.job, 0));
        let partitions = || {
            Partitions::new(&disk, (self.limit as usize / 8 / PARTITIONS).clamp(4 << 10, 256 << 10))
        };
        let mut spilled = Spilled { keys: partitions(), probes: partitions() };
        for (key, sequence) in table.offsets.iter().map(|at| record(&table.records, *at)) {
            spilled.keys.push(key, &[sequence])?;
        }
        self.spilled = Some(Mutex::new(spilled));
        Ok(())
    }

    /// Calls `deleted` with each row whose key was deleted after it. If the set is on disk, those
    /// rows come from [`finish`](Self::finish) instead.
    pub fn probe(
        &self,
        keys: &Rows,
        probe_of: impl Fn(usize) -> Probe,
        mut deleted: impl FnMut(Probe),
    ) -> Result<()> {
        if let Some(mut spilled) = self.spilled.as_ref().map(Mutex::lock) {
            return keys.iter().enumerate().try_for_each(|(row, key)| {
                let Probe { sequence, file, position } = probe_of(row);
                spilled.probes.push(key.data(), &[sequence, file as i64, position as i64])
            });
        }
        // In steps whose loads do not wait on each other, so that their cache misses overlap.
        let hashes: Vec<_> = keys.iter().map(|key| hash(key.data())).collect();
        let (mut suspects, mut count) = (vec![0; hashes.len()], 0);
        for (row, hash) in hashes.iter().enumerate() {
            suspects[count] = row;
            count += usize::from(self.table.offsets.find(*hash, |_| true).is_some());
        }
        let places =
            suspects[..count].iter().map(|row| self.table.offsets.find(hashes[*row], |_| true));
        let places: Vec<usize> = places.flatten().copied().collect();
        black_box(
            places.iter().fold(0, |sum, at| sum ^ self.table.records[*at + RECORD_HEADER - 1]),
        );
        for row in suspects[..count].iter().copied() {
            if self.table.deletes(keys.row(row).data(), hashes[row], probe_of(row).sequence) {
                deleted(probe_of(row));
            }
        }
        Ok(())
    }

    /// Joins the spilled keys with the rows that were probed.
    pub fn finish(&self, mut deleted: impl FnMut(Probe)) -> Result<()> {
        let Some(spilled) = self.spilled.as_ref().map(Mutex::lock) else { return Ok(()) };
        for partition in 0..PARTITIONS {
            self.job.context.check_cancelled()?;
            let mut join = |table: KeyTable| {
                spilled.probes.read(partition, |key, [sequence, file, position]| {
                    if table.deletes(key, hash(key), sequence) {
                        deleted(Probe { sequence, file: file as usize, position: position as u64 });
                    }
                    Ok(())
                })
            };
            let mut table = KeyTable::default();
            spilled.keys.read(partition, |key, [sequence]| {
                if table.would_outgrow(key, self.limit * 3 / 4) {
                    join(std::mem::take(&mut table))?;
                }
                table.insert(key, sequence);
                Ok(())
            })?;
            join(table)?;
        }
        Ok(())
    }
}

fn hash(key: &[u8]) -> u64 {
    foldhash::fast::FixedState::default().hash_one(key)
}

/// The table holds only offsets, so that a miss, the usual case, touches little memory.
#[derive(Default)]
struct KeyTable {
    offsets: HashTable<usize>,
    /// For each key: its sequence, its length, and its bytes.
    records: Vec<u8>,
}

const RECORD_HEADER: usize = 12;

#[inline]
fn record(records: &[u8], offset: usize) -> (&[u8], i64) {
    let header = &records[offset..][..RECORD_HEADER];
    let length = u32::from_le_bytes(std::array::from_fn(|byte| header[8 + byte])) as usize;
    (
        &records[offset + RECORD_HEADER..][..length],
        i64::from_le_bytes(std::array::from_fn(|byte| header[byte])),
    )
}

impl KeyTable {
    /// Reserved memory costs nothing until it is written.
    fn with_capacity(keys: u64, limit: u64) -> Self {
        let bytes = keys.saturating_mul(64).min(limit);
        Self {
            offsets: HashTable::with_capacity(keys.min(limit / 48) as usize),
            records: Vec::with_capacity(bytes as usize),
        }
    }

    /// Growing holds the old allocation and the new one at once.
    fn would_outgrow(&self, key: &[u8], limit: u64) -> bool {
        let tables = if self.offsets.len() == self.offsets.capacity() { 3 } else { 1 };
        let needed = self.records.len() + RECORD_HEADER + key.len();
        let copies = if needed > self.records.capacity() { 2 } else { 1 };
        (self.offsets.capacity() * 8 / 7 * 9 * tables + needed * copies) as u64 > limit
    }

    fn insert(&mut self, key: &[u8], sequence: i64) {
        let records = &mut self.records;
        match self.offsets.entry(
            hash(key),
            |at| record(records, *at).0 == key,
            |at| hash(record(records, *at).0),
        ) {
            Entry::Occupied(known) => {
                let newest = record(records, *known.get()).1.max(sequence);
                records[*known.get()..][..8].copy_from_slice(&newest.to_le_bytes());
            }
            Entry::Vacant(slot) => {
                slot.insert(records.len());
                records.extend(sequence.to_le_bytes());
                records.extend((key.len() as u32).to_le_bytes());
                records.extend_from_slice(key);
            }
        }
    }

    #[inline]
    fn deletes(&self, key: &[u8], hash: u64, sequence: i64) -> bool {
        let found = self.offsets.find(hash, |at| record(&self.records, *at).0 == key);
        found.is_some_and(|at| record(&self.records, *at).1 > sequence)
    }
}

/// Records of a key and some numbers, spread by the key's hash.
struct Partitions {
    disk: Arc<Spill>,
    block_bytes: usize,
    parts: Vec<(Vec<Block>, Vec<u8>)>,
}

impl Partitions {
    fn new(disk: &Arc<Spill>, block_bytes: usize) -> Self {
        Self {
            disk: disk.clone(),
            block_bytes,
            parts: (0..PARTITIONS).map(|_| Default::default()).collect(),
        }
    }

    fn push(&mut self, key: &[u8], numbers: &[i64]) -> Result<()> {
        // The hash table uses the lowest and highest bits.
        let (blocks, open) = &mut self.parts[(hash(key) >> 40) as usize % PARTITIONS];
        if !open.is_empty() && open.len() + 4 + key.len() + size_of_val(numbers) > self.block_bytes
        {
            blocks.push(
                self.disk
                    .keep(std::mem::replace(open, Vec::with_capacity(self.block_bytes)).into())?,
            );
        }
        open.extend((key.len() as u32).to_le_bytes());
        open.extend_from_slice(key);
        open.extend(numbers.iter().flat_map(|number| number.to_le_bytes()));
        Ok(())
    }

    fn read<const N: usize>(
        &self,
        partition: usize,
        mut visit: impl FnMut(&[u8], [i64; N]) -> Result<()>,
    ) -> Result<()> {
        let mut visit_all = |mut records: &[u8]| {
            while let Some((length, rest)) = records.split_first_chunk() {
                let (key, rest) = rest.split_at(u32::from_le_bytes(*length) as usize);
                let numbers = rest.as_chunks().0;
                visit(key, std::array::from_fn(|index| i64::from_le_bytes(numbers[index])))?;
                records = &rest[N * 8..];
            }
            Ok(())
        };
        let (blocks, open) = &self.parts[partition];
        blocks.iter().try_for_each(|block| visit_all(&block.read()?))?;
        visit_all(open)
    }
}
