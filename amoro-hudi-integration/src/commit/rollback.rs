//! Takes back a pending instant, as Hudi's own rollback does.

use amoro_api::{Cleanup, Context, Result};

use super::{Locked, Traces, files};
use crate::listing::Listing;
use crate::metadata_table;
use crate::presence::Job;
use crate::timeline::Instant;
use crate::timeline::records::PLAN_KEY;

/// Deletes an instant's files, the last state first.
pub(crate) async fn remove(instant: &Instant, keeps_plan: bool, context: &Context) -> Result<()> {
    let plan = instant.requested.as_ref().filter(|_| !keeps_plan);
    for file in instant.completed.iter().chain(&instant.inflight).chain(plan) {
        files::delete([file.into()], context).await?;
    }
    Ok(())
}

impl Locked<'_> {
    /// The partitions that our markers name, or else all.
    async fn places_of(&self, target: &Instant) -> Result<Listing> {
        let config = &self.state.config;
        let markers = self.state.config.markers(&target.time);
        let is_marked = target.is_ours()
            && self
                .state
                .services
                .get(&target.time)
                .is_none_or(|plan| plan.extra_metadata.contains_key(PLAN_KEY));
        if !is_marked {
            return Listing::all(&config.root, &self.context).await;
        }
        let markers_found = self.context.storage().list_all(&markers).await?;
        let partitions = markers_found
            .iter()
            .filter_map(|marker| Some(marker.location.parent().relative_to(&markers)?.to_owned()));
        Listing::of(&config.root, &partitions.collect(), &self.context).await
    }

    /// Rolls back a pending write or service, or finishes a rollback of it. With `keeps_plan`, a
    /// service stays scheduled. An instant of ours that left nothing goes without a record.
    pub async fn roll_back(&mut self, target: &Instant, keeps_plan: bool) -> Result<Cleanup> {
        let state = self.state.clone();
        let context = self.context.clone();
        let begun = state.rollback_of(&target.time);
        let mut traces =
            Traces::find(&state.config, target, &self.places_of(target).await?, &context).await?;
        let is_traceless = target.is_ours()
            && begun.is_none()
            && traces.is_empty()
            && !metadata_table::has(&state, &target.time, &context).await?;
        if !is_traceless {
            let time = match begun {
                Some((time, _)) => time.to_owned(),
                None => self.new_time().await?,
            };
            let job = Job::new("rollback");
            files::beat(&state.config, &time, &job, &context).await?;
            traces.erase(&state, &time, &context).await?;
            metadata_table::roll_back(self, &target.time, &time, &traces.remaining()).await?;
            // As in Java: a write goes before its rollback completes, and a service after.
            if !state.services.contains_key(&target.time) {
                remove(target, false, &context).await?;
            }
            let end = self.new_time().await?;
            files::put_completed(
                &state.config,
                (&time, &end),
                "rollback",
                traces.metadata(&time)?,
                &context,
            )
            .await?;
            files::tidy(&state.config, &time, &context).await?;
        }
        self.confirm().await?;
        remove(target, keeps_plan, &context).await?;
        files::tidy(&state.config, &target.time, &context).await?;
        self.reload().await.map(|()| traces.cleanup())
    }

    /// Takes back the instant at `time` if `job` still has it, whatever it has come to.
    pub async fn withdraw(&mut self, time: &str, job: &str) -> Result<()> {
        self.reload().await?;
        match self.own(time, job) {
            Some(instant) => {
                let keeps_plan = self.state.stays_scheduled(time);
                self.roll_back(&instant, keeps_plan).await.map(drop)
            }
            None if self.state.timeline.write(time).is_some_and(Instant::is_pending) => Ok(()),
            None => files::tidy(&self.state.config, time, &self.context).await,
        }
    }
}
