//! Writes to a table whose key does not say the partition. A delete reaches only its own
//! partition, so the old rows are looked up.

use std::iter::repeat;
use std::sync::Arc;

use amoro_api::{ChangeKind, Context, Result, Rows};
use amoro_optimizer::changes::Stash;
use amoro_optimizer::unique_rows;
use futures::{StreamExt, TryStreamExt};

use super::offsets::{Deletes, Numbering};
use super::records;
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
    let (schema, keys) = (records.schema().clone(), Stash::new(context));
    let (mut unique, rows) =
        (unique_rows(records, &state.key.0, context).await?, Stash::new(context));
    let key_columns = state.key.0.fields().iter().map(|field| schema.index_of(field.name()));
    let key_columns = key_columns.collect::<Result<Vec<_>, _>>()?;
    while let Some(batch) = unique.try_next().await? {
        keys.push(batch.project(&key_columns)?).await?;
        rows.push(batch).await?;
    }

    let ((latest, contents), address) =
        (table.contents_at(None, context).await?, records::address(state));
    let reader =
        crate::merge::reader(&latest, &mut contents.files(), address.clone(), None, context)?;
    let numbering = Arc::new(Numbering::new(state, Deletes::Keys, false));
    let (stored, old, of_records) = (numbering.schema.clone(), numbering.clone(), schema.clone());
    let found = keys.matches(&state.key.0, address, reader)?;
    let deletes = records::map(found, stored.clone(), context, move |batch| {
        let records = records::new(&of_records, &batch, repeat(ChangeKind::Delete))?;
        old.part(&records, &vec![Some(0); batch.num_rows()], true)
    });
    let next = std::sync::atomic::AtomicI64::new(1);
    let inserts = records::map(rows.backwards(schema), stored.clone(), context, move |batch| {
        let first = next.fetch_add(batch.num_rows() as i64, std::sync::atomic::Ordering::Relaxed);
        let offsets = records::kinds(&batch).zip(first..);
        let offsets =
            Vec::from_iter(offsets.map(|(kind, number)| kind.adds().then_some(2 * number)));
        numbering.part(&batch, &offsets, false)
    });
    Ok((Rows::new(stored, deletes.chain(inserts)), sequence(latest.heads().change)))
}
