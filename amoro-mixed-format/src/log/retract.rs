//! Undoes the rows that a writer sent and never committed, by sending more rows. Amoro leaves that
//! to its readers, which cannot know the row that an upsert replaced.

use std::iter::repeat;
use std::sync::Arc;

use amoro_api::{ChangeKind, Context, Error, ErrorKind, Result};
use amoro_connectors::topic::{Messages, PATIENCE, Topic};
use amoro_optimizer::changes::Stash;
use arrow_array::cast::AsArray;
use arrow_array::{ArrayRef, BinaryArray, BooleanArray, RecordBatch};
use futures::TryStreamExt;
use futures::stream::BoxStream;

use super::Address;
use super::cursors::{Cursors, Seen};
use super::message::Message;
use super::session::{Session, lost};
use crate::records;
use crate::table::MixedTable;

/// The rows in question are those between the `committed` cursors and the `flipped` ones.
pub(super) async fn retract(
    table: &MixedTable,
    session: &Session,
    topic: &dyn Topic,
    mut committed: Cursors,
    flipped: &Cursors,
    context: &Context,
) -> Result<()> {
    let keys = Stash::new(context);
    let mut current = None;
    for (partition, end) in flipped.partitions.iter().map(|cursor| cursor.offset).enumerate() {
        let mut messages = topic.read(partition, committed.partitions[partition].offset);
        let rows = Stash::new(context);
        while committed.partitions[partition].offset < end {
            context.check_cancelled()?;
            let lot = next_lot(&mut messages, &session.address).await?;
            let seen = lot
                .iter()
                .filter(|(offset, _)| *offset <= end)
                .map(|one| committed.pass(partition, one));
            let found = Vec::from_iter(
                seen.filter_map(|one| if let Seen::Row(row) = one { Some(row) } else { None }),
            );
            if found.is_empty() {
                continue;
            }
            if table.key.is_empty() {
                rows.push(pack(&found)?).await?;
                continue;
            }
            let (state, _) = match &current {
                Some(known) => known,
                None => current.insert(table.contents_at(None, context).await?),
            };
            let key = state.key.0.clone();
            let schema = records::schema(state.schema());
            let decode = move || {
                let keys =
                    RecordBatch::try_new(key.clone(), super::json::decode(key.fields(), &found)?)?;
                Ok((records::new(&schema, &keys, repeat(ChangeKind::Delete))?, keys))
            };
            let (deletes, found) = context.compute(decode).await?;
            session.send(deletes, context).await?;
            keys.push(found).await?;
        }
        invert(session, partition, &rows).await?;
    }
    // The keys are deleted now, and get the rows back that the table has for them.
    let Some((state, contents)) = current else { return Ok(()) };
    let columns = state.schema().clone();
    let schema = records::schema(state.schema());
    let reader =
        crate::merge::reader(&state, &mut contents.files(), columns.clone(), None, context)?;
    let mut rows = keys.matches(&state.key.0, columns, reader)?;
    while let Some(batch) = rows.try_next().await? {
        session.send(records::new(&schema, &batch, repeat(ChangeKind::Insert))?, context).await?;
    }
    Ok(())
}

async fn next_lot(
    messages: &mut BoxStream<'static, Result<Messages>>,
    address: &Address,
) -> Result<Messages> {
    match tokio::time::timeout(PATIENCE, messages.try_next()).await {
        Ok(Ok(Some(lot))) => Ok(lot),
        Ok(Err(error)) if error.kind() == ErrorKind::NotFound => Err(lost(address)),
        Ok(Err(error)) => Err(error),
        _ => Err(Error::new(ErrorKind::Storage, "the broker does not give the log back")),
    }
}

fn pack(messages: &[Message]) -> Result<RecordBatch> {
    let adds = messages.iter().map(|message| message.kind.is_some_and(ChangeKind::adds));
    let rows = BinaryArray::from_iter_values(messages.iter().map(|message| &message.row));
    let adds: ArrayRef = Arc::new(BooleanArray::from_iter(adds));
    Ok(RecordBatch::try_from_iter([("adds", adds), ("row", Arc::new(rows))])?)
}

/// With no key, each row is undone by its opposite, the last first.
async fn invert(session: &Session, partition: usize, rows: &Stash) -> Result<()> {
    let mut batches = rows.backwards(pack(&[])?.schema());
    while let Some(batch) = batches.try_next().await? {
        let adds = batch.column(0).as_boolean();
        let rows = batch.column(1).as_binary::<i32>();
        let opposite = |row| {
            (if adds.value(row) { ChangeKind::Delete } else { ChangeKind::Insert }, rows.value(row))
        };
        session.send_rows(partition, (0..batch.num_rows()).rev().map(opposite).collect()).await?;
    }
    Ok(())
}
