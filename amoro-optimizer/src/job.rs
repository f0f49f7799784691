use std::sync::Arc;

use amoro_api::{Context, Error, Location, Reservation, Result, Work};
use parking_lot::Mutex;

use crate::{DeleteKind, Inputs, ParquetOptions};

/// One call of the pipeline: its share of memory, what it moved, and the files that it began.
pub(crate) struct Job {
    pub context: Context,
    pub budget: Budget,
    work: Mutex<Work>,
    created: Mutex<Vec<Location>>,
    _reservation: Option<Reservation>,
}

/// Bytes of memory for each part of the pipeline.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Budget {
    /// Input being decoded, and as much again being fetched.
    pub wave: u64,
    /// The keys of equality deletes.
    pub keys: u64,
    /// Open pages and dictionaries.
    pub encoders: u64,
    /// The compressed pages of the row group being built.
    pub row_group: u64,
    /// Rows waiting for their partition's turn.
    pub fan_out: u64,
    /// Rows that are being sorted.
    pub sort: u64,
    /// Parts on their way to storage.
    pub upload: u64,
}

/// The allocator holds on to freed memory for a while, so a job plans on less than it reserves.
const SLACK: f64 = 1.2;

impl Budget {
    pub fn for_reading(inputs: &Inputs) -> Self {
        let equality = inputs
            .deletes
            .iter()
            .filter(|file| matches!(file.kind, DeleteKind::Equality(_) | DeleteKind::Ordered(..)));
        let keys = equality.map(|file| {
            file.records.saturating_mul(48).saturating_add(file.bytes.saturating_mul(4))
        });
        let keys = keys.fold(0u64, u64::saturating_add);
        let all = inputs
            .files
            .iter()
            .map(|file| file.bytes)
            .chain(inputs.deletes.iter().map(|file| file.bytes));
        let wave = all.fold(0u64, u64::saturating_add).clamp(1 << 20, 32 << 20);
        Self { wave, keys: if keys == 0 { 0 } else { keys.max(1 << 20) }, ..Self::default() }
    }

    /// Adds room to write about `bytes` into `leaves` columns.
    pub fn and_writing(self, bytes: u64, leaves: usize, options: &ParquetOptions) -> Self {
        let largest_row_group = options.row_group_bytes.min(options.file_bytes.saturating_mul(2));
        Self {
            encoders: (leaves as u64 * (2 << 20)).min(bytes.saturating_mul(64)).max(4 << 20),
            row_group: largest_row_group
                .saturating_add(largest_row_group / 8)
                .min(bytes.saturating_mul(2))
                .max(4 << 20),
            upload: bytes.min(25 << 20),
            ..self
        }
    }

    fn total(&self) -> u64 {
        let parts = [
            self.wave,
            self.wave,
            self.keys,
            self.encoders,
            self.row_group,
            self.fan_out,
            self.sort,
            self.upload,
        ];
        let total = parts.into_iter().fold(0u64, u64::saturating_add);
        (total as f64 * SLACK) as u64
    }

    /// Shrinks the parts to fit `bytes`. What no longer fits its part will spill.
    fn within(mut self, bytes: u64) -> Self {
        if self.total() <= bytes {
            return self;
        }
        // Spilled keys cost far more than spilled pages, but must not starve the other parts.
        let keys = std::mem::take(&mut self.keys).min(bytes * 5 / 8);
        let mut left = bytes as f64 - keys as f64 * SLACK;
        // A sort can use any amount, so it gets what the others leave, and at least half.
        let wanted = std::mem::take(&mut self.sort) as f64 * SLACK;
        let sort = wanted.min((left - self.total() as f64).max(left / 2.0));
        left -= sort;
        let share = (left / self.total() as f64).min(1.0);
        let scale = |part: u64| (part as f64 * share) as u64;
        Self {
            wave: scale(self.wave),
            keys,
            encoders: scale(self.encoders),
            row_group: scale(self.row_group),
            fan_out: scale(self.fan_out),
            sort: (sort / SLACK) as u64,
            upload: scale(self.upload),
        }
    }
}

impl Job {
    /// Waits for its share of the context's memory.
    pub async fn reserve(wanted: Budget, context: &Context) -> Result<Arc<Self>> {
        let reservation = context.reserve_memory(wanted.total()).await?;
        Ok(Self::new(wanted.within(reservation.bytes()), Some(reservation), context))
    }

    /// Keeps within half of the context's memory without reserving it. This is for work that its
    /// caller can pause, which would hold up all other work for as long.
    pub fn unreserved(wanted: Budget, context: &Context) -> Arc<Self> {
        Self::new(wanted.within(context.memory() / 2), None, context)
    }

    fn new(budget: Budget, reservation: Option<Reservation>, context: &Context) -> Arc<Self> {
        let context = context.clone();
        Arc::new(Self {
            context,
            budget,
            work: Mutex::default(),
            created: Mutex::default(),
            _reservation: reservation,
        })
    }

    pub fn count(&self, update: impl FnOnce(&mut Work)) {
        update(&mut self.work.lock());
    }

    pub fn work(&self) -> Work {
        *self.work.lock()
    }

    /// Runs `work` on a worker thread, on what `slot` holds. After an error the slot stays empty.
    pub async fn lend<S: Send + 'static, T: Send + 'static>(
        &self,
        slot: &mut Option<S>,
        work: impl FnOnce(&mut S) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let mut lent =
            slot.take().ok_or_else(|| Error::internal("a writer was used after it failed"))?;
        let work = move || work(&mut lent).map(|result| (lent, result));
        let (returned, result) = self.context.compute(work).await?;
        *slot = Some(returned);
        Ok(result)
    }

    pub fn will_create(&self, location: &Location) {
        self.created.lock().push(location.clone());
    }

    /// Passes `result` on, after removing the job's files if it is an error.
    pub async fn settle<T>(&self, result: Result<T>) -> Result<T> {
        if result.is_err() {
            let created = std::mem::take(&mut *self.created.lock());
            self.context.storage().discard(&created).await;
        }
        result
    }
}
