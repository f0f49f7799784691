//! Deletes a job's table with its history, and makes an empty one like it.

use amoro_api::internal::unless_missing;
use amoro_api::{
    AlterOptions, CatalogAlteration, Error, ErrorKind, NewTable, Properties, Result, TableName,
};
use arrow_ipc::reader::StreamReader;
use arrow_ipc::writer::StreamWriter;
use serde::{Deserialize, Serialize};

use super::{IngestionSpec, target};
use crate::jobs::Running;
use crate::lake::Lake;
use crate::leader::Leader;

/// A table's definition. It is stored before the table goes, so that a crash cannot lose it.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Likeness {
    format: String,
    /// An Arrow stream with no rows.
    schema: Vec<u8>,
    key: Vec<String>,
    partitioning: Vec<String>,
    sort_order: Vec<String>,
    properties: Properties,
}

impl Likeness {
    fn to_new_table(&self) -> Result<NewTable> {
        let mut new =
            NewTable::new(&self.format, StreamReader::try_new(&self.schema[..], None)?.schema())
                .with_key(&self.key)
                .with_partitioning(&self.partitioning)
                .with_sort_order(&self.sort_order);
        new.properties.clone_from(&self.properties);
        Ok(new)
    }
}

/// Fails unless the table can be both deleted and made again. `None` if there is no table.
///
/// A wipe that `is_owed` may have deleted a part of the table, and then that is none either.
pub(crate) async fn prepare_wipe(
    leader: &Leader,
    table: &str,
    is_owed: bool,
) -> Result<Option<Likeness>> {
    let (lake, context) = (&leader.lake, &leader.context);
    let Some(opened) = unless_missing(lake.open(table).await)? else { return Ok(None) };
    purge(lake, table, true).await?;
    let info = match opened.describe(context).await {
        Err(error)
            if is_owed && matches!(error.kind(), ErrorKind::NotFound | ErrorKind::Corrupt) =>
        {
            return Ok(None);
        }
        described => described?,
    };
    if let Some((key, _)) = info.properties.iter().find(|(_, value)| *value == "***") {
        return Err(Error::unsupported(format!(
            "a wipe would lose the table's secret `{key}`; remove it first"
        )));
    }
    let mut likeness = Likeness {
        schema: StreamWriter::try_new(Vec::new(), &info.schema)?.into_inner()?,
        format: info.format,
        key: info.key,
        partitioning: info.partitioning,
        sort_order: info.sort_order,
        properties: info.properties,
    };
    let (config, name) = lake.split(table)?;
    let unused =
        TableName::new(name.namespace().to_vec(), format!("t{}", uuid::Uuid::new_v4().simple()))?;
    loop {
        let new = likeness.to_new_table()?.with_dry_run(true);
        let Err(refusal) =
            lake.catalog(&config.name).await?.create_table(&unused, &new, context).await
        else {
            return Ok(Some(likeness));
        };
        // A format lists its own records among the properties, and sets them again itself.
        let why = refusal.to_string();
        let named = likeness
            .properties
            .keys()
            .filter(|key| why.contains(*key) && why.contains("cannot be set"));
        match named.max_by_key(|key| key.len()).cloned() {
            Some(key) => likeness.properties.remove(&key),
            None => return Err(refusal.context("the table could not be made again")),
        };
    }
}

pub(super) async fn wipe(job: &Running, spec: &IngestionSpec, likeness: &Likeness) -> Result<()> {
    let new = likeness.to_new_table()?;
    unless_missing(purge(&job.leader.lake, &spec.table, false).await)?;
    target::create(job, spec, &new).await
}

async fn purge(lake: &Lake, table: &str, dry_run: bool) -> Result<()> {
    let (catalog, name) = lake.split(table)?;
    let context = lake.context.uncancellable();
    let catalog = lake.catalog(&catalog.name).await?;
    catalog
        .alter(
            &CatalogAlteration::PurgeTable(name),
            &AlterOptions::new().with_dry_run(dry_run),
            &context,
        )
        .await?
        .into_result()
        .map(drop)
}
