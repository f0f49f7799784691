//! The table that a job loads into.

use std::sync::Arc;

use amoro_api::arrow_schema::{DataType, Field, FieldRef, Schema, SchemaRef};
use amoro_api::internal::scheduling::OPTIMIZING_ENABLED;
use amoro_api::internal::spelling::type_name;
use amoro_api::internal::{did_you_mean, unless_missing};
use amoro_api::{
    Capabilities, ChangeKind, Checkpoint, Context, Error, NewTable, Result, Rows, Table, TableInfo,
    WriteMode, WriteOptions,
};

use super::IngestionSpec;
use super::net::{self, Netted, Rules};
use crate::jobs::{JobMetrics, Running};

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

    pub async fn create(
        job: &Running,
        spec: &IngestionSpec,
        source: &Schema,
        key: &[String],
    ) -> Result<Self> {
        let format = spec.new_format(&job.leader)?;
        let key = spec.new_key(key, &job.leader.lake.registry.get(&format)?.capabilities().writes);
        // The source's field ids and its promises of no nulls are not this table's.
        let own = source.fields().iter().filter(|field| field.name() != ChangeKind::COLUMN);
        let is_vital = |field: &&FieldRef| {
            spec.key.iter().chain(&spec.ordering).any(|name| name == field.name())
        };
        if let Some(empty) = own.clone().filter(is_vital).find(|field| field.data_type().is_null())
        {
            return Err(Error::invalid(format!(
                "`{}` has no value yet to tell its type; create the table first",
                empty.name()
            )));
        }
        let fields = own.map(|field| storable(field).with_nullable(!key.contains(field.name())));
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

    /// A row needs a value in those that the job goes by.
    pub fn columns(&self, spec: &IngestionSpec) -> SchemaRef {
        let column = |field: &FieldRef| {
            let is_needed = spec
                .key
                .iter()
                .chain(&self.info.key)
                .chain(&spec.ordering)
                .any(|name| name == field.name());
            field.as_ref().clone().with_nullable(field.is_nullable() && !is_needed)
        };
        Arc::new(Schema::new(Vec::from_iter(self.info.schema.fields().iter().map(column))))
    }

    /// Whether it was made anew since `writer` last wrote to it. Another engine's expiry can also
    /// drop a checkpoint, but then the table's first snapshot is not its own first.
    pub async fn is_another(
        &self,
        writer: &str,
        written_ms: i64,
        context: &Context,
    ) -> Result<bool> {
        if !self.capabilities.checkpoints || self.info.profile.checkpoints.contains_key(writer) {
            return Ok(false);
        }
        let snapshots = self.table.snapshots(context).await?;
        Ok(snapshots
            .first()
            .is_none_or(|first| first.parent.is_none() && first.timestamp_ms > written_ms))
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

pub(super) async fn create(job: &Running, spec: &IngestionSpec, new: &NewTable) -> Result<()> {
    let (catalog, name) = job.leader.lake.split(&spec.table)?;
    let catalog = job.leader.lake.catalog(&catalog.name).await?;
    catalog.create_table(&name, new, &job.context.uncancellable()).await?;
    let columns =
        new.schema.fields().iter().map(|field| format!("{} {}", field.name(), type_name(field)));
    job.log(format!(
        "created {} in the format {}: {}",
        spec.table,
        new.format,
        Vec::from_iter(columns).join(", ")
    ))
    .await;
    Ok(())
}

/// A column that has had no value becomes text.
fn storable(field: &Field) -> Field {
    field.clone().with_data_type(match field.data_type() {
        DataType::Null => DataType::Utf8,
        DataType::List(element) => DataType::List(storable(element).into()),
        DataType::Struct(members) => {
            DataType::Struct(members.iter().map(|it| storable(it)).collect())
        }
        other => other.clone(),
    })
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
