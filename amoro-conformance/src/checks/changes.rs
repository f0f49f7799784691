//! Reads of changes, replayed against the rows that were written.

use amoro_api::ErrorKind::NotFound;
use amoro_api::{ChangeKind, ChangeOptions, Optimize, OptimizeMode};
use fastrand::Rng;

use super::model::step;
use super::refused;
use crate::lab::Lab;
use crate::rows::{same_rows, to_lines};
use crate::subject::{SHAPES, Subject};
use crate::{Checked, Stop, Suite, during, ensure};

const STEPS: u32 = 14;

/// What a reader of changes holds.
#[derive(Clone, Default)]
struct Replica {
    position: Option<String>,
    rows: Vec<String>,
}

impl Replica {
    fn options(&self) -> ChangeOptions {
        let mut options = ChangeOptions::new();
        options.from.clone_from(&self.position);
        options
    }

    async fn catch_up(&mut self, subject: &Subject) -> Checked {
        let from = self.position.clone();
        // A format may hold writes back until they are compacted, if it says so.
        if !self.read(subject).await?.is_empty() && subject.lab.has("optimize") {
            let _ = subject.run(Optimize::new().with_mode(OptimizeMode::Full)).await?;
            self.read(subject).await?;
        }
        during(format!("replayed from {from:?}"), same_rows(&self.rows, &subject.model.lines()))
    }

    /// Replays one stretch, and gives its notes.
    async fn read(&mut self, subject: &Subject) -> Checked<Vec<String>> {
        let changes = subject.table.changes(&self.options(), subject.context()).await?;
        // A key is the first columns, and a table without one compares all three.
        let width = if subject.shape.key.is_empty() { 3 } else { subject.shape.key.len() };
        for line in to_lines(changes.rows).await? {
            let (row, name) = line.rsplit_once('|').unwrap_or_default();
            let kind = ChangeKind::ALL.into_iter().find(|kind| kind.name() == name);
            let kind = kind.ok_or_else(|| Stop::Broken(format!("`{line}` is no change")))?;
            let is_same =
                |held: &String| held.split('|').take(width).eq(row.split('|').take(width));
            if !kind.adds() || !subject.shape.key.is_empty() {
                self.rows.iter().position(is_same).map(|at| self.rows.swap_remove(at));
            }
            self.rows.extend(kind.adds().then(|| row.to_owned()));
        }
        self.rows.sort();
        self.position = Some(changes.position);
        Ok(changes.notes)
    }
}

pub(super) async fn changes(suite: &Suite) -> Checked {
    Lab::needs(Lab::new(suite)?.claims.changes, "change reads")?;
    for (shape, table) in SHAPES.into_iter().zip(0..).take(suite.max_tables) {
        let variant = suite.seed.wrapping_mul(SHAPES.len() as u64).wrapping_add(table);
        if let Some(subject) = Subject::with_shape(&Lab::new(suite)?, "t", shape, variant).await? {
            let about = format!("table {variant}, {shape}");
            during(about, replay(subject, Rng::with_seed(variant)).await)?;
        }
    }
    Ok(())
}

async fn replay(mut subject: Subject, mut random: Rng) -> Checked {
    let mut follower = Replica::default();
    let mut earlier = vec![Replica::default()];
    for number in 0..STEPS {
        during(format!("before step {number}"), follower.catch_up(&subject).await)?;
        earlier.push(follower.clone());
        during(format!("step {number}"), step(&mut subject, &mut random).await)?;
    }
    let listed = subject.snapshot_ids().await?;
    let has_expired = subject.history.keys().any(|id| !listed.contains(id));
    for replica in &mut earlier {
        match subject.table.changes(&replica.options(), subject.context()).await {
            Err(error) if error.kind() == NotFound && has_expired => {}
            _ => replica.catch_up(&subject).await?,
        }
    }
    follower.catch_up(&subject).await?;
    let more = subject.table.changes(&follower.options(), subject.context()).await?;
    ensure!(to_lines(more.rows).await?.is_empty(), "changes came after the last position");
    let unknown = ChangeOptions::new().with_from("nowhere");
    let answer = subject.table.changes(&unknown, subject.context()).await;
    refused(answer, &[NotFound], "a read from an unknown position")
}
