//! Appends, and upserts and deletes by key as equality deletes.

use std::sync::Arc;

use amoro_api::{
    Checkpoint, Commit, Context, Error, FileKind, Report, Result, Rows, Work, WriteMode,
    WriteOptions,
};
use amoro_optimizer::fields::{field_id, path_to};
use amoro_optimizer::{Checkpoints, fit_keys, fit_rows, ingest, rehearse};
use arrow_schema::{DataType, FieldRef, Fields, Schema};

use crate::checkpoints;
use crate::commit::{Decision, Operation, Update, commit};
use crate::manifest::NewFile;
use crate::metadata::{Metadata, SnapshotId};
use crate::outputs::{DataFolder, Destination};
use crate::partition::{BoundSpec, Spec};
use crate::settings::{FileSettings, check_format};
use crate::state::State;
use crate::table::IcebergTable;

pub(crate) async fn write(
    table: &IcebergTable,
    rows: Rows,
    options: &WriteOptions,
    context: &Context,
) -> Result<Report> {
    let state = table.load_for_writing(context).await?;
    let (metadata, mode) = (&state.metadata, options.mode);
    let (schema, key_ids) = (&metadata.schema.arrow, &metadata.schema.identifier_ids);
    metadata.default_spec.check_writable()?;
    check_format(&state.settings, "set that property to parquet")?;
    let folder = DataFolder::new(&state)?;
    let destination = |kind, schema, settings, spec| {
        Destination::new(kind, schema, settings, folder.clone(), &state.paths, spec, None)
    };
    let mut destinations = Vec::new();
    if mode != WriteMode::Delete {
        destinations.push(destination(
            FileKind::Data,
            metadata.schema.stored(false)?,
            FileSettings::for_data(&state.settings, schema)?.match_lz4(&state, context).await?,
            metadata.default_spec.clone(),
        )?);
    }
    let delete_spec = (mode != WriteMode::Append).then(|| delete_spec(metadata)).transpose()?;
    let key = Arc::new(Schema::new(keep_only(schema.fields(), key_ids)));
    if let Some(spec) = &delete_spec {
        destinations.push(destination(
            FileKind::EqualityDeletes,
            key.clone(),
            FileSettings::for_deletes(&state.settings, schema)?.match_lz4(&state, context).await?,
            spec.clone(),
        )?);
    }

    let rows = match mode {
        WriteMode::Delete => fit_keys(rows, &key, context)?,
        _ => fit_rows(rows, schema, metadata.schema.write_defaults.clone(), context)?,
    };
    let checkpoint = options.checkpoint.clone();
    if let Some(report) = checkpoints::read(&state).repetition(checkpoint.as_ref()) {
        return Ok(report);
    }
    if options.dry_run {
        return rehearse(rows).await;
    }
    let mut report = Report::default();
    let key_paths = || {
        Arc::new(Schema::new(
            key_ids.iter().filter_map(|id| path_to(schema.fields(), *id)).collect::<Vec<_>>(),
        ))
    };
    let outputs: Vec<_> = destinations.iter().map(Destination::output).collect();
    let written =
        ingest(rows, &outputs, (mode == WriteMode::Upsert).then(key_paths), context).await?;

    let (mut files, mut locations, mut work) = (Vec::new(), Vec::new(), Work::default());
    for (destination, written) in destinations.iter().zip(written) {
        work += written.work;
        for file in written.files {
            locations.push(file.location.clone());
            let mut file = destination.describe(file)?;
            if file.kind == FileKind::EqualityDeletes {
                file.equality_ids.clone_from(key_ids);
            }
            files.push(file);
        }
    }
    if files.is_empty() && checkpoint.is_none() {
        return Ok(report);
    }
    // A checkpoint with no rows is an empty append, which every streaming reader passes over.
    let (mode, delete_spec) =
        if files.is_empty() { (WriteMode::Append, None) } else { (mode, delete_spec) };
    if mode == WriteMode::Delete {
        work.rows_written = 0;
    }
    let base = state.snapshot().map(|snapshot| snapshot.snapshot_id);
    let change =
        Written { identity: state.identity()?, base, files, mode, delete_spec, checkpoint };
    let result = match context.check_cancelled() {
        Ok(()) => commit(table, Arc::new(change), &context.uncancellable()).await,
        Err(cancelled) => Err(cancelled),
    };
    if matches!(result, Err(_) | Ok(Commit::Conflict(_) | Commit::Unneeded)) {
        context.storage().discard(&locations).await;
    }
    report.record_commit(result?, work);
    Ok(report)
}

/// `fields` with all but the fields `ids`, and the structs around them, cut away.
fn keep_only(fields: &Fields, ids: &[i32]) -> Fields {
    let keep = |field: &FieldRef| match field.data_type() {
        _ if field_id(field).is_some_and(|id| ids.contains(&id)) => Some(field.clone()),
        DataType::Struct(members) => {
            let kept = Some(keep_only(members, ids)).filter(|kept| !kept.is_empty())?;
            Some(Arc::new(field.as_ref().clone().with_data_type(DataType::Struct(kept))))
        }
        _ => None,
    };
    fields.iter().filter_map(keep).collect()
}

/// The spec under which a delete reaches every row with its key.
fn delete_spec(metadata: &Metadata) -> Result<Arc<BoundSpec>> {
    let key = &metadata.schema.identifier_ids;
    if metadata.format_version < 2 {
        return Err(Error::unsupported(
            "an Iceberg v1 table cannot hold deletes; upgrade it to v2 to upsert or delete",
        ));
    }
    if key.is_empty() {
        return Err(Error::invalid(
            "the table has no key (identifier fields) to upsert or delete by; create it with one",
        ));
    }
    // Only then can a key never have been in another partition.
    if metadata.specs.len() == 1
        && metadata.default_spec.spec.fields.iter().all(|field| key.contains(&field.source_id))
    {
        return Ok(metadata.default_spec.clone());
    }
    if let Some(unpartitioned) = metadata.specs.values().find(|spec| spec.spec.fields.is_empty()) {
        return Ok(unpartitioned.clone());
    }
    let spec = Spec { spec_id: metadata.next_spec_id()?, fields: Vec::new() };
    Ok(Arc::new(BoundSpec::new(spec, |_| None)))
}

struct Written {
    identity: String,
    base: Option<SnapshotId>,
    files: Vec<NewFile>,
    mode: WriteMode,
    delete_spec: Option<Arc<BoundSpec>>,
    checkpoint: Option<Checkpoint>,
}

#[async_trait::async_trait]
impl Operation for Written {
    async fn decide(self: Arc<Self>, state: &State, _: &Context) -> Result<Decision> {
        if state.identity()? != self.identity {
            return Ok(Decision::Conflict(
                "the table was replaced by another during the write".into(),
            ));
        }
        let checkpoint = self.checkpoint.as_ref();
        if checkpoints::read(state).repetition(checkpoint).is_some() {
            return Ok(Decision::Unneeded);
        }
        let operation = match self.mode {
            WriteMode::Upsert => "overwrite",
            WriteMode::Delete => "delete",
            _ => "append",
        };
        let mut update = Update::new(operation, self.files.clone());
        update.began_at = Some(self.base);
        update.properties =
            Checkpoints::from(checkpoint).to_properties(&checkpoints::prefix(&state.branch));
        if let Some(used) = &self.delete_spec {
            let known = state.metadata.specs.get(&used.spec.spec_id);
            let still_reaches = used.spec.is_unpartitioned() || state.metadata.specs.len() == 1;
            if !still_reaches || known.is_some_and(|known| known.spec != used.spec) {
                return Ok(Decision::Conflict(
                    "the table's partitioning changed during the write; write again".into(),
                ));
            }
            update.new_spec = known.is_none().then(|| used.clone());
        }
        Ok(Decision::Apply(update))
    }
}
