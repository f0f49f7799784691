//! Merges the small manifests of each store, as Iceberg does.

use amoro_api::{Commit, Context, Plan, Result};

use super::{Payload, add_task};
use crate::commits::Series;
use crate::table::MixedTable;

pub(super) async fn plan(plan: &mut Plan, table: &MixedTable, context: &Context) -> Result<()> {
    let (mut plans, mut targets) = (Vec::new(), Vec::new());
    for store in table.stores() {
        let own = store.table().plan(&plan.action, context).await?;
        plan.expected.cleanup += own.expected.cleanup.clone();
        targets.extend(own.tasks.iter().flat_map(|task| task.summary.targets.clone()));
        plans.push(own);
    }
    if targets.is_empty() {
        Ok(())
    } else {
        add_task(plan, targets, Payload::RewriteManifests(plans))
    }
}

pub(super) async fn commit(
    table: &MixedTable,
    plans: &[Plan],
    context: &Context,
) -> Result<Commit> {
    let mut series = Series::default();
    for (store, plan) in table.stores().zip(plans) {
        let commit = async {
            let mut outputs = Vec::new();
            for task in &plan.tasks {
                outputs.push(store.table().execute(task, context).await?);
            }
            store.table().commit(plan, &outputs, context).await
        };
        if !series.add(commit.await) {
            break;
        }
    }
    series.end()
}
