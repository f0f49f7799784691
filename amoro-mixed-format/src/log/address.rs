//! Which topic is a table's log, by its settings.

use std::sync::Arc;

use amoro_api::{Error, Property, Result, Settings};
use amoro_connectors::topic::{self, Topic};

use crate::settings::{
    LOG_ADDRESS, LOG_ENABLED, LOG_FORMAT, LOG_SECURITY, LOG_TOPIC, LOG_TYPE, LOG_VERSION,
};

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Address {
    kind: String,
    brokers: String,
    pub(super) topic: String,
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
        let required = |property: &Property| match settings.get(property).value.trim() {
            "" => Err(Error::invalid(format!("a table with a log needs {}", property.key()))),
            text if text.contains('@') => {
                Err(Error::unsupported(format!("{} cannot hold a login", property.key())))
            }
            text => Ok(text.to_owned()),
        };
        let kind = one_of(&LOG_TYPE, &["kafka", "pulsar"])?;
        Ok(Some(Self { kind, brokers: required(&LOG_ADDRESS)?, topic: required(&LOG_TOPIC)? }))
    }

    pub(super) async fn open(&self, new_partitions: Option<usize>) -> Result<Arc<dyn Topic>> {
        topic::open(&self.kind, &self.brokers, &self.topic, new_partitions).await
    }
}
