//! A plan may be committed in parts, so each snapshot's summary names the tasks that it holds.

use amoro_api::{Error, Plan, Properties, Result, Task};

use crate::commit::PLAN_KEY;

/// Runs of ids, such as `0-3,7-7`.
const TASKS_KEY: &str = "amoro.task-ids";

pub(super) fn summary_of(plan: &Plan, mut ids: Vec<usize>) -> Properties {
    ids.sort_unstable();
    let runs = ids.chunk_by(|a, b| a + 1 == *b);
    let runs: Vec<_> = runs.map(|run| format!("{}-{}", run[0], run[run.len() - 1])).collect();
    [(PLAN_KEY.into(), plan.id.clone()), (TASKS_KEY.into(), runs.join(","))].into()
}

/// In another order, a committed task would pass for one that is not.
pub(super) fn check_order(plan: &Plan) -> Result<()> {
    match plan.tasks.is_sorted_by(|a, b| a.id < b.id) {
        true => Ok(()),
        false => Err(Error::invalid("the plan's tasks are out of order; sort them by their ids")),
    }
}

/// The tasks of `plan` that the snapshot with this summary committed. A caller may have taken
/// tasks out of the plan, so an id is no position.
pub(super) fn tasks_in<'a>(summary: &Properties, plan: &'a Plan) -> impl Iterator<Item = &'a Task> {
    let runs = summary.get(TASKS_KEY).filter(|_| summary.get(PLAN_KEY) == Some(&plan.id));
    let tasks = |run: &str| {
        let (first, last) = run.split_once('-')?;
        let (first, last): (usize, usize) = (first.parse().ok()?, last.parse().ok()?);
        let start = plan.tasks.partition_point(|task| task.id < first);
        Some(plan.tasks[start..].iter().take_while(move |task| task.id <= last))
    };
    runs.into_iter().flat_map(|runs| runs.split(',')).filter_map(tasks).flatten()
}

#[cfg(test)]
mod tests {
    use amoro_api::{Optimize, TaskSummary};

    use super::*;

    #[test]
    fn fuzz_task_ids() {
        let mut plan = Plan::new("table", None, Optimize::new().into());
        (0..9).for_each(|_| plan.add_task(TaskSummary::default(), &()).unwrap());
        let mut summary = summary_of(&plan, vec![8, 0, 2, 1, 5]);
        assert_eq!(summary[TASKS_KEY], "0-2,5-5,8-8");
        plan.tasks.remove(1);
        assert!(tasks_in(&summary, &plan).map(|task| task.id).eq([0, 2, 5, 8]));
        let mut shuffled = plan.clone();
        shuffled.tasks.swap(0, 1);
        assert!(check_order(&plan).is_ok() && check_order(&shuffled).is_err());
        amoro_fuzz::fuzz_text(&["0-2,5-5,8-8"], |runs| {
            summary.insert(TASKS_KEY.into(), runs.into());
            tasks_in(&summary, &plan).last().ok_or(())
        });
    }
}
