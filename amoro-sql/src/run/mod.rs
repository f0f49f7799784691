//! Carries out statements.

mod alter;
mod arguments;
mod call;
mod columns;
mod names;
mod outcome;
mod show;
mod write;

use amoro_api::{Result, Rows};
use datafusion::arrow::datatypes::Schema;

use crate::query::{self, Purpose};
use crate::syntax::{self, Change, Read, Statement};
use crate::{Output, Session};

pub(crate) async fn statement(session: &mut Session, text: String) -> Result<Output> {
    let (access, context) = (session.lake.access, session.lake.context.clone());
    match syntax::parse(text, access, &context).await? {
        Statement::Read(wanted) => {
            context.unless_cancelled(Box::pin(read(session, wanted))).await.map(Output::of_rows)
        }
        Statement::Change(verb, wanted) => {
            access.check_change(&verb)?;
            Box::pin(change(session, wanted)).await
        }
    }
}

async fn read(session: &mut Session, wanted: Read) -> Result<Rows> {
    let lake = &session.lake;
    match wanted {
        Read::Query(query) => query::start(session, query, Purpose::Rows).await,
        Read::Explain { query, analyze, verbose } => {
            query::start(session, query, Purpose::Explain { analyze, verbose }).await
        }
        Read::Use(name) => {
            session.lake.current = Some(lake.scope(&name).await?);
            Ok(Rows::new(Schema::empty().into(), futures::stream::empty()))
        }
        Read::Describe(name) => show::describe(lake, &name).await,
        Read::ShowCatalogs(pattern) => show::catalogs(lake, pattern),
        Read::ShowDatabases(scope, pattern) => show::databases(lake, scope, pattern).await,
        Read::ShowTables(scope, pattern) => show::tables(lake, scope, pattern).await,
        Read::ShowProperties(name, key) => show::properties(lake, &name, key).await,
        Read::ShowCreateTable(name) => show::create_table(lake, &name).await,
    }
}

async fn change(session: &Session, wanted: Change) -> Result<Output> {
    match wanted {
        Change::CreateDatabase { name, if_not_exists, properties } => {
            names::create_database(session, &name, if_not_exists, properties).await
        }
        Change::AlterDatabase { name, set, unset } => {
            names::alter_database(session, &name, set, unset).await
        }
        Change::DropDatabase { name, if_exists } => {
            names::drop_database(session, &name, if_exists).await
        }
        Change::CreateTable(table) => write::create_table(session, *table).await,
        Change::AlterTable(name, edits) => alter::alter_table(session, &name, edits).await,
        Change::RenameTable(from, to) => names::rename_table(session, &from, to).await,
        Change::DropTable { name, if_exists, purge } => {
            names::drop_table(session, &name, if_exists, purge).await
        }
        Change::Insert { name, columns, query } => {
            write::insert(session, &name, &columns, query).await
        }
        Change::Call(procedure) => call::call(session, procedure).await,
    }
}
