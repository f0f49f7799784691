//! Writes row groups into files of the right size, in the right partitions.

mod copy;
mod fan_out;
mod file;
mod rolling;
mod upload;

use std::collections::BTreeMap;
use std::sync::Arc;

use amoro_api::{Location, Properties, Result};
use arrow_array::{ArrayRef, RecordBatch};
use arrow_schema::SchemaRef;
use futures::future::BoxFuture;

pub(crate) use copy::trusted_stats;
pub(crate) use fan_out::FanOut;
pub(crate) use rolling::RollingWriter;

use crate::{ParquetOptions, Scalar};

/// Decides which partition rows belong to, and where that partition's files go.
pub trait Placement: Send + Sync {
    /// One array for each partition field. With none, all rows go to one place.
    fn partition_values(&self, batch: &RecordBatch) -> Result<Vec<ArrayRef>>;

    /// A location that no file has had.
    fn new_file(&self, partition: &[Scalar]) -> Result<Location>;

    /// What must be in storage before any of a new file is.
    fn announce<'a>(&'a self, _file: &'a Location) -> BoxFuture<'a, Result<()>> {
        Box::pin(std::future::ready(Ok(())))
    }

    /// A top-level column of text in which every row gets the name of its file.
    fn name_column(&self) -> Option<usize> {
        None
    }

    /// For a new file that will likely hold this many rows, what its footer is to say of them.
    fn digest(&self, _expected_rows: Option<u64>) -> Option<Box<dyn Digest>> {
        None
    }

    /// Whether a rewrite that leaves no rows still makes a file.
    fn keeps_empty_file(&self) -> bool {
        false
    }
}

/// Sums up one column of a file in its footer.
pub trait Digest: Send {
    /// The top-level column.
    fn column(&self) -> usize;

    /// Takes more of its values.
    fn add(&mut self, values: &ArrayRef) -> Result<()>;

    /// The footer's keys and values.
    fn finish(&mut self) -> Properties;
}

/// The files to write.
#[derive(Clone)]
pub struct Output {
    /// Their columns, with field ids.
    pub schema: SchemaRef,
    /// Their codec and sizes.
    pub options: ParquetOptions,
    /// Their partitions and names.
    pub placement: Arc<dyn Placement>,
}

/// A file that is whole and synced.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct WrittenFile {
    /// As the [`Placement`] gave it.
    pub location: Location,
    /// As the [`Placement`] computed it.
    pub partition: Vec<Scalar>,
    /// Its size.
    pub bytes: u64,
    /// Its rows.
    pub records: u64,
    /// Where each row group starts.
    pub row_group_offsets: Vec<u64>,
    /// For each leaf column, by field id.
    pub columns: BTreeMap<i32, ColumnMetrics>,
}

impl WrittenFile {
    /// A file of whose columns nothing is known.
    pub fn unmeasured(location: Location, bytes: u64, records: u64) -> Self {
        Self {
            location,
            partition: Vec::new(),
            bytes,
            records,
            row_group_offsets: Vec::new(),
            columns: BTreeMap::new(),
        }
    }
}

/// What is true of one leaf column in one file.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct ColumnMetrics {
    /// Its compressed size.
    pub bytes: u64,
    /// Whether it lies inside a list or a map. The counts then include empty ones as nulls.
    pub repeated: bool,
    /// Values, nulls and NaNs included.
    pub values: u64,
    /// Nulls.
    pub nulls: u64,
    /// NaNs, if it holds floats.
    pub nans: Option<u64>,
    /// No value but NaN lies outside these.
    pub bounds: Option<(Scalar, Scalar)>,
}

/// Finishes each writer in turn, also after an error, which it passes on to the later ones.
pub(crate) async fn finish_all<W, F: Future<Output = Result<Vec<WrittenFile>>>>(
    writers: Vec<W>,
    mut so_far: Result<()>,
    finish: fn(W, Result<()>) -> F,
) -> Result<Vec<crate::Written>> {
    let mut written = Vec::new();
    for writer in writers {
        so_far = finish(writer, so_far)
            .await
            .map(|files| written.push(crate::Written { files, work: Default::default() }));
    }
    so_far.map(|()| written)
}
