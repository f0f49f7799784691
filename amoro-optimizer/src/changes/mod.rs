//! Works out what a commit changed, for formats whose files do not say.

mod difference;
mod stash;

use std::sync::Arc;

use amoro_api::{Context, Error, Rows};
use futures::{TryStreamExt, stream};
use roaring::RoaringTreemap;

pub use difference::difference;
pub use stash::Stash;

use crate::deletes::Deletes;
use crate::job::{Budget, Job};
use crate::scan::LiveRows;
use crate::{DeleteFile, Inputs};

/// The rows of `before` that are live under its own deletes and not under `after`. It reads the
/// key columns, and the rest only where there are such rows.
pub fn newly_deleted(before: Inputs, after: Vec<DeleteFile>, context: &Context) -> Rows {
    let schema = before.projection.schema.clone();
    let after = Inputs { deletes: after, ..before.clone() };
    let job = Job::unreserved(Budget::for_reading(&after), context);
    let open = async move {
        let earlier = Deletes::load(&job, &before).await?.to_positions(&job, &before).await?;
        let later = Deletes::load(&job, &after).await?.to_positions(&job, &after).await?;
        let mut hit = Inputs { files: Vec::new(), deletes: Vec::new(), ..after };
        let mut passed = Vec::new();
        for ((file, earlier), later) in before.files.into_iter().zip(earlier).zip(later) {
            let (wanted, mut all) = (later - earlier, RoaringTreemap::new());
            if !wanted.is_empty() {
                all.insert_range(0..file.records);
                passed.push(all - wanted);
                hit.files.push(file);
            }
        }
        let others = Arc::new(Deletes::new(&job, passed.into_iter(), Vec::new()));
        Ok::<_, Error>(LiveRows::new(&job, &hit, &others, None).into_stream())
    };
    Rows::new(schema, stream::once(open).try_flatten())
}
