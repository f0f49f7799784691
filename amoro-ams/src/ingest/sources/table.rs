use std::sync::Arc;

use amoro_api::arrow_schema::SchemaRef;
use amoro_api::internal::unless_missing;
use amoro_api::{ChangeOptions, Context, Error, Result, Snapshot, async_trait};

use super::{Done, IngestionSpec, Reading, Source, Step};
use crate::lake::Lake;

/// Another table's rows, and then its changes.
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

/// The table's own position, and after it the newest snapshot then, with its time. A table that is
/// made anew may use both the position and that id again.
const SEPARATOR: &str = " at ";

fn own_part(position: &str) -> &str {
    position.split(SEPARATOR).next().unwrap_or_default()
}

fn is_made_anew(position: &str, snapshots: &[Snapshot]) -> bool {
    let [_, id, time] = Vec::from_iter(position.split(SEPARATOR))[..] else { return false };
    snapshots
        .iter()
        .any(|now| now.id == id && time.parse().is_ok_and(|then: i64| now.timestamp_ms > then))
}

fn lost_its_place(table: &str) -> Error {
    Error::not_found(format!(
        "{table} no longer has the changes since the last step: it was rolled back, expired or made anew; wipe and restart the job"
    ))
}

#[async_trait]
impl Source for LakeTable {
    async fn next(&mut self, done: Done<'_>, context: &Context) -> Result<Option<Step>> {
        let table = self.lake.open(&self.name).await?;
        let snapshots = table.snapshots(context).await?;
        let mut options = ChangeOptions::new();
        if done.position.is_some_and(|last| is_made_anew(last, &snapshots)) {
            return Err(lost_its_place(&self.name));
        }
        let Some(newest) = snapshots.last() else { return Ok(None) };
        // Not the newest snapshot: an earlier write may still be under way. No row is read here.
        options.from = done.position.map(|position| own_part(position).into());
        let changes = unless_missing(table.changes(&options, context).await)?;
        let position = changes.ok_or_else(|| lost_its_place(&self.name))?.position;
        let until = [&*position, &newest.id, &newest.timestamp_ms.to_string()].join(SEPARATOR);
        Ok((Some(position) != options.from).then(|| Step { until, ..Step::default() }))
    }

    async fn read(
        &mut self,
        done: Done<'_>,
        step: &Step,
        columns: Option<SchemaRef>,
        context: &Context,
    ) -> Result<Reading> {
        let table = self.lake.open(&self.name).await?;
        let mut options = ChangeOptions::new().with_to(own_part(&step.until));
        options.from = done.position.map(|position| own_part(position).into());
        let changes = unless_missing(table.changes(&options, context).await)?
            .ok_or_else(|| lost_its_place(&self.name))?;
        // Only a table that is yet to be created takes it.
        let key = if columns.is_none() { table.describe(context).await?.key } else { Vec::new() };
        Ok(Reading { notes: changes.notes, key, ..Reading::new(changes.rows, 0) })
    }
}
