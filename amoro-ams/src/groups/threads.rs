//! Shares a group's threads among tables.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::sync::oneshot;

/// A table's occupation counts the tasks that ended within this time.
const WINDOW: Duration = Duration::from_secs(3600);

/// Each runs one task at a time.
#[derive(Default)]
pub(crate) struct Threads(Mutex<State>);

#[derive(Default)]
struct State {
    total: usize,
    busy: HashMap<String, usize>,
    waiting: VecDeque<Waiter>,
    /// When each task ended, its table and the time that it took, oldest first.
    ended: VecDeque<(Instant, String, Duration)>,
    spent: HashMap<String, Duration>,
}

struct Waiter {
    table: String,
    quota: f64,
    turn: oneshot::Sender<Turn>,
}

/// A thread, given back when dropped.
pub(crate) struct Turn {
    threads: Arc<Threads>,
    table: String,
    start: Instant,
}

impl State {
    fn limit(&self, quota: f64) -> usize {
        (if quota <= 1.0 { (quota * self.total as f64).ceil() } else { quota } as usize).max(1)
    }

    /// The quota is soft: a thread that no table within its own can use goes to one beyond it.
    fn next(&mut self) -> Option<Waiter> {
        self.waiting.retain(|waiter| !waiter.turn.is_closed());
        if self.busy.values().sum::<usize>() >= self.total {
            return None;
        }
        let is_within = |waiter: &Waiter| {
            self.busy.get(&waiter.table).is_none_or(|busy| *busy < self.limit(waiter.quota))
        };
        let waiter = self.waiting.remove(self.waiting.iter().position(is_within).unwrap_or(0))?;
        *self.busy.entry(waiter.table.clone()).or_default() += 1;
        Some(waiter)
    }

    fn forget_old_tasks(&mut self) {
        while let Some((_, table, took)) =
            self.ended.pop_front_if(|(end, ..)| end.elapsed() > WINDOW)
        {
            match self.spent.get_mut(&table) {
                Some(spent) if *spent > took => *spent -= took,
                _ => drop(self.spent.remove(&table)),
            }
        }
    }
}

impl Threads {
    pub fn resize(self: &Arc<Self>, total: usize) {
        self.0.lock().total = total;
        self.hand_out();
    }

    pub async fn take(self: &Arc<Self>, table: &str, quota: f64) -> Option<Turn> {
        let (turn, granted) = oneshot::channel();
        self.0.lock().waiting.push_back(Waiter { table: table.into(), quota, turn });
        self.hand_out();
        granted.await.ok()
    }

    /// The table's task time in the last hour, as a share of what its quota allows.
    pub fn occupation(&self, table: &str, quota: f64) -> f64 {
        let mut state = self.0.lock();
        state.forget_old_tasks();
        let spent = state.spent.get(table).copied().unwrap_or_default();
        spent.div_duration_f64(WINDOW) / state.limit(quota) as f64
    }

    /// The tasks that run, and those that wait.
    pub fn tasks(&self) -> (usize, usize) {
        let state = self.0.lock();
        (state.busy.values().sum(), state.waiting.len())
    }

    fn hand_out(self: &Arc<Self>) {
        // Not under the lock: a turn that nobody waits for any more is dropped, and comes back here.
        while let Some(Waiter { table, turn, .. }) = { self.0.lock().next() } {
            drop(turn.send(Turn { threads: self.clone(), table, start: Instant::now() }));
        }
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        let mut state = self.threads.0.lock();
        let took = self.start.elapsed();
        match state.busy.get_mut(&self.table) {
            Some(busy) if *busy > 1 => *busy -= 1,
            _ => drop(state.busy.remove(&self.table)),
        }
        state.forget_old_tasks();
        *state.spent.entry(self.table.clone()).or_default() += took;
        state.ended.push_back((Instant::now(), self.table.clone(), took));
        drop(state);
        self.threads.hand_out();
    }
}

#[cfg(test)]
mod tests {
    use futures::{FutureExt, poll};

    use super::*;

    #[tokio::test]
    async fn a_table_exceeds_its_quota_only_while_no_other_waits() {
        let threads = Arc::new(Threads::default());
        threads.resize(2);
        let first = threads.take("big", 0.5).await;
        let second = threads.take("big", 0.5).await;
        let mut third = threads.take("big", 0.5).boxed();
        let mut other = threads.take("b", 0.5).boxed();
        assert!(poll!(&mut third).is_pending() && poll!(&mut other).is_pending());
        drop(first);
        let other = other.now_or_never().expect("the later task is within its quota");
        assert!(poll!(&mut third).is_pending());
        drop((second, other));
        assert!(third.now_or_never().is_some());
        assert_eq!(threads.tasks(), (0, 0));
        assert!(threads.occupation("big", 0.5) > threads.occupation("big", 2.0));
        assert_eq!(threads.occupation("idle", 0.5), 0.0);
    }
}
