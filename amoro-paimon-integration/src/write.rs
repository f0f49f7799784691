//! Appends, upserts and deletes, as new files of level 0.

use std::collections::HashMap;
use std::sync::Arc;

use amoro_api::{
    Checkpoint, Commit, Context, Error, Report, Result, Rows, Work, WriteMode, WriteOptions,
    async_trait,
};
use amoro_optimizer::{filler, fit_keys, fit_rows, ingest, rehearse};
use arrow_array::{ArrayRef, Int8Array, Int64Array, RecordBatch};
use arrow_schema::{FieldRef, Schema};
use futures::StreamExt;

use crate::checkpoints;
use crate::commit::{self, Decision, Delta, Operation, Start};
use crate::contents::Contents;
use crate::engine::{Combiner, DELETE, Engine, INSERT, Kind, Purpose};
use crate::manifest::Entry;
use crate::outputs::Destination;
use crate::schema::TableSchema;
use crate::settings::FileSettings;
use crate::support::{self, Need, refusal};
use crate::table::{PaimonTable, State};

fn check_writable(schema: &TableSchema, engine: Option<&Engine>, mode: WriteMode) -> Result<()> {
    support::check(schema, Need::Write)?;
    crate::compact::check_parquet(schema, "set file.format to parquet")?;
    if !schema.is("bucket-function.type", "default")
        && schema.option("bucket-function.type").is_some()
    {
        return Err(refusal("a bucket-function.type other than the default"));
    }
    let Some(engine) = engine else {
        return match (mode, schema.buckets()? > 1 && schema.option("bucket-key").is_none()) {
            (WriteMode::Append, false) => Ok(()),
            (WriteMode::Append, true) => Err(refusal("buckets and no bucket-key")),
            _ => Err(Error::invalid(
                "the table has no primary key to upsert or delete by; create it with one",
            )),
        };
    };
    if schema.buckets()? < 1 {
        return Err(refusal("dynamic buckets (bucket = -1)"));
    }
    if let Some(key) =
        ["rowkind.field", "upsert-key"].into_iter().find(|key| schema.option(key).is_some())
    {
        return Err(refusal(key));
    }
    let removes = engine.removes_on_delete || engine.kind == Kind::Deduplicate;
    if mode == WriteMode::Delete && (engine.ignores_deletes || !removes) {
        return Err(Error::unsupported(
            "this table's merge-engine or ignore-delete would not remove a deleted key; see its remove-record-on-delete option",
        ));
    }
    Ok(())
}

pub(crate) async fn write(
    table: &PaimonTable,
    rows: Rows,
    options: &WriteOptions,
    context: &Context,
) -> Result<Report> {
    let ((state, contents), mode) = (table.load_all(context).await?, options.mode);
    let (schema, settings) = (&state.schema, FileSettings::new(&state.schema, &state.settings)?);
    let engine = schema.is_keyed().then(|| Engine::new(schema)).transpose()?;
    check_writable(schema, engine.as_ref(), mode)?;
    contents.check_known()?;
    let rows = match (&engine, mode) {
        (Some(engine), WriteMode::Delete) => deletes(rows, schema, engine, context)?,
        _ => {
            check_defaults(schema, rows.schema())?;
            fit_rows(rows, &Arc::new(Schema::new(schema.stored.clone())), HashMap::new(), context)?
        }
    };
    let checkpoint = options.checkpoint.clone();
    if let Some(report) = repetition(table, &state, checkpoint.as_ref(), context).await? {
        return Ok(report);
    }
    if options.dry_run {
        return rehearse(rows).await;
    }
    commit::check_safe(table, &state, None, context).await?;

    let (user, mut report, mut work) =
        (uuid::Uuid::new_v4().to_string(), Report::default(), Work::default());
    let destination =
        |kind| Destination::new((&table.folder, schema, &settings), kind, &user, None);
    let (data, changelog) = (destination("data")?, destination("changelog")?);
    let written = match &engine {
        Some(engine) => {
            let combiner = Combiner::new(schema, engine, Vec::new(), Purpose::Write);
            let outputs = Vec::from_iter(
                [data.output()]
                    .into_iter()
                    .chain(combiner.has_changelog().then(|| changelog.output())),
            );
            let first = contents
                .entries()
                .map(|entry| entry.file.max_sequence.saturating_add(1))
                .max()
                .unwrap_or(0);
            let records = numbered(
                rows,
                combiner.input(),
                first,
                if mode == WriteMode::Delete { DELETE } else { INSERT },
            );
            combiner.merge().ingest(records, &outputs, context).await?
        }
        None => ingest(rows, &[data.output()], None, context).await?,
    };
    let commit = async {
        let mut entries = [Vec::new(), Vec::new()];
        for ((entries, destination), written) in
            entries.iter_mut().zip([&data, &changelog]).zip(&written)
        {
            work += written.work;
            for file in &written.files {
                entries.push(destination.describe(file, 0, context).await?);
            }
        }
        context.check_cancelled()?;
        let [files, changelog] = entries;
        let start = Start {
            snapshot: state.snapshot.as_ref().map_or(0, |latest| latest.id),
            job: user.clone(),
        };
        let append = Append { start, files, changelog, checkpoint };
        commit::commit(table, &user, &append, &context.uncancellable()).await
    };
    let commit = commit.await;
    if matches!(commit, Err(_) | Ok(Commit::Conflict(_) | Commit::Unneeded)) {
        let files = written.iter().flat_map(|written| &written.files);
        context
            .storage()
            .discard(&files.map(|file| file.location.clone()).collect::<Vec<_>>())
            .await;
    }
    if mode == WriteMode::Delete {
        work.rows_written = 0;
    }
    report.record_commit(commit?, work);
    if engine.is_some_and(|engine| engine.kind == Kind::FirstRow || schema.has_vectors()) {
        report
            .notes
            .push("readers of this table see the change only after the next compaction".into());
    }
    Ok(report)
}

async fn repetition(
    table: &PaimonTable,
    state: &State,
    checkpoint: Option<&Checkpoint>,
    context: &Context,
) -> Result<Option<Report>> {
    match checkpoint {
        Some(_) => Ok(checkpoints::find(table, state, context).await?.repetition(checkpoint)),
        None => Ok(None),
    }
}

/// Java would fill an absent column with its default, which is SQL that we do not evaluate.
fn check_defaults(schema: &TableSchema, given: &Schema) -> Result<()> {
    for field in schema.json["fields"]
        .as_array()
        .into_iter()
        .flatten()
        .filter(|field| field["defaultValue"].is_string())
    {
        let name = field["name"].as_str().unwrap_or_default();
        if !given.fields().iter().any(|given| given.name().eq_ignore_ascii_case(name)) {
            return Err(Error::invalid(format!(
                "the rows lack `{name}`, and its default value is not applied; add the column"
            )));
        }
    }
    Ok(())
}

/// Whole rows from keys. A required column that is no part of the key gets a value that no reader sees.
fn deletes(rows: Rows, schema: &TableSchema, engine: &Engine, context: &Context) -> Result<Rows> {
    let (all, needed) = (
        Arc::new(Schema::new(schema.stored.clone())),
        [&schema.primary_key[..], &engine.sequence].concat(),
    );
    // A later record of the key is folded onto the delete's own values, which must so be null.
    let filled = (0..schema.stored.len())
        .find(|at| !needed.contains(at) && !schema.stored[*at].is_nullable());
    if let Some(at) = filled.filter(|_| engine.folds()) {
        return Err(refusal(format!(
            "a merge-engine that combines records and the NOT NULL column `{}`",
            schema.stored[at].name()
        )));
    }
    let required = |at: &usize| schema.stored[*at].as_ref().clone().with_nullable(false);
    let mut needed: Vec<_> = needed.iter().map(required).collect();
    needed.dedup();
    let (keys, target) = (fit_keys(rows, &Arc::new(Schema::new(needed)), context)?, all.clone());
    let widen = move |keys: Result<RecordBatch>| {
        let keys = keys?;
        let column = |field: &FieldRef| {
            keys.column_by_name(field.name())
                .cloned()
                .map_or_else(|| filler(field, keys.num_rows()), Ok)
        };
        Ok(RecordBatch::try_new(
            target.clone(),
            target.fields().iter().map(column).collect::<Result<_>>()?,
        )?)
    };
    Ok(Rows::new(all, keys.map(widen)))
}

fn numbered(rows: Rows, schema: Arc<Schema>, mut next: i64, kind: i8) -> Rows {
    let target = schema.clone();
    let number = move |batch: Result<RecordBatch>| {
        let (batch, first) = (batch?, next);
        next += batch.num_rows() as i64;
        let record: [ArrayRef; 2] = [
            Arc::new(Int64Array::from_iter_values(first..next)),
            Arc::new(Int8Array::from_value(kind, batch.num_rows())),
        ];
        Ok(RecordBatch::try_new(target.clone(), [batch.columns(), &record].concat())?)
    };
    Rows::new(schema, rows.map(number))
}

struct Append {
    start: Start,
    files: Vec<Entry>,
    changelog: Vec<Entry>,
    checkpoint: Option<Checkpoint>,
}

#[async_trait]
impl Operation for Append {
    async fn decide(
        &self,
        table: &PaimonTable,
        state: &State,
        contents: &Contents,
        context: &Context,
    ) -> Result<Decision> {
        if repetition(table, state, self.checkpoint.as_ref(), context).await?.is_some() {
            return Ok(Decision::Unneeded);
        }
        let (schema, mut delta) = (&state.schema, Delta::new("APPEND"));
        let mut next_in_bucket = HashMap::new();
        let mut next_row_id =
            state.snapshot.as_ref().and_then(|snapshot| snapshot.number("nextRowId")).unwrap_or(0);
        for mut entry in self.files.iter().cloned() {
            let (place, rows) = (entry.place(), entry.file.rows as i64);
            let mut partition =
                contents.buckets.range((place.0.clone(), i32::MIN)..=(place.0.clone(), i32::MAX));
            let mut totals = partition
                .next()
                .into_iter()
                .flat_map(|(_, bucket)| &bucket.files)
                .map(|other| other.total_buckets);
            if let Some(other) = totals.find(|total| {
                *total != entry.total_buckets && (*total).max(entry.total_buckets) > 0
            }) {
                return Err(Error::unsupported(format!(
                    "the partition `{}` has {other} buckets and the table's option says {}; rescale it with INSERT OVERWRITE first",
                    schema.partition_name(&place.0)?,
                    entry.total_buckets
                )));
            }
            if schema.tracks_rows() {
                let id = state.snapshot.as_ref().map_or(1, |snapshot| snapshot.id + 1);
                (entry.file.first_row_id, entry.file.min_sequence, entry.file.max_sequence) =
                    (Some(next_row_id), id, id);
                next_row_id += rows;
                delta.next_row_id = Some(next_row_id);
            } else if !schema.is_keyed() {
                let held =
                    contents.buckets.get(&place).into_iter().flat_map(|bucket| &bucket.files);
                let next = next_in_bucket.entry(place).or_insert_with(|| {
                    held.map(|other| other.file.max_sequence + 1).max().unwrap_or(0)
                });
                (entry.file.min_sequence, entry.file.max_sequence) = (*next, *next + rows - 1);
                *next += rows;
            }
            delta.entries.push(entry);
        }
        (delta.changelog, delta.start) = (self.changelog.clone(), Some(self.start.clone()));
        delta.checkpoint.clone_from(&self.checkpoint);
        let is_empty = delta.entries.is_empty() && delta.checkpoint.is_none();
        Ok(if is_empty { Decision::Unneeded } else { Decision::Apply(delta) })
    }
}
