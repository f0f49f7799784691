//! The merged rows of a snapshot.

use std::collections::BTreeMap;

use amoro_api::{Context, Result, Rows, ScanOptions, Split};
use amoro_optimizer::{Filter, Inputs, fields};
use arrow_schema::SchemaRef;
use futures::{StreamExt, stream};

use crate::contents::{Bucket, Place};
use crate::engine::{Combiner, Engine, Kind, Purpose, RunRole};
use crate::inputs::Reader;
use crate::support::{self, Need};
use crate::table::PaimonTable;

pub(crate) async fn scan(
    table: &PaimonTable,
    options: &ScanOptions,
    context: &Context,
) -> Result<Rows> {
    let (schema, snapshot) = table.find(options.snapshot.as_deref(), context).await?;
    support::check(&schema, Need::Read)?;

    let filter =
        options.filter.as_deref().map(|text| Filter::parse(text, &schema.columns)).transpose()?;
    let mut all = schema.columns.fields().to_vec();
    if !schema.is_keyed() {
        // Those of row tracking.
        all.extend(schema.file_schema(true).fields().iter().skip(schema.stored.len()).cloned());
    }
    let all = arrow_schema::Schema::new(all);
    let columns = options
        .columns
        .as_deref()
        .map_or(Ok(schema.columns.clone()), |names| fields::select(&all, names))?;
    let contents = table.contents(snapshot.as_ref(), context).await?;
    let reader = Reader::new(table, schema, contents.entries(), context).await?;
    let Some(split) = options.split else {
        return rows(&reader, contents.buckets.iter(), columns, filter, context);
    };
    let part = part_of(Vec::from_iter(&contents.buckets), split, reader.schema.is_keyed());
    rows(&reader, part.iter().map(|(place, bucket)| (*place, bucket)), columns, filter, context)
}

/// The files of a keyed bucket merge with each other, so they stay together.
fn part_of<'a>(
    buckets: Vec<(&'a Place, &'a Bucket)>,
    split: Split,
    is_keyed: bool,
) -> Vec<(&'a Place, Bucket)> {
    let unit = |place: &'a Place, name: &'a str| (place, if is_keyed { "" } else { name });
    let mut sizes = BTreeMap::<_, u64>::new();
    for (place, bucket) in &buckets {
        for entry in &bucket.files {
            *sizes.entry(unit(place, &entry.file.name)).or_default() += entry.file.bytes;
        }
    }
    let chosen = split.choose(sizes);
    let part = buckets.into_iter().filter_map(|(place, bucket)| {
        let files =
            bucket.files.iter().filter(|entry| chosen.contains(&unit(place, &entry.file.name)));
        let files = Some(Vec::from_iter(files.cloned())).filter(|files| !files.is_empty())?;
        Some((place, Bucket { files, vectors: bucket.vectors.clone() }))
    });
    part.collect()
}

/// The merged rows of some buckets.
pub(crate) fn rows<'a>(
    reader: &Reader,
    buckets: impl Iterator<Item = (&'a Place, &'a Bucket)>,
    columns: SchemaRef,
    filter: Option<Filter>,
    context: &Context,
) -> Result<Rows> {
    let schema = &reader.schema;
    let engine = Engine::of(schema)?;
    // As in Java, since such rows have yet to replace their older versions.
    let hides_level_0 = match schema.has_vectors() {
        true => engine.is_some() && !schema.flag("deletion-vectors.merge-on-read"),
        false => engine.as_ref().is_some_and(|engine| engine.kind == Kind::FirstRow),
    };

    let mut appended = Vec::<Inputs>::new();
    let mut keyed = Vec::new();
    for (place, bucket) in buckets {
        let partition = schema.partition_values(&place.0)?;
        let mut files = bucket.files.clone();
        files.retain(|entry| {
            let is_shown = entry.file.level > 0 || !hides_level_0;
            is_shown
                && filter
                    .as_ref()
                    .is_none_or(|filter| schema.may_match(filter, &partition, Some(&entry.file)))
        });
        let Some(engine) = &engine else {
            files.sort_by_key(|entry| entry.file.min_sequence);
            let inputs = reader.inputs(place, &files, bucket, &columns)?;
            match appended
                .last_mut()
                .filter(|last| last.deletes.is_empty() && inputs.deletes.is_empty())
            {
                Some(last) => last.files.extend(inputs.files),
                None => appended.push(inputs),
            }
            continue;
        };
        let runs: Vec<_> = schema.runs(&files)?.into_iter().rev().collect();
        let roles =
            runs.iter().map(|run| RunRole { level: run.level, is_reference: false }).collect();
        let combiner =
            Combiner::new(schema, engine, roles, Purpose::Scan(columns.clone(), filter.clone()));
        let input = combiner.input();
        let runs = runs.iter().map(|run| reader.inputs(place, &run.files, bucket, &input));
        keyed.push((combiner.merge(), runs.collect::<Result<Vec<_>>>()?));
    }
    if engine.is_none() {
        return Ok(amoro_optimizer::scan(columns, appended, filter, context));
    }
    let context = context.clone();
    Ok(Rows::new(
        columns,
        stream::iter(keyed).flat_map(move |(merge, runs)| merge.scan(runs, &context)),
    ))
}
