//! Parts the picked files of a bucket into those that only move up, and stretches of keys to merge.

use std::sync::Arc;

use amoro_api::Result;
use serde::{Deserialize, Serialize};

use super::pick::Pick;
use crate::contents::Bucket;
use crate::engine::{Duty, Engine, Producer};
use crate::inputs::Run;
use crate::manifest::Entry;
use crate::schema::TableSchema;

/// Files whose keys no other picked file has.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Stretch {
    pub files: Vec<Arc<Entry>>,
    /// Files of higher levels, which tell what a key's row was.
    pub references: Vec<Arc<Entry>>,
    pub duty: Duty,
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct KeyedWork {
    pub level: i32,
    pub drops_retractions: bool,
    pub moved: Vec<Arc<Entry>>,
    pub stretches: Vec<Stretch>,
    /// The names of the bucket's files above level 0, on which all of this rests.
    pub tree: Vec<(i32, String)>,
}

pub(super) fn tree(bucket: &Bucket) -> Vec<(i32, String)> {
    let above = bucket.files.iter().filter(|entry| entry.file.level > 0);
    let mut tree: Vec<_> = above.map(|entry| (entry.file.level, entry.file.name.clone())).collect();
    tree.sort();
    tree
}

pub(super) struct Sectioner<'a> {
    pub schema: &'a TableSchema,
    pub engine: &'a Engine,
    /// From this size on, a file that overlaps nothing is not worth merging with its neighbours.
    pub large_bytes: u64,
    pub converts_formats: bool,
}

impl Sectioner<'_> {
    /// `None` if the pick changes nothing.
    pub fn work(
        &self,
        bucket: &Bucket,
        runs: &[Run],
        Pick { runs: count, level, top }: Pick,
    ) -> Result<Option<KeyedWork>> {
        let ranged = |runs: &[Run]| {
            let files = runs.iter().flat_map(|run| &run.files);
            files
                .map(|entry| Ok((self.schema.key_range(&entry.file)?, entry.clone())))
                .collect::<Result<Vec<_>>>()
        };
        let mut picked = ranged(&runs[..count])?;
        let higher = ranged(&runs[count..])?;
        picked.sort_by(|a, b| a.0.cmp(&b.0));
        let is_logged = self.engine.producer == Producer::FullCompaction;
        let duty = |entry: &Entry| match entry.file.level {
            own if is_logged && level == top && own != top => Duty::Full(top),
            0 if self.engine.is_lookup && !is_logged => Duty::Lookup,
            _ => Duty::None,
        };
        let must_rewrite = |entry: &Entry| {
            let has_dead_rows =
                entry.file.may_retract() || bucket.vectors.contains_key(&entry.file.name);
            duty(entry) != Duty::None
                || (level == top
                    && (has_dead_rows || (self.converts_formats && !entry.file.is_parquet())))
        };

        // A large file that overlaps nothing ends a stretch, since no output may span its keys.
        let mut lots = vec![Vec::new()];
        let mut highest = None;
        for (at, ((least, most), entry)) in picked.iter().enumerate() {
            let is_alone = highest < Some(least)
                && picked.get(at + 1).is_none_or(|((next, _), _)| most < next);
            highest = highest.max(Some(most));
            match lots.last_mut() {
                Some(lot)
                    if !is_alone || entry.file.bytes < self.large_bytes || must_rewrite(entry) =>
                {
                    lot.push(&picked[at])
                }
                _ => lots.extend([vec![&picked[at]], Vec::new()]),
            }
        }
        let drops_retractions = count == runs.len() || self.schema.has_vectors();
        let mut work = KeyedWork {
            level,
            drops_retractions,
            moved: Vec::new(),
            stretches: Vec::new(),
            tree: tree(bucket),
        };
        for lot in lots {
            match lot[..] {
                [] => {}
                [(_, only)] if !must_rewrite(only) => {
                    work.moved.extend((only.file.level != level).then(|| only.clone()))
                }
                _ => {
                    let duty = lot
                        .iter()
                        .map(|(_, entry)| duty(entry))
                        .find(|duty| *duty != Duty::None)
                        .unwrap_or(Duty::None);
                    let fresh: Vec<_> = lot
                        .iter()
                        .filter(|(_, entry)| entry.file.level == 0 && duty == Duty::Lookup)
                        .collect();
                    let is_needed = |(least, most): &(_, _)| {
                        fresh.iter().any(|((from, to), _)| from <= most && least <= to)
                    };
                    let references = higher
                        .iter()
                        .filter(|(range, _)| is_needed(range))
                        .map(|(_, entry)| entry.clone())
                        .collect();
                    let names: std::collections::HashSet<_> =
                        lot.iter().map(|(_, entry)| &entry.file.name).collect();
                    // In the order of their commits, which settles ties.
                    let files = bucket
                        .files
                        .iter()
                        .filter(|entry| names.contains(&entry.file.name))
                        .cloned()
                        .collect();
                    work.stretches.push(Stretch { files, references, duty });
                }
            }
        }
        Ok((!work.moved.is_empty() || !work.stretches.is_empty()).then_some(work))
    }
}
