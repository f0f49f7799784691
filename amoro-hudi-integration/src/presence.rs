//! Tells that a job of ours has ended without waiting for its lease or its heartbeat to run out.
//!
//! A process with jobs holds an advisory lock on a file in the machine's temporary folder. Such a
//! file without its lock was left by a process that was killed.

use std::collections::BTreeSet;
use std::fs::File;
use std::path::PathBuf;
use std::sync::{Arc, LazyLock};

use amoro_api::Location;
use parking_lot::Mutex;
use uuid::Uuid;

const PREFIX: &str = "amoro-";

static PROCESS: LazyLock<Uuid> = LazyLock::new(Uuid::new_v4);
/// The marks of this process's jobs, and its locked file.
static JOBS: Mutex<(BTreeSet<String>, Option<File>)> = Mutex::new((BTreeSet::new(), None));

/// A job that lasts until this is dropped.
pub(crate) struct Presence {
    /// For its lock or its heartbeat.
    pub mark: String,
}

fn sign_of(process: Uuid) -> PathBuf {
    std::env::temp_dir().join(format!("{PREFIX}{process}.running"))
}

impl Presence {
    pub fn new() -> Self {
        let mark = format!("{PREFIX}{}-{:016x}", *PROCESS, fastrand::u64(..));
        let (marks, sign) = &mut *JOBS.lock();
        if marks.is_empty() {
            *sign = File::create_new(sign_of(*PROCESS)).ok().filter(|file| file.try_lock().is_ok());
            if sign.is_none() {
                // With no sign, others go by the time.
                let _ = std::fs::remove_file(sign_of(*PROCESS));
            }
        }
        marks.insert(mark.clone());
        Self { mark }
    }
}

impl Drop for Presence {
    fn drop(&mut self) {
        let (marks, sign) = &mut *JOBS.lock();
        marks.remove(&self.mark);
        if marks.is_empty() {
            let _ = std::fs::remove_file(sign_of(*PROCESS));
            *sign = None;
        }
    }
}

pub(crate) fn is_mark(text: &str) -> bool {
    text.starts_with(PREFIX)
}

/// Whether the job that wrote `mark` into `file` is certainly over.
pub(crate) fn has_ended(mark: &str, file: &Location) -> bool {
    match mark.strip_prefix(PREFIX).and_then(|rest| Uuid::try_parse(rest.rsplit_once('-')?.0).ok())
    {
        Some(process) if process == *PROCESS => !JOBS.lock().0.contains(mark),
        // A killed process's last request to an object store may still be under way.
        Some(process) if file.local_path().is_some() => {
            File::open(sign_of(process)).is_ok_and(|sign| sign.try_lock_shared().is_ok())
        }
        _ => false,
    }
}

/// What a heartbeat of ours names.
pub(crate) struct Job {
    /// Another process may go on with the job under this id.
    pub id: String,
    pub presence: Presence,
}

impl Job {
    pub fn new(id: impl ToString) -> Arc<Self> {
        Arc::new(Self { id: id.to_string(), presence: Presence::new() })
    }

    /// Leaves the job to run out by the time, since a request of it may yet land.
    pub fn linger(self: Arc<Self>) {
        std::mem::forget(self);
    }
}
