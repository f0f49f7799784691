//! Makes Hudi's records of a user's rows.

use std::collections::BTreeSet;
use std::fmt::Write;
use std::sync::Arc;

use amoro_api::{Context, Error, Result, Rows, WriteMode};
use amoro_optimizer::overlay::{Changes, Keys};
use amoro_optimizer::{fit_keys, fit_rows};
use arrow_array::builder::StringBuilder;
use arrow_array::cast::AsArray;
use arrow_array::{ArrayRef, RecordBatch, StringArray};
use arrow_schema::Schema;
use futures::{Stream, StreamExt, TryStreamExt};
use parking_lot::Mutex;

use super::Batches;
use crate::keys::KeyGenerator;
use crate::ranking::Ranking;
use crate::schema::{FILE_NAME, KEY, META_COLUMNS, PARTITION, TableSchema};

/// How a write's rows get their keys.
pub(super) struct Intake {
    pub generator: KeyGenerator,
    pub ranking: Arc<Ranking>,
    pub schema: Arc<TableSchema>,
    pub mode: WriteMode,
    /// A key is unique in the table, and not only in its partition.
    pub is_global: bool,
}

/// Runs `work` on the context's threads, for each batch in turn.
fn compute<T: Send + 'static>(
    rows: impl Stream<Item = Result<RecordBatch>> + Send + 'static,
    context: &Context,
    work: impl Fn(RecordBatch) -> Result<T> + Send + Sync + 'static,
) -> futures::stream::BoxStream<'static, Result<T>> {
    let work = Arc::new(work);
    let context = context.clone();
    let run = move |batch| {
        let work = work.clone();
        let context = context.clone();
        async move { context.compute(move || work(batch)).await }
    };
    rows.and_then(run).boxed()
}

impl Intake {
    /// The rows after the meta columns, of which the key and the partition are filled. Deletes
    /// have the meta columns alone.
    pub fn keyed(self: &Arc<Self>, rows: Rows, context: &Context) -> Result<Rows> {
        let all = &self.schema.file.schema;
        let is_delete = self.mode == WriteMode::Delete;
        if self.mode != WriteMode::Append && !self.generator.has_key() {
            return Err(Error::invalid("the table has no record key, so it takes only appends"));
        }
        let needed = self.generator.columns(!is_delete || !self.is_global);
        if let Some(absent) = needed.iter().find(|field| {
            !rows
                .schema()
                .fields()
                .iter()
                .any(|given| given.name().eq_ignore_ascii_case(field.name()))
        }) {
            return Err(Error::invalid(format!(
                "the rows lack `{}`, which Hudi needs to find a row's key and partition",
                absent.name()
            )));
        }
        let (rows, schema) = match is_delete {
            true => (
                fit_keys(rows, &Arc::new(Schema::new(needed)), context)?,
                Arc::new(Schema::new(all.fields()[..META_COLUMNS.len()].to_vec())),
            ),
            false => (
                fit_rows(
                    rows,
                    &self.schema.columns,
                    self.schema.file.defaults.as_ref().clone(),
                    context,
                )?,
                all.clone(),
            ),
        };
        let intake = self.clone();
        let target = schema.clone();
        let key = move |batch: RecordBatch| {
            let generator = &intake.generator;
            let count = batch.num_rows();
            if !is_delete {
                intake.ranking.check_ranked(&batch)?;
            }
            let nulls: ArrayRef = Arc::new(StringArray::new_null(count));
            let mut columns = vec![nulls; META_COLUMNS.len()];
            if generator.has_key() {
                columns[KEY] = Arc::new(generator.keys(&batch)?);
            }
            columns[PARTITION] = Arc::new(if is_delete && intake.is_global {
                StringArray::new_repeated("", count)
            } else {
                generator.partitions(&batch)?
            });
            columns.extend(batch.columns().iter().filter(|_| !is_delete).cloned());
            Ok(RecordBatch::try_new(target.clone(), columns)?)
        };
        Ok(Rows::new(schema, compute(rows, context, key)))
    }
}

/// Each key after its partition, where keys are unique only within one.
pub(super) fn scoped<'a>(keys: Keys, partitions: Option<impl Iterator<Item = &'a str>>) -> Keys {
    let Some(partitions) = partitions else { return keys };
    let mut joined = StringBuilder::new();
    for (key, partition) in keys.keys.iter().flatten().zip(partitions) {
        let _ = joined.write_str(partition).and(joined.write_char('\0'));
        joined.append_value(key);
    }
    Keys { keys: joined.finish(), ..keys }
}

/// Keyed rows as changes with their partitions, which are also noted in `seen`.
pub(super) fn changes(
    rows: Batches,
    intake: &Arc<Intake>,
    seen: &Arc<Mutex<BTreeSet<String>>>,
    context: &Context,
) -> impl Stream<Item = Result<(Changes, StringArray)>> + Send + use<> {
    let intake = intake.clone();
    let seen = seen.clone();
    compute(rows, context, move |batch| {
        let homes = batch.column(PARTITION).as_string::<i32>().clone();
        seen.lock()
            .extend(BTreeSet::from_iter(homes.iter().flatten()).into_iter().map(String::from));
        let mut changes = match intake.mode {
            WriteMode::Delete => Changes { rows: Some(batch.clone()), ..removals(&batch) },
            _ => intake.ranking.upserts(batch)?,
        };
        changes.keys = scoped(changes.keys, (!intake.is_global).then(|| homes.iter().flatten()));
        Ok((changes, homes))
    })
}

/// Deletes of the keys of keyed rows, which win over all before them.
pub(super) fn removals(batch: &RecordBatch) -> Changes {
    let keys = Keys { keys: batch.column(KEY).as_string().clone(), ranks: None };
    Changes { keys, deletes: vec![true; batch.num_rows()].into(), rows: None }
}

/// Fills in the other meta columns of keyed rows. In a table with no key, a row's number is its key.
pub(super) fn stamp(
    rows: Batches,
    time: &str,
    task: usize,
    file_id: Option<&str>,
    context: &Context,
) -> Batches {
    let time = time.to_owned();
    let file_id = file_id.map(String::from);
    let next = Mutex::new(0);
    compute(rows, context, move |batch| {
        let mut columns = batch.columns().to_vec();
        let count = batch.num_rows();
        let mut numbers = StringBuilder::new();
        let mut next = next.lock();
        for number in *next..*next + count {
            let _ = write!(numbers, "{time}_{task}_{number}");
            numbers.append_value("");
        }
        *next += count;
        columns[0] = Arc::new(StringArray::new_repeated(&time, count));
        columns[1] = Arc::new(numbers.finish());
        if columns[KEY].null_count() == count {
            columns[KEY] = columns[1].clone();
        }
        if let Some(file_id) = &file_id {
            columns[FILE_NAME] = Arc::new(StringArray::new_repeated(file_id, count));
        }
        Ok(RecordBatch::try_new(batch.schema(), columns)?)
    })
}
