//! Takes old rows out by a commit to the base store. Raising a partition's optimized sequence takes
//! its changes out with it.

use std::collections::{BTreeMap, HashSet};

use amoro_api::{Commit, Context, ExpireData, Plan, Result};
use amoro_iceberg_integration::store::{ExpiredFiles, Verdict};

use super::{Payload, add_task};
use crate::commits::Series;
use crate::contents::{Contents, File};
use crate::hive;
use crate::state::State;
use crate::table::MixedTable;

/// The files that go from one partition.
struct Going<'a> {
    files: Vec<&'a File>,
    /// None of its rows stay.
    is_whole: bool,
}

/// By partition path.
type Expired<'a> = BTreeMap<&'a str, Going<'a>>;

async fn expired<'a>(
    state: &State,
    contents: &'a Contents,
    options: &ExpireData,
    planned: Option<&HashSet<String>>,
    context: &Context,
) -> Result<(Expired<'a>, Option<String>)> {
    state.base.settings().check_may_delete()?;
    let ExpiredFiles { paths: old, only_whole, note, .. } =
        state.base.expired_files(state.change.as_ref(), options, context).await?;
    let is_old = |File { stored, .. }: &File| {
        old.contains(&stored.path) && planned.is_none_or(|planned| planned.contains(&stored.path))
    };
    let mut expired = Expired::new();
    for (path, files) in &contents.partitions {
        let mut rows = files.iter().filter(|file| file.has_rows()).peekable();
        let is_whole = rows.peek().is_some() && rows.all(is_old);
        // One change file cannot go by itself, nor one that Hive reads.
        let may_go =
            |file: &&File| !only_whole && !state.is_hive && !file.is_change() && is_old(file);
        let files = Vec::from_iter(files.iter().filter(|file| is_whole || may_go(file)));
        if !files.is_empty() {
            expired.insert(path, Going { files, is_whole });
        }
    }
    let note = note.filter(|_| expired.is_empty());
    Ok((expired, note))
}

pub(super) async fn plan(
    plan: &mut Plan,
    state: &State,
    options: &ExpireData,
    context: &Context,
) -> Result<()> {
    let contents = Contents::read(state, state.heads(), context).await?;
    let (expired, note) = expired(state, &contents, options, None, context).await?;
    plan.notes.extend(note);
    let files = expired.values().flat_map(|going| &going.files);
    let paths = Vec::from_iter(files.map(|file| file.stored.path.clone()));
    plan.expected.files_removed = paths.len() as u64;
    if paths.is_empty() {
        Ok(())
    } else {
        add_task(plan, paths.clone(), Payload::ExpireData(paths))
    }
}

pub(super) async fn commit(
    table: &MixedTable,
    options: &ExpireData,
    planned: Vec<String>,
    context: &Context,
) -> Result<Commit> {
    let planned = &HashSet::from_iter(planned);
    let mut series = Series::default();
    let change_files = &parking_lot::Mutex::new(0);
    let judge = |base| async move {
        let state = table.with_base(base, context).await?;
        let contents = Contents::read(&state, state.heads(), context).await?;
        let (expired, _) = expired(&state, &contents, options, Some(planned), context).await?;
        if expired.is_empty() {
            return Ok(Verdict::End(Commit::Unneeded));
        }
        let mut raised = BTreeMap::new();
        let mut marks = state.marks()?;
        for (path, Going { files, .. }) in expired.iter().filter(|(_, going)| going.is_whole) {
            let last =
                files.iter().filter(|f| f.is_change()).map(|file| file.stored.sequence).max();
            raised.extend(last.map(|last| (path.to_string(), last)));
            if let Some(hive) = &table.hive
                && marks.get(path, hive::LOCATION).is_some()
            {
                let empty = hive.new_folder(&state, &files[0].stored.partition);
                context.storage().write(&hive::empty_mark(&empty), "").await?;
                hive.publish(&state, &mut marks, path, &empty)?;
            }
        }
        let mut revision = contents.optimized.revision(&state, raised, marks, context).await?;
        revision.operation = Some("delete");
        revision.producer = Some("DATA_EXPIRATION");
        let files = expired.values().flat_map(|going| &going.files);
        let (changes, base): (Vec<&&File>, _) = files.partition(|file| file.is_change());
        revision.removed = base.into_iter().map(|file| file.stored.path.clone()).collect();
        *change_files.lock() = changes.len() as u64;
        Ok(revision.into())
    };
    if series.add(hive::sync(table, context).await) {
        let mut commit = table.base.commit(judge, context).await;
        if let Ok(Commit::Committed(change)) = &mut commit {
            change.files_removed += *change_files.lock();
            hive::after_publishing(table, change, context).await;
        }
        series.add(commit);
    }
    series.end()
}
