//! Queries, which DataFusion runs.

mod bounded;
mod decimals;
mod engine;
mod exact;
mod failure;
mod fit;
mod headings;
mod literals;
mod metadata;
mod plan;
mod pushdown;
mod scan;
mod sources;
mod spelling;
mod stars;

use amoro_api::{Result, Rows};
use datafusion::arrow::datatypes::Fields;

use crate::Session;
use crate::syntax::Query;

pub(crate) use engine::SharedMemory;
pub use fit::fit_exactly;
pub(crate) use fit::{fit_rows, without_ids};
pub(crate) use sources::snapshot_of;

pub(crate) enum Purpose {
    Rows,
    /// For these columns of a table, whose types a `VALUES` list takes.
    Insert(Fields),
    Explain {
        analyze: bool,
        verbose: bool,
    },
}

/// Opens the query's tables and plans it.
pub(crate) async fn start(session: &Session, query: Query, purpose: Purpose) -> Result<Rows> {
    let start = async {
        let sources = sources::open_all(session, &query.sources).await?;
        let (access, context) = (session.lake.access, &session.lake.context);
        let plan = move |engine| plan::plan(engine, query, sources, purpose, access);
        engine::run(&session.memory, context, plan).await
    };
    session.lake.context.unless_cancelled(start).await
}
