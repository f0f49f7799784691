//! What a store's metadata says.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use amoro_api::{
    Alteration, Change, Context, ExpireData, ExpireSnapshots, Location, Properties, Result,
    Settings, TableInfo,
};
use amoro_optimizer::Policy;
use amoro_optimizer::fields::field_id;
use amoro_optimizer::sweep::{Reachable, Territory};
use arrow_schema::{Field, SchemaRef};

use crate::actions::{self, Graph, Retention};
use crate::metadata::{Edit, SnapshotRecord};
use crate::state::State;
use crate::{commit, puffin, settings};

/// A snapshot on a store's main branch.
#[derive(Debug, Clone)]
#[non_exhaustive]
#[allow(missing_docs)]
pub struct StoreSnapshot {
    pub id: String,
    pub sequence: i64,
    pub timestamp_ms: i64,
    pub summary: Properties,
    /// The columns that the store had then.
    pub schema: SchemaRef,
    /// No other ever came before it.
    pub is_first: bool,
    /// It is a compaction or a clean-up.
    pub is_maintenance: bool,
}

/// The data files whose rows have all expired.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct ExpiredFiles {
    /// As they are recorded.
    pub paths: HashSet<String>,
    /// Only whole partitions are to go.
    pub only_whole: bool,
    /// For a user who finds that nothing goes.
    pub note: Option<String>,
}

/// A store as of one metadata file.
#[derive(Clone)]
pub struct StoreState {
    pub(super) inner: State,
    /// The main branch, oldest first.
    pub snapshots: Arc<[StoreSnapshot]>,
}

impl StoreState {
    pub(super) fn new(inner: State) -> Self {
        let describe = |record: &SnapshotRecord| {
            let own =
                inner.metadata.schemas.iter().find(|schema| Some(schema.id) == record.schema_id);
            StoreSnapshot {
                id: record.snapshot_id.to_string(),
                sequence: record.sequence(),
                timestamp_ms: record.timestamp_ms,
                summary: record.summary.clone(),
                schema: own.unwrap_or(&inner.metadata.schema).arrow.clone(),
                is_first: record.is_first(),
                is_maintenance: commit::is_maintenance(record),
            }
        };
        let mut snapshots = Vec::from_iter(inner.ancestry().map(describe));
        snapshots.reverse();
        Self { snapshots: snapshots.into(), inner }
    }

    /// The current snapshot.
    pub fn head(&self) -> Option<&StoreSnapshot> {
        self.snapshots.last()
    }

    /// Its stored properties.
    pub fn properties(&self) -> &Properties {
        &self.inner.metadata.properties
    }

    /// Those under the call's and over the catalog's.
    pub fn settings(&self) -> &Settings {
        &self.inner.settings
    }

    /// Its rules for compaction.
    pub fn policy(&self) -> Result<Policy> {
        settings::policy(self.settings())
    }

    /// Its columns, with their ids.
    pub fn schema(&self) -> &SchemaRef {
        &self.inner.metadata.schema.arrow
    }

    /// Whether a column has had another type.
    pub fn was_widened(&self, column: &Field) -> bool {
        let mut all = self.inner.metadata.schemas.iter().flat_map(|schema| schema.arrow.fields());
        all.any(|old| field_id(old) == field_id(column) && old.data_type() != column.data_type())
    }

    /// All but its health.
    pub fn info(&self) -> Result<TableInfo> {
        crate::table::info(&self.inner)
    }

    /// Where it is now.
    pub fn location(&self) -> Result<Location> {
        self.inner.location()
    }

    /// Whether it is a copy, or has moved.
    pub fn is_relocated(&self) -> bool {
        self.inner.paths.is_relocated()
    }

    /// Where a recorded path leads.
    pub fn resolve(&self, path: &str) -> Result<Location> {
        self.inner.paths.resolve(path)
    }

    /// As it would be after some changes.
    pub fn altered(&self, alterations: &[Alteration]) -> Result<Self> {
        let mut state = self.clone();
        for alteration in alterations {
            let mut edit = Edit::new(&state.inner.metadata);
            crate::alter::apply(alteration, &mut edit, &state.inner, &mut Change::default())?;
            state.inner.metadata = Arc::new(edit.result()?);
        }
        Ok(state)
    }

    /// A blob in a snapshot's statistics.
    pub async fn blob(
        &self,
        snapshot: &StoreSnapshot,
        kind: &str,
        context: &Context,
    ) -> Result<Option<Vec<u8>>> {
        for file in self.inner.metadata.raw.list("statistics")? {
            let has_kind = file
                .list("blob-metadata")?
                .iter()
                .any(|blob| blob.require::<String>("type").is_ok_and(|found| found == kind));
            if has_kind && file.require::<i128>("snapshot-id")?.to_string() == snapshot.id {
                let location = self.resolve(&file.require::<String>("statistics-path")?)?;
                let file = context.storage().read(&location).await?;
                return Ok(puffin::blob(&file, kind)
                    .map_err(|e| e.context(location))?
                    .map(Vec::from));
            }
        }
        Ok(None)
    }

    /// From when on snapshots stay, and how many stay whatever their age.
    pub fn retention(&self, options: &ExpireSnapshots) -> Result<(i64, u64)> {
        Retention::new(&self.inner, options).map(|retention| retention.of_branches())
    }

    /// The ids of the snapshots below a sequence number, up to the first that a ref or a Flink job needs.
    pub fn expirable(&self, below: i64) -> Result<Vec<String>> {
        let (everything, _) =
            Retention::new(&self.inner, &ExpireSnapshots::new().with_retain_last(1))?
                .apply(&self.inner.metadata);
        let at_refs: BTreeSet<_> =
            self.inner.metadata.refs.values().map(|at| at.snapshot_id).collect();
        let may_go = |id: i128| everything.snapshots.contains(&id) && !at_refs.contains(&id);
        let oldest = self.snapshots.iter().take_while(|snapshot| {
            snapshot.sequence < below && snapshot.id.parse().is_ok_and(may_go)
        });
        Ok(oldest.map(|snapshot| snapshot.id.clone()).collect())
    }

    /// The files that some snapshots need.
    pub async fn needed_by(&self, ids: &[String], context: &Context) -> Result<Reachable> {
        let (graph, ids) = (Arc::new(Graph(self.inner.clone())), HashSet::<_>::from_iter(ids));
        Reachable::new(&graph, graph.roots(|id| ids.contains(&id.to_string()))?, context).await
    }

    /// All files that the store needs. `listed` are those among which a Flink job's pending ones may be.
    pub async fn needed(&self, listed: &[Location], context: &Context) -> Result<Reachable> {
        actions::needed(&self.inner, listed, context).await
    }

    /// The folders in which it may delete.
    pub fn territory(&self) -> Result<Territory> {
        actions::territory(&self.inner)
    }

    /// Those here and in `other`.
    pub async fn expired_files(
        &self,
        other: Option<&Self>,
        options: &ExpireData,
        context: &Context,
    ) -> Result<ExpiredFiles> {
        actions::expired_files(
            &Vec::from_iter([self].into_iter().chain(other).map(|state| &state.inner)),
            options,
            context,
        )
        .await
    }
}
