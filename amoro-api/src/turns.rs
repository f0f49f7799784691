//! A plugin cannot run on the host's threads, so it has as many of its own. The pools take turns,
//! which keeps the threads at work within the budget.

use std::collections::VecDeque;
use std::sync::Arc;

use parking_lot::Mutex;

/// A callback, since a future that nobody polls would keep its turn for ever.
type Start = Box<dyn FnOnce(Turn) + Send>;

#[derive(Default)]
pub(crate) struct Turns(Mutex<State>);

#[derive(Default)]
struct State {
    pool: usize,
    running: usize,
    waiting: VecDeque<(usize, Start)>,
}

/// Leave for one piece of work to use its pool.
pub(crate) struct Turn(Arc<Turns>);

impl Turns {
    /// Starts at once if the threads are idle, or are `pool`'s and no other pool waits.
    pub fn take(self: &Arc<Self>, pool: usize, start: Start) {
        let mut state = self.0.lock();
        if state.running > 0 && (state.pool != pool || !state.waiting.is_empty()) {
            return state.waiting.push_back((pool, start));
        }
        (state.pool, state.running) = (pool, state.running + 1);
        drop(state);
        start(Turn(self.clone()));
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        let mut state = self.0.0.lock();
        state.running -= 1;
        let Some(&(next, _)) = state.waiting.front().filter(|_| state.running == 0) else { return };
        let admitted: VecDeque<_>;
        (admitted, state.waiting) = state.waiting.drain(..).partition(|(pool, _)| *pool == next);
        (state.pool, state.running) = (next, admitted.len());
        drop(state);
        admitted.into_iter().for_each(|(_, start)| start(Turn(self.0.clone())));
    }
}

impl std::fmt::Debug for Turn {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Turn")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pools_never_overlap_and_none_starves() {
        let (turns, (started, running)) = (Arc::<Turns>::default(), std::sync::mpsc::channel());
        for pool in [1, 1, 2, 1, 2, 3] {
            let started = started.clone();
            turns.take(pool, Box::new(move |turn| started.send((pool, turn)).unwrap()));
        }
        for expected in [&[1, 1][..], &[2, 2], &[1], &[3], &[]] {
            let (pools, _turns): (Vec<_>, Vec<_>) = running.try_iter().unzip();
            assert_eq!(pools, expected);
        }
    }
}
