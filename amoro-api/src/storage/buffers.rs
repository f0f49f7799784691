//! Buffers for local reads.
//!
//! A large one gets pages of its own. The allocator would keep a freed one for each blocking thread
//! that ever read, and so outgrow the memory budget. Fresh pages cost the kernel more than the read
//! does, so they are used again for as long as some are in use.

use std::fs::File;
use std::io::{self, Read};
use std::sync::{Arc, Weak};

use bytes::Bytes;
use memmap2::{MmapMut, MmapOptions};
use parking_lot::Mutex;

const OWN_PAGES_FROM: usize = 256 << 10;
/// About one wave of a rewrite.
const MAX_SPARE_BYTES: usize = 32 << 20;

type Spare = Mutex<Vec<MmapMut>>;

/// The spare pages go back to the system with the last buffer.
#[derive(Debug, Default)]
pub(super) struct Buffers(Mutex<Weak<Spare>>);

struct Buffer {
    /// `None` only while it is dropped.
    pages: Option<MmapMut>,
    length: usize,
    spare: Arc<Spare>,
}

impl Buffers {
    pub fn read_next(&self, mut file: File, length: usize) -> io::Result<Bytes> {
        if length < OWN_PAGES_FROM {
            let mut bytes = Vec::with_capacity(length);
            file.take(length as u64).read_to_end(&mut bytes)?;
            return Ok(bytes.into());
        }
        let spare = {
            let mut shared = self.0.lock();
            let spare = shared.upgrade().unwrap_or_default();
            *shared = Arc::downgrade(&spare);
            spare
        };
        // Eight sizes to a doubling, so that files of about one size share buffers.
        let size = length.next_multiple_of(1 << (length.ilog2() - 3));
        let reused = {
            let mut spare = spare.lock();
            spare.iter().rposition(|pages| pages.len() == size).map(|at| spare.remove(at))
        };
        let mut pages =
            reused.map_or_else(|| MmapOptions::new().len(size).populate().map_anon(), Ok)?;
        file.read_exact(&mut pages[..length])?;
        Ok(Bytes::from_owner(Buffer { pages: Some(pages), length, spare }))
    }
}

impl AsRef<[u8]> for Buffer {
    fn as_ref(&self) -> &[u8] {
        self.pages.as_ref().map_or(&[], |pages| &pages[..self.length])
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        let mut spare = self.spare.lock();
        spare.extend(self.pages.take_if(|pages| pages.len() <= MAX_SPARE_BYTES));
        while spare.iter().map(|pages| pages.len()).sum::<usize>() > MAX_SPARE_BYTES {
            spare.remove(0);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    #[test]
    fn pages_are_used_again_while_some_are_in_use_and_show_only_the_new_bytes() {
        let buffers = Buffers::default();
        let read = |byte: u8, length| {
            let mut file = tempfile::NamedTempFile::new().unwrap();
            file.write_all(&vec![byte; length]).unwrap();
            let bytes = buffers.read_next(file.reopen().unwrap(), length).unwrap();
            assert!(bytes == vec![byte; length]);
            bytes
        };
        let (held, place) = (read(1, 300_000), read(2, 300_100).as_ptr());
        assert_eq!(read(3, 300_000).as_ptr(), place);
        drop(held);
        assert!(buffers.0.lock().upgrade().is_none());
    }
}
