//! The table that a job loads into.

use std::sync::Arc;

use amoro_api::arrow_schema::{Schema, SchemaRef};
use amoro_api::scheduling::OPTIMIZING_ENABLED;
use amoro_api::{
    Capabilities, CatalogAlteration, ChangeKind, Checkpoint, Context, Error, NewTable, Origin,
    Result, Rows, Table, TableInfo, WriteMode, WriteOptions, did_you_mean, unless_missing,
};

use super::IngestionSpec;
use super::net::{self, Netted, Rules};
use crate::jobs::{JobMetrics, Running};
use crate::lake::Lake;
use crate::leader::Leader;

pub(super) struct Target {
    table: Arc<dyn Table>,
    info: TableInfo,
    capabilities: Capabilities,
    rules: Rules,
}

impl Target {
    /// `None` if it does not exist.
    pub async fn open(job: &Running, spec: &IngestionSpec) -> Result<Option<Self>> {
        let lake = &job.leader.lake;
        let Some(table) = unless_missing(lake.open(&spec.table).await)? else { return Ok(None) };
        let info = table.describe(&job.context).await?;
        let capabilities = lake.registry.get(&info.format)?.capabilities();
        let rules = rules(spec, &info.schema, &info.key)?;
        // Otherwise a step that is repeated would add its rows twice.
        if !capabilities.checkpoints && rules.identity.is_empty() {
            return Err(Error::unsupported(format!(
                "{} tables keep no checkpoints, so a job needs a `key` or `dedupe` to resume",
                info.format
            )));
        }
        Ok(Some(Self { table, info, capabilities, rules }))
    }

    pub async fn create(job: &Running, spec: &IngestionSpec, source: &Schema) -> Result<Self> {
        let format = spec.new_format(&job.leader)?;
        let key = spec.new_key(&job.leader.lake.registry.get(&format)?.capabilities().writes);
        // The source's field ids and its promises of no nulls are not this table's.
        let own = source.fields().iter().filter(|field| field.name() != ChangeKind::COLUMN);
        let fields =
            own.map(|field| field.as_ref().clone().with_nullable(!key.contains(field.name())));
        let schema = Arc::new(Schema::new(Vec::from_iter(fields)));
        rules(spec, &schema, &key)?;
        let mut new =
            NewTable::new(format, schema).with_key(key).with_partitioning(&spec.partitioning);
        // Its writer is this job, which does not compact. Some formats would leave it to that writer.
        let defaults = &job.leader.lake.split(&spec.table)?.0.table_defaults;
        if !defaults.keys().any(|key| key.ends_with(OPTIMIZING_ENABLED.key())) {
            new = new.with_property(OPTIMIZING_ENABLED.key(), "true");
        }
        new.properties.extend(spec.properties.clone());
        create(job, spec, &new).await?;
        let created = Self::open(job, spec).await?;
        created.ok_or_else(|| {
            Error::conflict(format!("{} was dropped as soon as it was made", spec.table))
        })
    }

    /// Deletes the table with its history, and makes an empty one like it.
    pub async fn wipe(job: &Running, spec: &IngestionSpec) -> Result<()> {
        let (lake, context) = (&job.leader.lake, &job.context.uncancellable());
        let Some(table) = unless_missing(lake.open(&spec.table).await)? else { return Ok(()) };
        let info = table.describe(context).await?;
        let mut new = NewTable::new(&info.format, info.schema.clone())
            .with_key(&info.key)
            .with_partitioning(&info.partitioning)
            .with_sort_order(&info.sort_order);
        // Other properties may be the format's own records, which an empty table must not have.
        let own = info.settings.iter().filter(|setting| setting.origin == Origin::Table);
        new.properties = own.map(|setting| (setting.key.clone(), setting.value.clone())).collect();
        new.properties.extend(spec.properties.clone());
        purge(lake, &spec.table, false).await?;
        create(job, spec, &new).await
    }

    pub fn columns(&self) -> SchemaRef {
        self.info.schema.clone()
    }

    pub async fn net(&self, rows: Rows, context: &Context) -> Result<Netted> {
        net::net(rows, &self.rules, self.table.as_ref(), context).await
    }

    /// No key is among both the additions and the removals, so their order does not matter.
    pub async fn write(
        &self,
        netted: &Netted,
        writer: &str,
        step: u64,
        context: &Context,
    ) -> Result<JobMetrics> {
        let adding = if self.rules.is_keyed { WriteMode::Upsert } else { WriteMode::Append };
        let writes =
            [(netted.additions(context)?, adding), (netted.removals(context)?, WriteMode::Delete)];
        let mut metrics = JobMetrics::default();
        for ((rows, mode), id) in writes.into_iter().zip(2 * step + 1..) {
            let Some(rows) = rows else { continue };
            let mut options = WriteOptions::from(mode);
            options.checkpoint = self.capabilities.checkpoints.then(|| Checkpoint::new(writer, id));
            let report = self.table.write(rows, &options, context).await?;
            let is_unknown = report.outcome == amoro_api::Outcome::Unknown;
            // A repeat settles whether it landed.
            let may_repeat =
                |error: Error| if is_unknown { error.with_retryable(true) } else { error };
            metrics += JobMetrics {
                bytes_read: 0,
                ..JobMetrics::of(&report.into_result().map_err(may_repeat)?)
            };
        }
        Ok(metrics)
    }
}

/// Before the job forgets what it has loaded.
pub(crate) async fn check_wipe(leader: &Leader, table: &str) -> Result<()> {
    unless_missing(purge(&leader.lake, table, true).await).map(drop)
}

async fn purge(lake: &Lake, table: &str, dry_run: bool) -> Result<()> {
    let ((catalog, name), context) = (lake.split(table)?, lake.context.uncancellable());
    let catalog = lake.catalog(&catalog.name).await?;
    catalog
        .alter(&CatalogAlteration::PurgeTable(name), dry_run, &context)
        .await?
        .into_result()
        .map(drop)
}

async fn create(job: &Running, spec: &IngestionSpec, new: &NewTable) -> Result<()> {
    let (catalog, name) = job.leader.lake.split(&spec.table)?;
    let catalog = job.leader.lake.catalog(&catalog.name).await?;
    catalog.create_table(&name, new, &job.context.uncancellable()).await?;
    job.log(format!("created {} in the format {}", spec.table, new.format)).await;
    Ok(())
}

fn rules(spec: &IngestionSpec, schema: &SchemaRef, key: &[String]) -> Result<Rules> {
    let names = || schema.fields().iter().map(|field| field.name());
    let column = |name: &String| {
        let found = schema.fields().find(name).map(|(_, field)| field.clone());
        found.ok_or_else(|| {
            Error::invalid(format!("there is no column `{name}`{}", did_you_mean(name, names())))
        })
    };
    let is_keyed = !key.is_empty();
    let identity = match &spec.key[..] {
        given if is_keyed && given.iter().all(|name| key.contains(name)) => key.to_vec(),
        _ if is_keyed => {
            return Err(Error::invalid(format!(
                "the table's key is {}; leave `key` out",
                key.join(", ")
            )));
        }
        [] if spec.dedupe => names().cloned().collect(),
        given if spec.dedupe || given.is_empty() => given.to_vec(),
        _ => {
            return Err(Error::invalid(
                "the table has no key; set `dedupe` to add only rows with a new one",
            ));
        }
    };
    if spec.ordering.is_some() && !is_keyed && spec.key.is_empty() {
        return Err(Error::invalid(
            "`ordering` decides between rows of one key, and there is no key",
        ));
    }
    Ok(Rules {
        identity: identity.iter().map(column).collect::<Result<_>>()?,
        ordering: spec.ordering.as_ref().map(column).transpose()?,
        is_keyed,
    })
}
