//! Cuts all runs at one key after another, and combines what lies between two cuts.

use std::sync::Arc;

use amoro_api::{Context, Result, Rows};
use arrow_array::{RecordBatch, UInt32Array};
use arrow_select::concat::concat_batches;
use arrow_select::take::take_record_batch;
use futures::future::try_join_all;
use futures::{StreamExt, TryStreamExt, stream};
use rayon::prelude::*;

use super::source::{Chunk, MergeKeys, Source};
use super::steps::{Runs, Span};
use super::{Combine, KeyGroups, Merge};
use crate::batch::batch_bytes;
use crate::job::Job;
use crate::read::Waves;
use crate::spill::Spill;

/// One thread sorts and combines about this many rows at a time, which fit its cache.
const SLICE_ROWS: usize = 1 << 15;
const SAMPLE_EVERY: usize = 512;

pub(super) struct Windows {
    context: Context,
    keys: Arc<MergeKeys>,
    combine: Arc<dyn Combine>,
    sources: Vec<Source>,
    /// The records that were combined so far.
    pub taken: u64,
}

impl Windows {
    fn new(job: &Job, merge: &Merge, keys: Arc<MergeKeys>, sources: Vec<Source>) -> Self {
        Self {
            context: job.context.clone(),
            keys,
            combine: merge.combine.clone(),
            sources,
            taken: 0,
        }
    }

    /// Runs for which the budget has no reader are decoded first, into the spill.
    pub async fn of_runs(
        job: &Arc<Job>,
        merge: &Merge,
        runs: &Runs,
        mut spans: Vec<Span>,
    ) -> Result<Self> {
        spans.sort_by_key(Span::place);
        let by_run: Vec<_> = spans.chunk_by(|a, b| a.run == b.run).collect();
        let memory = |spans: &[Span]| spans.iter().map(|span| span.memory).max().unwrap_or(0);
        let fits = by_run.iter().map(|spans| memory(spans)).fold(0, u64::saturating_add)
            <= job.budget.sort;
        let mut room = if fits { u64::MAX } else { job.budget.sort * 3 / 4 };
        let block_bytes =
            (job.budget.sort / 32 / by_run.len().max(1) as u64).clamp(8 << 10, 256 << 10);
        let (spill, mut opening) = (Spill::new(job, job.budget.sort / 16), Vec::new());
        for spans in &by_run {
            let left = room.checked_sub(memory(spans));
            room = left.unwrap_or(room);
            let staging =
                (left.is_none() && by_run.len() > 1).then(|| (block_bytes, spill.clone()));
            opening.push(open(job, runs, spans, staging));
        }
        // The other readers take their memory only once the merge starts.
        let at_once = (job.budget.sort / 2 / memory(&spans).max(1)) as usize;
        let at_once = at_once.clamp(1, 2 * job.context.threads());
        let sources = stream::iter(opening).buffered(at_once).try_collect().await?;
        let keys = match runs.inputs.first() {
            Some(run) => MergeKeys::new(&merge.key, &run.projection.schema)?,
            None => MergeKeys::new(&[], &arrow_schema::Schema::empty())?,
        };
        Ok(Self::new(job, merge, Arc::new(keys), sources))
    }

    /// Sorts rows into runs.
    pub async fn of_rows(job: &Arc<Job>, merge: &Merge, mut rows: Rows) -> Result<Self> {
        let (schema, spill) = (rows.schema().clone(), Spill::new(job, job.budget.sort / 4));
        let (keys, mut sources) = (Arc::new(MergeKeys::new(&merge.key, &schema)?), Vec::new());
        let mut next = rows.try_next().await?;
        while next.is_some() {
            let (mut lot, mut bytes) = (Vec::new(), 0);
            while let Some(batch) = next.take_if(|_| bytes <= job.budget.sort / 5) {
                bytes += batch_bytes(&batch) + 32 * batch.num_rows() as u64;
                lot.push(batch);
                next = rows.try_next().await?;
            }
            let keys = keys.clone();
            let schema = schema.clone();
            let spill = spill.clone();
            let mut source = Source::new(sources.len(), None);
            let sort = move || {
                let all = concat_batches(&schema, &std::mem::take(&mut lot))?;
                let (keys, mut order) = (keys.of(&all)?, Vec::from_iter(0..all.num_rows() as u32));
                order.par_sort_by_key(|row| keys.value(*row as usize));
                source
                    .stage(&take_record_batch(&all, &UInt32Array::from(order))?, 64 << 10, &spill)
                    .map(|()| source)
            };
            sources.push(job.context.compute(sort).await?);
        }
        Ok(Self::new(job, merge, keys, sources))
    }

    /// For each of the next stretches of keys, a batch for each output.
    pub async fn next(&mut self) -> Result<Option<Vec<Vec<RecordBatch>>>> {
        self.sources.retain(|source| source.has_more() || !source.chunks.is_empty());
        if self.sources.is_empty() {
            return Ok(None);
        }
        try_join_all(self.sources.iter_mut().filter(|source| source.is_short()).map(Source::fetch))
            .await?;
        let mut sources = std::mem::take(&mut self.sources);
        let keys = self.keys.clone();
        let combine = self.combine.clone();
        let advance = move || {
            sources.par_iter_mut().try_for_each(|source| source.refill(&keys))?;
            let window = cut(&mut sources);
            let rows: usize = window.iter().map(Chunk::len).sum();
            let made = slices(window, rows)
                .into_par_iter()
                .with_max_len(1)
                .map(|slice| combine.combine(KeyGroups::new(&slice)?));
            Ok((made.collect::<Result<_>>()?, rows, sources))
        };
        let (made, rows);
        (made, rows, self.sources) = self.context.compute(advance).await?;
        self.taken += rows as u64;
        Ok(Some(made))
    }
}

/// With `staging`, the whole run is decoded into blocks of that size in that spill.
async fn open(
    job: &Arc<Job>,
    runs: &Runs,
    spans: &[Span],
    staging: Option<(u64, Arc<Spill>)>,
) -> Result<Source> {
    let run = spans[0].run;
    let projection = &runs.inputs[run].projection;
    let parts = runs.in_sequence(spans).into_iter().map(|(_, at, file)| (at, file));
    let waves = Waves::narrow(job, parts, projection);
    let mut source = Source::new(run, Some((waves, runs.deletes[run].clone())));
    while let Some((block_bytes, spill)) = staging.clone()
        && source.fetch().await?
    {
        let stage = move || source.stage_fetched(block_bytes, &spill).map(|()| source);
        source = job.context.compute(stage).await?;
    }
    Ok(source)
}

/// Takes the rows whose keys no run can still bring.
fn cut(sources: &mut [Source]) -> Vec<Chunk> {
    let open = sources.iter().filter(|source| source.has_more());
    let frontier = open
        .map(|source| source.chunks.back().map_or(&[][..], Chunk::last))
        .min()
        .map(<[u8]>::to_vec);
    let mut window = Vec::new();
    for source in sources {
        for chunk in std::mem::take(&mut source.chunks) {
            let [below, rest] = match &frontier {
                Some(frontier) => chunk.split(frontier),
                None => [Some(chunk), None],
            };
            window.extend(below);
            source.chunks.extend(rest);
        }
    }
    window
}

/// Parts a window by key. Each part keeps the order of the runs.
fn slices(window: Vec<Chunk>, rows: usize) -> Vec<Vec<Chunk>> {
    let keys = window
        .iter()
        .flat_map(|chunk| (0..chunk.len()).step_by(SAMPLE_EVERY).map(|row| chunk.keys.value(row)));
    let mut sample: Vec<_> = keys.collect();
    sample.sort_unstable();
    let count = rows.div_ceil(SLICE_ROWS);
    let pivots: Vec<_> =
        (1..count).map(|part| sample[part * sample.len() / count].to_vec()).collect();
    let mut slices = vec![Vec::new(); count];
    for chunk in window {
        let mut rest = Some(chunk);
        while let Some(chunk) = rest.take() {
            let (at, below);
            at = pivots.partition_point(|pivot| &pivot[..] <= chunk.first());
            [below, rest] =
                pivots.get(at).map_or([Some(chunk.clone()), None], |pivot| chunk.split(pivot));
            slices[at].extend(below);
        }
    }
    slices.retain(|slice| !slice.is_empty());
    slices
}
