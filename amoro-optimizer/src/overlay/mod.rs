//! Lays keyed changes, which come in no order of keys, over a base file.
//!
//! Only the base's keys are read to learn which of its rows go. The rest of it then takes the
//! path of a file with position deletes, and the changes that won follow it.

mod index;
mod route;
mod stage;

use std::sync::Arc;

use amoro_api::{Context, Error, Progress, Result};
use arrow_array::{BinaryArray, BooleanArray, RecordBatch, StringArray};
use arrow_schema::SchemaRef;
use futures::stream::{self, BoxStream};
use futures::{Stream, TryStreamExt};
use parking_lot::Mutex;
use roaring::RoaringTreemap;

pub use route::{Destination, Holder, KeySource, Routed, route};
pub(crate) use stage::Added;

use crate::deletes::Deletes;
use crate::job::{Budget, Job};
use crate::read::{RowGroup, Waves};
use crate::scan::LiveRows;
use crate::{DataFile, Filter, Inputs, Output, Projection, RowOrder, Written};
use index::Index;
use stage::{Shelf, Stage};

/// The keys of some rows. Of two rows with one key the later wins, unless both have a rank and
/// the earlier one's is greater.
#[derive(Debug, Clone)]
pub struct Keys {
    /// None is null.
    pub keys: StringArray,
    /// Bytes that compare as the ranks do.
    pub ranks: Option<BinaryArray>,
}

/// Upserts and deletes, oldest first.
#[derive(Debug, Clone)]
pub struct Changes {
    /// One for each change.
    pub keys: Keys,
    /// Which of them are deletes.
    pub deletes: BooleanArray,
    /// With the ids of all columns that are read. `None` if all are deletes.
    pub rows: Option<RecordBatch>,
}

/// Finds the keys of a base file's rows.
pub trait Keying: Send + Sync {
    /// The columns that it needs.
    fn columns(&self) -> SchemaRef;

    /// `batch` has those columns.
    fn keys(&self, batch: &RecordBatch) -> Result<Keys>;
}

/// A base file and the changes to it.
pub struct Slice {
    /// `None` if all rows are among the changes.
    pub base: Option<DataFile>,
    /// Oldest first.
    pub changes: BoxStream<'static, Result<Changes>>,
    /// Their size in storage.
    pub change_bytes: u64,
}

/// What changes did to their base.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[non_exhaustive]
pub struct Tally {
    /// All changes.
    pub changes: u64,
    /// Their distinct keys.
    pub keys: u64,
    /// Rows whose key the base did not have.
    pub inserted: u64,
    /// Rows of the base that were replaced.
    pub updated: u64,
    /// Rows of the base that were deleted.
    pub deleted: u64,
}

/// How to merge slices. A change meets every row of the base that has its key.
#[derive(Clone)]
pub struct Overlay {
    projection: Projection,
    keying: Arc<dyn Keying>,
    refusal_of_disorder: Option<String>,
}

impl Overlay {
    /// Reads the columns of `projection`.
    pub fn new(projection: Projection, keying: Arc<dyn Keying>) -> Self {
        Self { projection, keying, refusal_of_disorder: None }
    }

    /// Fails with this message where a key's last change loses to an earlier one.
    #[must_use]
    pub fn refusing_disorder(self, message: String) -> Self {
        Self { refusal_of_disorder: Some(message), ..self }
    }

    fn inputs(&self, slices: &[Slice]) -> (Inputs, Budget) {
        let files = slices.iter().filter_map(|slice| slice.base.clone()).collect();
        let inputs = Inputs { projection: self.projection.clone(), files, deletes: Vec::new() };
        let mut budget = Budget::for_reading(&inputs);
        let sizes = slices.iter().map(|slice| slice.change_bytes);
        budget.keys = sizes.clone().max().unwrap_or(0).min(256 << 20) + (1 << 20);
        budget.fan_out =
            sizes.fold(0, u64::saturating_add).saturating_mul(2).min(256 << 20) + (1 << 20);
        (inputs, budget)
    }

    /// Streams the merged rows that meet `filter`.
    pub fn scan(
        self,
        slice: Slice,
        filter: Option<Arc<Filter>>,
        context: &Context,
    ) -> impl Stream<Item = Result<RecordBatch>> + Send + use<> {
        let slices = vec![slice];
        let (inputs, budget) = self.inputs(&slices);
        let job = Job::unreserved(budget, context);
        let open = async move {
            let (deletes, _) = self.resolve(&job, slices).await?;
            Ok::<_, Error>(LiveRows::new(&job, &inputs, &deletes, filter).into_stream())
        };
        stream::once(open).try_flatten()
    }

    /// As [`rewrite`](crate::rewrite), for the merged rows of `slices`.
    pub async fn rewrite(
        &self,
        slices: Vec<Slice>,
        output: &Output,
        order: Option<&RowOrder>,
        verify: bool,
        context: &Context,
    ) -> Result<(Written, Tally)> {
        let (inputs, reading) = self.inputs(&slices);
        let change_bytes: u64 = slices.iter().map(|slice| slice.change_bytes).sum();
        let size = (inputs.bytes().saturating_add(change_bytes), inputs.records());
        let job =
            Job::reserve(crate::rewrite::budget(reading, size, output, order)?, context).await?;
        let run = async {
            let (deletes, tally) = self.resolve(&job, slices).await?;
            context.report(Progress::Advanced(change_bytes));
            let mut written =
                crate::rewrite::write_live(&job, &inputs, deletes, output, order, verify).await?;
            let work = &mut written.work;
            if work.rows_written + tally.deleted != inputs.records() + tally.inserted {
                let (rows, base) = (work.rows_written, inputs.records());
                return Err(Error::internal(format!("{rows} rows came of {base} and {tally:?}")));
            }
            work.bytes_read += change_bytes;
            work.rows_read = work.rows_written.max(inputs.records() + tally.changes);
            work.rows_deleted = work.rows_read - work.rows_written;
            Ok((written, tally))
        };
        job.settle(run.await).await
    }

    async fn resolve(&self, job: &Arc<Job>, slices: Vec<Slice>) -> Result<(Arc<Deletes>, Tally)> {
        let (shelf, mut tally) = (Shelf::new(job, job.budget.fan_out), Tally::default());
        let (mut positions, mut added) = (Vec::new(), Vec::new());
        for Slice { base, changes, .. } in slices {
            let stage = Stage::fill(job, changes.map_ok(|changes| (changes, None)), &shelf).await?;
            let (gone, mut winners) = (Arc::<Mutex<RoaringTreemap>>::default(), Vec::new());
            tally.changes += stage.count;
            for pass in 0..stage.passes {
                let index = Index::build(job, &stage, pass).await?;
                if let (true, Some(refusal)) = (index.has_disorder, &self.refusal_of_disorder) {
                    return Err(Error::unsupported(refusal));
                }
                if let Some(base) = &base {
                    self.probe(job, base, &index, &gone).await?;
                }
                let settle = move || {
                    index.settle(&mut winners, &mut tally);
                    Ok((winners, tally))
                };
                (winners, tally) = job.context.compute(settle).await?;
            }
            positions.extend(base.map(|_| std::mem::take(&mut *gone.lock())));
            added.extend(job.context.compute(move || Ok(stage.pick(winners))).await?);
        }
        Ok((Arc::new(Deletes::new(job, positions.into_iter(), added)), tally))
    }

    /// Adds the positions of the rows that a change replaces or deletes to `gone`.
    async fn probe(
        &self,
        job: &Arc<Job>,
        base: &DataFile,
        index: &Arc<Index>,
        gone: &Arc<Mutex<RoaringTreemap>>,
    ) -> Result<()> {
        let projection = self.projection.with_schema(self.keying.columns());
        let waves = Waves::narrow(job, [(0, base.clone())], &projection);
        let (keying, index, gone) = (self.keying.clone(), index.clone(), gone.clone());
        let probe = move |group: &RowGroup| {
            let (mut first, mut found) = (group.first_row, RoaringTreemap::new());
            for batch in group.batches(&projection, &group.all_rows())? {
                let keys = keying.keys(&batch?).map_err(|e| e.context(group.location()))?;
                index.meet(&keys, |row, change, is_outranked| {
                    change.note_meeting(!is_outranked);
                    if !is_outranked {
                        found.insert(first + row as u64);
                    }
                });
                first += keys.len() as u64;
            }
            *gone.lock() |= found;
            Ok(())
        };
        waves.for_each(job, probe).await
    }
}

impl Keys {
    fn len(&self) -> usize {
        self.keys.offsets().len() - 1
    }

    fn rank(&self, row: usize) -> Option<&[u8]> {
        use arrow_array::Array;
        self.ranks.as_ref().filter(|ranks| ranks.is_valid(row)).map(|ranks| ranks.value(row))
    }
}
