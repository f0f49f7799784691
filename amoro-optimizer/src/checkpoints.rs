//! What a table remembers of its streaming writers.

use std::collections::BTreeMap;

use amoro_api::{Checkpoint, Properties, Report};
use serde::{Deserialize, Serialize};

/// The id of each writer's last checkpoint.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Checkpoints(BTreeMap<String, u64>);

impl Checkpoints {
    /// With a writer's name after it, the usual key for its last id.
    pub const PREFIX: &str = "amoro.checkpoint.";

    /// Those under keys that start with `prefix`. Of several for one writer, the highest counts.
    pub fn read<'a>(
        prefix: &str,
        properties: impl IntoIterator<Item = (&'a String, &'a String)>,
    ) -> Self {
        let parse = |(key, id): (&String, &String)| {
            Some(Checkpoint::new(key.strip_prefix(prefix)?, id.parse().ok()?))
        };
        let mut all = Self::default();
        properties.into_iter().filter_map(parse).for_each(|found| all.record(Some(&found)));
        all
    }

    /// As [`read`](Self::read) takes them.
    pub fn to_properties(&self, prefix: &str) -> Properties {
        self.0.iter().map(|(writer, id)| (format!("{prefix}{writer}"), id.to_string())).collect()
    }

    /// Whether no writer has committed one.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Takes a write's checkpoint in, if it has one.
    pub fn record(&mut self, checkpoint: Option<&Checkpoint>) {
        if let Some(Checkpoint { writer, id, .. }) = checkpoint {
            let last = self.0.entry(writer.clone()).or_default();
            *last = (*last).max(*id);
        }
    }

    /// How a write with this checkpoint ends, if the table has had it. Ask before writing any file,
    /// and again in each attempt at the commit.
    pub fn repetition(&self, checkpoint: Option<&Checkpoint>) -> Option<Report> {
        let (Checkpoint { writer, id, .. }, mut report) = (checkpoint?, Report::default());
        let last = self.0.get(writer).filter(|last| *last >= id)?;
        report
            .notes
            .push(format!("`{writer}` has committed checkpoint {last}, so {id} is a repetition"));
        Some(report)
    }
}

impl From<Option<&Checkpoint>> for Checkpoints {
    fn from(checkpoint: Option<&Checkpoint>) -> Self {
        Self(checkpoint.map(|only| (only.writer.clone(), only.id)).into_iter().collect())
    }
}

impl From<Checkpoints> for BTreeMap<String, u64> {
    fn from(checkpoints: Checkpoints) -> Self {
        checkpoints.0
    }
}

impl From<BTreeMap<String, u64>> for Checkpoints {
    fn from(last_ids: BTreeMap<String, u64>) -> Self {
        Self(last_ids)
    }
}
