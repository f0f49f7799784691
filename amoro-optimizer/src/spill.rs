use std::fs::File;
use std::io::{Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use amoro_api::{Context, Error, ErrorKind, Result};
use bytes::Bytes;
use parking_lot::Mutex;

use crate::job::Job;

/// Holds blocks of bytes in memory up to a limit, and the rest in a nameless local file.
pub struct Spill {
    folder: PathBuf,
    job: Option<Arc<Job>>,
    limit: u64,
    in_memory: AtomicU64,
    disk: Mutex<Disk>,
}

#[derive(Default)]
struct Disk {
    file: Option<File>,
    end: u64,
    blocks: usize,
}

/// Bytes that a [`Spill`] holds until this is dropped.
pub struct Block {
    owner: Arc<Spill>,
    place: Place,
}

enum Place {
    Memory(Bytes),
    Disk { offset: u64, length: u64 },
}

impl Spill {
    pub(crate) fn new(job: &Arc<Job>, limit: u64) -> Arc<Self> {
        Arc::new(Self { job: Some(job.clone()), ..Self::empty(&job.context, limit) })
    }

    /// For a table's metadata, which no task counts or reserves memory for.
    pub fn for_metadata(context: &Context) -> Arc<Self> {
        Arc::new(Self::empty(context, context.memory() / 16))
    }

    fn empty(context: &Context, limit: u64) -> Self {
        let folder = context.spill_dir().to_owned();
        Self { folder, job: None, limit, in_memory: AtomicU64::new(0), disk: Mutex::default() }
    }

    /// May block on the disk.
    pub fn keep(self: &Arc<Self>, bytes: Bytes) -> Result<Block> {
        let length = bytes.len() as u64;
        let fits = |held: u64| Some(held + length).filter(|total| *total <= self.limit);
        if self.in_memory.fetch_update(Relaxed, Relaxed, fits).is_ok() {
            return Ok(Block { owner: self.clone(), place: Place::Memory(bytes) });
        }
        let mut disk = self.disk.lock();
        let offset = disk.end;
        self.at(&mut disk, offset, |file| file.write_all(&bytes))?;
        disk.end += length;
        disk.blocks += 1;
        if let Some(job) = &self.job {
            job.count(|work| work.bytes_spilled += length);
        }
        Ok(Block { owner: self.clone(), place: Place::Disk { offset, length } })
    }

    fn at(
        &self,
        disk: &mut Disk,
        offset: u64,
        access: impl FnOnce(&mut File) -> std::io::Result<()>,
    ) -> Result<()> {
        let folder = &self.folder;
        let attempt = || {
            let file = match &mut disk.file {
                Some(file) => file,
                none => none.insert(tempfile::tempfile_in(folder)?),
            };
            file.seek(SeekFrom::Start(offset))?;
            access(file)
        };
        attempt().map_err(|error| {
            let message = format!("the work outgrew the memory budget and cannot spill to {}; give more memory or another folder", folder.display());
            Error::new(ErrorKind::OutOfBudget, message).with_source(error)
        })
    }
}

impl Block {
    pub(crate) fn len(&self) -> u64 {
        match &self.place {
            Place::Memory(bytes) => bytes.len() as u64,
            Place::Disk { length, .. } => *length,
        }
    }

    /// May block on the disk.
    pub(crate) fn read(&self) -> Result<Bytes> {
        self.read_part(0..self.len() as usize)
    }

    /// May block on the disk.
    pub fn read_part(&self, part: Range<usize>) -> Result<Bytes> {
        if part.start > part.end || part.end as u64 > self.len() {
            return Err(Error::internal("a read goes beyond its block"));
        }
        match self.place {
            Place::Memory(ref bytes) => Ok(bytes.slice(part)),
            Place::Disk { offset, .. } => {
                let (offset, mut bytes) = (offset + part.start as u64, vec![0; part.len()]);
                self.owner
                    .at(&mut self.owner.disk.lock(), offset, |file| file.read_exact(&mut bytes))?;
                Ok(bytes.into())
            }
        }
    }

    /// As [`read`](Self::read), for async code.
    pub(crate) async fn fetch(self) -> Result<Bytes> {
        if let Place::Memory(bytes) = &self.place {
            return Ok(bytes.clone());
        }
        let read = tokio::task::spawn_blocking(move || self.read()).await;
        read.map_err(|e| Error::internal("cannot read spilled data").with_source(e))?
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        if let Place::Memory(_) = self.place {
            self.owner.in_memory.fetch_sub(self.len(), Relaxed);
            return;
        }
        let mut disk = self.owner.disk.lock();
        disk.blocks -= 1;
        if disk.blocks == 0 {
            disk.end = 0;
        }
    }
}
