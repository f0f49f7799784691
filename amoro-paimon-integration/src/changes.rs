//! The changes of each snapshot: its changelog, or else how its buckets differ from before. A position
//! is a snapshot's id.

use std::collections::BTreeSet;
use std::sync::Arc;

use amoro_api::internal::unless_missing;
use amoro_api::{ChangeKind, ChangeOptions, Changes, Context, Error, Order, Result, Rows};
use amoro_optimizer::changes::difference;
use amoro_optimizer::fields::with_field_id;
use amoro_optimizer::{ColumnOrder, Inherited, Scalar, scan_sorted};
use arrow_array::RecordBatch;
use arrow_array::cast::AsArray;
use arrow_array::types::Int8Type;
use arrow_schema::{DataType, Field, Schema};
use futures::{StreamExt, stream};

use crate::contents::{Bucket, Contents, ManifestCache};
use crate::engine::{Engine, Kind, Producer};
use crate::inputs::Reader;
use crate::manifest::Entry;
use crate::scan::rows;
use crate::schema::TableSchema;
use crate::snapshot::Snapshot;
use crate::support::{self, Need};
use crate::table::PaimonTable;

/// Of a column that no file has: a record's place in its snapshot's changelog.
const PLACE_ID: i32 = i32::MAX - 100;
const HELD_BACK: &str =
    "with this changelog-producer, the latest writes show once they are compacted";

/// Where a table's changes come from.
#[derive(Clone, Copy, PartialEq)]
enum Source {
    /// A write's changelog holds its input.
    Writes,
    /// A compaction's changelog holds the writes before it.
    Compactions(Producer),
    Comparison,
}

impl Source {
    fn of(schema: &TableSchema, engine: Option<&Engine>) -> Self {
        let Some(engine) = engine else { return Self::Comparison };
        let is_plain = engine.kind == Kind::Deduplicate
            && engine.sequence.is_empty()
            && !engine.ignores_deletes;
        match engine.producer {
            Producer::Input if is_plain && !schema.has_vectors() => Self::Writes,
            Producer::Lookup | Producer::FullCompaction => Self::Compactions(engine.producer),
            _ => Self::Comparison,
        }
    }

    /// Without the files that a later changelog will tell of, which assumes that they were not seen.
    fn logged(self, bucket: &Bucket) -> Bucket {
        let lowest = match self {
            Self::Compactions(Producer::Lookup) => 1,
            Self::Compactions(_) => {
                bucket.files.iter().map(|entry| entry.file.level).fold(1, i32::max)
            }
            _ => 0,
        };
        let mut logged = bucket.clone();
        logged.files.retain(|entry| entry.file.level >= lowest);
        logged
    }
}

pub(crate) async fn changes(
    table: &PaimonTable,
    options: &ChangeOptions,
    context: &Context,
) -> Result<Changes> {
    let (schema, last) = table.find(options.to.as_deref(), context).await?;
    support::check(&schema, Need::Read)?;
    let position = last.as_ref().map_or(0, |last| last.id);
    let engine = Engine::of(&schema)?;
    let source = Source::of(&schema, engine.as_ref());
    let Some(from) = options.from.as_deref().map(str::trim) else {
        return all_as_inserts(table, schema, last, source, context).await;
    };
    let first = match from.parse() {
        Ok(id) if (0..=position).contains(&id) => id,
        _ => {
            let tag = table.find(Some(from), context).await.ok().and_then(|(_, tag)| tag);
            tag.map(|tag| tag.id).filter(|id| *id <= position).ok_or_else(|| Changes::gone(from))?
        }
    };
    let compactions_matter =
        engine.as_ref().is_some_and(|engine| engine.shows_compacted_only(&schema));

    let reader = Arc::new(Reader::of_any_file(table, schema.clone(), context).await?);
    let mut commits = Vec::new();
    let snapshot = async |id| unless_missing(table.folder.snapshot("snapshot", id, context).await);
    let mut previous = if first < position { snapshot(first).await? } else { None };
    let cache = Arc::<ManifestCache>::default();
    for id in first + 1..=position {
        let next = snapshot(id).await?.ok_or_else(|| Changes::gone(from))?;
        let step = match (next.commit_kind.as_str(), source) {
            ("APPEND", Source::Writes) | ("COMPACT", Source::Compactions(_))
                if next.changelog_manifest_list.is_some() =>
            {
                Some(Step::Changelog)
            }
            ("APPEND" | "COMPACT", Source::Compactions(_)) | ("ANALYZE", _) => None,
            ("COMPACT", _) if !compactions_matter => None,
            ("APPEND", _) if engine.is_none() && !schema.has_vectors() => Some(Step::Appended),
            _ if previous.is_none() && id > 1 => return Err(Changes::gone(from)),
            _ => Some(Step::Compared(previous.map(Box::new), cache.clone())),
        };
        commits.extend(step.map(|step| step.read(reader.clone(), next.clone(), context.clone())));
        previous = Some(next);
    }
    let is_behind = matches!(source, Source::Compactions(_))
        && first < position
        && previous.is_some_and(|last| last.commit_kind != "COMPACT");
    let mut changes = Changes::in_turn(&schema.columns, commits, position);
    changes.notes.extend(is_behind.then(|| HELD_BACK.into()));
    Ok(changes)
}

/// For a reader with no position yet.
async fn all_as_inserts(
    table: &PaimonTable,
    schema: Arc<TableSchema>,
    snapshot: Option<Snapshot>,
    source: Source,
    context: &Context,
) -> Result<Changes> {
    let contents = table.contents(snapshot.as_ref(), context).await?;
    let columns = schema.columns.clone();
    let reader = Reader::new(table, schema, contents.entries(), context).await?;
    let shown = Vec::from_iter(contents.buckets.values().map(|bucket| source.logged(bucket)));
    let all = rows(&reader, contents.buckets.keys().zip(&shown), columns, None, context)?;
    let position = snapshot.map_or(0, |snapshot| snapshot.id);
    let mut changes = Changes::new(ChangeKind::Insert.for_all(all), position);
    changes.notes.extend(contents.buckets.values().ne(&shown).then(|| HELD_BACK.into()));
    Ok(changes)
}

/// How one snapshot is read.
enum Step {
    Changelog,
    Appended,
    /// With the snapshot before.
    Compared(Option<Box<Snapshot>>, Arc<ManifestCache>),
}

impl Step {
    async fn read(self, reader: Arc<Reader>, snapshot: Snapshot, context: Context) -> Result<Rows> {
        let folder = &reader.folder;
        let columns = &reader.schema.columns;
        let context = &context;
        match self {
            Self::Changelog => {
                let list = snapshot.changelog_manifest_list.clone().unwrap_or_default();
                changelog(&reader, folder.listed(&list, context).await?, context)
            }
            Self::Appended => {
                let inputs = |entry: Entry| {
                    reader.inputs(&entry.place(), &[Arc::new(entry)], &Bucket::default(), columns)
                };
                let added = folder.listed(&snapshot.delta_manifest_list, context).await?;
                let added = added.into_iter().map(inputs).collect::<Result<_>>()?;
                let rows = amoro_optimizer::scan(columns.clone(), added, None, context);
                Ok(ChangeKind::Insert.for_all(rows))
            }
            Self::Compared(previous, cache) => {
                let old = Contents::load(folder, previous.as_deref(), &cache, context).await?;
                let new = Contents::load(folder, Some(&snapshot), &cache, context).await?;
                let before = unshared_rows(&reader, &old, &new, context)?;
                let after = unshared_rows(&reader, &new, &old, context)?;
                let key = reader.schema.ids(&reader.schema.primary_key);
                Ok(difference(before, after, key, context))
            }
        }
    }
}

/// The rows of those buckets of `ours` that `theirs` lacks, or has with other files.
fn unshared_rows(
    reader: &Reader,
    ours: &Contents,
    theirs: &Contents,
    context: &Context,
) -> Result<Rows> {
    fn names(bucket: &Bucket) -> BTreeSet<(i32, &str)> {
        bucket.files.iter().map(|entry| (entry.file.level, entry.file.name.as_str())).collect()
    }
    let differs = |(place, bucket): &(_, &Bucket)| {
        let other = theirs.buckets.get(*place);
        other.is_none_or(|other| names(other) != names(bucket) || other.vectors != bucket.vectors)
    };
    rows(reader, ours.buckets.iter().filter(differs), reader.schema.columns.clone(), None, context)
}

/// A file's records are in the order of their changes, which a scan would not keep.
fn changelog(reader: &Reader, entries: Vec<Entry>, context: &Context) -> Result<Rows> {
    let columns = &reader.schema.columns;
    let stored = reader.schema.file_schema(false);
    let kind = stored.field_with_name("_VALUE_KIND")?.clone();
    let place = with_field_id(Field::new("_place", DataType::Int64, true), PLACE_ID);
    let read = Arc::new(Schema::new(
        [columns.fields().to_vec(), vec![kind.into(), place.into()]].concat(),
    ));
    let order = ColumnOrder::new(Some(&Order::Sort(vec!["_place".into()])), &read)?
        .ok_or_else(|| Error::internal("no order"))?;
    let mut files = Vec::new();
    for entry in entries {
        let mut inputs =
            reader.inputs(&entry.place(), &[Arc::new(entry)], &Bucket::default(), &read)?;
        for file in &mut inputs.files {
            file.constants.insert(PLACE_ID, Scalar::Null);
            file.inherited.push((PLACE_ID, Inherited::Counting(0)));
        }
        files.push((inputs, order.rows()));
    }
    let schema = ChangeKind::schema(columns);
    let at = columns.fields().len();
    let context = context.clone();
    let label = move |batch: Result<RecordBatch>| {
        let batch = batch?;
        let stored = batch.column(at).as_primitive::<Int8Type>().values();
        let kinds = stored.iter().map(|kind| ChangeKind::ALL.get(*kind as usize).copied());
        let kinds = kinds
            .collect::<Option<Vec<_>>>()
            .ok_or_else(|| Error::corrupt("a changelog has an unknown kind of record"))?;
        ChangeKind::label(&schema, batch.columns(), kinds)
    };
    let records =
        stream::iter(files).flat_map(move |(inputs, order)| scan_sorted(inputs, order, &context));
    Ok(Rows::new(ChangeKind::schema(columns), records.map(label)))
}
