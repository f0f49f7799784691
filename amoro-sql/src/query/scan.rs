//! A table of any format, as DataFusion reads it.

use std::fmt;
use std::sync::Arc;

use amoro_api::{Context, Health, ScanOptions, Table, async_trait};
use datafusion::arrow::array::{RecordBatch, RecordBatchOptions};
use datafusion::arrow::compute::cast_with_options;
use datafusion::arrow::datatypes::{Fields, Schema, SchemaRef};
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::Statistics;
use datafusion::common::stats::Precision;
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::{Expr, TableProviderFilterPushDown, TableType};
use datafusion::physical_expr::EquivalenceProperties;
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType};
use datafusion::physical_plan::stream::RecordBatchReceiverStream;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, Partitioning, PlanProperties,
};
use futures::TryStreamExt;
use tokio::runtime::Handle;

use super::failure::to_engine;
use super::fit::STRICTLY;
use super::pushdown::Pushdown;

#[derive(Debug, Clone)]
pub(super) struct TableSource {
    label: String,
    table: Arc<dyn Table>,
    snapshot: Option<String>,
    stored: SchemaRef,
    /// The same columns as the query knows them.
    shown: SchemaRef,
    health: Option<Arc<Health>>,
    context: Context,
    /// The caller's. Connections that a scan opens there outlive the query's threads.
    runtime: Handle,
}

impl TableSource {
    pub fn new(
        label: String,
        table: Arc<dyn Table>,
        snapshot: Option<String>,
        stored: SchemaRef,
        health: Option<Health>,
        context: &Context,
    ) -> Self {
        let (shown, health) = (stored.clone(), health.map(Arc::new));
        let (context, runtime) = (context.clone(), Handle::current());
        Self { label, table, snapshot, stored, shown, health, context, runtime }
    }

    pub fn stored_schema(&self) -> SchemaRef {
        self.stored.clone()
    }

    pub fn shown_as(self, columns: Fields) -> Self {
        Self { shown: Arc::new(Schema::new(columns)), ..self }
    }

    fn pushdown(&self) -> Pushdown<'_> {
        Pushdown { stored: &self.stored, shown: &self.shown }
    }

    /// Counting rows needs no column, but a scan does.
    fn cheapest_column(&self) -> Option<String> {
        let columns = self.stored.fields().iter().filter(|column| !column.data_type().is_null());
        let cheapest = columns.min_by_key(|column| {
            (
                column.data_type().is_nested(),
                column.data_type().primitive_width().unwrap_or(usize::MAX),
            )
        });
        cheapest.map(|column| column.name().clone())
    }
}

#[async_trait]
impl TableProvider for TableSource {
    fn schema(&self) -> SchemaRef {
        self.shown.clone()
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    /// Inexact, since a condition that is too long for a scan is left out after all.
    fn supports_filters_pushdown(
        &self,
        filters: &[&Expr],
    ) -> Result<Vec<TableProviderFilterPushDown>> {
        let support =
            |filter: &&Expr| match self.pushdown().condition(std::slice::from_ref(*filter)) {
                Some(_) => TableProviderFilterPushDown::Inexact,
                None => TableProviderFilterPushDown::Unsupported,
            };
        Ok(filters.iter().map(support).collect())
    }

    async fn scan(
        &self,
        _: &dyn Session,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
        _: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let wanted =
            projection.cloned().unwrap_or_else(|| (0..self.shown.fields().len()).collect());
        let mut columns: Vec<_> =
            wanted.iter().map(|at| self.stored.field(*at).name().clone()).collect();
        if columns.is_empty() {
            columns.extend(self.cheapest_column());
        }
        let mut options = ScanOptions::new().with_columns(columns);
        options.snapshot = self.snapshot.clone();
        options.filter = self.pushdown().condition(filters);
        let properties = PlanProperties::new(
            EquivalenceProperties::new(Arc::new(self.shown.project(&wanted)?)),
            Partitioning::UnknownPartitioning(1),
            EmissionType::Incremental,
            Boundedness::Bounded,
        );
        Ok(Arc::new(Scan { source: self.clone(), options, properties: Arc::new(properties) }))
    }
}

/// One partition, since a format decodes on all of the context's threads by itself.
#[derive(Debug)]
struct Scan {
    source: TableSource,
    options: ScanOptions,
    properties: Arc<PlanProperties>,
}

impl DisplayAs for Scan {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let ScanOptions { snapshot, columns, filter, .. } = &self.options;
        let columns = columns.as_deref().unwrap_or_default().join(", ");
        write!(f, "{}: table={}, columns=[{columns}]", self.name(), self.source.label)?;
        snapshot.iter().try_for_each(|id| write!(f, ", snapshot={id}"))?;
        filter.iter().try_for_each(|condition| write!(f, ", filter={condition}"))
    }
}

impl ExecutionPlan for Scan {
    fn name(&self) -> &str {
        "AmoroScan"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        Vec::new()
    }

    fn with_new_children(
        self: Arc<Self>,
        _: Vec<Arc<dyn ExecutionPlan>>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(self)
    }

    /// So that a join keeps its smaller side in memory.
    fn partition_statistics(&self, _: Option<usize>) -> Result<Arc<Statistics>> {
        let mut statistics = Statistics::new_unknown(&self.schema());
        if let Some(health) = &self.source.health {
            let rows = health.data_records.saturating_add(health.delete_records);
            statistics.num_rows =
                usize::try_from(rows).map_or(Precision::Absent, Precision::Inexact);
        }
        Ok(Arc::new(statistics))
    }

    fn execute(&self, _: usize, _: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let TableSource { table, context, runtime, .. } = self.source.clone();
        let schema = self.schema();
        let mut builder = RecordBatchReceiverStream::builder(schema.clone(), 2);
        let (sender, options) = (builder.tx(), self.options.clone());
        let read = async move {
            let mut rows = table.scan(&options, &context).await.map_err(to_engine)?;
            while let Some(batch) = rows.try_next().await.map_err(to_engine)?
                && sender.send(as_shown(&batch, &schema)).await.is_ok()
            {}
            Ok(())
        };
        builder.spawn_on(read, &runtime);
        Ok(builder.build())
    }
}

/// Only names and the metadata within types differ, so no value is copied.
fn as_shown(batch: &RecordBatch, schema: &SchemaRef) -> Result<RecordBatch> {
    let columns = (batch.columns().iter().zip(schema.fields()))
        .map(|(values, field)| cast_with_options(values, field.data_type(), &STRICTLY));
    let options = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
    Ok(RecordBatch::try_new_with_options(
        schema.clone(),
        columns.collect::<Result<_, _>>()?,
        &options,
    )?)
}
