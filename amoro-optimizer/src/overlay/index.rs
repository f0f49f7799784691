//! The winning change of each key.

use std::hash::BuildHasher;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use amoro_api::Result;
use arrow_array::cast::AsArray;
use arrow_array::types::UInt64Type;
use arrow_array::{BooleanArray, RecordBatch, StringArray, UInt64Array};
use arrow_select::filter::filter_record_batch;
use hashbrown::HashTable;
use hashbrown::hash_table::Entry;

use super::stage::Stage;
use super::{Keys, Tally};
use crate::job::Job;

/// The keys of one pass over a [`Stage`].
pub(super) struct Index {
    lots: Vec<Lot>,
    winners: HashTable<Winner>,
    /// Some key's last change lost to an earlier one.
    pub has_disorder: bool,
}

struct Lot {
    numbers: UInt64Array,
    keys: Keys,
    deletes: BooleanArray,
    homes: StringArray,
}

struct Winner {
    lot: u32,
    row: u32,
    /// Tells most other keys apart without a look at the lot.
    check: u16,
    is_last: bool,
    /// The top bit says that it met a row of the base. The others count the rows that it beat.
    meetings: AtomicU32,
}

const MET: u32 = 1 << 31;

/// A key's winning change.
#[derive(Clone, Copy)]
pub(super) struct Change<'a>(&'a Lot, &'a Winner);

impl<'a> Change<'a> {
    pub fn number(self) -> u64 {
        self.0.numbers.value(self.1.row as usize)
    }

    pub fn is_delete(self) -> bool {
        self.0.deletes.value(self.1.row as usize)
    }

    pub fn home(self) -> &'a str {
        self.0.homes.value(self.1.row as usize)
    }

    pub fn note_meeting(self, has_won: bool) {
        let _ = self
            .1
            .meetings
            .fetch_update(Relaxed, Relaxed, |before| Some((before | MET) + u32::from(has_won)));
    }
}

fn hash(key: &str) -> u64 {
    foldhash::quality::FixedState::default().hash_one(key)
}

// The table uses a hash's lowest and highest bits.
fn check(hash: u64) -> u16 {
    (hash >> 40) as u16
}

fn outranks(earlier: Option<&[u8]>, later: Option<&[u8]>) -> bool {
    earlier.zip(later).is_some_and(|(earlier, later)| earlier > later)
}

impl Lot {
    fn new(mut batch: RecordBatch, pass: u64, passes: u64) -> Result<Self> {
        if passes > 1 {
            let is_in_pass = |key: &str| (hash(key) >> 28 & 0xfff_ffff) % passes == pass;
            let wanted = BooleanArray::from_unary(batch.column(1).as_string::<i32>(), is_in_pass);
            batch = filter_record_batch(&batch, &wanted)?;
        }
        Ok(Self {
            numbers: batch.column(0).as_primitive::<UInt64Type>().clone(),
            keys: Keys {
                keys: batch.column(1).as_string().clone(),
                ranks: Some(batch.column(2).as_binary().clone()),
            },
            deletes: batch.column(3).as_boolean().clone(),
            homes: batch.column(4).as_string().clone(),
        })
    }
}

impl Index {
    pub async fn build(job: &Job, stage: &Arc<Stage>, pass: u64) -> Result<Arc<Self>> {
        let stage = stage.clone();
        let build = move || {
            let lots =
                stage.parts.iter().map(|part| Lot::new(part.keys.batch()?, pass, stage.passes));
            Ok(Arc::new(Self::of(lots.collect::<Result<_>>()?)))
        };
        job.context.compute(build).await
    }

    fn of(lots: Vec<Lot>) -> Self {
        let mut winners =
            HashTable::<Winner>::with_capacity(lots.iter().map(|lot| lot.keys.len()).sum());
        let key_of =
            |winner: &Winner| lots[winner.lot as usize].keys.keys.value(winner.row as usize);
        for (at, lot) in lots.iter().enumerate() {
            for (row, key) in lot.keys.keys.iter().flatten().enumerate() {
                let code = hash(key);
                let next = Winner {
                    lot: at as u32,
                    row: row as u32,
                    check: check(code),
                    is_last: true,
                    meetings: 0.into(),
                };
                let is_same = |known: &Winner| known.check == next.check && key_of(known) == key;
                match winners.entry(code, is_same, |known| hash(key_of(known))) {
                    Entry::Vacant(slot) => drop(slot.insert(next)),
                    Entry::Occupied(known) => {
                        let known = known.into_mut();
                        match outranks(
                            lots[known.lot as usize].keys.rank(known.row as usize),
                            lot.keys.rank(row),
                        ) {
                            true => known.is_last = false,
                            false => *known = next,
                        }
                    }
                }
            }
        }
        let has_disorder = winners.iter().any(|winner| !winner.is_last);
        Self { lots, winners, has_disorder }
    }

    pub fn winners(&self) -> impl Iterator<Item = Change<'_>> {
        self.winners.iter().map(|winner| Change(&self.lots[winner.lot as usize], winner))
    }

    /// Calls `visit` for each of the earlier rows whose key has a change, and says whether the row
    /// outranks it.
    pub fn meet(&self, earlier: &Keys, mut visit: impl FnMut(usize, Change<'_>, bool)) {
        // In steps whose loads do not wait on each other, so that their cache misses overlap.
        let hashes: Vec<_> = (0..earlier.len()).map(|row| hash(earlier.keys.value(row))).collect();
        let (mut suspects, mut count) = (vec![0; hashes.len()], 0);
        for (row, code) in hashes.iter().enumerate() {
            suspects[count] = row;
            count += usize::from(self.winners.find(*code, |_| true).is_some());
        }
        for row in suspects[..count].iter().copied() {
            let keys = |winner: &Winner| &self.lots[winner.lot as usize].keys;
            let is_same = |winner: &Winner| {
                winner.check == check(hashes[row])
                    && keys(winner).keys.value(winner.row as usize) == earlier.keys.value(row)
            };
            if let Some(winner) = self.winners.find(hashes[row], is_same) {
                let is_outranked =
                    outranks(earlier.rank(row), keys(winner).rank(winner.row as usize));
                visit(row, Change(&self.lots[winner.lot as usize], winner), is_outranked);
            }
        }
    }

    /// Once the base was met, adds the number of the change behind each new row.
    pub fn settle(&self, numbers: &mut Vec<u64>, tally: &mut Tally) {
        for change in self.winners() {
            let meetings = change.1.meetings.load(Relaxed);
            let (beaten, is_new) = (u64::from(meetings & !MET), u64::from(meetings == 0));
            tally.keys += 1;
            if change.is_delete() {
                tally.deleted += beaten;
            } else {
                (tally.updated, tally.inserted) = (tally.updated + beaten, tally.inserted + is_new);
                numbers.extend(std::iter::repeat_n(change.number(), (beaten + is_new) as usize));
            }
        }
    }
}
