//! Replies, and the protocol's errors.

use amoro_api::{CatalogReply, Error, ErrorKind, TableName};
use serde::Serialize;
use serde_json::json;

pub(super) type Answer<T = CatalogReply> = Result<T, Refusal>;

pub(super) fn ok(body: &impl Serialize) -> Answer {
    let body = serde_json::to_string(body)
        .map_err(|e| Error::internal("cannot write the answer").with_source(e))?;
    Ok(CatalogReply::new(200, body))
}

pub(super) fn done() -> CatalogReply {
    CatalogReply::new(204, "")
}

pub(super) fn changing(
    mut reply: CatalogReply,
    tables: impl IntoIterator<Item = TableName>,
) -> CatalogReply {
    reply.changed.extend(tables);
    reply
}

pub(super) struct Refusal {
    status: u16,
    /// The name of an exception, by which clients tell errors of one status apart.
    exception: &'static str,
    message: String,
    /// A table that may have changed all the same.
    in_doubt: Option<TableName>,
}

impl Refusal {
    pub fn new(status: u16, exception: &'static str, message: impl Into<String>) -> Self {
        Self { status, exception, message: message.into(), in_doubt: None }
    }

    pub fn unsupported(message: impl Into<String>) -> Self {
        Error::unsupported(message).into()
    }

    pub fn no_table(name: &TableName) -> Self {
        Self::new(404, "NoSuchTableException", format!("there is no table `{name}`"))
    }

    pub fn no_namespace(namespace: &[String]) -> Self {
        let message = format!("there is no namespace `{}`", namespace.join("."));
        Self::new(404, "NoSuchNamespaceException", message)
    }

    pub fn table_exists(name: &TableName) -> Self {
        Error::new(ErrorKind::AlreadyExists, format!("the table `{name}` already exists")).into()
    }

    /// On this answer a client keeps the files that it wrote.
    pub fn unknown(name: &TableName, message: impl Into<String>) -> Self {
        let refusal = Self::new(500, "CommitStateUnknownException", message);
        Self { in_doubt: Some(name.clone()), ..refusal }
    }
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        let (status, exception) = match error.kind() {
            ErrorKind::InvalidInput => (400, "BadRequestException"),
            ErrorKind::Denied => (403, "ForbiddenException"),
            ErrorKind::Unsupported => (406, "UnsupportedOperationException"),
            ErrorKind::AlreadyExists => (409, "AlreadyExistsException"),
            ErrorKind::Conflict => (409, "CommitFailedException"),
            // A file that is missing must not pass for a table that is.
            _ => (500, "InternalServerError"),
        };
        Self::new(status, exception, error.to_string())
    }
}

impl From<Refusal> for CatalogReply {
    fn from(Refusal { status, exception, message, in_doubt }: Refusal) -> Self {
        let body = json!({"error": {"message": message, "type": exception, "code": status}});
        changing(Self::new(status, body.to_string()), in_doubt)
    }
}
