//! Finds the rows whose key was deleted after them, in memory or by a partitioned join on disk.

use std::hash::BuildHasher;
use std::sync::{Arc, Mutex};

use amoro_api::{Error, Result};
use arrow_array::cast::AsArray;
use arrow_array::types::{Float32Type, Float64Type};
use arrow_array::{ArrayRef, RecordBatch};
use arrow_row::{RowConverter, Rows, SortField};
use arrow_schema::{DataType, Field, SchemaRef};
use hashbrown::HashTable;

use crate::fields::{field_id, values_of};
use crate::job::Job;
use crate::lock;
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
        let column = |id: &i32| {
            let values = values_of(batch.schema().fields(), batch.columns(), *id);
            values
                .map(one_nan)
                .ok_or_else(|| Error::internal(format!("key field {id} was not read")))
        };
        Ok(self
            .converter
            .convert_columns(&self.ids.iter().map(column).collect::<Result<Vec<_>>>()?)?)
    }
}

/// Makes all NaNs equal, as they are in Java.
pub(crate) fn one_nan(array: ArrayRef) -> ArrayRef {
    if let Some(floats) = array.as_primitive_opt::<Float32Type>() {
        Arc::new(
            floats.unary::<_, Float32Type>(|value| if value.is_nan() { f32::NAN } else { value }),
        )
    } else if let Some(floats) = array.as_primitive_opt::<Float64Type>() {
        Arc::new(
            floats.unary::<_, Float64Type>(|value| if value.is_nan() { f64::NAN } else { value }),
        )
    } else {
        array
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
        let table = KeyTable {
            entries: HashTable::with_capacity(expected.min(limit / 96) as usize),
            ..KeyTable::default()
        };
        Self { job: job.clone(), limit, table, spilled: None }
    }

    pub fn is_spilled(&self) -> bool {
        self.spilled.is_some()
    }

    pub fn insert(&mut self, keys: &Rows, sequence_of: impl Fn(usize) -> i64) -> Result<()> {
        for (row, key) in keys.iter().enumerate() {
            if self.spilled.is_none() && self.table.would_outgrow(self.limit) {
                self.spill()?;
            }
            match &self.spilled {
                None => self.table.insert(key.data(), sequence_of(row)),
                Some(spilled) => lock(spilled).keys.push(key.data(), &[sequence_of(row)])?,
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
        for entry in &table.entries {
            spilled.keys.push(table.key(entry), &[entry.sequence])?;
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
        let mut spilled = self.spilled.as_ref().map(lock);
        for (row, key) in keys.iter().enumerate() {
            let probe = probe_of(row);
            match &mut spilled {
                None if self.table.deletes(key.data(), probe.sequence) => deleted(probe),
                None => {}
                Some(spilled) => spilled.probes.push(
                    key.data(),
                    &[probe.sequence, probe.file as i64, probe.position as i64],
                )?,
            }
        }
        Ok(())
    }

    /// Joins the spilled keys with the rows that were probed.
    pub fn finish(&self, mut deleted: impl FnMut(Probe)) -> Result<()> {
        let Some(spilled) = self.spilled.as_ref().map(lock) else { return Ok(()) };
        for partition in 0..PARTITIONS {
            self.job.context.check_cancelled()?;
            let mut join = |table: KeyTable| {
                spilled.probes.read(partition, |key, [sequence, file, position]| {
                    if table.deletes(key, sequence) {
                        deleted(Probe { sequence, file: file as usize, position: position as u64 });
                    }
                    Ok(())
                })
            };
            let mut table = KeyTable::default();
            spilled.keys.read(partition, |key, [sequence]| {
                if table.would_outgrow(self.limit * 3 / 4) {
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

#[derive(Default)]
struct KeyTable {
    entries: HashTable<Entry>,
    keys: Vec<u8>,
}

struct Entry {
    start: usize,
    length: u32,
    sequence: i64,
}

impl KeyTable {
    fn key(&self, entry: &Entry) -> &[u8] {
        &self.keys[entry.start..][..entry.length as usize]
    }

    /// Growing holds the old table and one of twice its size at once.
    fn would_outgrow(&self, limit: u64) -> bool {
        let tables = if self.entries.len() == self.entries.capacity() { 3 } else { 1 };
        (self.entries.capacity() * 8 / 7 * (size_of::<Entry>() + 1) * tables + self.keys.len() * 2)
            as u64
            > limit
    }

    fn insert(&mut self, key: &[u8], sequence: i64) {
        let keys = &mut self.keys;
        let key_of = |entry: &Entry| &keys[entry.start..][..entry.length as usize];
        match self.entries.entry(
            hash(key),
            |entry| key_of(entry) == key,
            |entry| hash(key_of(entry)),
        ) {
            hashbrown::hash_table::Entry::Occupied(mut known) => {
                known.get_mut().sequence = known.get().sequence.max(sequence)
            }
            hashbrown::hash_table::Entry::Vacant(slot) => {
                slot.insert(Entry { start: keys.len(), length: key.len() as u32, sequence });
                keys.extend_from_slice(key);
            }
        }
    }

    #[inline]
    fn deletes(&self, key: &[u8], sequence: i64) -> bool {
        self.entries
            .find(hash(key), |entry| self.key(entry) == key)
            .is_some_and(|entry| entry.sequence > sequence)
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
