//! The three steps of a compaction.

use std::time::Duration;

use amoro_api::{
    Change, Commit, Context, Error, Moment, Optimize, OptimizeMode, Plan, Result, Task, TaskOutput,
    TaskSummary,
};
use serde::{Deserialize, Serialize};

use super::{ListedFile, Version, VersionedTable};
use crate::sweep::{self, Garbage};
use crate::{Candidate, ColumnOrder, Filter, PartitionFiles};

pub(super) const REWRITE: &str = "rewrite";

#[derive(Serialize, Deserialize)]
struct Rewrite {
    table: String,
    files: Vec<ListedFile>,
    order: Option<ColumnOrder>,
    file_bytes: u64,
    verify: bool,
}

pub(super) fn survey(files: &[ListedFile]) -> PartitionFiles {
    let now = Moment::NOW.timestamp_ms();
    let candidate = |file: &ListedFile| Candidate {
        bytes: file.bytes,
        records: file.records,
        age: Duration::from_millis(now.saturating_sub(file.written_ms).max(0) as u64),
        ..Candidate::default()
    };
    PartitionFiles { files: files.iter().map(candidate).collect(), ..PartitionFiles::default() }
}

impl VersionedTable {
    pub(super) fn plan_optimize(
        &self,
        options: &Optimize,
        latest: &Version,
        plan: &mut Plan,
    ) -> Result<()> {
        // A version has no statistics, so any file may match.
        for condition in options.filter.iter().chain(&self.policy.filter) {
            Filter::parse(condition, &self.schema)?;
        }
        let order = ColumnOrder::new(options.order.as_ref(), &self.schema)?;
        let files = survey(&latest.files);
        let usual =
            if options.when_due { self.policy.due_mode(&files) } else { Some(OptimizeMode::Major) };
        let groups = match (usual, &order, options.mode) {
            (None, ..) => Vec::new(),
            (_, Some(order), None | Some(OptimizeMode::Full)) => {
                let in_order = order.holds_for(latest.files.iter().map(|file| file.name.as_str()));
                self.policy.select_whole(&files, in_order)
            }
            (Some(usual), _, mode) => self.policy.select(&files, mode.unwrap_or(usual)),
        };
        plan.allow_partial_commit = self.policy.allow_partial_commit;
        plan.task_retries = self.policy.task_retries;
        for group in groups {
            let files: Vec<_> = group.files.iter().map(|at| latest.files[*at].clone()).collect();
            let mut summary = TaskSummary::new(REWRITE);
            summary.data_files = files.len() as u64;
            summary.data_bytes = files.iter().map(|file| file.bytes).sum();
            plan.mode = plan.mode.max(Some(group.mode));
            plan.expected.files_removed += summary.data_files;
            let table = self.identity.clone();
            let order = order.clone();
            let file_bytes = self.policy.target_bytes;
            plan.add_task(
                summary,
                &Rewrite { table, files, order, file_bytes, verify: options.verify },
            )?;
        }
        Ok(())
    }

    pub(super) async fn rewrite(&self, task: &Task, context: &Context) -> Result<TaskOutput> {
        let Rewrite { table, files, order, file_bytes, verify } = task.payload()?;
        self.check_identity(&table)?;
        let attempt = uuid::Uuid::new_v4().to_string();
        let output = self.output(
            order.as_ref().map_or(attempt.clone(), |order| order.mark(&attempt)),
            file_bytes,
        );
        let inputs = self.inputs(&files, self.schema.clone())?;
        let order = order.map(|order| order.rows());
        let written = crate::rewrite(inputs, &output, order.as_ref(), verify, context).await?;
        TaskOutput::new(
            task,
            written.work,
            &Vec::from_iter(written.files.iter().map(ListedFile::of)),
        )
    }

    pub(super) async fn replace(
        &self,
        plan: &Plan,
        outputs: &[TaskOutput],
        context: &Context,
    ) -> Result<Commit> {
        let (mut removed, mut added) = (Vec::new(), Vec::<ListedFile>::new());
        for output in outputs {
            removed.extend(plan.task_of(output)?.payload::<Rewrite>()?.files);
            added.extend(output.payload::<Vec<_>>()?);
        }
        let locations = added.iter().map(|file| self.locate(file).map(Garbage::from));
        if sweep::measure(locations.collect::<Result<_>>()?, context).await?.len() < added.len() {
            return Err(Error::not_found("a file that the compaction wrote is gone; run again"));
        }
        let commit = self.swap("replace", &removed, &added, None, context).await?;
        if let (Commit::Conflict(_), Some(sample)) = (&commit, added.first()) {
            // The other compaction may be this one, committed before.
            let find = |first: &mut Change, number: u64, version: Version| {
                if version.files.contains(sample) {
                    first.snapshot.get_or_insert(number.to_string());
                }
                Ok(())
            };
            if let done @ Change { snapshot: Some(_), .. } = self.walk(context, find).await? {
                return Ok(Commit::Committed(done));
            }
        }
        Ok(commit)
    }
}
