//! Columns by names that were typed in any case.

use amoro_api::internal::did_you_mean;
use amoro_api::{Error, Result};
use datafusion::arrow::datatypes::{DataType, FieldRef, Fields};

use crate::syntax::Term;

fn find<'a>(columns: &'a Fields, name: &str) -> Option<&'a FieldRef> {
    let lower = name.to_lowercase();
    let mut alike = columns.iter().filter(|column| column.name().to_lowercase() == lower);
    let only = alike.next().filter(|_| alike.next().is_none());
    columns.find(name).map(|(_, column)| column).or(only)
}

pub(super) fn column(columns: &Fields, name: &str) -> Result<FieldRef> {
    find(columns, name).cloned().ok_or_else(|| {
        let hint = did_you_mean(name, columns.iter().map(|column| column.name()));
        Error::invalid(format!("the table has no column `{name}`{hint}"))
    })
}

/// A dotted name as the table spells it, as far as the table has it.
pub(super) fn spelled(columns: &Fields, name: &str) -> String {
    if let Some(column) = find(columns, name) {
        return column.name().clone();
    }
    let nested = name.split_once('.').and_then(|(first, rest)| Some((find(columns, first)?, rest)));
    let Some((parent, rest)) = nested else { return name.to_owned() };
    let members = match parent.data_type() {
        DataType::Struct(members) => members.clone(),
        DataType::List(element) => [element.clone()].into(),
        _ => Fields::empty(),
    };
    format!("{}.{}", parent.name(), spelled(&members, rest))
}

pub(super) fn terms(columns: &Fields, terms: &[Term]) -> Vec<String> {
    terms.iter().map(|term| term.text(|name| spelled(columns, name))).collect()
}

pub(super) fn check_distinct(columns: &Fields) -> Result<()> {
    let mut seen = std::collections::HashSet::new();
    match columns.iter().find(|column| !seen.insert(column.name().to_lowercase())) {
        Some(column) => {
            Err(Error::invalid(format!("the column `{}` is given twice", column.name())))
        }
        None => Ok(()),
    }
}
