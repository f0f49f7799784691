//! Decides where row groups and files end.

use std::collections::VecDeque;
use std::sync::Arc;

use amoro_api::Result;
use arrow_array::{DictionaryArray, RecordBatch, StringArray, UInt16Array};
use rayon::prelude::*;

use super::copy::{copy_column, is_worth_copying};
use super::file::FileWriter;
use super::{Digest, Placement, WrittenFile};
use crate::Scalar;
use crate::encode::{Chunk, Piece, RowGroupBuilder};
use crate::job::Job;
use crate::layout::Layout;
use crate::page::Selection;
use crate::read::RowGroup;
use crate::spill::Spill;

/// As in Java, however small the row-group size is set.
const MIN_STEP_ROWS: usize = 100;
/// Ordinals of row groups have 16 bits.
const MAX_ROW_GROUPS: usize = i16::MAX as usize;

/// Writes the files of one partition.
pub(crate) struct RollingWriter {
    job: Arc<Job>,
    layout: Arc<Layout>,
    placement: Arc<dyn Placement>,
    partition: Vec<Scalar>,
    pages: Arc<Spill>,
    /// `None` while a worker thread has it.
    builder: Option<RowGroupBuilder>,
    /// Of the rows in the open file and in the builder. `None` also before the first of those.
    digest: Option<Box<dyn Digest>>,
    file: Option<FileWriter>,
    written: Vec<WrittenFile>,
    /// The size of the pieces still to come, if it is known.
    input_left: Option<u64>,
    /// The size of the pieces that were encoded.
    encoded_input: u64,
    /// The size of the finished row groups that were made of them.
    encoded_output: u64,
}

impl RollingWriter {
    pub fn new(
        job: &Arc<Job>,
        layout: &Arc<Layout>,
        placement: &Arc<dyn Placement>,
        partition: Vec<Scalar>,
        input_bytes: Option<u64>,
        pages: &Arc<Spill>,
    ) -> Self {
        let named = placement.name_column();
        let columns = (0..layout.schema().fields().len()).filter(|column| Some(*column) != named);
        Self {
            job: job.clone(),
            layout: layout.clone(),
            placement: placement.clone(),
            partition,
            pages: pages.clone(),
            builder: Some(RowGroupBuilder::new(layout, columns, job.budget.encoders, pages)),
            digest: None,
            file: None,
            written: Vec::new(),
            input_left: input_bytes,
            encoded_input: 0,
            encoded_output: 0,
        }
    }

    pub async fn write(&mut self, pieces: Vec<Piece>) -> Result<()> {
        let mut to_encode = VecDeque::new();
        for piece in pieces {
            match &piece {
                Piece::Stored(group, Selection { live: None, .. })
                    if is_worth_copying(&self.layout, group) =>
                {
                    if self.layout.options().keep_order || self.placement.digest(None).is_some() {
                        while !to_encode.is_empty() {
                            self.encode_some(&mut to_encode).await?;
                        }
                        self.end_row_group().await?;
                    }
                    self.copy(group).await?
                }
                _ if piece.live_rows() == 0 => self.consumed(piece.bytes()),
                _ => to_encode.push_back(piece),
            }
        }
        while !to_encode.is_empty() {
            self.encode_some(&mut to_encode).await?;
        }
        Ok(())
    }

    /// Ends the last file if all went well so far, and else gives up its upload.
    pub async fn finish(mut self, so_far: Result<()>) -> Result<Vec<WrittenFile>> {
        self.input_left = Some(0);
        let mut result = so_far;
        if result.is_ok() {
            result = self.end_row_group().await;
        }
        if result.is_ok() && self.written.is_empty() && self.placement.keeps_empty_file() {
            result = self.open_file().await.map(drop);
        }
        if result.is_ok() {
            result = self.end_file().await;
        }
        if let Some(file) = &mut self.file {
            file.upload.abort().await;
        }
        result.map(|()| self.written)
    }

    /// Takes note of input bytes that will not come as pieces, such as footers.
    pub fn consumed(&mut self, bytes: u64) {
        self.input_left = self.input_left.map(|left| left.saturating_sub(bytes));
    }

    fn file_bytes(&self) -> u64 {
        self.file.as_ref().map_or(0, |file| file.upload.position)
    }

    fn open_bytes(&self) -> u64 {
        self.builder.as_ref().map_or(0, RowGroupBuilder::estimated_bytes)
    }

    /// Output bytes for each input byte.
    fn ratio(&self) -> f64 {
        match self.encoded_input {
            0 => 1.0,
            input => ((self.encoded_output + self.open_bytes()) as f64 / input as f64).max(0.01),
        }
    }

    /// A file may grow a quarter past its size rather than leave a scrap for a file of its own.
    fn rest_fits_file(&self) -> bool {
        let rest =
            self.input_left.map(|left| self.open_bytes() as f64 + left as f64 * self.ratio());
        rest.is_some_and(|rest| {
            self.file_bytes() as f64 + rest <= self.layout.options().file_bytes as f64 * 1.25
        })
    }

    fn row_group_goal(&self) -> u64 {
        let options = self.layout.options();
        let room = if self.rest_fits_file() {
            u64::MAX
        } else {
            options.file_bytes.saturating_sub(self.file_bytes())
        };
        options.row_group_bytes.min(room)
    }

    /// Encodes pieces from the front until the row group is likely full.
    async fn encode_some(&mut self, pieces: &mut VecDeque<Piece>) -> Result<()> {
        let (goal, ratio) = (self.row_group_goal(), self.ratio());
        let room = (goal.saturating_sub(self.open_bytes()) as f64 / ratio) as u64;
        // Until some output shows the ratio, a full step could overshoot by any amount.
        let room = if self.encoded_input == 0 { room / 4 } else { room };
        let (mut step, mut bytes, mut rows) = (Vec::new(), 0, 0);
        while (bytes < room || rows < MIN_STEP_ROWS)
            && let Some(mut piece) = pieces.pop_front()
        {
            let fitting = room.saturating_sub(bytes) as f64 / piece.bytes().max(1) as f64
                * piece.span() as f64;
            let fitting = (fitting.ceil() as usize).max(MIN_STEP_ROWS.saturating_sub(rows)).max(1);
            if fitting < piece.span() {
                let rest;
                (piece, rest) = piece.split(fitting);
                pieces.push_front(rest);
            }
            (bytes, rows) = (bytes + piece.bytes(), rows + piece.span());
            step.push(piece);
        }
        let input_to_fill = (goal as f64 / ratio).min(self.input_left.unwrap_or(u64::MAX) as f64);
        let expected_rows = (input_to_fill * rows as f64 / bytes.max(1) as f64) as usize;
        let (context, mut digest) = (self.job.context.clone(), self.take_digest(rows, bytes));
        let append = move |builder: &mut RowGroupBuilder| {
            let (appended, added) = rayon::join(
                || builder.append(&step, expected_rows, &context),
                || add_to(&mut digest, &step),
            );
            appended.and(added).map(|()| digest)
        };
        self.digest = self.job.lend(&mut self.builder, append).await?;
        self.encoded_input += bytes;
        self.consumed(bytes);
        if self.open_bytes() as f64 >= self.row_group_goal() as f64 * 0.95 {
            self.end_row_group().await?;
        }
        Ok(())
    }

    /// The next rows take this many bytes where they come from.
    fn take_digest(&mut self, rows: usize, bytes: u64) -> Option<Box<dyn Digest>> {
        let to_fill = self.layout.options().file_bytes as f64 / self.ratio();
        let expected = self
            .input_left
            .map(|left| to_fill.min(left as f64) * rows as f64 / bytes.max(1) as f64);
        self.digest.take().or_else(|| self.placement.digest(expected.map(|rows| rows as u64)))
    }

    async fn end_row_group(&mut self) -> Result<()> {
        let rows = self.builder.as_ref().map_or(0, RowGroupBuilder::rows);
        if rows == 0 {
            return Ok(());
        }
        let chunks = self.job.lend(&mut self.builder, RowGroupBuilder::finish).await?;
        self.encoded_output +=
            chunks.iter().map(|chunk| chunk.metadata.compressed_size() as u64).sum::<u64>();
        self.append(rows, chunks).await
    }

    /// Copies the columns that can be, and encodes the others into the same row group.
    async fn copy(&mut self, group: &RowGroup) -> Result<()> {
        let file_bytes = self.layout.options().file_bytes;
        if self.file_bytes() + group.bytes() > file_bytes.saturating_add(file_bytes / 4) {
            self.end_file().await?;
        }
        let (job, layout, pages, source) =
            (self.job.clone(), self.layout.clone(), self.pages.clone(), group.clone());
        let named = self.placement.name_column();
        let mut digest = self.take_digest(group.rows(), group.bytes());
        let assemble = move || {
            let columns = Vec::from_iter(
                (0..layout.schema().fields().len()).filter(|column| Some(*column) != named),
            );
            let copied = columns
                .par_iter()
                .map(|column| Ok((*column, copy_column(&layout, *column, &source)?)));
            let copied = copied.collect::<Result<Vec<_>>>()?;
            let others =
                copied.iter().filter(|(_, chunks)| chunks.is_none()).map(|(column, _)| *column);
            let mut builder = RowGroupBuilder::new(&layout, others, job.budget.encoders, &pages);
            let whole = [Piece::Stored(source.clone(), source.all_rows())];
            builder.append(&whole, source.rows(), &job.context)?;
            add_to(&mut digest, &whole)?;
            let mut encoded = builder.finish()?.into_iter();
            let chunks = copied.into_iter().flat_map(|(column, chunks)| {
                chunks.unwrap_or_else(|| {
                    encoded.by_ref().take(layout.leaves_of(column).len()).collect()
                })
            });
            Ok((chunks.collect(), digest))
        };
        let chunks;
        (chunks, self.digest) = self.job.context.compute(assemble).await?;
        self.consumed(group.bytes());
        self.append(group.rows(), chunks).await
    }

    async fn open_file(&mut self) -> Result<&mut FileWriter> {
        Ok(match &mut self.file {
            Some(file) => file,
            none => {
                let location = self.placement.new_file(&self.partition)?;
                self.placement.announce(&location).await?;
                none.insert(FileWriter::new(&self.job, &self.layout, location))
            }
        })
    }

    /// The chunk of the column that holds the open file's name.
    async fn name_chunk(&mut self, column: usize, rows: usize) -> Result<Vec<Chunk>> {
        const STEP_ROWS: usize = 1 << 14;
        let name = StringArray::from(vec![self.open_file().await?.upload.location.name()]);
        let (job, layout, pages) = (self.job.clone(), self.layout.clone(), self.pages.clone());
        let encode = move || {
            let names = DictionaryArray::new(
                UInt16Array::from_value(0, rows.min(STEP_ROWS)),
                Arc::new(name),
            );
            let names = std::iter::repeat_n(("", Arc::new(names) as _), column + 1);
            let batch = RecordBatch::try_from_iter(names)?;
            let steps = (0..rows)
                .step_by(STEP_ROWS)
                .map(|start| Piece::Batch(batch.slice(0, STEP_ROWS.min(rows - start))));
            let mut builder =
                RowGroupBuilder::new(&layout, [column].into_iter(), job.budget.encoders, &pages);
            builder.append(&steps.collect::<Vec<_>>(), rows, &job.context)?;
            builder.finish()
        };
        self.job.context.compute(encode).await
    }

    async fn append(&mut self, rows: usize, mut chunks: Vec<Chunk>) -> Result<()> {
        if let Some(column) = self.placement.name_column() {
            let at = self.layout.leaves_of(column).start;
            let name = self.name_chunk(column, rows).await?;
            chunks.splice(at..at, name);
        }
        let file_bytes = self.layout.options().file_bytes;
        let file = self.open_file().await?;
        file.append_row_group(rows, chunks).await?;
        let is_full = file.upload.position as f64 >= file_bytes as f64 * 0.9;
        if file.row_groups() == MAX_ROW_GROUPS || (is_full && !self.rest_fits_file()) {
            self.end_file().await?;
        }
        Ok(())
    }

    async fn end_file(&mut self) -> Result<()> {
        if let Some(file) = &mut self.file {
            let digest = match self.digest.take().or_else(|| self.placement.digest(Some(0))) {
                Some(mut digest) => self.job.context.compute(move || Ok(digest.finish())).await?,
                None => Default::default(),
            };
            self.written.push(file.finish(&self.partition, digest).await?);
        }
        self.file = None;
        Ok(())
    }
}

/// May block.
fn add_to(digest: &mut Option<Box<dyn Digest>>, pieces: &[Piece]) -> Result<()> {
    let Some(digest) = digest else { return Ok(()) };
    let column = digest.column();
    pieces.iter().try_for_each(|piece| match piece {
        Piece::Batch(batch) => digest.add(batch.column(column)),
        Piece::Stored(group, selection) => group
            .batches(&group.projection().only(column), selection)?
            .try_for_each(|batch| digest.add(batch?.column(0))),
    })
}
