//! Runs each job once for each of its requests, with a fault at that one.

use std::io::ErrorKind::{AlreadyExists, PermissionDenied, TimedOut};
use std::sync::Arc;
use std::time::Duration;

use amoro_api::{Action, Context, Error, Optimize, Outcome};
use futures::channel::oneshot;
use futures::{StreamExt, TryStreamExt, stream};
use parking_lot::Mutex;

use super::retention::with_history;
use super::{all_but, orphans_of_any_age};
use crate::lab::Lab;
use crate::subject::Subject;
use crate::{Checked, Fault, FaultyStore, Suite, Verb, during, ensure};

/// Most of a run's time is spent waiting to retry.
const RUNS_AT_ONCE: usize = 24;

/// The first request that met a fault.
pub(super) struct Struck(Arc<Mutex<Option<String>>>);

impl Struck {
    pub fn request(&self) -> Option<String> {
        self.0.lock().clone()
    }
}

/// `fault` sees each request's verb and number.
pub(super) fn strike(
    store: &FaultyStore,
    mut fault: impl FnMut(Verb, usize) -> Option<Fault> + Send + 'static,
) -> Struck {
    let first = Arc::<Mutex<Option<String>>>::default();
    let mut numbers = 0..;
    let struck = Struck(first.clone());
    store.set_rule(move |verb, path| {
        let number = numbers.next()?;
        let fault = fault(verb, number)?;
        first.lock().get_or_insert_with(|| format!("request {number} ({verb:?} {path})"));
        Some(fault)
    });
    struck
}

/// A fault that holds its request up, a signal that it does so, and what lets the request go on when
/// it is dropped. The request goes on after `patience` too, since it may hold a lock that the other
/// side waits for.
pub(super) fn stall(
    patience: Duration,
) -> (Option<Fault>, oneshot::Receiver<()>, oneshot::Sender<()>) {
    let (stalled, has_stalled) = oneshot::channel();
    let (resume, resumed) = oneshot::channel();
    let wait = async move {
        let _ = stalled.send(());
        let _ = tokio::time::timeout(patience, resumed).await;
    };
    (Some(Fault::Race(Box::pin(wait))), has_stalled, resume)
}

#[derive(Clone, Copy, PartialEq)]
enum Mishap {
    TimesOut,
    IsRefused,
    LosesItsAnswer,
    CollidesWithItself,
    LandsLate,
    IsTheLast,
    SeesACancel,
}

impl Mishap {
    fn befalls(self, verb: Verb) -> bool {
        match self {
            Self::LosesItsAnswer => matches!(verb, Verb::Put | Verb::Delete),
            Self::CollidesWithItself | Self::LandsLate => verb == Verb::Put,
            _ => true,
        }
    }

    fn story(self) -> &'static str {
        match self {
            Self::TimesOut => "timed out",
            Self::IsRefused => "was refused",
            Self::LosesItsAnswer => "landed and lost its answer",
            Self::CollidesWithItself => "landed, and its retry heard that the file exists",
            Self::LandsLate => "timed out and landed later",
            Self::IsTheLast => "and all later ones failed",
            Self::SeesACancel => "was under way when the job was cancelled",
        }
    }

    /// The fault of a request that comes this many after the victim.
    fn fault(self, later: usize, job: Context) -> Option<Fault> {
        match self {
            Self::IsTheLast => Some(Fault::Fail(PermissionDenied)),
            _ if later > 0 => None,
            Self::TimesOut => Some(Fault::Fail(TimedOut)),
            Self::IsRefused => Some(Fault::Fail(PermissionDenied)),
            Self::LosesItsAnswer => Some(Fault::LoseAnswer(TimedOut)),
            Self::CollidesWithItself => Some(Fault::LoseAnswer(AlreadyExists)),
            Self::LandsLate => Some(Fault::Late),
            Self::SeesACancel => Some(Fault::Race(Box::pin(async move { job.cancel() }))),
        }
    }
}

pub(super) async fn failed_requests(suite: &Suite) -> Checked {
    sweep(suite, &[Mishap::TimesOut, Mishap::IsRefused]).await
}

pub(super) async fn lost_answers(suite: &Suite) -> Checked {
    sweep(suite, &[Mishap::LosesItsAnswer, Mishap::CollidesWithItself, Mishap::LandsLate]).await
}

pub(super) async fn death(suite: &Suite) -> Checked {
    sweep(suite, &[Mishap::IsTheLast]).await
}

pub(super) async fn cancelled_midway(suite: &Suite) -> Checked {
    sweep(suite, &[Mishap::SeesACancel]).await
}

/// A table, and an action that has work to do on it. `None` is a write.
async fn jobs(suite: &Suite) -> Checked<Vec<(Subject, Option<Action>)>> {
    let fragmented = Subject::fragmented(&Lab::new(suite)?, "t").await?;
    let lab = fragmented.lab.clone();
    let mut jobs = vec![(fragmented.clone(), None)];
    if lab.has("optimize") {
        jobs.push((fragmented.clone(), Some(Optimize::new().into())));
    }
    if lab.has("expire-snapshots") {
        jobs.push((with_history(&Lab::new(suite)?).await?, Some(all_but(2).into())));
    }
    if lab.has("remove-orphans") {
        let littered = fragmented.reopened(&lab.fork()?).await?;
        if lab.has("optimize") {
            littered.reopened(&littered.lab).await?.prepare(Optimize::new()).await?;
        }
        jobs.push((littered, Some(orphans_of_any_age().into())));
    }
    Ok(jobs)
}

async fn sweep(suite: &Suite, mishaps: &[Mishap]) -> Checked {
    for (subject, action) in &jobs(suite).await? {
        for mishap in mishaps {
            let runs =
                stream::iter(0..).map(|victim| attempt(subject, action.as_ref(), *mishap, victim));
            // It ends with the first run that has too few requests to meet its fault.
            let mut runs = runs.buffered(RUNS_AT_ONCE);
            while runs.try_next().await? == Some(true) {}
        }
    }
    Ok(())
}

/// Returns whether the job came as far as the victim.
async fn attempt(
    base: &Subject,
    action: Option<&Action>,
    mishap: Mishap,
    victim: usize,
) -> Checked<bool> {
    let lab = base.lab.fork()?;
    let mut subject = base.reopened(&lab).await?;
    let mut numbers = 0usize..;
    let job = lab.context.child();
    let snapshots = subject.snapshot_ids().await?;
    subject.lab.context = job.clone();
    let struck = strike(&lab.store, move |verb, _| {
        let number = mishap.befalls(verb).then(|| numbers.next())??;
        mishap.fault(number.checked_sub(victim)?, job.clone())
    });
    let (rows, mode) = subject.change(30..40);
    let report = match action {
        Some(action) => subject.try_run(action.clone()).await,
        None => subject.try_write(&rows, mode).await,
    };
    lab.store.set_rule(|_, _| None);
    let Some(request) = struck.request() else { return Ok(false) };
    lab.store
        .land_late_writes()
        .await
        .map_err(|e| Error::internal("a late write failed").with_source(e))?;

    let outcome = report.map_or(Outcome::Failed, |report| report.outcome);
    let aftermath = async {
        let mut subject = base.reopened(&lab).await?;
        let is_dead = mishap == Mishap::IsTheLast && !outcome.is_success();
        let is_open = is_dead || matches!(outcome, Outcome::Unknown | Outcome::Partial);
        let is_changed = subject.snapshot_ids().await? != snapshots;
        ensure!(is_open || outcome.is_success() || !is_changed, "the snapshots have changed");
        let is_written = if is_open {
            subject.lines().await? != subject.model.lines()
        } else {
            outcome.is_success()
        };
        if action.is_none() && is_written {
            subject.model.apply(&rows, mode);
        }
        subject.check_rows("that").await?;
        subject.check_history("that").await?;
        let Some(action) = action else { return Ok(()) };
        let rerun = subject.run(action.clone()).await?.outcome;
        ensure!(
            rerun == Outcome::NothingToDo || !outcome.is_success(),
            "the work was not done: a rerun ended as {rerun}"
        );
        subject.check_rows("a rerun").await
    };
    let job = action.map_or("a write", Action::name);
    during(
        format!("in {job}, {request} {}, and the job ended as {outcome}", mishap.story()),
        aftermath.await,
    )
    .map(|()| true)
}
