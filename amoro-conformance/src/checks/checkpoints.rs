//! Writes that land once, however often they are repeated.

use std::time::Duration;

use amoro_api::ErrorKind::InvalidInput;
use amoro_api::{Checkpoint, Outcome, Result, WriteMode, WriteOptions};

use super::faults::stall;
use super::{all_but, harmless_actions, orphans_of_any_age, refused};
use crate::lab::Lab;
use crate::rows::{Row, batch, rows};
use crate::subject::{SHAPES, Subject};
use crate::{Checked, Suite, Verb, during, ensure};

const WRITER: &str = "jobs/a.b 1";

async fn write(
    subject: &Subject,
    (writer, id): (&str, u64),
    rows: &[Row],
    mode: WriteMode,
) -> Result<Outcome> {
    let options = WriteOptions::from(mode).with_checkpoint(Checkpoint::new(writer, id));
    let report = subject.table.write(batch(rows)?.into(), &options, subject.context()).await?;
    Ok(report.into_result()?.outcome)
}

async fn advance(subject: &mut Subject, at: (&str, u64), rows: &[Row], mode: WriteMode) -> Checked {
    let outcome = write(subject, at, rows, mode).await?;
    ensure!(outcome == Outcome::Committed, "the new checkpoint {at:?} ended as {outcome}");
    subject.model.apply(rows, mode);
    subject.check_rows(format!("the checkpoint {at:?}")).await
}

/// Through a new handle, as after a restart.
async fn repeat(subject: &Subject, at: (&str, u64), mode: WriteMode) -> Checked {
    let (subject, before) = (subject.reopened(&subject.lab).await?, subject.lab.contents().await?);
    let outcome = write(&subject, at, &rows(0..50, "again"), mode).await?;
    ensure!(outcome == Outcome::NothingToDo, "repeating the checkpoint {at:?} ended as {outcome}");
    ensure!(subject.lab.contents().await? == before, "repeating {at:?} changed files");
    Ok(())
}

pub(super) async fn checkpoints(suite: &Suite) -> Checked {
    Lab::needs(Lab::new(suite)?.claims.checkpoints, "checkpoints")?;
    for (shape, variant) in [(SHAPES[0], 0), (SHAPES[2], 1)] {
        let lab = Lab::new(suite)?;
        let variant = suite.seed.wrapping_add(variant);
        if let Some(subject) = Subject::with_shape(&lab, "t", shape, variant).await? {
            during(format!("with key {:?}", shape.key), in_turn(subject).await)?;
        }
    }
    let subject = Subject::fragmented(&Lab::new(suite)?, "t").await?;
    for mode in subject.modes() {
        during(format!("in a race in mode {mode:?}"), race(&subject, mode).await)?;
    }
    Ok(())
}

async fn in_turn(mut subject: Subject) -> Checked {
    let adds = subject.modes()[0];
    let mut id = 0;
    refused(write(&subject, ("", 1), &[], adds).await, &[InvalidInput], "a writer with no name")?;
    advance(&mut subject, ("other", 0), &rows(100..110, "other"), adds).await?;
    for (mode, ids) in subject.modes().into_iter().zip([0..20, 10..30, 5..15]) {
        id += 2;
        advance(&mut subject, (WRITER, id), &rows(ids, &id.to_string()), mode).await?;
        repeat(&subject, (WRITER, id), mode).await?;
        repeat(&subject, (WRITER, id - 1), mode).await?;
        id += 1;
        advance(&mut subject, (WRITER, id), &[], mode).await?;
    }
    subject.write(&rows(200..210, "with no checkpoint"), adds).await?;
    let expiry = subject.lab.has("expire-snapshots").then(|| all_but(1).into());
    for action in harmless_actions(&subject.lab).into_iter().chain(expiry) {
        let _ = subject.run(action.clone()).await?;
        for at in [(WRITER, id), ("other", 0)] {
            during(format!("after {}", action.name()), repeat(&subject, at, adds).await)?;
        }
    }
    let found = subject.table.describe(subject.context()).await?.profile.checkpoints;
    let due = [(WRITER.into(), id), ("other".into(), 0)].into();
    ensure!(found == due, "the profile has the checkpoints {found:?}, not {due:?}");
    advance(&mut subject, (WRITER, u64::MAX), &rows(300..310, "last"), adds).await?;
    repeat(&subject, (WRITER, u64::MAX), adds).await
}

/// A write is held up at its first file of rows, while its twin commits.
async fn race(base: &Subject, mode: WriteMode) -> Checked {
    let lab = base.lab.fork()?;
    let mut slow = base.reopened(&lab).await?;
    let twin = base.reopened(&lab).await?;
    let (mut stall, has_stalled, resume) = stall(Duration::from_secs(2));
    let has_rows = |path: &str| [".parquet", ".log"].iter().any(|sign| path.contains(sign));
    lab.store.set_rule(move |verb, path| stall.take_if(|_| verb == Verb::Put && has_rows(path)));
    let rows = rows(if mode == WriteMode::Append { 100..110 } else { 20..30 }, "raced");
    let first = async {
        let outcome = write(&slow, (WRITER, 1), &rows, mode).await;
        lab.store.set_rule(|_, _| None);
        outcome
    };
    let second = async {
        let _resume = resume;
        let _ = has_stalled.await;
        write(&twin, (WRITER, 1), &rows, mode).await
    };
    let outcomes: [_; 2] = futures::try_join!(first, second)?.into();
    ensure!(
        outcomes.contains(&Outcome::Committed) && outcomes.contains(&Outcome::NothingToDo),
        "two writes of one checkpoint ended as {outcomes:?}"
    );
    slow.model.apply(&rows, mode);
    slow.check_rows("two writes of one checkpoint").await?;
    if lab.has("remove-orphans") {
        let left = slow.run(orphans_of_any_age()).await?.tasks;
        ensure!(left.is_empty(), "the write that lost left {:?} behind", left[0].targets);
    }
    Ok(())
}
