//! The LogStore: a topic that gets each row before its commit.
//!
//! Replayed up to the cursors that a commit records, the log gives the rows of that commit. One
//! writer has the log at a time. It takes it over with a higher epoch, and first sends what undoes
//! the rows after the last commit.

mod cursors;
mod follow;
mod json;
mod message;
mod retract;
mod session;

use std::sync::Arc;

use amoro_api::{Context, Error, Result, Settings};
use amoro_connectors::topic::{self, Topic};

pub(crate) use cursors::Cursors;
pub(crate) use follow::follow;
pub(crate) use session::Session;

use crate::settings::*;
use crate::state::State;
use crate::table::MixedTable;

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Address {
    kind: String,
    brokers: String,
    topic: String,
}

impl Address {
    /// `None` if the table has no log.
    pub fn of(settings: &Settings) -> Result<Option<Self>> {
        if !settings.flag(&LOG_ENABLED)? {
            return Ok(None);
        }
        let one_of = |property, known: &[&str]| {
            settings.get(property).parse(|text| {
                let found = known.iter().find(|one| one.eq_ignore_ascii_case(text.trim()));
                let only =
                    || Error::unsupported(format!("only {} is supported", known.join(" or ")));
                found.map(ToString::to_string).ok_or_else(only)
            })
        };
        one_of(&LOG_FORMAT, &["json"])?;
        one_of(&LOG_VERSION, &["v1"])?;
        one_of(&LOG_SECURITY, &["PLAINTEXT"])?;
        let required = |property: &amoro_api::Property| match settings.get(property).value.trim() {
            "" => Err(Error::invalid(format!("a table with a log needs {}", property.key()))),
            text if text.contains('@') => {
                Err(Error::unsupported(format!("{} cannot hold a login", property.key())))
            }
            text => Ok(text.to_owned()),
        };
        let kind = one_of(&LOG_TYPE, &["kafka", "pulsar"])?;
        Ok(Some(Self { kind, brokers: required(&LOG_ADDRESS)?, topic: required(&LOG_TOPIC)? }))
    }
}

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
        topic::open(&address.kind, &address.brokers, &address.topic, new_partitions).await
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
