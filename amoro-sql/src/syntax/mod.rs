//! From text to statements. Nothing here looks at a table.

mod alter;
mod call;
mod create;
mod cursor;
mod dialect;
mod names;
mod query;
mod script;
mod statement;
mod tokens;
mod types;
mod walk;

use amoro_api::{Alteration, Properties, Ref, RefKind};
use datafusion::arrow::datatypes::Field;

pub(crate) use amoro_api::internal::spelling::{
    EXTENSION_NAME, double_quoted, is_uuid, quoted_name, type_name,
};
pub(crate) use call::{Argument, Call};
pub(crate) use names::{Name, Part, Term, quoted_text};
pub(crate) use query::{Heading, Query, Source, Version};
pub use script::split_script;
pub(crate) use statement::parse;
pub(crate) use walk::visit_tables;

pub(crate) enum Statement {
    Read(Read),
    /// With its first word.
    Change(String, Change),
}

pub(crate) enum Read {
    Query(Query),
    Explain { query: Query, analyze: bool, verbose: bool },
    Use(Name),
    Describe(Name),
    ShowCatalogs(Option<String>),
    ShowDatabases(Option<Name>, Option<String>),
    ShowTables(Option<Name>, Option<String>),
    ShowProperties(Name, Option<String>),
    ShowCreateTable(Name),
}

pub(crate) enum Change {
    CreateDatabase { name: Name, if_not_exists: bool, properties: Properties },
    AlterDatabase { name: Name, set: Properties, unset: Vec<String> },
    DropDatabase { name: Name, if_exists: bool },
    CreateTable(Box<CreateTable>),
    AlterTable(Name, Vec<Edit>),
    RenameTable(Name, Name),
    DropTable { name: Name, if_exists: bool, purge: bool },
    Insert { name: Name, columns: Vec<String>, query: Query },
    Call(Call),
}

#[derive(Default)]
pub(crate) struct CreateTable {
    pub name: Name,
    pub if_not_exists: bool,
    pub columns: Vec<Field>,
    pub key: Vec<String>,
    pub partitioning: Vec<Term>,
    pub sort_order: Vec<Term>,
    pub format: Option<String>,
    pub properties: Properties,
    pub query: Option<Query>,
}

/// An [`Alteration`] as it was typed, before it meets the table.
pub(crate) enum Edit {
    Plain(Alteration),
    Partitioning(Vec<Term>),
    SortOrder(Vec<Term>),
    CreateRef { new: Ref, at: Option<Version>, if_not_exists: bool },
    DropRef { kind: RefKind, name: String, if_exists: bool },
}
