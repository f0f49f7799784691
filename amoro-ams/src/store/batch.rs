use serde::Serialize;

use super::Document;
use crate::Event;

/// An argument of a statement.
#[derive(Debug, Clone)]
pub(crate) enum Argument {
    Number(i64),
    Text(String),
}

impl Argument {
    pub fn json(value: &impl Serialize) -> Self {
        Self::Text(serde_json::json!(value).to_string())
    }
}

impl From<i64> for Argument {
    fn from(number: i64) -> Self {
        Self::Number(number)
    }
}

impl From<u64> for Argument {
    fn from(number: u64) -> Self {
        Self::Number(number.try_into().unwrap_or(i64::MAX))
    }
}

impl From<&str> for Argument {
    fn from(text: &str) -> Self {
        // PostgreSQL's text cannot hold this character.
        Self::Text(text.replace('\0', "\\0"))
    }
}

/// Changes, and the events that tell of them. All are stored or none.
#[derive(Default)]
#[must_use]
pub(crate) struct Batch {
    pub(super) statements: Vec<(&'static str, Vec<Argument>)>,
    pub(super) events: Vec<Event>,
}

impl Batch {
    pub fn new() -> Self {
        Self::default()
    }

    pub fn with(mut self, sql: &'static str, arguments: impl Into<Vec<Argument>>) -> Self {
        self.statements.push((sql, arguments.into()));
        self
    }

    pub fn with_events(mut self, events: impl IntoIterator<Item = Event>) -> Self {
        self.events.extend(events);
        self
    }

    pub fn put<D: Document>(self, name: &str, document: &D) -> Self {
        self.with(
            "INSERT INTO amoro_documents VALUES ($1, $2, $3)
                ON CONFLICT (kind, name) DO UPDATE SET body = excluded.body",
            [D::KIND.into(), name.into(), Argument::json(document)],
        )
    }

    pub fn delete<D: Document>(self, name: &str) -> Self {
        let sql = "DELETE FROM amoro_documents WHERE kind = $1 AND name = $2";
        self.with(sql, [D::KIND.into(), name.into()])
    }
}
