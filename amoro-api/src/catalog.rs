use std::fmt::{self, Debug};
use std::str::FromStr;
use std::sync::Arc;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};

use crate::internal::did_you_mean;
use crate::table::unsupported;
use crate::{
    AlterOptions, CatalogAlteration, CatalogReply, CatalogRequest, Context, Error, NewTable,
    OpenOptions, Properties, Report, Result, StorageAccess, Table,
};

/// A table's name within a catalog.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "Vec<String>", into = "Vec<String>")]
pub struct TableName {
    namespace: Vec<String>,
    name: String,
}

impl TableName {
    /// Parts become folder names, so none may be empty, a dot or two, or hold a slash.
    pub fn new(namespace: Vec<String>, name: String) -> Result<Self> {
        let table = Self { namespace, name };
        if Self::check_namespace(&table.namespace).is_err() || is_unusable(&table.name) {
            return Err(Error::invalid(format!("`{table}` is not a name like namespace.table")));
        }
        Ok(table)
    }

    /// Fails unless tables can be named in a namespace with these levels.
    pub fn check_namespace(levels: &[String]) -> Result<()> {
        if levels.is_empty() || levels.iter().any(|level| is_unusable(level)) {
            return Err(Error::invalid(format!("`{}` is not a namespace", levels.join("."))));
        }
        Ok(())
    }

    /// The levels of the namespace, outermost first.
    pub fn namespace(&self) -> &[String] {
        &self.namespace
    }

    /// The one level of its namespace, for a catalog that has no deeper ones.
    #[doc(hidden)]
    pub fn database(&self) -> Result<&str> {
        match self.namespace() {
            [database] => Ok(database),
            _ => Err(Error::invalid(format!("`{self}` is not a name like database.table"))),
        }
    }

    /// The last part.
    pub fn name(&self) -> &str {
        &self.name
    }
}

fn is_unusable(part: &str) -> bool {
    matches!(part, "" | "." | "..") || part.contains(['/', '\\'])
}

impl FromStr for TableName {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        text.split('.').map(str::to_owned).collect::<Vec<_>>().try_into()
    }
}

/// From the levels of the namespace and then the name.
impl TryFrom<Vec<String>> for TableName {
    type Error = Error;

    fn try_from(mut parts: Vec<String>) -> Result<Self> {
        let name = parts.pop().unwrap_or_default();
        Self::new(parts, name)
    }
}

impl From<TableName> for Vec<String> {
    fn from(table: TableName) -> Self {
        [table.namespace, vec![table.name]].concat()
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
    /// The formats of its tables, in lower case. Several make a unified catalog.
    pub formats: Vec<String>,
    /// Its type, such as `filesystem` or `sql`.
    pub kind: String,
    /// What the type needs, such as `uri` and `warehouse`. These can hold secrets.
    pub options: Properties,
    /// Settings for tables that do not set them.
    pub table_defaults: Properties,
}

impl CatalogConfig {
    /// A catalog of one format, with no options yet.
    pub fn new(name: impl Into<String>, format: impl AsRef<str>, kind: impl Into<String>) -> Self {
        Self::unified(name, [format], kind)
    }

    /// A catalog that shows the tables of several formats under one name.
    pub fn unified(
        name: impl Into<String>,
        formats: impl IntoIterator<Item = impl AsRef<str>>,
        kind: impl Into<String>,
    ) -> Self {
        Self {
            name: name.into(),
            formats: formats.into_iter().map(|name| name.as_ref().trim().to_lowercase()).collect(),
            kind: kind.into(),
            options: Properties::new(),
            table_defaults: Properties::new(),
        }
    }

    /// Adds to [`options`](Self::options).
    pub fn with_option(mut self, key: impl Into<String>, value: impl Into<String>) -> Self {
        self.options.insert(key.into(), value.into());
        self
    }

    /// An option's value without the spaces around it, unless that is empty.
    pub fn option(&self, key: &str) -> Option<&str> {
        self.options.get(key).map(|value| value.trim()).filter(|value| !value.is_empty())
    }

    /// As [`option`](Self::option), for one that must be given.
    pub fn required(&self, key: &str) -> Result<&str> {
        self.option(key).ok_or_else(|| Error::invalid(format!("the catalog needs a `{key}`")))
    }

    /// Fails on an option that is neither `known` nor about storage. A known one that ends in a dot
    /// takes any ending.
    pub fn check_options(&self, known: &[&str]) -> Result<()> {
        let is_known = |key: &&String| {
            known
                .iter()
                .any(|known| key == known || (known.ends_with('.') && key.starts_with(known)))
        };
        self.options.keys().filter(|key| !is_known(key)).try_for_each(|key| {
            if StorageAccess::is_option(key) {
                return StorageAccess::check_option(key);
            }
            let (all, hint) = (known.join(", "), did_you_mean(key, known));
            Err(Error::invalid(format!(
                "unknown option `{key}` (it takes {all} and storage options){hint}"
            )))
        })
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
            .field("formats", &self.formats)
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

    /// All namespaces at all depths, each as its levels, sorted.
    async fn namespaces(&self, context: &Context) -> Result<Vec<Vec<String>>> {
        Ok(namespaces_of(self.tables(context).await?))
    }

    /// A namespace's properties, with secret values hidden.
    async fn namespace_properties(
        &self,
        namespace: &[String],
        context: &Context,
    ) -> Result<Properties> {
        Ok(Properties::new())
    }

    /// Changes a namespace or a table's name.
    async fn alter(
        &self,
        alteration: &CatalogAlteration,
        options: &AlterOptions,
        context: &Context,
    ) -> Result<Report> {
        Err(unsupported("changing catalogs"))
    }

    /// Answers a request of the format's own catalog protocol, so that engines can use a service as
    /// their catalog. It reaches no place outside the catalog, and gives none of its secrets away.
    async fn serve(&self, request: &CatalogRequest, context: &Context) -> Result<CatalogReply> {
        Err(unsupported("serving a catalog over HTTP"))
    }
}

pub(crate) fn namespaces_of(sorted: Vec<TableName>) -> Vec<Vec<String>> {
    let mut namespaces: Vec<_> = sorted.into_iter().map(|table| table.namespace).collect();
    namespaces.dedup();
    namespaces
}
