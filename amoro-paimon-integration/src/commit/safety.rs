//! Whether a commit can harm, or be harmed by, another engine's writer.

use amoro_api::internal::unless_missing;
use amoro_api::{Action, Context, Error, Result};

use crate::catalog::Authority;
use crate::snapshot::Snapshot;
use crate::table::{PaimonTable, State};

/// A streaming job that has committed within this time counts as running.
const LIVE_MS: i64 = 10 * 60_000;
/// The most snapshots that are looked at for one.
const LOOK_BACK: i64 = 50;

async fn streaming_writer(
    table: &PaimonTable,
    state: &State,
    context: &Context,
) -> Result<Option<Snapshot>> {
    let mut next = state.snapshot.clone();
    for _ in 0..LOOK_BACK {
        let Some(snapshot) =
            next.filter(|snapshot| snapshot.time_millis > crate::now_ms() - LIVE_MS)
        else {
            break;
        };
        if snapshot.is_streamed() {
            return Ok(Some(snapshot));
        }
        next = unless_missing(table.folder.snapshot("snapshot", snapshot.id - 1, context).await)?;
    }
    Ok(None)
}

/// Why a snapshot must not be made now, if so. `action` is `None` for a write.
pub(crate) async fn hazard(
    table: &PaimonTable,
    state: &State,
    action: Option<&Action>,
    context: &Context,
) -> Result<Option<String>> {
    const WAYS_OUT: &str = "name the table through a jdbc, hive or rest catalog that its writers use too, with lock.enabled = true, or stop them and give --writers-stopped";
    if table.options.writers_stopped {
        return Ok(None);
    }
    let root = &table.folder.root;
    // HDFS renames only to a free name, which is all that Java needs.
    let is_shared = !matches!(table.home.authority, Authority::Files)
        || ["hdfs:", "viewfs:"].iter().any(|scheme| root.root().starts_with(scheme));
    if !is_shared && root.local_path().is_none() {
        return Ok(Some(format!(
            "on an object store, Paimon's writers can overwrite a snapshot unless all share a lock; {WAYS_OUT}"
        )));
    }
    let may_collide = matches!(action, Some(Action::Optimize(_) | Action::ExpireData(_)))
        && !state.schema.flag("write-only");
    // A job numbers a bucket's records itself, so its later ones would lose to ours.
    let may_outrank = action.is_none()
        && state.schema.is_keyed()
        && state.schema.option("sequence.field").is_none();
    if is_shared && !may_collide && !may_outrank {
        return Ok(None);
    }
    let explain = |live: Snapshot| match may_collide {
        true => format!(
            "a streaming job (snapshot {}) compacts this table itself, and would fail on files that we remove; set write-only = true and restart it, or stop it and give --writers-stopped",
            live.id
        ),
        false if is_shared => format!(
            "a streaming job (snapshot {}) writes these keys too, and its later updates could lose to ours; that needs a sequence.field, or stop it and give --writers-stopped",
            live.id
        ),
        false => format!(
            "a streaming job has just committed snapshot {}, and could overwrite ours; {WAYS_OUT}",
            live.id
        ),
    };
    Ok(streaming_writer(table, state, context).await?.map(explain))
}

pub(crate) async fn check_safe(
    table: &PaimonTable,
    state: &State,
    action: Option<&Action>,
    context: &Context,
) -> Result<()> {
    if let Some(reason) = hazard(table, state, action, context).await? {
        return Err(Error::unsupported(reason));
    }
    if matches!(table.home.authority, Authority::Files) {
        table
            .is_atomic
            .get_or_try_init(|| context.storage().check_atomic_create(&table.folder.root))
            .await?;
    }
    Ok(())
}
