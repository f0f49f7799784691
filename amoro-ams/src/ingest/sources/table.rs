use std::sync::Arc;

use amoro_api::arrow_schema::SchemaRef;
use amoro_api::{ChangeOptions, Context, Error, Result, async_trait, unless_missing};

use super::{Done, IngestionSpec, Reading, Source, Step};
use crate::lake::Lake;

/// Another table's rows, and then its changes, from snapshot to snapshot.
pub(super) struct LakeTable {
    lake: Arc<Lake>,
    name: String,
}

/// `from` may repeat the catalog's name.
pub(crate) fn whole_table_name(spec: &IngestionSpec) -> String {
    let inner = spec.from.strip_prefix(&spec.source).and_then(|rest| rest.strip_prefix('.'));
    format!("{}.{}", spec.source, inner.filter(|inner| inner.contains('.')).unwrap_or(&spec.from))
}

impl LakeTable {
    pub fn new(lake: Arc<Lake>, spec: &IngestionSpec) -> Result<Self> {
        let name = whole_table_name(spec);
        lake.split(&name)?;
        if name == spec.table {
            return Err(Error::invalid("a table cannot be loaded into itself"));
        }
        Ok(Self { lake, name })
    }
}

/// A position is a snapshot's id and its time, since a table that is made anew may use the id again.
fn snapshot_of(position: &str) -> &str {
    position.rsplit_once(" of ").map_or(position, |(id, _)| id)
}

fn lost_its_place(table: &str) -> Error {
    Error::not_found(format!(
        "{table} no longer has the changes since the last step: it was rolled back, expired or made anew; wipe and restart the job"
    ))
}

#[async_trait]
impl Source for LakeTable {
    async fn next(&mut self, done: &Done, context: &Context) -> Result<Option<Step>> {
        let table = self.lake.open(&self.name).await?;
        let (current, snapshots) =
            (table.describe(context).await?.current_snapshot, table.snapshots(context).await?);
        let position = |id: &str| {
            let snapshot = snapshots.iter().rfind(|snapshot| snapshot.id == id)?;
            Some(format!("{id} of {}", snapshot.timestamp_ms))
        };
        if let Some(last) = &done.position
            && position(snapshot_of(last)).is_some_and(|now| now != *last)
        {
            return Err(lost_its_place(&self.name));
        }
        let until = current
            .map(|id| position(&id).unwrap_or(id))
            .filter(|until| Some(until) != done.position.as_ref());
        Ok(until.map(|until| Step { until, ..Step::default() }))
    }

    async fn read(
        &mut self,
        done: &Done,
        step: &Step,
        _: Option<SchemaRef>,
        context: &Context,
    ) -> Result<Reading> {
        let (table, mut options) = (
            self.lake.open(&self.name).await?,
            ChangeOptions::new().with_to(snapshot_of(&step.until)),
        );
        options.from = done.position.as_deref().map(|position| snapshot_of(position).into());
        let changes = unless_missing(table.changes(&options, context).await)?
            .ok_or_else(|| lost_its_place(&self.name))?;
        let key = table.describe(context).await?.key;
        Ok(Reading { notes: changes.notes, key, ..Reading::new(changes.rows, 0) })
    }
}
