//! Work that takes more than one commit, since each store has its own.

use amoro_api::{Change, Commit, Report, Result};

/// Several commits in turn, which end as one.
#[derive(Default)]
pub(crate) struct Series {
    done: Option<Change>,
    stop: Option<Result<Commit>>,
}

impl Series {
    /// Returns whether the next step may follow.
    pub fn add(&mut self, step: Result<Commit>) -> bool {
        match step {
            Ok(Commit::Unneeded) => {}
            Ok(Commit::Committed(change)) => {
                let done = self.done.get_or_insert_default();
                done.snapshot = change.snapshot.or(done.snapshot.take());
                done.files_added += change.files_added;
                done.files_removed += change.files_removed;
                done.cleanup += change.cleanup;
                done.failure = done.failure.take().or(change.failure);
            }
            other => self.stop = Some(other),
        }
        self.stop.is_none()
    }

    pub fn end(self) -> Result<Commit> {
        let Some(mut done) = self.done else { return self.stop.unwrap_or(Ok(Commit::Unneeded)) };
        let why = self.stop.and_then(failure_of);
        done.failure =
            why.map(|why| format!("only a part was done; run again: {why}")).or(done.failure);
        Ok(Commit::Committed(done))
    }
}

/// What a commit left undone, if anything.
pub(crate) fn failure_of(commit: Result<Commit>) -> Option<String> {
    match commit {
        Ok(Commit::Committed(change)) => change.failure,
        Ok(Commit::Unneeded) => None,
        Ok(Commit::Conflict(why) | Commit::Unknown(why)) => Some(why),
        Err(error) => Some(error.to_string()),
    }
}

/// For a commit that is a step toward something else.
pub(crate) fn landed(commit: Commit) -> Result<()> {
    let mut report = Report::default();
    report.record_commit(commit, Default::default());
    report.into_result().map(drop)
}
