//! Inserts, upserts and deletes. New keys make new file groups, and the others go to the group
//! that has them: into a log file, or on copy-on-write into its next base file.

mod instant;
mod records;
mod update;

use std::collections::BTreeSet;
use std::sync::Arc;

use amoro_api::{Context, Error, Report, Result, Rows, Work, WriteMode, WriteOptions};
use amoro_optimizer::overlay::{self, Destination, Holder, Keying, Routed};
use amoro_optimizer::{Codec, rehearse};
use arrow_array::RecordBatch;
use arrow_array::cast::AsArray;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt, stream};
use parking_lot::Mutex;

use crate::base_file::{self, Target, stat_of};
use crate::commit::{check_allowed, or_conflict};
use crate::keys::KeyGenerator;
use crate::metadata_table;
use crate::optimize::is_bucketed;
use crate::reader::Reader;
use crate::schema::KEY;
use crate::settings::INDEX;

use crate::support::{self, Need, refusal};
use crate::table::HudiTable;
use crate::timeline::records::WriteStat;
use crate::view::{Group, GroupId, Slice, View};
use instant::Pending;
use records::{Intake, scoped};
use update::Update;

struct Writer<'a> {
    table: &'a HudiTable,
    reader: Reader,
    intake: Arc<Intake>,
    codec: Option<Codec>,
    work: Work,
    stats: Vec<WriteStat>,
}

/// The key of any row, if only that tells how the table spells its keys.
async fn sample_key(reader: &Reader) -> Result<Option<String>> {
    if !KeyGenerator::is_ambiguous(&reader.state.config) {
        return Ok(None);
    }
    let view = View::load(&reader.state, None, &reader.context).await?;
    let slices = view.live().map(|(_, group)| group.current()).collect();
    let key = reader.schema.file.schema.project(&[KEY])?;
    let first = reader.rows(slices, key.into(), None).try_next().await?;
    Ok(first.and_then(|batch| {
        batch.column(0).as_string::<i32>().iter().flatten().next().map(String::from)
    }))
}

pub(crate) async fn write(
    table: &HudiTable,
    rows: Rows,
    options: &WriteOptions,
    context: &Context,
) -> Result<Report> {
    let state = table.load(context).await?;
    support::check(&state, Need::Rewrite)?;
    if is_bucketed(&state) || !state.config.has_meta_fields() {
        return Err(refusal(
            "a bucket index or no meta fields (scans and table services work, but not our writes)",
        ));
    }
    metadata_table::check(table, &state, context).await?;
    let reader = Reader::new(&state, None, context).await?;
    let sample = base_file::latest_footer(&state, context).await?;
    let generator =
        KeyGenerator::new(&state.config, &reader.schema, sample_key(&reader).await?.as_deref())?
            .with_depth_of(&state);
    let index = state.settings.get(&INDEX).value.to_uppercase();
    let is_global = index.starts_with("GLOBAL_") || index == "RECORD_INDEX";
    let intake = Arc::new(Intake {
        generator,
        ranking: reader.ranking()?,
        schema: reader.schema.clone(),
        mode: options.mode,
        is_global,
    });
    let rows = intake.keyed(rows, context)?;
    let checkpoint = options.checkpoint.as_ref();
    if let Some(report) = state.checkpoints().repetition(checkpoint) {
        return Ok(report);
    }
    if options.dry_run {
        return rehearse(rows).await;
    }
    check_allowed(table, &state, Need::Rewrite)?;
    let mut rows = rows.try_filter(|batch| std::future::ready(batch.num_rows() > 0));
    let (mode, rows) = match rows.try_next().await? {
        Some(first) => (options.mode, stream::iter([Ok(first)]).chain(rows).boxed()),
        None if checkpoint.is_some() => (WriteMode::Append, stream::empty().boxed()),
        None => return Ok(Report::default()),
    };
    let mut writer = Writer {
        table,
        reader,
        intake,
        codec: sample.and_then(|footer| footer.codec),
        work: Work::default(),
        stats: Vec::new(),
    };
    let mut pending = None;
    let written = match mode {
        WriteMode::Append => writer.append(rows, &mut pending).await,
        _ => writer.merge(rows, &mut pending).await,
    };
    let written = written.and_then(|()| context.check_cancelled());
    let commit = match pending {
        Some(pending) => {
            let stats = written.map(|()| writer.stats);
            let schema = &writer.reader.schema.avro;
            pending.end(table, stats, schema, checkpoint, &context.uncancellable()).await
        }
        None => Err(written.err().unwrap_or(Error::internal("a write took no instant"))),
    };
    let mut report = Report::default();
    report.record_commit(or_conflict(commit)?, writer.work);
    Ok(report)
}

type Batches = BoxStream<'static, Result<RecordBatch>>;

impl Writer<'_> {
    async fn append(&mut self, rows: Batches, pending: &mut Option<Pending>) -> Result<()> {
        let pending = Pending::request(self.table, "INSERT", pending, &self.reader.context).await?;
        pending.start(&[], &self.reader.context).await?;
        self.insert(rows, &pending.time).await?;
        self.work.rows_read = self.work.rows_written;
        Ok(())
    }

    async fn insert(&mut self, rows: Batches, time: &str) -> Result<()> {
        let reader = &self.reader;
        let output = base_file::output(&self.reader, time, Target::Groups, self.codec, None)?;
        let rows =
            Rows::new(output.schema.clone(), records::stamp(rows, time, 0, None, &reader.context));
        for written in amoro_optimizer::ingest(rows, &[output], None, &reader.context).await? {
            self.stats
                .extend(written.files.iter().map(|file| stat_of(file, &reader.state.config.root)));
            self.work += written.work;
        }
        Ok(())
    }

    /// The instant is taken once all rows are known to fit, and before their keys are looked up.
    async fn merge(&mut self, rows: Batches, pending: &mut Option<Pending>) -> Result<()> {
        let context = &self.reader.context.clone();
        let intake = self.intake.clone();
        let homes = Arc::<Mutex<BTreeSet<String>>>::default();
        let mut groups = Vec::new();
        let operation = if intake.mode == WriteMode::Delete { "DELETE" } else { "UPSERT" };
        let changes = records::changes(rows, &intake, &homes, context);
        let holders = async {
            let state =
                Pending::request(self.table, operation, pending, context).await?.state.clone();
            let partitions = homes.lock().clone();
            let view = if intake.is_global {
                View::load(&state, None, context).await?
            } else {
                View::of(&state, &partitions, context).await?.0
            };
            self.reader.state = state;
            groups = Vec::from_iter(
                view.groups.into_iter().filter(|(_, group)| group.replaced_at.is_none()),
            );
            Ok(groups.iter().map(|(id, group)| holder(&self.reader, &intake, id, group)).collect())
        };
        let (routed, count) = overlay::route(changes, holders, context).await?;
        let Some(pending) = pending else { return Ok(()) };
        let (new, updates) = sort_out(routed, &groups);
        let touched = Vec::from_iter(
            updates.iter().map(|update| (update.id.clone(), update.group.newest().instant.clone())),
        );
        pending.start(&touched, context).await?;
        let reader = &self.reader;
        let time = pending.time.as_str();
        let writes = Vec::from_iter(
            updates.into_iter().zip(1..).map(|(update, task)| update.write(reader, time, task)),
        );
        // All are awaited, even after a failure: a dropped write could land after the rollback.
        for written in
            stream::iter(writes).buffered(context.threads() + 1).collect::<Vec<_>>().await
        {
            let (stats, work) = written?;
            self.stats.extend(stats);
            self.work += work;
        }
        if let Some(new) = new {
            self.insert(new.rows, &pending.time).await?;
        }
        let upserts = self
            .stats
            .iter()
            .map(|stat| (stat.num_inserts + stat.num_update_writes) as u64)
            .sum::<u64>();
        self.work.rows_read = count;
        self.work.rows_written = upserts;
        self.work.rows_deleted = count.saturating_sub(upserts);
        Ok(())
    }
}

fn holder(
    reader: &Reader,
    intake: &Arc<Intake>,
    (partition, _): &GroupId,
    group: &Group,
) -> Holder {
    let source = |slice: Slice| {
        let reader = reader.clone();
        let intake = intake.clone();
        let partition = partition.clone();
        Box::new(move || {
            let intake = intake.clone();
            let partition = partition.clone();
            let rows = reader.rows(vec![slice.clone()], intake.ranking.columns(), None);
            let keys = move |batch: Result<RecordBatch>| {
                Ok(scoped(
                    intake.ranking.keys(&batch?)?,
                    (!intake.is_global).then_some(std::iter::repeat(&*partition)),
                ))
            };
            rows.map(keys).boxed()
        }) as overlay::KeySource
    };
    let slice = group.current();
    let stored =
        (!slice.logs.is_empty()).then(|| source(Slice { logs: Vec::new(), ..slice.clone() }));
    Holder { home: partition.clone(), live: source(slice), stored }
}

/// The rows with new keys, and the changes to each group.
fn sort_out(routed: Vec<Routed>, groups: &[(GroupId, Group)]) -> (Option<Routed>, Vec<Update>) {
    let (mut new, mut updates) = (None, std::collections::BTreeMap::new());
    for rows in routed {
        let (Destination::Update(at) | Destination::Removal(at)) = rows.destination else {
            new = Some(rows);
            continue;
        };
        let (id, group) = groups[at].clone();
        updates.entry(at).or_insert(Update { id, group, parts: Vec::new() }).parts.push(rows);
    }
    (new, updates.into_values().collect())
}
