//! Finds, from the footers, the row groups that need no merge and the memory that the others take.

use std::sync::Arc;

use amoro_api::Result;
use arrow_schema::Schema;
use parquet::basic::PageType;

use crate::deletes::Deletes;
use crate::fields::field_id;
use crate::job::Job;
use crate::layout::leaves_of;
use crate::read::{RowGroup, Waves};
use crate::{DataFile, FileFormat, Inputs, Scalar};

const FOOTERS_AT_ONCE: usize = 16;
const USUAL_PAGE: u64 = 1 << 20;

pub(super) struct Runs {
    pub inputs: Vec<Inputs>,
    pub deletes: Vec<Arc<Deletes>>,
    spans: Vec<Span>,
}

/// A row group, or all of a file that is not Parquet.
#[derive(Clone)]
pub(super) struct Span {
    pub run: usize,
    file: usize,
    row_groups: std::ops::Range<usize>,
    /// Of the first column of the key.
    bounds: Option<(Scalar, Scalar)>,
    /// The ids of the file's columns.
    columns: Arc<[i32]>,
    /// The memory that reading it takes.
    pub memory: u64,
}

pub(super) struct Step {
    /// Whether its spans overlap nothing, and go to the output as they are.
    pub passes: bool,
    pub spans: Vec<Span>,
}

impl Runs {
    pub async fn survey(job: &Arc<Job>, inputs: Vec<Inputs>, key: &[usize]) -> Result<Self> {
        let (mut spans, mut deletes, mut parquet) = (Vec::new(), Vec::new(), Vec::new());
        for (run, inputs) in inputs.iter().enumerate() {
            deletes.push(Deletes::load(job, inputs).await?);
            for (file, source) in inputs.files.iter().enumerate() {
                if source.format == FileFormat::Parquet {
                    parquet.push((run, file));
                } else {
                    let memory = source.bytes.saturating_mul(32).min(16 << 20);
                    spans.push(Span {
                        run,
                        file,
                        row_groups: 0..usize::MAX,
                        bounds: None,
                        columns: Arc::new([]),
                        memory,
                    });
                }
            }
        }
        for lot in parquet.chunks(FOOTERS_AT_ONCE) {
            let files = lot.iter().map(|(run, file)| inputs[*run].files[*file].clone()).enumerate();
            for group in
                Waves::footers(job, files.collect::<Vec<_>>(), &inputs[0].projection).await?
            {
                let (run, file) = lot[group.file_index()];
                let columns =
                    group.stored_fields()?.iter().filter_map(|field| field_id(field)).collect();
                let row_groups = group.index()..group.index() + 1;
                let memory = memory_of(&group, job.budget.wave);
                spans.push(Span {
                    run,
                    file,
                    row_groups,
                    bounds: key
                        .first()
                        .and_then(|at| group.bounds_of(group.projection().schema.field(*at))),
                    columns,
                    memory,
                });
            }
        }
        Ok(Self { inputs, deletes, spans })
    }

    pub fn all(&self) -> Vec<Span> {
        self.spans.clone()
    }

    /// The share of the files' size that this many rows have.
    pub fn bytes_of(&self, rows: u64) -> u64 {
        let all = self.inputs.iter().flat_map(|run| &run.files);
        let (bytes, records) =
            all.fold((0, 0), |(bytes, records), file| (bytes + file.bytes, records + file.records));
        (bytes as f64 * rows as f64 / records.max(1) as f64) as u64
    }

    /// In key order.
    pub fn steps(&self, output: &Schema, may_pass: &dyn Fn(&DataFile) -> bool) -> Vec<Step> {
        let (mut spans, mut steps) = (self.all(), Vec::<Step>::new());
        if spans.iter().any(|span| span.bounds.is_none()) {
            return vec![Step { passes: false, spans }];
        }
        spans.sort_by(|a, b| a.bounds.cmp(&b.bounds));
        let is_complete = |span: &Span| {
            output.fields().iter().all(|field| {
                field.is_nullable() || field_id(field).is_some_and(|id| span.columns.contains(&id))
            })
        };
        let (mut highest, mut lowers) = (None, spans.iter().skip(1).flat_map(|span| &span.bounds));
        for span in &spans {
            let (run, Some((lower, upper))) = (&self.inputs[span.run], &span.bounds) else {
                continue;
            };
            let next = lowers.next();
            let is_alone = highest < Some(lower) && next.is_none_or(|(next, _)| upper < next);
            highest = highest.max(Some(upper));
            let passes = is_alone
                && run.deletes.is_empty()
                && may_pass(&run.files[span.file])
                && is_complete(span);
            match steps.last_mut().filter(|last| last.passes == passes) {
                Some(last) => last.spans.push(span.clone()),
                None => steps.push(Step { passes, spans: vec![span.clone()] }),
            }
        }
        steps
    }

    /// The run, the place in it, and the part of a file, for each stretch of `spans` within one file.
    pub fn in_sequence(&self, spans: &[Span]) -> Vec<(usize, usize, DataFile)> {
        let follows = |a: &Span, b: &Span| {
            (a.run, a.file, a.row_groups.end) == (b.run, b.file, b.row_groups.start)
        };
        let part = |spans: &[Span]| {
            let (run, file, last) = (spans[0].run, spans[0].file, &spans[spans.len() - 1]);
            let row_groups = spans[0].row_groups.start..last.row_groups.end;
            (run, file, DataFile { row_groups, ..self.inputs[run].files[file].clone() })
        };
        spans.chunk_by(follows).map(part).collect()
    }
}

impl Span {
    pub fn place(&self) -> (usize, usize, usize) {
        (self.run, self.file, self.row_groups.start)
    }
}

/// For each column a dictionary, a page and a few batches; and the bytes that are fetched ahead.
fn memory_of(group: &RowGroup, wave: u64) -> u64 {
    let (metadata, rows) = (group.metadata(), group.rows() as u64);
    let roots = group.projection().schema.fields().iter().filter_map(|field| group.root_of(field));
    let column = |leaf| {
        let chunk = metadata.column(leaf);
        let raw = chunk.uncompressed_size().max(1) as u64;
        let stored = chunk.compressed_size().max(1) as u64;
        let dictionary = chunk
            .dictionary_page_offset()
            .map_or(0, |at| (chunk.data_page_offset() - at).max(0) as u64);
        let counts = chunk.page_encoding_stats().into_iter().flatten();
        let pages: u64 = counts
            .filter(|pages| pages.page_type != PageType::DICTIONARY_PAGE)
            .map(|pages| pages.count as u64)
            .sum();
        let page = raw.checked_div(pages).unwrap_or(raw.min(USUAL_PAGE));
        let batches = (raw / rows).max(8).saturating_mul(rows.min(3 * 8192)).min(6 << 20);
        (dictionary.saturating_mul(raw) / stored).min(raw) + 2 * page + 2 * batches
    };
    let decoding = roots
        .flat_map(|root| leaves_of(metadata.schema_descr(), root))
        .map(column)
        .fold(0, u64::saturating_add);
    decoding.saturating_add(group.source().bytes.min(2 * wave))
}
