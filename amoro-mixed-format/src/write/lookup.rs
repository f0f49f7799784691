//! Writes to a table whose key does not say the partition. A delete reaches only its own
//! partition, so the old rows are looked up.

use std::iter::repeat;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};

use amoro_api::{ChangeKind, Context, Result, Rows};
use amoro_optimizer::changes::Stash;
use amoro_optimizer::unique_rows;
use futures::{StreamExt, TryStreamExt};

use super::offsets::{Deletes, Numbering};
use crate::records;
use crate::state::{State, sequence};
use crate::table::MixedTable;

/// The last record of each key, and a delete for each row that the table has of those keys. Also
/// gives the change commit as of which that holds.
pub(super) async fn stored_rows(
    table: &MixedTable,
    state: &State,
    records: Rows,
    context: &Context,
) -> Result<(Rows, i64)> {
    let schema = records.schema().clone();
    let keys = Stash::new(context);
    let mut unique = unique_rows(records, &state.key.0, context).await?;
    let rows = Stash::new(context);
    let key_columns = state.key.0.fields().iter().map(|field| schema.index_of(field.name()));
    let key_columns = key_columns.collect::<Result<Vec<_>, _>>()?;
    while let Some(batch) = unique.try_next().await? {
        keys.push(batch.project(&key_columns)?).await?;
        rows.push(batch).await?;
    }

    let (latest, contents) = table.contents_at(None, context).await?;
    let address = records::address(state);
    let reader =
        crate::merge::reader(&latest, &mut contents.files(), address.clone(), None, context)?;
    let numbering = Arc::new(Numbering::new(state, Deletes::Keys, false));
    let (stored, old, of_records) = (numbering.schema.clone(), numbering.clone(), schema.clone());
    let found = keys.matches(&state.key.0, address, reader)?;
    let deletes = records::map(found, stored.clone(), context, move |batch| {
        let records = records::new(&of_records, &batch, repeat(ChangeKind::Delete))?;
        old.part(&records, &vec![Some(0); batch.num_rows()], true)
    });
    let next = AtomicI64::new(1);
    let inserts = records::map(rows.backwards(schema), stored.clone(), context, move |batch| {
        let first = next.fetch_add(batch.num_rows() as i64, Relaxed);
        let offsets = records::kinds(&batch).zip(first..);
        let offsets =
            Vec::from_iter(offsets.map(|(kind, number)| kind.adds().then_some(2 * number)));
        numbering.part(&batch, &offsets, false)
    });
    Ok((Rows::new(stored, deletes.chain(inserts)), sequence(latest.heads().change)))
}
