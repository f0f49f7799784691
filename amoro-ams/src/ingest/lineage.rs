//! Where each table's rows came from. It outlasts the jobs.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{IngestionSpec, sources};
use crate::leader::Leader;
use crate::store::{Batch, Document};

/// A table got rows from somewhere.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub(crate) struct Lineage {
    /// The name of the source or the catalog.
    pub source: String,
    /// The source's type, or `table` for one of the lake.
    pub source_type: String,
    /// The files, topic or table. One of the lake has its whole name.
    pub from: String,
    pub table: String,
    /// The latest job between the two.
    pub job: u64,
}

impl Document for Lineage {
    const KIND: &'static str = "lineage";
}

pub(crate) fn record_lineage(
    leader: &Leader,
    spec: &IngestionSpec,
    job: u64,
    batch: Batch,
) -> Batch {
    let (source_type, from) = match leader.config.sources.get(&spec.source) {
        Some(section) => (section.kind.clone(), spec.from.clone()),
        None => ("table".into(), sources::whole_table_name(spec)),
    };
    let name = serde_json::json!([spec.table, spec.source, from]).to_string();
    batch.put(
        &name,
        &Lineage { source: spec.source.clone(), source_type, from, table: spec.table.clone(), job },
    )
}
