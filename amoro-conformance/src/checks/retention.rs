//! What expiry, the sweep of orphans and the schedule must leave.

use std::time::Duration;

use amoro_api::ErrorKind::InvalidInput;
use amoro_api::{
    AlterOptions, Alteration, Commit, ExpireSnapshots, Optimize, Outcome, Ref, RefKind,
    RemoveOrphans, RunOptions, ScanOptions,
};

use super::{all_but, orphans_of_any_age, refused};
use crate::lab::Lab;
use crate::rows::{read, same_rows};
use crate::subject::Subject;
use crate::{Checked, Suite, during, ensure};

/// A table whose older snapshots have files that the current one does not.
pub(super) async fn with_history(lab: &Lab) -> Checked<Subject> {
    let mut subject = Subject::fragmented(lab, "t").await?;
    if lab.has("optimize") {
        let _ = subject.run(Optimize::new()).await?;
        subject.remember().await?;
    }
    let (rows, mode) = subject.change(30..40);
    subject.write(&rows, mode).await?;
    Ok(subject)
}

pub(super) async fn expiry(suite: &Suite) -> Checked {
    let lab = Lab::new(suite)?;
    lab.needs_action("expire-snapshots")?;
    let subject = with_history(&lab).await?;
    let ids = subject.snapshot_ids().await?;
    let stored = lab.contents().await?;
    refused(subject.run(all_but(0)).await, &[InvalidInput], "retaining no snapshot")?;
    let _ = subject.run(ExpireSnapshots::new().with_older_than(Duration::from_secs(3600))).await?;
    ensure!(
        lab.contents().await? == stored,
        "expiring what is older than an hour changed a new table"
    );

    for count in [4, 1] {
        let report = subject.run(all_but(count as u64)).await?;
        let left = subject.snapshot_ids().await?;
        ensure!(
            left == ids[ids.len().saturating_sub(count)..],
            "retaining {count} of {ids:?} left {left:?}"
        );
        ensure!(report.cleanup.snapshots_expired > 0, "the report counts no expired snapshot");
        subject.check_history(format!("retaining {count} snapshots")).await?;
        subject.check_rows(format!("retaining {count} snapshots")).await?;
    }
    let after = lab.contents().await?;
    let freed =
        stored.keys().any(|file| !after.contains_key(file) && file.name().ends_with(".parquet"));
    let has_parquet = stored.keys().any(|file| file.name().ends_with(".parquet"));
    ensure!(
        freed || !has_parquet || !lab.has("optimize"),
        "the files that a compaction replaced outlived their snapshots"
    );
    if lab.claims.refs && lab.claims.alter {
        during("with a tag", tagged(&Lab::new(suite)?).await)
    } else {
        Ok(())
    }
}

/// The tag comes between the plan and its commit.
async fn tagged(lab: &Lab) -> Checked {
    let subject = with_history(lab).await?;
    let context = &lab.context;
    let old = subject.snapshot_ids().await?.remove(1);
    let pending = subject.prepare(all_but(1)).await?;
    let tag = Alteration::CreateRef(Ref::new(RefKind::Tag, "kept").with_snapshot(&old));
    let _ = subject.table.alter(&[tag], &AlterOptions::new(), context).await?.into_result()?;
    let scan = async || {
        read(subject.table.as_ref(), &ScanOptions::new().with_snapshot("kept"), context).await
    };
    let rows = scan().await?;
    let _ = subject.commit(&pending).await?;
    for action in super::harmless_actions(lab) {
        let _ = subject.run(action).await?;
    }
    ensure!(
        subject.table.refs(context).await?.iter().any(|at| at.name == "kept"),
        "the tag is gone"
    );
    same_rows(&scan().await?, &rows)
}

pub(super) async fn orphans(suite: &Suite) -> Checked {
    let lab = Lab::new(suite)?;
    lab.needs_action("remove-orphans")?;
    let subject = with_history(&lab).await?;
    let neighbour = Subject::fragmented(&lab, "t2").await?;
    let _ = subject.run(orphans_of_any_age()).await?;
    subject.check_history("removing orphans").await?;
    subject.check_rows("removing orphans").await?;
    neighbour.check_rows("removing the orphans of the table beside it").await?;

    let live = subject.table.files(None, &lab.context).await?;
    ensure!(!live.is_empty(), "the table lists no files");
    let model = amoro_api::Location::parse(&live[0].path)?;
    // Not a name like the table's own, which is all that some formats need to read a file.
    let stray = model
        .parent()
        .join(&format!("stray.{}", model.name().rsplit('.').next().unwrap_or_default()));
    lab.context.storage().write(&stray, lab.context.storage().read(&model).await?).await?;
    let stored = lab.contents().await?;
    let _ = subject.run(RemoveOrphans::new()).await?;
    refused(
        subject.run(orphans_of_any_age().with_force(false)).await,
        &[InvalidInput],
        "an age under a day without force",
    )?;
    ensure!(lab.contents().await? == stored, "a file that may be a running job's was deleted");
    let deleted = subject.run(orphans_of_any_age()).await?.cleanup.files_deleted;
    ensure!(
        deleted == 1 && !lab.contents().await?.contains_key(&stray),
        "{deleted} files went where {stray} is the one orphan"
    );

    if lab.has("optimize") {
        let compaction = neighbour.prepare(Optimize::new()).await?;
        let sweep = neighbour.prepare(orphans_of_any_age()).await?;
        let commit = neighbour.commit(&compaction).await?;
        ensure!(matches!(commit, Commit::Committed(_)), "a compaction ended as {commit:?}");
        let _ = neighbour.commit(&sweep).await?;
        neighbour
            .check_rows("a compaction was committed between the plan of a sweep and its commit")
            .await?;
    }
    Ok(())
}

pub(super) async fn unattended(suite: &Suite) -> Checked {
    let subject = with_history(&Lab::new(suite)?).await?;
    let lab = &subject.lab;
    let ids = subject.snapshot_ids().await?;
    let stored = subject.lab.contents().await?;
    for action in subject.table.schedule(&lab.context).await?.actions {
        let name = action.name();
        ensure!(lab.has(name), "the schedule has {name}, which the format does not claim");
        ensure!(
            !name.starts_with("expire-") && name != "remove-orphans",
            "the schedule has {name}"
        );
    }
    for done in amoro_api::maintain("t", &subject.table, &RunOptions::new(), &lab.context).await {
        ensure!(
            done.report.outcome != Outcome::Failed,
            "{} failed: {:?}",
            done.action,
            done.report.failures
        );
    }
    let after = lab.contents().await?;
    let gone = stored.keys().find(|file| !after.contains_key(file));
    ensure!(
        gone.is_none() && subject.snapshot_ids().await?.starts_with(&ids),
        "a snapshot or a file is gone: {gone:?}"
    );
    subject.check_rows("its schedule").await
}
