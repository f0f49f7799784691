use std::sync::Arc;

use amoro_api::{Context, Error, Result, Rows, ScanOptions, did_you_mean};
use amoro_optimizer::{Filter, Inputs};
use arrow_schema::{Schema, SchemaRef};

use crate::inputs::{FileSet, ReadRules};
use crate::state::State;

pub(crate) async fn scan(state: State, options: &ScanOptions, context: &Context) -> Result<Rows> {
    let metadata = &state.metadata;
    let snapshot = metadata.find_snapshot(options.snapshot.as_deref())?;
    let own_schema =
        options.snapshot.as_ref().and(snapshot).and_then(|snapshot| snapshot.schema_id);
    let schema = &metadata
        .schemas
        .iter()
        .find(|schema| Some(schema.id) == own_schema)
        .unwrap_or(&metadata.schema)
        .arrow;
    let filter =
        options.filter.as_deref().map(|condition| Filter::parse(condition, schema)).transpose()?;
    let schema = options
        .columns
        .as_deref()
        .map_or(Ok(schema.clone()), |names| select_columns(schema, names))?;
    let projection = ReadRules::new(metadata)?.projection(schema.clone());
    let index = state.files(snapshot, context).await?;
    index.refuse_other_formats()?;

    let group = move || {
        let mut groups: Vec<Inputs> = Vec::new();
        for partition in &index.partitions {
            let files = partition.data.iter().filter(|file| {
                filter.as_ref().is_none_or(|filter| index.may_match(partition, &file.entry, filter))
            });
            let set = FileSet::new(&index, partition, &files.collect::<Vec<_>>(), &state.metadata)?;
            let inputs = set.to_inputs(projection.clone(), &state.paths)?;
            // Partitions with the same deletes, or none, are read as one: those load only once.
            match groups.last_mut() {
                Some(last)
                    if last
                        .deletes
                        .iter()
                        .map(|file| &file.location)
                        .eq(inputs.deletes.iter().map(|file| &file.location)) =>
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

fn select_columns(schema: &SchemaRef, names: &[String]) -> Result<SchemaRef> {
    let find = |name: &String| {
        schema.fields().find(name).map(|(_, field)| field.clone()).ok_or_else(|| {
            let hint = did_you_mean(name, schema.fields().iter().map(|field| field.name()));
            Error::invalid(format!("the table has no column `{name}`{hint}"))
        })
    };
    Ok(Arc::new(Schema::new(names.iter().map(find).collect::<Result<Vec<_>>>()?)))
}
