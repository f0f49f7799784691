//! Chooses the jobs that start next.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use amoro_api::Result;

use super::{Active, Job, Queue, Running, StoredJob};
use crate::groups::SchedulingPolicy;
use crate::leader::Leader;
use crate::time;

/// For the jobs that rest after being interrupted.
const LONGEST_SLEEP: Duration = Duration::from_secs(1);

pub(crate) async fn dispatch(leader: &Arc<Leader>) -> Result<()> {
    loop {
        let mut queue = leader.jobs.queue.lock().await;
        for id in choose(leader, &queue) {
            Running::start(leader, &mut queue, id).await?;
        }
        drop(queue);
        let _elapsed = tokio::time::timeout(LONGEST_SLEEP, leader.jobs.changed.notified()).await;
    }
}

/// A group runs as many jobs as it has threads. A table's maintenance runs one job at a time, in
/// the order of asking. Ingestions are in no group, since they may never end.
fn choose(leader: &Leader, queue: &Queue) -> Vec<u64> {
    let (now, mut running) = (time::now(), BTreeMap::<_, usize>::new());
    let (mut waiting, mut taken_tables) = (BTreeMap::<_, Vec<&StoredJob>>::new(), HashSet::new());
    let (started, pending): (Vec<_>, Vec<_>) =
        queue.active.values().partition(|active| active.context.is_some());
    for Active { stored, context } in started.into_iter().chain(pending) {
        let group = stored.job.group.as_deref();
        let is_next = group.is_none() || taken_tables.insert(stored.job.spec.table());
        if context.is_some() {
            *running.entry(group).or_default() += 1;
        } else if is_next && stored.not_before_ms <= now {
            waiting.entry(group).or_default().push(stored);
        }
    }
    let mut chosen = Vec::new();
    for (name, mut jobs) in waiting {
        let group = name.map(|name| leader.groups.get(name));
        let places = match &group {
            Some(Ok((group, _))) if group.stopped => 0,
            Some(Ok((group, _))) => group.threads,
            // With its group gone, a job fails as soon as it starts.
            Some(Err(_)) => usize::MAX,
            None => leader.config.max_ingestions,
        };
        let free = places.saturating_sub(running.get(&name).copied().unwrap_or(0));
        if let (Some(Ok((group, threads))), 1..) = (group, free) {
            jobs.sort_by_cached_key(|StoredJob { job, quota, .. }| {
                let standing = match group.scheduling_policy {
                    SchedulingPolicy::Quota => {
                        (threads.occupation(job.spec.table(), *quota) * 1e12) as i64
                    }
                    SchedulingPolicy::Balanced => last_optimized_ms(leader, job),
                };
                (Reverse(job.priority), standing)
            });
        }
        chosen.extend(jobs.iter().take(free).map(|stored| stored.job.id));
    }
    chosen
}

fn last_optimized_ms(leader: &Leader, job: &Job) -> i64 {
    leader.index.record(job.spec.table()).map_or(0, |record| record.optimized_ms)
}
