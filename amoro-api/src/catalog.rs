use std::fmt::{self, Debug};
use std::str::FromStr;
use std::sync::Arc;

use async_trait::async_trait;

use crate::table::unsupported;
use crate::{Context, Error, NewTable, OpenOptions, Properties, Result, Table};

/// A table's name within a catalog.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TableName {
    namespace: Vec<String>,
    name: String,
}

impl TableName {
    /// Parts become folder names, so none may be empty, a dot or two, or hold a slash.
    pub fn new(namespace: Vec<String>, name: String) -> Result<Self> {
        let table = Self { namespace, name };
        let unusable =
            |part: &String| matches!(part.as_str(), "" | "." | "..") || part.contains(['/', '\\']);
        if table.namespace.is_empty() || table.namespace.iter().chain([&table.name]).any(unusable) {
            return Err(Error::invalid(format!("`{table}` is not a name like namespace.table")));
        }
        Ok(table)
    }

    /// The levels of the namespace, outermost first.
    pub fn namespace(&self) -> &[String] {
        &self.namespace
    }

    /// The last part.
    pub fn name(&self) -> &str {
        &self.name
    }
}

impl FromStr for TableName {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let mut parts: Vec<_> = text.split('.').map(str::to_owned).collect();
        let name = parts.pop().unwrap_or_default();
        Self::new(parts, name)
    }
}

impl fmt::Display for TableName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.namespace.iter().try_for_each(|level| write!(f, "{level}."))?;
        f.write_str(&self.name)
    }
}

/// How to reach a catalog.
#[derive(Clone, PartialEq, Eq)]
#[non_exhaustive]
#[must_use]
pub struct CatalogConfig {
    /// The catalog's name, which a SQL catalog stores with each table.
    pub name: String,
    /// The format of its tables.
    pub format: String,
    /// Its type, such as `filesystem` or `sql`.
    pub kind: String,
    /// What the type needs, such as `uri` and `warehouse`. These can hold secrets.
    pub options: Properties,
    /// Settings for tables that do not set them.
    pub table_defaults: Properties,
}

impl CatalogConfig {
    /// A catalog with no options yet.
    pub fn new(
        name: impl Into<String>,
        format: impl Into<String>,
        kind: impl Into<String>,
    ) -> Self {
        let (name, format, kind) = (name.into(), format.into(), kind.into());
        Self { name, format, kind, options: Properties::new(), table_defaults: Properties::new() }
    }

    /// Adds to [`options`](Self::options).
    pub fn with_option(mut self, key: impl Into<String>, value: impl Into<String>) -> Self {
        self.options.insert(key.into(), value.into());
        self
    }

    /// Adds to [`table_defaults`](Self::table_defaults).
    pub fn with_table_default(mut self, key: impl Into<String>, value: impl Into<String>) -> Self {
        self.table_defaults.insert(key.into(), value.into());
        self
    }
}

impl Debug for CatalogConfig {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("CatalogConfig")
            .field("name", &self.name)
            .field("format", &self.format)
            .field("kind", &self.kind)
            .finish_non_exhaustive()
    }
}

/// Tables by name.
#[async_trait]
#[allow(unused_variables)]
pub trait Catalog: Debug + Send + Sync {
    /// The tables of all namespaces, sorted.
    async fn tables(&self, context: &Context) -> Result<Vec<TableName>>;

    /// Opens a table, or fails with [`NotFound`](crate::ErrorKind::NotFound).
    async fn open_table(
        &self,
        name: &TableName,
        options: &OpenOptions,
        context: &Context,
    ) -> Result<Arc<dyn Table>>;

    /// Creates an empty table, and its namespace if that is new.
    async fn create_table(
        &self,
        name: &TableName,
        table: &NewTable,
        context: &Context,
    ) -> Result<()> {
        Err(unsupported("creating tables"))
    }
}
