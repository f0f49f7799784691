//! Expiry and orphan removal. Each commit proves again that what it deletes is unreachable.

use std::collections::BTreeSet;
use std::time::Duration;

use amoro_api::{
    Action, Change, Commit, Context, Error, ExpireSnapshots, Moment, Optimize, Plan, RemoveOrphans,
    Result, Schedule, Skipped, Table, TaskSummary,
};

use super::{Version, VersionedTable};
use crate::OPTIMIZING_ENABLED;
use crate::sweep::{
    self, EXPIRY_ENABLED, Garbage, KEEP_COUNT, KEEP_DURATION, OrphanRules, Reachable, Territory,
};

const USUAL_RETENTION: Duration = Duration::from_secs(5 * 24 * 3600);

/// The stored versions, parted into those that are to expire and the others.
#[derive(Default)]
struct Parting {
    going: Vec<u64>,
    /// The files of those.
    freed: Reachable,
    /// The files of the others.
    kept: Reachable,
    latest: Option<u64>,
}

impl VersionedTable {
    pub(super) fn called_for(&self) -> Result<Schedule> {
        let (settings, mut schedule) = (&self.settings, Schedule::default());
        let expires = match settings.is_set(&EXPIRY_ENABLED) {
            true => settings.flag(&EXPIRY_ENABLED)?,
            false => settings.is_set(&KEEP_DURATION) || settings.is_set(&KEEP_COUNT),
        };
        if settings.flag(&OPTIMIZING_ENABLED)? {
            schedule.actions.push(Optimize::new().with_when_due(true).into());
        }
        let expiry = expires.then(|| Action::from(ExpireSnapshots::new()));
        let orphans = OrphanRules::are_scheduled(settings)?.then(|| RemoveOrphans::new().into());
        for action in expiry.into_iter().chain(orphans) {
            match settings.check_may_delete() {
                Ok(()) => schedule.actions.push(action),
                Err(reason) => schedule.skipped.push(Skipped::new(action.name(), reason)),
            }
        }
        Ok(schedule)
    }

    async fn part(&self, expiring: &BTreeSet<u64>, context: &Context) -> Result<Parting> {
        let add = |parting: &mut Parting, number, version: Version| {
            let files = version.files.iter().map(|file| Ok((self.locate(file)?, Some(file.bytes))));
            let files = files.collect::<Result<Vec<_>>>()?;
            if expiring.contains(&number) {
                parting.going.push(number);
                parting.freed.extend(files);
            } else {
                parting.kept.extend(files);
            }
            parting.latest = Some(number);
            Ok(())
        };
        let parting = self.walk(context, add).await?;
        match parting.latest.filter(|latest| expiring.contains(latest)) {
            Some(latest) => Err(Error::invalid(format!(
                "snapshot {latest} is the current one, and cannot expire"
            ))),
            None => Ok(parting),
        }
    }

    pub(super) async fn reachable(&self, context: &Context) -> Result<Reachable> {
        Ok(self.part(&BTreeSet::new(), context).await?.kept)
    }

    pub(super) async fn plan_expiry(
        &self,
        options: &ExpireSnapshots,
        plan: &mut Plan,
        context: &Context,
    ) -> Result<()> {
        let count = options.retain_last.unwrap_or(self.settings.count(&KEEP_COUNT)?);
        if count == 0 {
            return Err(Error::invalid("at least one snapshot must be retained"));
        }
        let before_ms = match (options.older_than, options.retain_last) {
            (Some(moment), _) => moment.timestamp_ms(),
            (None, Some(_)) => i64::MAX,
            _ if !options.snapshots.is_empty() => i64::MIN,
            _ if self.settings.is_set(&KEEP_DURATION) => {
                Moment::from(self.settings.minutes(&KEEP_DURATION)?).timestamp_ms()
            }
            _ => Moment::from(USUAL_RETENTION).timestamp_ms(),
        };
        let snapshots = self.snapshots(context).await?;
        if let Some(id) =
            options.snapshots.iter().find(|id| snapshots.iter().all(|known| known.id != **id))
        {
            return Err(Error::not_found(format!("the table has no snapshot `{id}`")));
        }
        let old =
            snapshots.iter().rev().skip(count as usize).filter(|old| old.timestamp_ms < before_ms);
        let ids = old.map(|snapshot| &snapshot.id).chain(&options.snapshots);
        let expiring: BTreeSet<u64> = ids.filter_map(|id| id.parse().ok()).collect();
        let Parting { going, freed, kept, .. } = self.part(&expiring, context).await?;
        if !options.keep_files {
            self.settings.check_may_delete()?;
            plan.expected = sweep::count(&freed.without(&kept));
        }
        plan.expected.cleanup.snapshots_expired = going.len() as u64;
        let mut summary = TaskSummary::new(plan.action.name());
        summary.targets = going.iter().map(u64::to_string).collect();
        if going.is_empty() { Ok(()) } else { plan.add_task(summary, &going) }
    }

    pub(super) async fn expire(
        &self,
        expiring: &BTreeSet<u64>,
        keep_files: bool,
        context: &Context,
    ) -> Result<Commit> {
        if !keep_files {
            self.settings.check_may_delete()?;
        }
        let Parting { going, freed, kept, .. } = self.part(expiring, context).await?;
        if going.is_empty() {
            return Ok(Commit::Unneeded);
        }
        for number in &going {
            if let Err(error) = self.log.remove(*number, context).await {
                return Ok(Commit::Unknown(format!(
                    "some snapshots may have expired, and no file was deleted: {error}"
                )));
            }
        }
        let mut change = match keep_files {
            true => Change::default(),
            false => sweep::delete(freed.without(&kept), context).await,
        };
        change.cleanup.snapshots_expired = going.len() as u64;
        Ok(Commit::Committed(change))
    }

    pub(super) async fn plan_orphans(
        &self,
        options: &RemoveOrphans,
        plan: &mut Plan,
        context: &Context,
    ) -> Result<()> {
        let (rules, home) = (OrphanRules::new(options, &self.settings)?, self.data_folder());
        self.settings.check_may_delete()?;
        let listing = Territory { folders: vec![home.clone()], home }.list(context).await?;
        let (mut orphans, notes) = listing.orphans(&self.reachable(context).await?, &rules, &[])?;
        orphans.retain(|file| file.location.parent() == self.data_folder());
        if plan.base_snapshot.is_none() && !orphans.is_empty() {
            return Err(Error::corrupt(
                "the table has data files and no version, so its log may be lost; nothing was deleted",
            ));
        }
        (plan.notes, plan.expected) = (notes, sweep::count(&orphans));
        let mut summary = TaskSummary::new(plan.action.name());
        summary.targets = orphans.iter().map(|file| file.location.to_string()).collect();
        if orphans.is_empty() { Ok(()) } else { plan.add_task(summary, &orphans) }
    }

    pub(super) async fn remove_orphans(
        &self,
        mut orphans: Vec<Garbage>,
        context: &Context,
    ) -> Result<Commit> {
        self.settings.check_may_delete()?;
        Territory { home: self.data_folder(), folders: Vec::new() }.check_holds(&orphans)?;
        self.reachable(context).await?.spare(&mut orphans);
        if orphans.is_empty() {
            return Ok(Commit::Unneeded);
        }
        Ok(Commit::Committed(sweep::delete(orphans, context).await))
    }
}
