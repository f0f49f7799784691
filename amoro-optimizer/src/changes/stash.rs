//! Rows that are put by for later, and looked up in a table by their keys.

use std::sync::Arc;

use amoro_api::{Context, Result, Rows};
use arrow_array::{BooleanArray, RecordBatch};
use arrow_schema::SchemaRef;
use arrow_select::filter::filter_record_batch;
use foldhash::HashSet;
use futures::{StreamExt, TryStreamExt, stream};
use parking_lot::Mutex;

use crate::batch::{pack_batch, unpack_batch};
use crate::deletes::KeyEncoder;
use crate::job::{Budget, Job};
use crate::spill::{Block, Spill};

/// What a key takes in a set, beyond its bytes.
const KEY_OVERHEAD: u64 = 48;

/// Batches in memory, and beyond a share of the budget on disk. Clones share them.
#[derive(Clone)]
pub struct Stash {
    job: Arc<Job>,
    spill: Arc<Spill>,
    blocks: Arc<Mutex<Vec<Arc<Block>>>>,
}

impl Stash {
    /// With no rows yet.
    pub fn new(context: &Context) -> Self {
        let job = Job::unreserved(
            Budget { keys: 256 << 20, fan_out: 32 << 20, ..Budget::default() },
            context,
        );
        Self { spill: Spill::new(&job, job.budget.fan_out), job, blocks: Arc::default() }
    }

    /// Adds rows.
    pub async fn push(&self, batch: RecordBatch) -> Result<()> {
        if batch.num_rows() > 0 {
            let spill = self.spill.clone();
            let block = self.job.context.compute(move || pack_batch(&batch, &spill)).await?;
            self.blocks.lock().push(Arc::new(block));
        }
        Ok(())
    }

    /// Whether it has no rows.
    pub fn is_empty(&self) -> bool {
        self.blocks.lock().is_empty()
    }

    /// The batches, last first.
    pub fn backwards(&self, schema: SchemaRef) -> Rows {
        let (blocks, context) = (self.blocks.lock().clone(), self.job.context.clone());
        let read = move |block: Arc<Block>| {
            let context = context.clone();
            async move { context.compute(move || unpack_batch(&block)).await }
        };
        Rows::new(schema, stream::iter(blocks.into_iter().rev()).then(read))
    }

    /// The rows of a table whose `key` is that of a row here. `scan` is called again for each lot
    /// of keys that fills the budget, so a row can come once for each.
    pub fn matches(
        &self,
        key: &SchemaRef,
        schema: SchemaRef,
        scan: impl Fn() -> Rows + Send + 'static,
    ) -> Result<Rows> {
        let (encoder, job) = (Arc::new(KeyEncoder::new(key)?), self.job.clone());
        let (loader, context) = (encoder.clone(), job.context.clone());
        let lots = stream::try_unfold(self.blocks.lock().clone(), move |mut blocks| {
            let (encoder, job) = (loader.clone(), job.clone());
            let limit = job.budget.keys;
            let load = move || {
                let (mut keys, mut bytes) = (HashSet::<Box<[u8]>>::default(), 0);
                while let Some(block) = blocks.pop_if(|_| bytes <= limit) {
                    for key in &encoder.encode(&unpack_batch(&block)?)? {
                        bytes += u64::from(keys.insert(key.data().into()))
                            * (key.data().len() as u64 + KEY_OVERHEAD);
                    }
                }
                Ok((!keys.is_empty()).then(|| (Arc::new(keys), blocks)))
            };
            async move { job.context.compute(load).await }
        });
        let search = move |keys: Arc<HashSet<Box<[u8]>>>| {
            let (encoder, context) = (encoder.clone(), context.clone());
            scan().and_then(move |batch| {
                let (encoder, keys, context) = (encoder.clone(), keys.clone(), context.clone());
                let select = move || {
                    let is_wanted = BooleanArray::from_iter(
                        encoder.encode(&batch)?.iter().map(|key| keys.contains(key.data())),
                    );
                    Ok(filter_record_batch(&batch, &is_wanted)?)
                };
                async move { context.compute(select).await }
            })
        };
        Ok(Rows::new(schema, lots.map_ok(search).try_flatten()))
    }
}
