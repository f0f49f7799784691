//! From a query and its open tables to a running plan.

use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::{Fields, Schema};
use datafusion::catalog::{MemoryCatalogProvider, MemorySchemaProvider, TableProvider};
use datafusion::common::TableReference;
use datafusion::datasource::MemTable;
use datafusion::error::Result;
use datafusion::execution::SendableRecordBatchStream;
use datafusion::logical_expr::LogicalPlanBuilder;
use datafusion::physical_plan::execute_stream;
use datafusion::prelude::{SQLOptions, SessionContext};
use datafusion::sql::parser::Statement;
use datafusion::sql::sqlparser::ast::{self, Ident, TableAlias};

use super::Purpose;
use super::failure::to_engine;
use super::fit::without_ids;
use super::headings::with_headings;
use super::literals::{fit_values, widen_times};
use super::sources::{Contents, OpenSource};
use super::spelling::Spelling;
use super::stars::qualify_stars;
use crate::Access;
use crate::lake::Place;
use crate::syntax::{Query, Source, visit_tables};

pub(super) async fn plan(
    engine: SessionContext,
    mut query: Query,
    sources: Vec<OpenSource>,
    purpose: Purpose,
    access: Access,
) -> Result<SendableRecordBatchStream> {
    let mut tree = bind(&engine, &mut query, sources, access)?;
    qualify_stars(&mut tree);
    widen_times(&mut tree);
    if let Purpose::Insert(columns) = &purpose {
        fit_values(&engine, &mut tree, columns)?;
    }
    let (state, statement) = (engine.state(), Box::new(ast::Statement::Query(tree)));
    let mut plan = with_headings(
        state.statement_to_plan(Statement::Statement(statement)).await?,
        &query.headings,
    )?;
    // The syntax lets nothing else through. This holds should a later parser learn more.
    let only_reads =
        SQLOptions::new().with_allow_ddl(false).with_allow_dml(false).with_allow_statements(false);
    only_reads.verify_plan(&plan)?;
    if let Purpose::Explain { analyze, verbose } = purpose {
        plan = LogicalPlanBuilder::from(plan).explain(verbose, analyze)?.build()?;
    }
    execute_stream(state.create_physical_plan(&plan).await?, state.task_ctx())
}

/// Gives the engine the tables, and returns the query with the names that they have there.
fn bind(
    engine: &SessionContext,
    query: &mut Query,
    sources: Vec<OpenSource>,
    access: Access,
) -> Result<Box<ast::Query>> {
    let mut spelling = Spelling::default();
    let columns_of = |source: &OpenSource| {
        spelling.columns(&source.schema().fields().iter().map(without_ids).collect())
    };
    let columns: Vec<_> = sources.iter().map(columns_of).collect();
    columns.iter().flatten().for_each(|column| spelling.learn_members(column));
    spelling.respell(&mut query.tokens);

    let mut names = Vec::new();
    for ((typed, source), columns) in query.sources.iter().zip(sources).zip(columns) {
        let mut name = engine_name(typed, &source.place).map(|part| spelling.spell(&part));
        let mut alias = None;
        // The same table may be there at another version.
        if engine.table_exist(reference(&name)).unwrap_or(false) {
            let numbered = format!("{} {}", name[2], names.len());
            alias = Some(std::mem::replace(&mut name[2], numbered));
        }
        register(engine, &name, provider(source.contents, columns)?)?;
        names.push((name, alias));
    }

    let mut tree = query.tree().map_err(to_engine)?;
    let mut names = names.into_iter();
    let quoted = |text: String| Ident::with_quote('"', text);
    let rename = |name: &mut ast::ObjectName, alias: &mut Option<TableAlias>| {
        let (parts, own) =
            names.next().ok_or_else(|| amoro_api::Error::internal("a table was not opened"))?;
        *name = Vec::from(parts.map(quoted)).into();
        let own = own.map(|own| TableAlias {
            explicit: true,
            name: quoted(own),
            columns: Vec::new(),
            at: None,
        });
        *alias = alias.take().or(own);
        Ok(())
    };
    visit_tables(&mut tree, access, rename).map_err(to_engine).map(|()| tree)
}

/// In three parts, so that a column can be qualified with as many as were typed.
fn engine_name(typed: &Source, place: &Place) -> [String; 3] {
    let last = typed.name.0.last().map_or("", |part| &part.text);
    match place {
        Place::Named(catalog, name) => [catalog.clone(), name.namespace().join("."), last.into()],
        Place::Path(location) => {
            ["path".into(), location.parent().to_string(), location.name().into()]
        }
    }
}

fn reference([catalog, namespace, table]: &[String; 3]) -> TableReference {
    TableReference::full(catalog.as_str(), namespace.as_str(), table.as_str())
}

fn register(
    engine: &SessionContext,
    name: &[String; 3],
    table: Arc<dyn TableProvider>,
) -> Result<()> {
    let catalog =
        engine.catalog(&name[0]).unwrap_or_else(|| Arc::new(MemoryCatalogProvider::new()));
    if catalog.schema(&name[1]).is_none() {
        catalog.register_schema(&name[1], Arc::new(MemorySchemaProvider::new()))?;
    }
    engine.register_catalog(&name[0], catalog);
    engine.register_table(reference(name), table).map(drop)
}

fn provider(contents: Contents, columns: Fields) -> Result<Arc<dyn TableProvider>> {
    Ok(match contents {
        Contents::Table(table) => Arc::new(table.shown_as(columns)),
        Contents::Metadata(batch) => {
            let batch =
                RecordBatch::try_new(Arc::new(Schema::new(columns)), batch.columns().to_vec())?;
            Arc::new(MemTable::try_new(batch.schema(), vec![vec![batch]])?)
        }
    })
}
