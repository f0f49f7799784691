//! The rows of a snapshot.

use std::sync::Arc;

use amoro_api::{Context, Location, RefKind, Result, Rows, ScanOptions};
use amoro_optimizer::{DeleteFile, DeleteKind, Filter, Inputs, fields};
use arrow_schema::Schema;

use crate::inputs::{FileSet, ReadRules};
use crate::schema::lineage_fields;
use crate::state::State;

pub(crate) async fn scan(state: State, options: &ScanOptions, context: &Context) -> Result<Rows> {
    let metadata = &state.metadata;
    let snapshot = state.find_snapshot(options.snapshot.as_deref())?;
    // A branch shares the table's schema, while a snapshot or a tag keeps the one that it had.
    let is_branch =
        |name: &&String| metadata.refs.get(*name).is_some_and(|at| at.kind == RefKind::Branch);
    let own_id = options
        .snapshot
        .as_ref()
        .filter(|name| !is_branch(name))
        .and(snapshot)
        .and_then(|snapshot| snapshot.schema_id);
    let table = metadata
        .schemas
        .iter()
        .find(|schema| Some(schema.id) == own_id)
        .unwrap_or(&metadata.schema);
    let filter = options
        .filter
        .as_deref()
        .map(|condition| Filter::parse(condition, &table.arrow))
        .transpose()?;
    let lineage = lineage_fields().into_iter().filter(|_| metadata.has_lineage());
    let all = Arc::new(Schema::new(
        table.arrow.fields().iter().cloned().chain(lineage).collect::<Vec<_>>(),
    ));
    let schema = options
        .columns
        .as_deref()
        .map_or(Ok(table.arrow.clone()), |names| fields::select(&all, names))?;
    table.check_supported(schema.fields())?;
    filter.iter().try_for_each(|filter| table.check_supported(filter.columns()))?;
    let projection = ReadRules::new(metadata)?.projection(schema.clone());
    let index = state.files(snapshot, context).await?;

    let split = options.split;
    let group = move || {
        let mut wanted = Vec::from_iter(index.partitions.iter().map(|partition| {
            let files = partition.data.iter().filter(|file| {
                filter.as_ref().is_none_or(|filter| index.may_match(partition, &file.entry, filter))
            });
            (partition, Vec::from_iter(files))
        }));
        if let Some(split) = split {
            let all = wanted.iter().flat_map(|(_, files)| files.iter().copied());
            let chosen = split.choose(all.map(|file| (&file.entry.path, file.entry.bytes)));
            wanted
                .iter_mut()
                .for_each(|(_, files)| files.retain(|file| chosen.contains(&file.entry.path)));
        }
        let mut groups: Vec<Inputs> = Vec::new();
        for (partition, files) in wanted.into_iter().filter(|(_, files)| !files.is_empty()) {
            let set = FileSet::new(&index, partition, &files, &state.metadata)?;
            let inputs = set.to_inputs(projection.clone(), &state.paths)?;
            // Partitions with the same deletes, or none, are read as one: those load only once.
            match groups.last_mut() {
                Some(last)
                    if last.deletes.iter().map(place).eq(inputs.deletes.iter().map(place)) =>
                {
                    last.files.extend(inputs.files)
                }
                _ => groups.push(inputs),
            }
        }
        Ok((groups, filter))
    };
    let (groups, filter) = context.compute(group).await?;
    Ok(amoro_optimizer::scan(schema, groups, filter, context))
}

/// Vectors share files.
fn place(file: &DeleteFile) -> (&Location, Option<u64>) {
    match &file.kind {
        DeleteKind::Vector(_, range) => (&file.location, Some(range.start)),
        _ => (&file.location, None),
    }
}
