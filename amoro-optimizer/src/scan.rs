//! Reads live rows as Arrow batches.

use std::collections::VecDeque;
use std::sync::Arc;

use amoro_api::{Context, Result, Rows};
use arrow_array::{RecordBatch, RecordBatchOptions};
use arrow_schema::{Fields, Schema, SchemaRef};
use futures::{Stream, StreamExt, TryStreamExt, stream};
use rayon::prelude::*;

use crate::deletes::Deletes;
use crate::job::{Budget, Job};
use crate::page::Selection;
use crate::read::{Batches, RowGroup, Waves};
use crate::sort::SortedRows;
use crate::{DataFile, Filter, Inputs, Projection, RowOrder};

/// Streams the rows of `groups` that are not deleted and meet `filter`. The groups' projections
/// all have `schema`.
pub fn scan(
    schema: SchemaRef,
    groups: Vec<Inputs>,
    filter: Option<Filter>,
    context: &Context,
) -> Rows {
    let (context, filter) = (context.clone(), filter.map(Arc::new));
    let batches = stream::iter(groups).then(move |inputs| {
        let job = Job::unreserved(Budget::for_reading(&inputs), &context);
        let filter = filter.clone();
        async move {
            let reader = LiveRows::new(&job, &inputs, &Deletes::load(&job, &inputs).await?, filter);
            Ok::<_, amoro_api::Error>(reader.into_stream())
        }
    });
    Rows::new(schema, batches.try_flatten())
}

/// Streams the live rows of `inputs` in `order`, through the disk if need be.
pub fn scan_sorted(inputs: Inputs, order: RowOrder, context: &Context) -> Rows {
    let budget = Budget {
        sort: inputs.bytes().saturating_mul(16).max(16 << 20),
        ..Budget::for_reading(&inputs)
    };
    let (job, schema) = (Job::unreserved(budget, context), inputs.projection.schema.clone());
    let open = async move {
        let rows =
            SortedRows::new(&job, &inputs, &Deletes::load(&job, &inputs).await?, &order).await?;
        let next = async |mut rows: SortedRows| Ok(rows.next().await?.map(|batch| (batch, rows)));
        Ok::<_, amoro_api::Error>(stream::try_unfold(rows, next))
    };
    Rows::new(schema, stream::once(open).try_flatten())
}

/// The first and the last row of a Parquet file, as one batch.
pub async fn first_and_last(
    file: DataFile,
    projection: &Projection,
    context: &Context,
) -> Result<RecordBatch> {
    let job = Job::unreserved(Budget { wave: 1 << 20, ..Budget::default() }, context);
    let groups = Waves::footers(&job, [(0, file)], projection).await?;
    let projection = projection.clone();
    let read = move || {
        let ends = [
            groups.first().map(|group| (group, 0)),
            groups.last().map(|group| (group, group.rows() - 1)),
        ];
        let mut rows = Vec::new();
        for (group, row) in ends.into_iter().flatten() {
            for batch in
                group.batches(&projection, &Selection { rows: row..row + 1, live: None })?
            {
                rows.push(batch?);
            }
        }
        Ok(arrow_select::concat::concat_batches(&projection.schema, &rows)?)
    };
    context.compute(read).await
}

/// Decodes a few row groups at a time, in parallel.
pub(crate) struct LiveRows {
    job: Arc<Job>,
    decoder: Arc<Decoder>,
    waves: Waves,
    cursors: VecDeque<Cursor>,
    ready: VecDeque<RecordBatch>,
    /// The added rows that are yet to come.
    added: std::ops::Range<usize>,
}

struct Decoder {
    deletes: Arc<Deletes>,
    schema: SchemaRef,
    /// The columns of `schema`, and then those that only the filter needs.
    projection: Projection,
    filter: Option<Arc<Filter>>,
}

struct Cursor {
    group: RowGroup,
    batches: Option<Batches>,
}

impl LiveRows {
    pub fn new(
        job: &Arc<Job>,
        inputs: &Inputs,
        deletes: &Arc<Deletes>,
        filter: Option<Arc<Filter>>,
    ) -> Self {
        let schema = inputs.projection.schema.clone();
        let mut fields = schema.fields().to_vec();
        for field in filter.iter().flat_map(|filter| filter.columns()) {
            if !fields.contains(field) {
                fields.push(field.clone());
            }
        }
        let fetched: Fields = fields.iter().chain(&deletes.key_columns()).cloned().collect();
        let projection = inputs.projection.with_schema(Arc::new(Schema::new(fields)));
        Self {
            job: job.clone(),
            waves: Waves::of_columns(
                job,
                inputs.files.iter().cloned().enumerate(),
                &projection,
                Some(fetched),
            ),
            decoder: Arc::new(Decoder { deletes: deletes.clone(), schema, projection, filter }),
            cursors: VecDeque::new(),
            ready: VecDeque::new(),
            added: 0..deletes.added.len(),
        }
    }

    async fn next_added(&mut self) -> Result<Option<RecordBatch>> {
        for at in self.added.by_ref() {
            let decoder = self.decoder.clone();
            let read =
                move || decoder.select(decoder.deletes.added[at].rows(&decoder.projection.schema)?);
            let batch = self.job.context.compute(read).await?;
            if batch.num_rows() > 0 {
                return Ok(Some(batch));
            }
        }
        Ok(None)
    }

    pub fn into_stream(self) -> impl Stream<Item = Result<RecordBatch>> + Send {
        stream::try_unfold(self, async |mut rows: Self| {
            Ok(rows.next().await?.map(|batch| (batch, rows)))
        })
    }

    pub async fn next(&mut self) -> Result<Option<RecordBatch>> {
        loop {
            if let Some(batch) = self.ready.pop_front() {
                return Ok(Some(batch));
            }
            if self.cursors.is_empty() {
                let Some(wave) = self.waves.next().await? else { return self.next_added().await };
                self.cursors.extend(wave.into_iter().map(|group| Cursor { group, batches: None }));
                continue;
            }
            let width =
                self.job.context.threads().min((self.job.budget.wave >> 22) as usize).max(2);
            let active: Vec<_> = self.cursors.drain(..width.min(self.cursors.len())).collect();
            let decoder = self.decoder.clone();
            let advance = move || {
                active
                    .into_par_iter()
                    .map(|cursor| decoder.advance(cursor))
                    .collect::<Result<Vec<_>>>()
            };
            for (batches, unfinished) in self.job.context.compute(advance).await?.into_iter().rev()
            {
                batches.into_iter().rev().for_each(|batch| self.ready.push_front(batch));
                unfinished.into_iter().for_each(|cursor| self.cursors.push_front(cursor));
            }
        }
    }
}

impl Decoder {
    /// Reads a few batches, and hands the cursor back unless its row group has ended.
    fn advance(&self, mut cursor: Cursor) -> Result<(Vec<RecordBatch>, Option<Cursor>)> {
        const BATCHES: usize = 3;
        let batches = match &mut cursor.batches {
            Some(batches) => batches,
            none => none.insert(
                cursor.group.batches(&self.projection, &self.deletes.live_rows(&cursor.group)?)?,
            ),
        };
        let mut read =
            batches.take(BATCHES).map(|batch| self.select(batch?)).collect::<Result<Vec<_>>>()?;
        let unfinished = (read.len() == BATCHES).then_some(cursor);
        read.retain(|batch| batch.num_rows() > 0);
        Ok((read, unfinished))
    }

    fn select(&self, mut batch: RecordBatch) -> Result<RecordBatch> {
        if let Some(filter) = &self.filter {
            batch = arrow_select::filter::filter_record_batch(&batch, &filter.evaluate(&batch)?)?;
        }
        let columns = batch.columns()[..self.schema.fields().len()].to_vec();
        let options = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
        Ok(RecordBatch::try_new_with_options(self.schema.clone(), columns, &options)?)
    }
}
