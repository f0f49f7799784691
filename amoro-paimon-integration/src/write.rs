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
    let (state, contents) = table.load_all(context).await?;
    let mode = options.mode;
    let schema = &state.schema;
    let settings = FileSettings::new(&state.schema, &state.settings)?;
    let engine = Engine::of(schema)?;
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

    let user = uuid::Uuid::new_v4().to_string();
    let mut report = Report::default();
    let mut work = Work::default();
    let destination = |kind| Destination::new(&table.folder, schema, &settings, kind, &user, None);
    let data = destination("data")?;
    let changelog = destination("changelog")?;
    let written = match &engine {
        Some(engine) => {
            let combiner = Combiner::new(schema, engine, Vec::new(), Purpose::Write);
            let mut outputs = vec![data.output()];
            outputs.extend(combiner.has_changelog().then(|| changelog.output()));
            let taken = contents.entries().map(|entry| entry.file.max_sequence).max();
            let first = taken.map_or(0, |last| last.saturating_add(1));
            let kind = if mode == WriteMode::Delete { DELETE } else { INSERT };
            let records = numbered(rows, combiner.input(), first, kind);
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
        let start = Start { snapshot: state.snapshot_id(), job: user.clone() };
        let append = Append { start, files, changelog, checkpoint };
        commit::commit(table, &user, &append, &context.uncancellable()).await
    };
    let commit = commit.await;
    if matches!(commit, Err(_) | Ok(Commit::Conflict(_) | Commit::Unneeded)) {
        let files = written.iter().flat_map(|written| &written.files);
        let files = Vec::from_iter(files.map(|file| file.location.clone()));
        context.storage().discard(&files).await;
    }
    if mode == WriteMode::Delete {
        work.rows_written = 0;
    }
    report.record_commit(commit?, work);
    if engine.is_some_and(|engine| engine.shows_compacted_only(schema)) {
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
    let fields = schema.json["fields"].as_array().into_iter().flatten();
    for field in fields.filter(|field| field["defaultValue"].is_string()) {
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
    let all = Arc::new(Schema::new(schema.stored.clone()));
    let needed = [&schema.primary_key[..], &engine.sequence].concat();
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
    let keys = fit_keys(rows, &Arc::new(Schema::new(needed)), context)?;
    let target = all.clone();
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
        let batch = batch?;
        let first = next;
        next += batch.num_rows() as i64;
        let record: [ArrayRef; 2] = [
            Arc::new(Int64Array::from_iter_values(first..next)),
            Arc::new(Int8Array::from_value(kind, batch.num_rows())),
        ];
        Ok(RecordBatch::try_new(target.clone(), [batch.columns(), &record].concat())?)
    };
    Rows::new(schema, rows.map(number))
}

/// Rows are found by their hash, so all files of a partition must agree on its number of buckets.
fn check_buckets(schema: &TableSchema, contents: &Contents, new: &Entry) -> Result<()> {
    let places = (new.partition.clone(), i32::MIN)..=(new.partition.clone(), i32::MAX);
    let held = contents.buckets.range(places).take(1).flat_map(|(_, bucket)| &bucket.files);
    let differs = |total: &i32| *total != new.total_buckets && new.total_buckets.max(*total) > 0;
    match held.map(|other| other.total_buckets).find(differs) {
        Some(other) => Err(Error::unsupported(format!(
            "the partition `{}` has {other} buckets and the table's option says {}; rescale it with INSERT OVERWRITE first",
            schema.partition_path(&new.partition)?,
            new.total_buckets
        ))),
        None => Ok(()),
    }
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
        let schema = &state.schema;
        let mut delta = Delta::new("APPEND");
        let mut next_in_bucket = HashMap::new();
        let mut next_row_id =
            state.snapshot.as_ref().and_then(|snapshot| snapshot.number("nextRowId")).unwrap_or(0);
        for mut entry in self.files.iter().cloned() {
            let place = entry.place();
            let rows = entry.file.rows as i64;
            check_buckets(schema, contents, &entry)?;
            if schema.tracks_rows() {
                let id = state.snapshot_id() + 1;
                entry.file.first_row_id = Some(next_row_id);
                entry.file.min_sequence = id;
                entry.file.max_sequence = id;
                next_row_id += rows;
                delta.next_row_id = Some(next_row_id);
            } else if !schema.is_keyed() {
                let held =
                    contents.buckets.get(&place).into_iter().flat_map(|bucket| &bucket.files);
                let next = next_in_bucket.entry(place).or_insert_with(|| {
                    held.map(|other| other.file.max_sequence.saturating_add(1)).max().unwrap_or(0)
                });
                entry.file.min_sequence = *next;
                entry.file.max_sequence = *next + rows - 1;
                *next += rows;
            }
            delta.entries.push(entry);
        }
        delta.changelog = self.changelog.clone();
        delta.start = Some(self.start.clone());
        delta.checkpoint.clone_from(&self.checkpoint);
        let is_empty = delta.entries.is_empty() && delta.checkpoint.is_none();
        Ok(if is_empty { Decision::Unneeded } else { Decision::Apply(delta) })
    }
}
