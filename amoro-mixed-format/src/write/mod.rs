//! Writes: appended files in the change store, or with no key in the base store.

mod fit;
mod lookup;
mod offsets;

use std::sync::Arc;

use amoro_api::{Commit, Context, Format, Report, Result, Rows, Work, WriteMode, WriteOptions};
use amoro_iceberg_integration::store::{Addition, Revision, StoreState, Verdict};
use amoro_optimizer::{Checkpoints, Output, WrittenFile, ingest, rehearse};
use arrow_schema::{Field, SchemaRef};

pub(crate) use offsets::Deletes;

use crate::fields::change_file_schema;
use crate::log::Session;
use crate::names::{self, Name};
use crate::node::Node;
use crate::outputs::Destination;
use crate::settings::{self, BASE_FORMAT, CHANGE_BUCKETS, CHANGE_FORMAT, UPSERT};
use crate::state::{State, since};
use crate::table::MixedTable;
use crate::{Mixed, hive, records};

const WATERMARK: &str = "watermark.table";

pub(crate) fn checkpoints(store: &StoreState) -> Checkpoints {
    Checkpoints::read(Checkpoints::PREFIX, store.properties())
}

pub(crate) async fn write(
    table: &MixedTable,
    rows: Rows,
    options: &WriteOptions,
    context: &Context,
) -> Result<Report> {
    options.check(&Mixed::ICEBERG.capabilities())?;
    let (state, hives_columns) = prepare(table, options.dry_run, context).await?;
    let mut rows = fit::fit(&state, rows, options.mode, context)?;
    if state.is_hive {
        let schema = rows.schema().clone();
        let sources = state.base.partition_sources();
        rows = records::map(rows, schema, context, move |batch| {
            hive::check_values(&batch, &hives_columns, &sources).map(|()| batch)
        });
    }
    let repetition = checkpoints(state.written()).repetition(options.checkpoint.as_ref());
    let is_repetition = repetition.is_some();
    let mut report = repetition.unwrap_or_default();
    if options.dry_run {
        return if is_repetition { Ok(report) } else { rehearse(rows).await };
    }
    // Even a repetition takes the log over, since it is how a writer comes back after a crash.
    let turn = table.log.turn(table, &state, context).await?;
    let mut write = Write { table, state: &state, options, session: turn.session(), seen: None };
    let result = match is_repetition {
        true => Ok((Commit::Unneeded, Work::default())),
        false => write.run(rows, context).await,
    };
    let is_committed = matches!(result, Ok((Commit::Committed(_), _)));
    report.notes.extend(turn.end(table, is_committed, &context.uncancellable()).await);
    let (commit, work) = result?;
    report.record_commit(commit, work);
    Ok(report)
}

/// The state, once both stores have the columns that the table should have, and those in Hive.
async fn prepare(
    table: &MixedTable,
    dry_run: bool,
    context: &Context,
) -> Result<(State, Vec<Field>)> {
    let mut hives_columns = Vec::new();
    let mut state = table.load_for_writing(None, context).await?;
    hive::check_is_open(state.written())?;
    // Refuses a partitioning whose paths cannot be spelled.
    state.path_of(&[])?;
    if let Some(hive) = &table.hive {
        hives_columns = hive.columns().await?;
        let columns = hive::alterations(state.schema().fields(), &hives_columns)?;
        state.base = state.base.altered(&columns)?;
        if !dry_run && !columns.is_empty() {
            hive::take_columns(table, &columns, context).await?;
            state = table.load(context).await?;
        }
    } else {
        let format = if state.key.is_empty() { BASE_FORMAT } else { CHANGE_FORMAT };
        settings::check_is_parquet(&state.settings, &format, "set that property to parquet")?;
    }
    if dry_run || state.written().schema() == state.schema() {
        return Ok((state, hives_columns));
    }
    crate::alter::follow_columns(table, context).await?;
    Ok((table.load(context).await?, hives_columns))
}

struct Write<'a> {
    table: &'a MixedTable,
    state: &'a State,
    options: &'a WriteOptions,
    session: Option<Arc<Session>>,
    /// The change commit as of which keys were looked up.
    seen: Option<i64>,
}

impl Write<'_> {
    async fn run(&mut self, rows: Rows, context: &Context) -> Result<(Commit, Work)> {
        let state = self.state;
        let rows_read = Arc::default();
        let mut rows = records::counted(rows, Arc::clone(&rows_read));
        if let Some(session) = &self.session {
            rows = session.tee(rows, context);
        }
        let (rows, deletes) = self.stored_rows(rows, context).await?;
        let (destination, schema) = self.destination()?;
        let mut options = state.base.parquet_options()?;
        options.keep_order = true;
        let output = Output { schema, options, placement: destination.clone() };
        let written = ingest(rows, &[output], None, context).await?.pop();
        let (files, mut work) = written.map(|all| (all.files, all.work)).unwrap_or_default();
        work.rows_read = rows_read.load(std::sync::atomic::Ordering::Relaxed);
        let is_data = |file: &&WrittenFile| {
            Name::parse(file.location.name()).is_some_and(|name| name.kind != names::DELETES)
        };
        work.rows_written = files.iter().filter(is_data).map(|file| file.records).sum();

        if work.rows_read == 0 && self.options.checkpoint.is_none() {
            return Ok((Commit::Unneeded, work));
        }

        let locations = Vec::from_iter(files.iter().map(|file| file.location.clone()));
        let commit = async {
            context.check_cancelled()?;
            let added = destination.additions(files)?;
            let context = &context.uncancellable();
            let judge = |latest| self.judge(latest, &added, deletes, context);
            self.table.written().commit(judge, context).await
        };
        let commit = commit.await;
        if !matches!(commit, Ok(Commit::Committed(_) | Commit::Unknown(_))) {
            context.storage().discard(&locations).await;
        }
        Ok((commit?, work))
    }

    /// With the columns of its files.
    fn destination(&self) -> Result<(Arc<Destination>, SchemaRef)> {
        let state = self.state;
        let of_kind = |kind| {
            Destination::new(state.written(), Name { node: Node::ROOT, kind, transaction: 0 })
        };
        if state.key.is_empty() {
            return Ok((of_kind(names::BASE).into(), state.schema().clone()));
        }
        let mut destination = of_kind(names::INSERTS);
        let buckets = settings::buckets(&state.settings, &CHANGE_BUCKETS)?;
        destination.split = Some((state.key.clone(), buckets));
        Ok((destination.into(), change_file_schema(state.schema())))
    }

    /// The batches for the files, and what their deletes mean.
    async fn stored_rows(
        &mut self,
        rows: Rows,
        context: &Context,
    ) -> Result<(Rows, Option<Deletes>)> {
        let (state, mode) = (self.state, self.options.mode);
        if state.key.is_empty() {
            return Ok((records::as_inserts(rows, state.schema(), context), None));
        }
        let guards_inserts = state.settings.flag(&UPSERT)?;
        if (guards_inserts || mode != WriteMode::Append) && records::keys_can_move(state)? {
            let (rows, seen) = lookup::stored_rows(self.table, state, rows, context).await?;
            self.seen = Some(seen);
            return Ok((rows, Some(Deletes::Keys)));
        }
        let deletes = match mode {
            WriteMode::Changes => Deletes::Rows,
            WriteMode::Delete => Deletes::Keys,
            _ => Deletes::Guards,
        };
        let numbering = offsets::Numbering::new(state, deletes, guards_inserts);
        Ok((numbering.apply(rows, context), Some(deletes)))
    }

    async fn judge(
        &self,
        latest: StoreState,
        added: &[Addition],
        deletes: Option<Deletes>,
        context: &Context,
    ) -> Result<Verdict> {
        let checkpoint = self.options.checkpoint.as_ref();
        hive::check_is_open(&latest)?;
        if checkpoints(&latest).repetition(checkpoint).is_some() {
            return Ok(Verdict::End(Commit::Unneeded));
        }
        let is_overtaken = |seen| {
            since(&latest, seen).is_none_or(|later| later.iter().any(|one| !one.is_maintenance))
        };
        if self.seen.is_some_and(is_overtaken) {
            return Ok(Verdict::End(Commit::Conflict(
                "another writer may have moved these keys to other partitions meanwhile; write again"
                    .into(),
            )));
        }
        let mut revision = Revision {
            operation: Some("append"),
            added: added.to_vec(),
            not_before_ms: self.state.next_time_ms(),
            began_at: Some(self.state.written().head().map(|head| head.id.clone())),
            summary: deletes.map(Deletes::to_summary).into_iter().collect(),
            properties: Checkpoints::from(checkpoint).to_properties(Checkpoints::PREFIX),
            ..Revision::default()
        };
        if !self.state.base.properties().contains_key("table.event-time-field") {
            revision.properties.insert(WATERMARK.into(), crate::now_ms().to_string());
        }
        match &self.session {
            Some(session) => session.seal(self.table, self.state, &latest, revision, context).await,
            None => Ok(revision.into()),
        }
    }
}
