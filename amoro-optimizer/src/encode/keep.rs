//! Decides which input pages are as good as the ones that we would make of their values.

use amoro_api::Result;

use crate::ParquetOptions;
use crate::page::Plain;
use crate::page::codec::Codec;
use crate::page::stored::Stored;

/// One page in this many is compressed again, to learn what the table's level makes of them.
const SAMPLE_EVERY: usize = 32;
/// How much larger than ours a page may be.
const TOLERANCE: f64 = 1.04;
const FRAME_BYTES: usize = 32;
/// A page of this many rows is worth its header, whatever the table allows.
const ENOUGH_ROWS: usize = 5000;

pub(super) struct Keeper {
    codec: Codec,
    page_rows: usize,
    page_bytes: usize,
    judged: usize,
    /// Compressed over raw size, of the last sample.
    ratio: f64,
}

impl Keeper {
    /// `None` if the options let nothing stay as it is.
    pub fn new(options: &ParquetOptions) -> Option<Self> {
        options.copy_from_bytes.map(|_| Self {
            codec: options.codec,
            page_rows: options.page_rows.max(1) as usize,
            page_bytes: options.page_bytes.min(options.codec.page_limit() / 4) as usize,
            judged: 0,
            ratio: 0.0,
        })
    }

    pub fn is_tiny(&self, rows: usize, bytes: usize) -> bool {
        rows < ENOUGH_ROWS.min(self.page_rows / 4) && bytes < self.page_bytes / 8
    }

    /// Whether a page has the table's codec, about its size, and is compressed as well as its level would.
    pub fn accepts(&mut self, rows: usize, stored: &Stored<'_>, values: Plain<'_>) -> Result<bool> {
        let is_huge = rows > self.page_rows.saturating_add(self.page_rows / 4)
            || stored.raw_bytes > 4 * self.page_bytes;
        if is_huge || self.is_tiny(rows, stored.raw_bytes) || stored.codec != self.codec.recorded()
        {
            return Ok(false);
        }
        // No file says at which level it was written.
        if self.judged.is_multiple_of(SAMPLE_EVERY) {
            let mut sample = Vec::new();
            self.codec.compress(values.data, &mut sample)?;
            self.ratio = sample.len() as f64 / values.data.len() as f64;
        }
        self.judged += 1;
        let levels = stored.raw_bytes.saturating_sub(values.data.len());
        let ours = (values.data.len() as f64 * self.ratio * TOLERANCE) as usize;
        Ok(stored.body.len() <= ours.saturating_add(levels + FRAME_BYTES))
    }
}
