//! Universal compaction: which of a bucket's sorted runs to merge, and into which level.

use amoro_api::{OptimizeMode, Result, Settings};
use amoro_optimizer::Policy;

use crate::engine::{Engine, Producer};
use crate::inputs::Run;
use crate::schema::TableSchema;
use crate::settings::*;

pub(super) struct Picker {
    engine: Engine,
    trigger: usize,
    levels: i32,
    amplification: f64,
    size_ratio: f64,
    duplicate_ratio: f64,
    forces_up: bool,
    full_after_ms: Option<i64>,
    full_after_files: Option<usize>,
    full_below: Option<u64>,
    full_above: Option<u64>,
}

/// The newest `runs` go to `level`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Pick {
    pub runs: usize,
    pub level: i32,
    pub top: i32,
}

impl Picker {
    pub fn new(
        schema: &TableSchema,
        settings: &Settings,
        policy: &Policy,
        engine: &Engine,
    ) -> Result<Self> {
        let size =
            |property| settings.is_set(property).then(|| settings.size(property)).transpose();
        let interval = settings.interval(&FULL_INTERVAL)?.or(policy.full_interval);
        let commits = Some(settings.count(&FULL_COMMITS)? as usize).filter(|commits| *commits > 0);
        // All who compact must agree on the top level, so no call's setting moves it.
        let levels = schema
            .number("num-levels")?
            .unwrap_or(schema.number(RUN_TRIGGER.key())?.unwrap_or(5).saturating_add(1));
        Ok(Self {
            engine: engine.clone(),
            trigger: settings.count(&RUN_TRIGGER)?.max(2) as usize,
            levels: levels.max(2),
            amplification: settings.count(&AMPLIFICATION)? as f64 / 100.0,
            size_ratio: 1.0 + settings.count(&SIZE_RATIO)? as f64 / 100.0,
            duplicate_ratio: policy.duplicate_ratio,
            forces_up: engine.is_lookup || settings.flag(&FORCE_UP)?,
            full_after_ms: interval.map(millis),
            // Only a full compaction makes this changelog, so by default each commit is owed one.
            full_after_files: commits
                .or((engine.producer == Producer::FullCompaction && interval.is_none())
                    .then_some(1)),
            full_below: size(&FULL_BELOW)?,
            full_above: size(&FULL_ABOVE)?,
        })
    }

    /// `runs` are newest first. With no `mode`, only Paimon's own triggers count.
    pub fn pick(&self, runs: &[Run], mode: Option<OptimizeMode>) -> Option<Pick> {
        let (oldest, newer) = runs.split_last()?;
        // This changelog is of what reaches the top, so the top stays put when `num-levels` grows.
        let is_pinned = self.engine.producer == Producer::FullCompaction && oldest.level > 0;
        let top = if is_pinned { oldest.level } else { (self.levels - 1).max(oldest.level) };
        let newer_bytes: u64 = newer.iter().map(Run::bytes).sum();
        let fresh = runs.iter().take_while(|run| run.level == 0).count();
        let outweighs = |share: f64| newer_bytes as f64 > oldest.bytes() as f64 * share;
        let is_full = match mode {
            Some(OptimizeMode::Full) => true,
            Some(OptimizeMode::Minor) => false,
            Some(_)
                if outweighs(self.duplicate_ratio)
                    || self.engine.producer == Producer::FullCompaction =>
            {
                true
            }
            _ => self.is_full_due(runs, top),
        };
        let count = if is_full || (runs.len() >= self.trigger && outweighs(self.amplification)) {
            runs.len()
        } else if runs.len() >= self.trigger && self.extend(runs, 1) > 1 {
            self.extend(runs, 1)
        } else if runs.len() > self.trigger {
            self.extend(runs, runs.len() - self.trigger + 1)
        } else if (fresh > 0 && self.forces_up) || (fresh > 1 && mode.is_some()) {
            self.extend(runs, fresh)
        } else {
            return None;
        };
        // Level 0 is for writers, so take runs until there is a level to write to.
        let count = match runs.get(count).is_some_and(|next| next.level <= 1) {
            true => runs.iter().position(|run| run.level > 0).map_or(runs.len(), |first| first + 1),
            false => count,
        };
        let level = runs.get(count).map_or(top, |next| next.level - 1);
        let may_retract =
            runs[..count].iter().flat_map(|run| &run.files).any(|entry| entry.file.may_retract());
        Some(match self.engine.merges_in_parts(may_retract) {
            true => Pick { runs: count, level, top },
            false => Pick { runs: runs.len(), level: top, top },
        })
    }

    fn is_full_due(&self, runs: &[Run], top: i32) -> bool {
        let waiting = || runs.iter().filter(|run| run.level < top);
        let bytes: u64 = waiting().map(Run::bytes).sum();
        let all: u64 = runs.iter().map(Run::bytes).sum();
        let age =
            waiting().flat_map(|run| &run.files).filter_map(|entry| entry.file.age_ms()).max();
        let is_due_by_size = self.full_below.is_some_and(|limit| all < limit)
            || self.full_above.is_some_and(|limit| bytes > limit);
        (runs.len() > 1 && is_due_by_size)
            || self.full_after_ms.is_some_and(|interval| age > Some(interval))
            || self.full_after_files.is_some_and(|count| waiting().count() >= count)
    }

    /// Takes in each next run that is hardly larger than all before it.
    fn extend(&self, runs: &[Run], mut count: usize) -> usize {
        let mut bytes: u64 = runs[..count].iter().map(Run::bytes).sum();
        while let Some(next) = runs.get(count)
            && (next.bytes() as f64 <= bytes as f64 * self.size_ratio
                || (count > 1 && next.level <= 1))
        {
            count += 1;
            bytes += next.bytes();
        }
        count
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use amoro_api::NewTable;
    use arrow_schema::{DataType, Field, Schema};

    use super::*;
    use crate::manifest::{DataFileMeta, Entry};

    /// Each run is a level and a size. The result is the runs taken, and their level.
    fn pick(options: &[(&str, &str)], runs: &[(i32, u64)]) -> Option<(usize, i32)> {
        let columns = Arc::new(Schema::new(
            ["k", "v"].map(|name| Field::new(name, DataType::Float64, true)).to_vec(),
        ));
        let table = options
            .iter()
            .fold(NewTable::new("paimon", columns).with_key(["k"]), |table, (key, value)| {
                table.with_property(*key, *value)
            });
        let schema = crate::create::first_schema(&table).unwrap();
        let settings =
            Settings::new(Default::default(), schema.options.clone(), Default::default());
        let picker = Picker::new(
            &schema,
            &settings,
            &policy(&schema, &settings).unwrap(),
            &Engine::new(&schema).unwrap(),
        );
        let file = |bytes| {
            Arc::new(Entry {
                file: DataFileMeta { bytes, retractions: Some(0), ..Default::default() },
                ..Default::default()
            })
        };
        let runs: Vec<_> = runs
            .iter()
            .map(|(level, bytes)| Run { level: *level, files: vec![file(*bytes)] })
            .collect();
        picker.unwrap().pick(&runs, None).map(|pick| (pick.runs, pick.level))
    }

    #[test]
    fn the_first_rule_that_fires_wins() {
        assert_eq!(pick(&[], &[(0, 1), (0, 1), (0, 1), (5, 1)]), None);
        assert_eq!(pick(&[], &[(0, 1), (0, 9), (0, 90), (0, 900), (5, 400)]), Some((5, 5)));
        assert_eq!(pick(&[], &[(0, 1), (0, 1), (3, 10), (4, 100), (5, 1000)]), Some((2, 2)));
        assert_eq!(pick(&[], &[(0, 1), (2, 10), (3, 100), (4, 1000), (5, 9999)]), None);
        assert_eq!(
            pick(&[], &[(0, 1), (1, 10), (2, 100), (3, 1000), (4, 9999), (5, 99999)]),
            Some((2, 1))
        );
    }

    #[test]
    fn options_ask_for_more() {
        let runs = [(0, 1), (5, 1000)];
        assert_eq!(pick(&[("deletion-vectors.enabled", "true")], &runs), Some((1, 4)));
        assert_eq!(pick(&[("changelog-producer", "full-compaction")], &runs), Some((2, 5)));
        assert_eq!(pick(&[("compaction.total-size-threshold", "5kb")], &runs), Some((2, 5)));
        // A sum of floats depends on the order of its additions.
        let sums = [
            ("merge-engine", "aggregation"),
            ("fields.v.aggregate-function", "sum"),
            ("compaction.force-up-level-0", "true"),
        ];
        assert_eq!(pick(&sums, &runs), Some((2, 5)));
    }
}
