use std::sync::Arc;

use amoro_api::arrow_schema::SchemaRef;
use amoro_api::{ChangeOptions, Context, Error, Result, async_trait};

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

#[async_trait]
impl Source for LakeTable {
    async fn next(&mut self, done: &Done, context: &Context) -> Result<Option<Step>> {
        let current = self.lake.open(&self.name).await?.describe(context).await?.current_snapshot;
        let until = current.filter(|current| Some(current) != done.position.as_ref());
        Ok(until.map(|until| Step { until, ..Step::default() }))
    }

    async fn read(
        &mut self,
        done: &Done,
        step: &Step,
        _: Option<SchemaRef>,
        context: &Context,
    ) -> Result<Reading> {
        let mut options = ChangeOptions::new().with_to(&step.until);
        options.from.clone_from(&done.position);
        let changes = self.lake.open(&self.name).await?.changes(&options, context).await?;
        Ok(Reading { notes: changes.notes, ..Reading::new(changes.rows, 0) })
    }
}
