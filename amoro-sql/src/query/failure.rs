//! Errors on their way into DataFusion and out of it.

use std::sync::Arc;

use amoro_api::internal::did_you_mean;
use amoro_api::{Error, ErrorKind};
use datafusion::common::{Column, SchemaError};
use datafusion::error::DataFusionError;
use tokio::task::JoinError;

const COLUMNS_NAMED: usize = 12;

pub(super) fn to_engine(error: Error) -> DataFusionError {
    DataFusionError::External(Box::new(error))
}

pub(super) fn from_engine(error: DataFusionError) -> Error {
    let causes =
        || std::iter::successors(Some(&error as &dyn std::error::Error), |cause| cause.source());
    if let Some(panic) =
        causes().find(|cause| cause.is::<JoinError>() || cause.is::<Arc<JoinError>>())
    {
        return Error::internal(format!("the query stopped on a bug: {panic}"));
    }
    if let Some(ours) = causes().find_map(|cause| cause.downcast_ref::<Error>()) {
        return Error::new(ours.kind(), ours.to_string()).with_retryable(ours.is_retryable());
    }
    let root = error.find_root();
    let message = root.message().lines().map(str::trim).collect::<Vec<_>>().join(" ");
    match root {
        DataFusionError::SchemaError(cause, _) => match cause.as_ref() {
            SchemaError::FieldNotFound { field, valid_fields } => no_column(field, valid_fields),
            _ => Error::invalid(message),
        },
        DataFusionError::NotImplemented(_) => Error::unsupported(message),
        DataFusionError::ResourcesExhausted(_) => Error::new(
            ErrorKind::OutOfBudget,
            "the query needs more memory or room to spill; raise the budget, or narrow the query",
        )
        .with_source(message),
        DataFusionError::IoError(_) => {
            Error::new(ErrorKind::Storage, "cannot spill").with_source(message)
        }
        DataFusionError::Internal(cause) => Error::internal(format!("DataFusion failed: {cause}")),
        _ => Error::invalid(message),
    }
}

fn no_column(typed: &Column, known: &[Column]) -> Error {
    let spell = |column: &Column| match (&typed.relation, &column.relation) {
        (Some(_), Some(table)) => format!("{}.{}", table.table(), column.name),
        _ => column.name.clone(),
    };
    let mut names: Vec<_> = known.iter().map(spell).collect();
    let mut hint = did_you_mean(&spell(typed), &names);
    if names.len() > COLUMNS_NAMED {
        names.splice(COLUMNS_NAMED.., ["…".into()]);
    }
    if hint.is_empty() && !names.is_empty() {
        hint = format!(" (known: {})", names.join(", "));
    }
    Error::invalid(format!("there is no column `{}`{hint}", typed.flat_name()))
}
