//! Sorts Arrow rows into partitions, so that each gets whole files however the rows arrive.

use std::sync::Arc;

use amoro_api::Result;
use arrow_array::RecordBatch;
use futures::{StreamExt, stream};

use super::{Output, Placement, RollingWriter, WrittenFile};
use crate::batch::{batch_bytes, unpack_batch};
use crate::conform::conform_by_id;
use crate::encode::Piece;
use crate::job::Job;
use crate::layout::Layout;
use crate::partitioner::{LOT_BYTES, Partition, Partitioner};
use crate::spill::Spill;

pub(crate) struct FanOut {
    job: Arc<Job>,
    layout: Arc<Layout>,
    placement: Arc<dyn Placement>,
    pages: Arc<Spill>,
    /// For rows with no partition values, which need not wait for the end.
    direct: RollingWriter,
    direct_rows: Vec<Piece>,
    direct_bytes: u64,
    /// `None` while a worker thread has it.
    partitioner: Option<Partitioner>,
}

impl FanOut {
    /// `shares` is the number of fan-outs that divide the job's budget.
    pub fn new(job: &Arc<Job>, output: &Output, shares: u64) -> Result<Self> {
        let layout = Layout::new(output.schema.clone(), output.options.clone())?;
        let pages = Spill::new(job, job.budget.row_group / shares);
        let limit = job.budget.fan_out / shares / 2;

        Ok(Self {
            direct: RollingWriter::new(job, &layout, &output.placement, Vec::new(), None, &pages),
            direct_rows: Vec::new(),
            direct_bytes: 0,
            partitioner: Some(Partitioner::new(job, limit)),
            job: job.clone(),
            layout,
            placement: output.placement.clone(),
            pages,
        })
    }

    /// `batch` has the output's columns, by id, and those that its partitions come from.
    pub async fn push(&mut self, batch: RecordBatch) -> Result<()> {
        let (placement, schema) = (self.placement.clone(), self.layout.schema().clone());
        let sort = move |partitioner: &mut Partitioner| {
            let values = placement.partition_values(&batch)?;
            let batch = conform_by_id(&batch, &schema)?;
            if values.is_empty() {
                Ok(Some(batch))
            } else {
                partitioner.push(batch, values).map(|()| None)
            }
        };
        if let Some(batch) = self.job.lend(&mut self.partitioner, sort).await? {
            self.direct_bytes += batch_bytes(&batch);
            self.direct_rows.push(Piece::Batch(batch));
        }
        if self.direct_bytes >= LOT_BYTES {
            self.direct_bytes = 0;
            self.direct.write(std::mem::take(&mut self.direct_rows)).await?;
        }
        Ok(())
    }

    /// Writes all partitions if all went well so far.
    pub async fn finish(mut self, so_far: Result<()>) -> Result<Vec<WrittenFile>> {
        let sorted = async {
            so_far?;
            self.direct.write(std::mem::take(&mut self.direct_rows)).await?;
            self.job.lend(&mut self.partitioner, Partitioner::finish).await
        };
        let (partitions, so_far) = match sorted.await {
            Ok(partitions) => (partitions, Ok(())),
            Err(error) => (Vec::new(), Err(error)),
        };
        let mut files = self.direct.finish(so_far).await?;

        let job = &self.job;
        let layout = &self.layout;
        let placement = &self.placement;
        let pages = &self.pages;
        let are_small = partitions.iter().all(|partition| partition.bytes <= LOT_BYTES);
        let write = |partition: Partition| async move {
            let mut writer = RollingWriter::new(
                job,
                layout,
                placement,
                partition.values,
                Some(partition.bytes),
                pages,
            );
            let written = async {
                for lot in partition.lots {
                    let batch = job.context.compute(move || unpack_batch(&lot)).await?;
                    writer.write(vec![Piece::Batch(batch)]).await?;
                }
                Ok(())
            };
            let written = written.await;
            writer.finish(written).await
        };
        // All are awaited, even after a failure: a dropped write could land after the clean-up.
        let results: Vec<_> = stream::iter(partitions)
            .map(write)
            .buffered(if are_small { 4 } else { 1 })
            .collect()
            .await;
        for written in results {
            files.extend(written?);
        }
        Ok(files)
    }
}
