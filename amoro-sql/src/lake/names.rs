//! Which catalog and which namespace a name is in.

use std::fmt;

use amoro_api::internal::{did_you_mean, unless_missing};
use amoro_api::{Error, Result, TableName};

use super::Lake;
use crate::syntax::{Name, Part};

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Namespace {
    pub catalog: String,
    pub levels: Vec<String>,
}

impl fmt::Display for Namespace {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.catalog)?;
        self.levels.iter().try_for_each(|level| write!(f, ".{level}"))
    }
}

pub(super) fn texts(parts: &[Part]) -> Vec<String> {
    parts.iter().map(|part| part.text.clone()).collect()
}

/// The one of `known` that `parts` spell, or else the only one that they spell in another case.
pub(super) fn find(parts: &[Part], known: &[Vec<String>]) -> Result<Option<Vec<String>>> {
    let matches = |name: &&Vec<String>| {
        name.len() == parts.len() && parts.iter().zip(*name).all(|(part, name)| part.matches(name))
    };
    let (typed, found) = (texts(parts), known.iter().filter(matches).collect::<Vec<_>>());
    match found[..] {
        _ if found.contains(&&typed) => Ok(Some(typed)),
        [one, other, ..] => Err(Error::invalid(format!(
            "`{}` could be `{}` or `{}`; write it in the same case",
            typed.join("."),
            one.join("."),
            other.join(".")
        ))),
        _ => Ok(found.first().map(|&name| name.clone())),
    }
}

impl Lake {
    fn catalog_named(&self, part: &Part) -> Option<&str> {
        let names = || self.configs().map(|config| config.name.as_str());
        names().find(|name| *name == part.text).or_else(|| names().find(|name| part.matches(name)))
    }

    /// The one in use, or the only one.
    pub fn default_catalog(&self) -> Option<&str> {
        let only = self.catalogs.keys().next().filter(|_| self.catalogs.len() == 1);
        self.current.as_ref().map(|current| &current.catalog).or(only).map(String::as_str)
    }

    /// The catalog of a namespace, and its levels.
    pub(super) fn split_catalog<'a>(&self, parts: &'a [Part]) -> Result<(&str, &'a [Part])> {
        let Some((first, rest)) = parts.split_first() else {
            return Err(Error::invalid("a name is missing"));
        };
        match (self.catalog_named(first), self.default_catalog()) {
            (Some(catalog), _) if !rest.is_empty() => Ok((catalog, rest)),
            (_, Some(catalog)) => Ok((catalog, parts)),
            (None, None) if !rest.is_empty() || self.catalogs.is_empty() => {
                Err(self.no_catalog(&first.text))
            }
            _ => Err(Error::invalid(format!(
                "`{}` lacks its catalog or its database; write catalog.database, or say USE first",
                first.text
            ))),
        }
    }

    /// All namespaces of a catalog, with those that only hold others.
    pub async fn namespaces(&self, catalog: &str) -> Result<Vec<Vec<String>>> {
        let listed = self.catalog(catalog).await?.namespaces(&self.context).await?;
        let with_parents = listed
            .iter()
            .flat_map(|levels| (1..=levels.len()).map(|depth| levels[..depth].to_vec()));
        Ok(with_parents.collect::<std::collections::BTreeSet<_>>().into_iter().collect())
    }

    /// A namespace that exists.
    pub async fn namespace(&self, name: &Name) -> Result<Namespace> {
        let (catalog, parts) = self.split_catalog(&name.0)?;
        let known = self.namespaces(catalog).await?;
        let levels = find(parts, &known)?.ok_or_else(|| {
            let typed = texts(parts).join(".");
            let hint = did_you_mean(&typed, known.iter().map(|levels| levels.join(".")));
            let hint = if hint.is_empty() { self.catalog_hint(name) } else { hint };
            Error::not_found(format!("there is no database `{catalog}.{typed}`{hint}"))
        })?;
        Ok(Namespace { catalog: catalog.into(), levels })
    }

    /// A catalog, or a namespace that exists.
    pub async fn scope(&self, name: &Name) -> Result<Namespace> {
        match self.whole_catalog(&name.0) {
            Some(catalog) => Ok(catalog),
            None => self.namespace(name).await,
        }
    }

    pub fn whole_catalog(&self, parts: &[Part]) -> Option<Namespace> {
        let [only] = parts else { return None };
        Some(Namespace { catalog: self.catalog_named(only)?.into(), levels: Vec::new() })
    }

    /// A namespace that may be new, with the levels that exist spelled as they are, and whether
    /// all of them do.
    pub async fn new_namespace(&self, parts: &[Part]) -> Result<(Namespace, bool)> {
        let (catalog, own) = self.split_catalog(parts)?;
        // The first table makes the warehouse.
        let known = unless_missing(self.namespaces(catalog).await)?.unwrap_or_default();
        let (mut levels, mut existing) = (texts(own), 0);
        TableName::check_namespace(&levels)?;
        for depth in 1..=own.len() {
            if let Some(found) = find(&own[..depth], &known)? {
                levels[..depth].clone_from_slice(&found);
                existing = depth;
            }
        }
        // A mistyped catalog must not become a namespace.
        if own.len() == parts.len() && own.len() > 1 && existing == 0 {
            return Err(self.no_catalog(&levels[0]).context(format!(
                "for a database within another, write {catalog}.{}; as it is",
                levels.join(".")
            )));
        }
        Ok((Namespace { catalog: catalog.into(), levels }, existing == own.len()))
    }

    pub(super) fn catalog_hint(&self, name: &Name) -> String {
        let first = name.0.first().filter(|first| self.catalog_named(first).is_none());
        first.map(|first| did_you_mean(&first.text, self.catalogs.keys())).unwrap_or_default()
    }
}
