//! Reduces a step's rows to what they change in the table: one addition or removal for each key.
//!
//! The rows wait on local disk. Only their keys are in memory.

use std::collections::HashMap;
use std::fs::File;
use std::io::{BufReader, BufWriter};
use std::sync::Arc;

use amoro_api::units::format_size;
use amoro_api::{ChangeKind, Context, Error, ErrorKind, Result, Rows, ScanOptions, Table};
use arrow_array::{ArrayRef, BooleanArray, RecordBatch};
use arrow_cast::display::array_value_to_string;
use arrow_cast::{CastOptions, cast_with_options};
use arrow_ipc::reader::StreamReader;
use arrow_ipc::writer::StreamWriter;
use arrow_row::{RowConverter, SortField};
use arrow_schema::{DataType, FieldRef, SchemaRef};
use arrow_select::filter::filter_record_batch;
use futures::{TryStreamExt, stream};
use tempfile::NamedTempFile;

use crate::jobs::JobMetrics;

/// The map's own bytes for each key.
const KEY_OVERHEAD: usize = 112;

#[derive(Clone)]
pub(super) struct Rules {
    /// The table's columns by which two rows are the same; none if all rows are kept.
    pub identity: Vec<FieldRef>,
    pub ordering: Option<FieldRef>,
    /// Whether a row replaces the table's with its identity, rather than being dropped.
    pub is_keyed: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Fate {
    Dropped,
    Added,
    Removed,
}

/// The last word on a key so far.
struct Winner {
    row: usize,
    rank: Box<[u8]>,
    adds: bool,
    /// The table's row is gone before this one comes, so their ranks do not matter.
    follows_removal: bool,
    is_in_table: bool,
    is_stale: bool,
}

/// Columns as bytes that compare like their values.
struct Encoder {
    fields: Vec<FieldRef>,
    converter: RowConverter,
}

impl Encoder {
    fn new(fields: Vec<FieldRef>) -> Result<Self> {
        let sorted = fields.iter().map(|field| SortField::new(field.data_type().clone()));
        let converter = RowConverter::new(sorted.collect()).map_err(|e| {
            Error::unsupported("rows cannot be compared by those columns; give a `key`")
                .with_source(e)
        })?;
        Ok(Self { fields, converter })
    }

    /// In the table's types, so that the source's rows and the table's compare.
    fn columns(&self, batch: &RecordBatch) -> Result<Vec<ArrayRef>> {
        let exact = CastOptions { safe: false, ..CastOptions::default() };
        let column = |wanted: &FieldRef| {
            let (name, fields) = (wanted.name(), batch.schema_ref().fields());
            let at = fields.iter().position(|field| field.name().eq_ignore_ascii_case(name));
            let at =
                at.ok_or_else(|| Error::invalid(format!("the source has no column `{name}`")))?;
            cast_with_options(batch.column(at), wanted.data_type(), &exact).map_err(|e| {
                Error::invalid(format!("the source's `{name}` does not fit the table"))
                    .with_source(e)
            })
        };
        self.fields.iter().map(column).collect()
    }

    fn encode(&self, batch: &RecordBatch) -> Result<Option<arrow_row::Rows>> {
        let columns = Some(self.columns(batch)?).filter(|columns| !columns.is_empty());
        Ok(columns.map(|columns| self.converter.convert_columns(&columns)).transpose()?)
    }
}

struct Netting {
    keys: Encoder,
    ranks: Encoder,
    is_keyed: bool,
    winners: HashMap<Box<[u8]>, Winner>,
    bytes_left: usize,
    rows: usize,
}

impl Netting {
    fn take(&mut self, batch: &RecordBatch) -> Result<()> {
        let has_kinds = batch.column_by_name(ChangeKind::COLUMN).is_some();
        let kinds = if has_kinds { ChangeKind::of(batch)? } else { Vec::new() };
        if !self.is_keyed && kinds.iter().any(|kind| !kind.adds()) {
            return Err(Error::unsupported(
                "the source has deleted or changed rows, which only a table with a key can follow",
            ));
        }
        let first = self.rows;
        self.rows += batch.num_rows();
        let (Some(keys), ranks) = (self.keys.encode(batch)?, self.ranks.encode(batch)?) else {
            return Ok(());
        };
        for (at, key) in keys.iter().enumerate() {
            let rank: Box<[u8]> =
                ranks.as_ref().map(|ranks| ranks.row(at).data().into()).unwrap_or_default();
            let adds = kinds.get(at).is_none_or(|kind| kind.adds());
            let (row, follows_removal) = (first + at, false);
            let new =
                Winner { row, rank, adds, follows_removal, is_in_table: false, is_stale: false };
            if let Some(old) = self.winners.get_mut(key.data()) {
                if !new.adds || !old.adds || new.rank >= old.rank {
                    *old = Winner { follows_removal: old.follows_removal || !old.adds, ..new };
                }
                continue;
            }
            let bytes = key.data().len() + new.rank.len() + KEY_OVERHEAD;
            self.bytes_left =
                self.bytes_left.checked_sub(bytes).ok_or(Error::new(ErrorKind::OutOfBudget, ""))?;
            self.winners.insert(key.data().into(), new);
        }
        Ok(())
    }

    /// For a batch of the table's own rows.
    fn compare(&mut self, batch: &RecordBatch) -> Result<()> {
        let keys = self.keys.encode(batch)?;
        let ranks = self.ranks.encode(batch)?;
        for (at, key) in keys.iter().flat_map(|keys| keys.iter()).enumerate() {
            if let Some(winner) = self.winners.get_mut(key.data()) {
                let is_older =
                    ranks.as_ref().is_some_and(|ranks| *winner.rank < *ranks.row(at).data());
                winner.is_in_table = true;
                winner.is_stale |=
                    !self.is_keyed || (is_older && winner.adds && !winner.follows_removal);
            }
        }
        Ok(())
    }

    /// A condition that all of the keys meet, by which the table can leave files unread.
    fn key_range(&self) -> Result<Option<String>> {
        let (Some(least), Some(most)) = (self.winners.keys().min(), self.winners.keys().max())
        else {
            return Ok(None);
        };
        let (parser, field) = (self.keys.converter.parser(), &self.keys.fields[0]);
        let ends = self.keys.converter.convert_rows([parser.parse(least), parser.parse(most)])?;
        let literal = |at| {
            let text = array_value_to_string(&ends[0], at).ok().filter(|_| ends[0].is_valid(at))?;
            match field.data_type() {
                DataType::Utf8 if !text.contains('\\') => {
                    Some(format!("'{}'", text.replace('\'', "''")))
                }
                DataType::Int32 | DataType::Int64 => Some(text),
                _ => None,
            }
        };
        let name = field.name().replace('"', "\"\"");
        Ok(literal(0)
            .zip(literal(1))
            .map(|(least, most)| format!("\"{name}\" >= {least} AND \"{name}\" <= {most}")))
    }

    fn fates(&self) -> (Vec<Fate>, JobMetrics) {
        let mut metrics = JobMetrics::default();
        let mut fates = vec![Fate::Dropped; self.rows];
        for winner in self.winners.values().filter(|winner| !winner.is_stale) {
            let (fate, count) = match (winner.adds, winner.is_in_table) {
                (true, false) => (Fate::Added, &mut metrics.records_inserted),
                (true, true) => (Fate::Added, &mut metrics.records_updated),
                (false, true) => (Fate::Removed, &mut metrics.records_deleted),
                (false, false) => continue,
            };
            (fates[winner.row], *count) = (fate, *count + 1);
        }
        metrics.records_skipped =
            fates.iter().filter(|fate| **fate == Fate::Dropped).count() as u64;
        (fates, metrics)
    }
}

pub(super) struct Netted {
    /// The counts of records.
    pub metrics: JobMetrics,
    file: NamedTempFile,
    /// Of each row in the file; `None` adds all.
    fates: Option<Arc<[Fate]>>,
}

pub(super) async fn net(
    mut rows: Rows,
    rules: &Rules,
    table: &dyn Table,
    context: &Context,
) -> Result<Netted> {
    let file = tempfile::Builder::new()
        .prefix("amoro-step-")
        .tempfile_in(context.spill_dir())
        .map_err(no_room)?;
    let mut spool =
        StreamWriter::try_new(BufWriter::new(file.reopen().map_err(no_room)?), rows.schema())?;
    let budget = context.memory() / 2;
    let mut netting = Netting {
        keys: Encoder::new(rules.identity.clone())?,
        ranks: Encoder::new(Vec::from_iter(rules.ordering.clone()))?,
        is_keyed: rules.is_keyed,
        winners: HashMap::new(),
        bytes_left: budget as usize,
        rows: 0,
    };
    let too_many = |error: Error| match error.kind() {
        ErrorKind::OutOfBudget => Error::new(
            ErrorKind::OutOfBudget,
            format!(
                "the keys of one step need over {}, half of the budget; raise --memory",
                format_size(budget)
            ),
        ),
        _ => error,
    };
    while let Some(batch) = rows.try_next().await? {
        let work = move || {
            netting.take(&batch)?;
            spool.write(&batch).map_err(no_room)?;
            Ok((netting, spool))
        };
        (netting, spool) = context.compute(work).await.map_err(too_many)?;
    }
    spool.into_inner().map_err(no_room)?.into_inner().map_err(|e| no_room(e.into_error()))?;
    if netting.winners.is_empty() {
        let metrics = JobMetrics { records_inserted: netting.rows as u64, ..JobMetrics::default() };
        return Ok(Netted { metrics, file, fates: None });
    }
    let ordering = rules.ordering.iter().filter(|ordering| !rules.identity.contains(ordering));
    let mut options =
        ScanOptions::new().with_columns(rules.identity.iter().chain(ordering).map(|f| f.name()));
    (options.filter, netting) =
        context.compute(move || Ok((netting.key_range()?, netting))).await?;
    let mut present = table.scan(&options, context).await?;
    while let Some(batch) = present.try_next().await? {
        netting = context.compute(move || netting.compare(&batch).map(|()| netting)).await?;
    }
    let (fates, metrics) = context.compute(move || Ok(netting.fates())).await?;
    Ok(Netted { metrics, file, fates: Some(fates.into()) })
}

impl Netted {
    /// `None` if there are none.
    pub fn additions(&self, context: &Context) -> Result<Option<Rows>> {
        let count = self.metrics.records_inserted + self.metrics.records_updated;
        (count > 0).then(|| self.rows(Fate::Added, context)).transpose()
    }

    pub fn removals(&self, context: &Context) -> Result<Option<Rows>> {
        (self.metrics.records_deleted > 0).then(|| self.rows(Fate::Removed, context)).transpose()
    }

    fn rows(&self, wanted: Fate, context: &Context) -> Result<Rows> {
        type Spool = StreamReader<BufReader<File>>;
        let spool = Spool::try_new_buffered(self.file.reopen().map_err(no_room)?, None)?;
        let all = spool.schema();
        let is_own = |at: &usize| all.field(*at).name() != ChangeKind::COLUMN;
        let columns: Arc<[usize]> = (0..all.fields().len()).filter(is_own).collect();
        let schema = SchemaRef::new(all.project(&columns)?);
        let (fates, context) = (self.fates.clone(), context.clone());
        let next = move |(mut spool, first): (Spool, usize)| {
            let (fates, columns, context) = (fates.clone(), columns.clone(), context.clone());
            let read = move || {
                let Some(batch) = spool.next().transpose()? else { return Ok(None) };
                let (mut batch, end) = (batch.project(&columns)?, first + batch.num_rows());
                if let Some(fates) = fates {
                    let kept = Vec::from_iter(fates[first..end].iter().map(|fate| *fate == wanted));
                    batch = filter_record_batch(&batch, &BooleanArray::from(kept))?;
                }
                Ok(Some((batch, (spool, end))))
            };
            async move { context.compute(read).await }
        };
        Ok(Rows::new(schema, stream::try_unfold((spool, 0), next)))
    }
}

fn no_room(cause: impl std::error::Error + Send + Sync + 'static) -> Error {
    Error::new(ErrorKind::Storage, "cannot keep a step's rows in the spill folder; see --spill-dir")
        .with_source(cause)
}
