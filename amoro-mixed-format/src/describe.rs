//! The table and its files, in the neutral model.

use std::collections::BTreeMap;

use amoro_api::{Context, FileInfo, FileKind, Format, Health, Result, TableInfo, without_secrets};
use amoro_optimizer::{Checkpoints, PartitionFiles};

use crate::contents::{Contents, File, Role, by_values};
use crate::optimize::{Lot, policy};
use crate::settings::{self, BASE_FORMAT};
use crate::state::State;
use crate::table::MixedTable;
use crate::{Mixed, timeline};

pub(crate) async fn describe(table: &MixedTable, context: &Context) -> Result<TableInfo> {
    let (state, contents) = table.contents_at(None, context).await?;
    let mut info = state.base.info()?;
    info.format = Mixed { is_hive: state.is_hive }.name().into();
    if state.is_hive {
        info.location = state.base.location()?.parent().to_string();
    }
    let mut properties = state.base.properties().clone();
    properties.remove(crate::marks::PROPERTY);
    properties.retain(|key, _| !key.starts_with(Checkpoints::PREFIX));
    info.key = table.key.clone();
    info.properties = without_secrets(&properties);
    info.current_snapshot = timeline::current_id(&state);
    info.profile.file_format = Some(state.settings.get(&BASE_FORMAT).value.to_lowercase());
    info.profile.checkpoints = crate::write::checkpoints(state.written()).into();
    info.profile.table_type = Some(if state.key.is_empty() { "unkeyed" } else { "keyed" }.into());
    if let Some(change) = &state.change {
        info.settings.extend(settings::OF_KEYS.iter().map(|key| state.settings.get(key)));
        info.profile.source = change.info()?.profile.source;
        info.profile.totals = None;
    }
    info.health = context.compute(move || health(&state, &contents)).await?;
    Ok(info)
}

fn health(state: &State, contents: &Contents) -> Result<Health> {
    let policy = policy(state)?;
    let marks = state.marks()?;
    let (mut partitions, mut nodes) = (Vec::new(), Vec::new());
    for (path, files) in &contents.partitions {
        for (values, files) in by_values(files) {
            let label = state.base.label(values);
            let mut whole = PartitionFiles::default();
            let lots = Lot::all(state, &files, crate::hive::folder(&marks, path)?.as_ref())?;
            for lot in &lots {
                let name = match lots.len() {
                    1 => label.clone(),
                    _ => format!("{label} node {}", lot.node.0).trim().into(),
                };
                whole.files.extend(lot.described.files.iter().cloned());
                nodes.push((name, lot.described.clone(), lot.deletes.len() as u64));
            }
            partitions.push((label, whole, files.iter().filter(|f| !f.has_rows()).count() as u64));
        }
    }
    let health_of = |all: &[(String, PartitionFiles, u64)]| {
        policy.health(all.iter().map(|(name, files, deletes)| (name.as_str(), files, *deletes)))
    };
    // Files of two nodes are never merged, so each node is judged by itself.
    let mut health = health_of(&partitions);
    let of_nodes = health_of(&nodes);
    health.score = of_nodes.score;
    health.advice = of_nodes.advice;
    health.worst_partitions = of_nodes.worst_partitions;
    for file in files(state, contents)?.iter().filter(|file| file.kind != FileKind::Data) {
        health.delete_files += 1;
        health.delete_bytes += file.bytes;
        health.delete_records += file.records;
    }
    Ok(health)
}

/// Change files that the base store holds already are no part of a snapshot.
pub(crate) fn files(state: &State, contents: &Contents) -> Result<Vec<FileInfo>> {
    let (mut listed, mut deletes) = (Vec::new(), BTreeMap::new());
    for file @ File { stored, .. } in contents.files() {
        let (store, name) = match file.is_change() {
            true => (state.written(), "change"),
            false => (&state.base, "base"),
        };
        let describe = |path, kind, bytes, records| {
            let mut info = FileInfo::new(store.resolve(path)?.to_string(), kind, bytes, records);
            info.partition = store.label(&stored.partition);
            info.store = Some(name.into());
            if !state.key.is_empty() {
                info.group = Some(file.node.0.to_string());
                info.sequence = Some(file.transaction);
            }
            Result::<_>::Ok(info)
        };
        let kind =
            if file.role == Role::Deletes { FileKind::EqualityDeletes } else { FileKind::Data };
        listed.push(describe(&stored.path, kind, stored.bytes, stored.records)?);
        for delete in &stored.deletes {
            let info =
                describe(&delete.path, FileKind::PositionDeletes, delete.bytes, delete.records);
            deletes.insert(&delete.path, info?);
        }
    }
    listed.extend(deletes.into_values());
    Ok(listed)
}
