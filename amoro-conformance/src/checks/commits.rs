//! Dry runs, stale plans, races and cancellation.

use std::time::Duration;

use amoro_api::{Commit, Optimize, OptimizeMode, Outcome, RunOptions, WriteOptions};
use futures::future::try_join_all;

use super::faults::{stall, strike};
use super::{all_but, harmless_actions};
use crate::lab::Lab;
use crate::rows::{Row, batch};
use crate::subject::Subject;
use crate::{Checked, Suite, Verb, during, ensure};

pub(super) async fn dry_runs(suite: &Suite) -> Checked {
    let subject = Subject::fragmented(&Lab::new(suite)?, "t").await?;
    let lab = &subject.lab;
    let context = subject.context();
    let before = lab.contents().await?;
    let snapshots = subject.snapshot_ids().await?;
    let (rows, mode) = subject.change(30..40);
    let options = WriteOptions::from(mode).with_dry_run(true);
    let outcome = subject.table.write(batch(&rows)?.into(), &options, context).await?.outcome;
    ensure!(outcome == Outcome::Planned, "the dry run of a write ended as {outcome}");
    ensure!(lab.contents().await? == before, "the dry run of a write changed files");
    for action in harmless_actions(lab) {
        let _ =
            amoro_api::run(&subject.table, &action, &RunOptions::new().with_dry_run(true), context)
                .await?;
        ensure!(lab.contents().await? == before, "planning {} changed files", action.name());
    }
    for action in harmless_actions(lab) {
        let pending = subject.prepare(action.clone()).await?;
        let name = action.name();
        ensure!(
            subject.snapshot_ids().await? == snapshots,
            "the tasks of {name} changed the snapshots"
        );
        subject.check_history(format!("the tasks of {name}")).await?;
        subject.abort(&pending).await?;
        let after = lab.contents().await?;
        let left = after
            .keys()
            .find(|file| !before.contains_key(file) && file.name().ends_with(".parquet"));
        ensure!(left.is_none(), "aborting {name} left {left:?} behind");
        subject.check_rows(format!("aborting {name}")).await?;
    }
    Ok(())
}

pub(super) async fn conflicts(suite: &Suite) -> Checked {
    let lab = Lab::new(suite)?;
    lab.needs_action("optimize")?;
    let mut subject = Subject::fragmented(&lab, "t").await?;
    let other = Subject::fragmented(&lab, "u").await?;
    let full = || Optimize::new().with_mode(OptimizeMode::Full);
    let first = subject.prepare(full()).await?;
    let second = subject.prepare(full()).await?;
    let misplaced = other.commit(&first).await;
    ensure!(!matches!(misplaced, Ok(Commit::Committed(_))), "another table committed the plan");
    other.check_rows("another table's plan").await?;

    let commit = subject.commit(&first).await?;
    ensure!(
        matches!(commit, Commit::Committed(_)),
        "the first of two compactions ended as {commit:?}"
    );
    let snapshots = subject.snapshot_ids().await?;
    let repeated = subject.commit(&first).await;
    ensure!(
        subject.snapshot_ids().await? == snapshots,
        "repeating a commit made another snapshot, as {repeated:?}"
    );
    subject.abort(&first).await?;
    subject.check_rows("aborting a plan that was committed").await?;

    let commit = subject.commit(&second).await;
    subject.check_rows("two compactions of the same files").await?;
    ensure!(
        matches!(commit, Ok(Commit::Conflict(_) | Commit::Unneeded) | Err(_)),
        "the second of two compactions ended as {commit:?}"
    );
    subject.abort(&second).await?;
    subject.check_rows("aborting the second of two compactions").await?;

    for ids in [30..40, 0..45] {
        let (rows, mode) = subject.change(ids);
        subject.write(&rows, mode).await?;
    }
    let pending = subject.prepare(full()).await?;
    subject.abort(&pending).await?;
    drop(subject.commit(&pending).await);
    subject.check_rows("committing a plan whose files were gone").await
}

pub(super) async fn racing_writers(suite: &Suite) -> Checked {
    let subject = Subject::fragmented(&Lab::new(suite)?, "t").await?;
    for (compacts, is_far) in [(false, false), (false, true), (true, false), (true, true)] {
        let mut index = 0;
        while (!compacts || subject.lab.has("optimize"))
            && overtake(&subject, compacts, is_far, index).await?
        {
            index += 1;
        }
    }

    let writer = async |first: i64| {
        let own = subject.reopened(&subject.lab).await?;
        let mut landed = Vec::<Row>::new();
        for id in first..first + 6 {
            let (rows, mode) = own.change(id..id + 1);
            let outcome = own.try_write(&rows, mode).await?.outcome;
            ensure!(
                matches!(outcome, Outcome::Committed | Outcome::Conflict),
                "a write ended as {outcome}"
            );
            landed.extend(rows.into_iter().filter(|_| outcome == Outcome::Committed));
            if own.lab.has("optimize") {
                let report = own.try_run(Optimize::new()).await?;
                ensure!(
                    report.failures.iter().all(|failure| failure.outcome == Outcome::Conflict),
                    "a compaction ended as {:?}",
                    report.failures
                );
            }
        }
        ensure!(!landed.is_empty(), "a writer lost every race");
        Ok(landed)
    };
    let landed = try_join_all([100, 200, 300].map(writer)).await?.concat();
    let mut subject = subject.clone();
    subject.model.apply(&landed, subject.modes()[0]);
    subject.check_rows("three writers that also compact").await
}

/// Holds up one of a job's writes to storage, while a rival commits. One that goes far commits
/// twice, and expires all else. Returns whether the job has that many writes.
async fn overtake(base: &Subject, compacts: bool, is_far: bool, index: usize) -> Checked<bool> {
    let lab = base.lab.fork()?;
    let mut slow = base.reopened(&lab).await?;
    let mut rival = base.reopened(&lab).await?;
    let (mut stall, has_stalled, resume) = stall(Duration::from_secs(1));
    let mut puts = 0..;
    let struck = strike(&lab.store, move |verb, _| {
        stall.take_if(|_| verb == Verb::Put && puts.next() == Some(index))
    });
    let (rows, mode) = slow.change(100..105);
    let job = async {
        let report = match compacts {
            true => slow.try_run(Optimize::new()).await,
            false => slow.try_write(&rows, mode).await,
        };
        lab.store.set_rule(|_, _| None);
        report
    };
    let race = async {
        let _resume = resume;
        if has_stalled.await.is_ok() {
            for ids in [28..38, 38..40].into_iter().take(1 + usize::from(is_far)) {
                let (rows, mode) = rival.change(ids);
                rival.write(&rows, mode).await?;
            }
            if is_far && lab.has("expire-snapshots") {
                let _ = rival.run(all_but(1)).await?;
            }
        }
        Checked::Ok(())
    };
    let (report, raced) = futures::join!(job, race);
    let Some(request) = struck.request() else { return Ok(false) };
    let about = format!(
        "a rival overtook a {} at {request}",
        if compacts { "compaction" } else { "write" }
    );
    during(&about, raced)?;
    slow.model = rival.model;
    let outcome = report.map_or(Outcome::Failed, |report| report.outcome);
    let without = slow.model.lines();
    if !compacts
        && (outcome == Outcome::Committed
            || (outcome == Outcome::Unknown && slow.lines().await? != without))
    {
        slow.model.apply(&rows, mode);
    }
    slow.reopened(&lab)
        .await?
        .check_rows(format!("{about}, which ended as {outcome}"))
        .await
        .map(|()| true)
}

pub(super) async fn cancellation(suite: &Suite) -> Checked {
    let subject = Subject::fragmented(&Lab::new(suite)?, "t").await?;
    let snapshots = subject.snapshot_ids().await?;
    let (rows, mode) = subject.change(30..40);
    let mut stopped = subject.clone();
    stopped.lab.context = subject.context().child();
    stopped.context().cancel();
    let mut reports = vec![stopped.try_write(&rows, mode).await];
    if subject.lab.has("optimize") {
        reports.push(stopped.try_run(Optimize::new()).await);
    }
    for report in reports {
        super::refused(
            report.and_then(|report| report.into_result()),
            &[amoro_api::ErrorKind::Cancelled],
            "cancelled work",
        )?;
    }
    ensure!(subject.snapshot_ids().await? == snapshots, "cancelled work made a snapshot");
    subject.check_rows("cancelled work").await?;
    super::faults::cancelled_midway(suite).await
}
