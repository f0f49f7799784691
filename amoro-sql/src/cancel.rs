//! Stopping a statement whose caller has cancelled it, or left.

use amoro_api::{Context, Error, Result};
use tokio::task::JoinError;

pub(crate) struct CancelOnDrop(pub Context);

impl Drop for CancelOnDrop {
    fn drop(&mut self) {
        self.0.cancel();
    }
}

/// The result of a task, in which a panic is an error.
pub(crate) fn joined<T>(ended: Result<Result<T>, JoinError>) -> Result<T> {
    ended.map_err(|e| Error::internal("the statement stopped on a bug").with_source(e))?
}
