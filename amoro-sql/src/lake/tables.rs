//! Finding and opening the table that a name means.

use std::fmt;
use std::sync::Arc;

use amoro_api::internal::{did_you_mean, unless_missing};
use amoro_api::{Error, ErrorKind, Location, OpenOptions, Result, Table, TableName};

use super::Lake;
use super::names::{find, texts};
use crate::Access;
use crate::syntax::{Name, Part};

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Place {
    Named(String, TableName),
    Path(Location),
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Named(catalog, name) => write!(f, "{catalog}.{name}"),
            Self::Path(location) => location.fmt(f),
        }
    }
}

pub(crate) struct Opened {
    pub place: Place,
    pub table: Arc<dyn Table>,
}

impl Lake {
    /// Opens a table, or with `t$branch_NAME` one of its branches.
    pub async fn open(&self, name: &Name) -> Result<Opened> {
        let (own, branch) = name.split_branch();
        self.open_on(&own, branch).await
    }

    pub async fn open_on(&self, name: &Name, branch: Option<&str>) -> Result<Opened> {
        let mut options = self.options.clone();
        options.branch = branch.map(str::to_owned).or(options.branch);
        let (place, table) = self.context.unless_cancelled(self.find(name, &options)).await?;
        Ok(Opened { place, table: table? })
    }

    /// Where a table is, even one that cannot be opened.
    pub async fn locate(&self, name: &Name) -> Result<Place> {
        let mut options = self.options.clone();
        options.branch = None;
        self.context.unless_cancelled(self.find(name, &options)).await.map(|(place, _)| place)
    }

    /// Fails with [`ErrorKind::NotFound`] only if there is no such table.
    async fn find(
        &self,
        name: &Name,
        options: &OpenOptions,
    ) -> Result<(Place, Result<Arc<dyn Table>>)> {
        if let Some(location) = self.path(name)? {
            let format = self.registry.detect(&location, &self.context).await?;
            let format = format
                .ok_or_else(|| Error::not_found(format!("there is no table at {location}")))?;
            let opened = format.open_table(&location, options, &self.context).await;
            return Ok((Place::Path(location), opened));
        }
        let full = self.qualified(name)?;
        let (catalog_name, levels) = self.split_catalog(&full[..full.len() - 1])?;
        let catalog = self.catalog(catalog_name).await?;
        let parts = &full[full.len() - 1 - levels.len()..];
        let typed = TableName::try_from(texts(parts))?;
        let first_try = catalog.open_table(&typed, options, &self.context).await;
        // Some catalogs call a name invalid that has too many levels, or capitals.
        let may_be_missing =
            |error: &Error| matches!(error.kind(), ErrorKind::NotFound | ErrorKind::InvalidInput);
        if !first_try.as_ref().is_err_and(may_be_missing) {
            return Ok((Place::Named(catalog_name.into(), typed), first_try));
        }
        let Ok(known) = self.table_names(catalog_name).await else {
            return first_try.map(|table| (Place::Named(catalog_name.into(), typed), Ok(table)));
        };
        let Some(found) = find(parts, &known)? else {
            let hint = self.table_hint(name, &typed, &known);
            return Err(Error::not_found(format!(
                "there is no table `{catalog_name}.{typed}`{hint}"
            )));
        };
        let found = TableName::try_from(found)?;
        let opened = match found == typed {
            true => first_try,
            false => catalog.open_table(&found, options, &self.context).await,
        };
        Ok((Place::Named(catalog_name.into(), found), opened))
    }

    fn table_hint(&self, name: &Name, typed: &TableName, known: &[Vec<String>]) -> String {
        let all = || known.iter().map(|parts| parts.join("."));
        let elsewhere = all().find(|other| other.ends_with(&format!(".{}", typed.name())));
        let hints = [
            did_you_mean(&typed.to_string(), all()),
            if name.0.len() > 2 { self.catalog_hint(name) } else { String::new() },
            elsewhere.map(|other| format!("; did you mean `{other}`?")).unwrap_or_default(),
        ];
        hints.into_iter().find(|hint| !hint.is_empty()).unwrap_or_default()
    }

    async fn table_names(&self, catalog: &str) -> Result<Vec<Vec<String>>> {
        let tables = self.catalog(catalog).await?.tables(&self.context).await?;
        Ok(tables.into_iter().map(Vec::from).collect())
    }

    /// Where a table of this name would be, and whether there is one.
    pub async fn new_place(&self, name: &Name) -> Result<(Place, bool)> {
        if let Some(place) = unless_missing(self.locate(name).await)? {
            return Ok((place, true));
        }
        if let Some(location) = self.path(name)? {
            return Ok((Place::Path(location), false));
        }
        let mut parts = self.qualified(name)?;
        let last = parts.pop().map(|last| last.text).unwrap_or_default();
        let (namespace, _) = self.new_namespace(&parts).await?;
        Ok((Place::Named(namespace.catalog, TableName::new(namespace.levels, last)?), false))
    }

    fn path(&self, name: &Name) -> Result<Option<Location>> {
        let Some(path) = name.path() else { return Ok(None) };
        self.access.check_outside("a path as a table")?;
        Location::parse(path).map(Some)
    }

    /// A table's name in two parts or more.
    fn qualified(&self, name: &Name) -> Result<Vec<Part>> {
        match &self.current {
            _ if name.0.len() > 1 => Ok(name.0.clone()),
            Some(current) if !current.levels.is_empty() && name.0.len() == 1 => {
                let exactly = |text: &String| Part { text: text.clone(), is_quoted: true };
                let namespace = [&current.catalog].into_iter().chain(&current.levels).map(exactly);
                Ok(namespace.chain(name.0.iter().cloned()).collect())
            }
            _ => Err(Error::invalid(format!(
                "`{name}` lacks its database; write database.{name}, or say USE first{}",
                if self.access == Access::Local { "; for a folder, write './orders'" } else { "" }
            ))),
        }
    }
}
