//! Merge on read. A delete removes the rows of its key that have a lower transaction and offset.

use std::collections::BTreeSet;

use amoro_api::{Context, Error, Result, Rows};
use amoro_optimizer::{DeleteFile, DeleteKind, Filter, Inputs};
use arrow_schema::SchemaRef;

use crate::contents::{File, Role, by_values};
use crate::fields::offset_field;
use crate::state::State;

/// `files` are of one partition.
pub(crate) fn inputs(state: &State, files: &[&File], columns: SchemaRef) -> Result<Inputs> {
    // A transaction's rank and an offset make one number. Base rows have the highest offset.
    const STRIDE: i64 = DeleteKind::MAX_OFFSET + 1;
    let ids = Vec::from_iter(BTreeSet::from_iter(files.iter().map(|file| file.transaction)));
    if ids.len() as i64 >= i64::MAX / STRIDE {
        return Err(Error::unsupported("a partition has the files of over eight million commits"));
    }
    let start = |file: &File| ids.partition_point(|id| *id < file.transaction) as i64 * STRIDE;
    let of = |role| files.iter().copied().filter(move |file| file.role == role);

    let mut inputs = state.base.inputs(of(Role::Base).map(|file| &file.stored), columns.clone())?;
    let store = state.base.location()?;
    let hives = state.is_hive.then(|| crate::hive::stored_schema(state.schema()));
    for (data, file) in inputs.files.iter_mut().zip(of(Role::Base)) {
        data.sequence = start(file) + DeleteKind::MAX_OFFSET;
        data.schema = hives.clone().filter(|_| data.location.relative_to(&store).is_none());
    }
    let Some(change) = &state.change else { return Ok(inputs) };
    let inserts = change.inputs(of(Role::Inserts).map(|file| &file.stored), columns)?;
    inputs.deletes.extend(inserts.deletes);
    for (mut data, file) in inserts.files.into_iter().zip(of(Role::Inserts)) {
        data.sequence = start(file);
        data.has_offsets = true;
        inputs.files.push(data);
    }
    let kind = DeleteKind::Ordered(state.key.0.clone(), offset_field());
    for file @ File { stored, .. } in of(Role::Deletes) {
        inputs.deletes.push(DeleteFile {
            location: change.resolve(&stored.path)?,
            bytes: stored.bytes,
            records: stored.records,
            sequence: start(file),
            kind: kind.clone(),
            format: stored.format,
        });
    }
    Ok(inputs)
}

/// The merged rows of whole partitions, each time that it is called.
pub(crate) fn reader(
    state: &State,
    files: &mut dyn Iterator<Item = &File>,
    columns: SchemaRef,
    filter: Option<Filter>,
    context: &Context,
) -> Result<impl Fn() -> Rows + Send + use<>> {
    let mut groups = Vec::new();
    let mut plain = inputs(state, &[], columns.clone())?;
    for mut files in by_values(files).into_values() {
        let may_match = |file: &File, filter| state.base.may_match(&file.stored, filter);
        files.retain(|file| !file.has_rows() || filter.iter().all(|one| may_match(file, one)));
        let group = inputs(state, &files, columns.clone())?;
        // Partitions with no deletes are read as one, so that all threads have work.
        if group.deletes.is_empty() {
            plain.files.extend(group.files);
        } else if !group.files.is_empty() {
            groups.push(group);
        }
    }
    groups.push(plain);
    let context = context.clone();
    Ok(move || amoro_optimizer::scan(columns.clone(), groups.clone(), filter.clone(), &context))
}
