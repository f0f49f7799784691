//! The LogStore: a topic that gets each row before its commit.
//!
//! Replayed up to the cursors that a commit records, the log gives the rows of that commit. One
//! writer has the log at a time. It takes it over with a higher epoch, and first sends what undoes
//! the rows after the last commit.

mod address;
mod cursors;
mod follow;
mod json;
mod message;
mod retract;
mod session;

use std::sync::Arc;

use amoro_api::{Context, Result};
use amoro_connectors::topic::Topic;

pub(crate) use address::Address;
pub(crate) use cursors::Cursors;
pub(crate) use follow::follow;
pub(crate) use session::Session;

use crate::state::State;
use crate::table::MixedTable;

/// What an open table keeps of its log between calls.
#[derive(Default)]
pub(crate) struct Log {
    /// Held for as long as a write lasts, and empty unless the last one ended well.
    session: tokio::sync::Mutex<Option<Arc<Session>>>,
    readers: parking_lot::Mutex<Vec<follow::Reader>>,
    /// In place of a broker's.
    #[cfg(test)]
    pub topic: Option<Arc<dyn Topic>>,
}

/// One write's use of the log, if the table has one.
pub(crate) struct Turn<'a>(Option<(Slot<'a>, Arc<Session>)>);
type Slot<'a> = tokio::sync::MutexGuard<'a, Option<Arc<Session>>>;

impl Log {
    async fn open(
        &self,
        address: &Address,
        new_partitions: Option<usize>,
    ) -> Result<Arc<dyn Topic>> {
        #[cfg(test)]
        if let Some(topic) = &self.topic {
            return Ok(topic.clone());
        }
        address.open(new_partitions).await
    }

    pub async fn turn(
        &self,
        table: &MixedTable,
        state: &State,
        context: &Context,
    ) -> Result<Turn<'_>> {
        let Some(address) = Address::of(&state.settings)? else { return Ok(Turn(None)) };
        let mut slot = self.session.lock().await;
        let session = match slot.take().filter(|session| session.holds(&address, state.written())) {
            Some(session) => session,
            None => Session::start(table, address, context).await?,
        };
        Ok(Turn(Some((slot, session))))
    }
}

impl Turn<'_> {
    pub fn session(&self) -> Option<Arc<Session>> {
        self.0.as_ref().map(|(_, session)| session.clone())
    }

    /// Retracts what was sent and not committed. Returns a note if that has to wait.
    pub async fn end(
        self,
        table: &MixedTable,
        is_committed: bool,
        context: &Context,
    ) -> Option<String> {
        let (mut slot, session) = self.0?;
        if is_committed {
            session.next_epoch();
        }
        if !session.has_sent() {
            *slot = Some(session);
            return None;
        }
        let retract = async {
            // A writer that has taken the log over retracts them itself.
            if session.holds(&session.address, &table.written().load(context).await?) {
                *slot = Some(Session::start(table, session.address.clone(), context).await?);
            }
            Result::<_>::Ok(())
        };
        let error = retract.await.err()?;
        Some(format!(
            "the log may have rows of this write until the next one retracts them: {error}"
        ))
    }
}
