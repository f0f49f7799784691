//! Rows as Arrow C streams, whose errors keep their kind.

use std::panic::{AssertUnwindSafe, catch_unwind};

use arrow_array::ffi_stream::{ArrowArrayStreamReader, FFI_ArrowArrayStream};
use arrow_array::{RecordBatch, RecordBatchReader};
use arrow_schema::{ArrowError, SchemaRef};
use futures::{StreamExt, stream};
use tokio::runtime::Handle;

use super::abi::panicked;
use super::blocking;
use super::message::{Message, malformed};
use super::wire::WireError;
use crate::{Error, Result, Rows};

/// The stream's reader blocks while `runtime` makes the next batch.
pub(super) fn export(rows: Rows, runtime: Handle) -> FFI_ArrowArrayStream {
    let schema = rows.schema().clone();
    FFI_ArrowArrayStream::new(Box::new(Exported { schema, rows: Some(rows), runtime }))
}

struct Exported {
    schema: SchemaRef,
    /// `None` once they have ended.
    rows: Option<Rows>,
    runtime: Handle,
}

impl Exported {
    fn next_batch(&mut self) -> Result<Option<RecordBatch>> {
        let _inside = self.runtime.enter();
        let Some(mut rows) = self.rows.take() else { return Ok(None) };
        let Some(batch) = self.runtime.block_on(rows.next()).transpose()? else { return Ok(None) };
        // The other side would read the buffers as the stream's types.
        let types = self.schema.fields().iter().map(|field| field.data_type());
        if !types.eq(batch.columns().iter().map(|column| column.data_type())) {
            return Err(Error::invalid("a batch does not have the schema of its stream"));
        }
        self.rows = Some(rows);
        Ok(Some(batch))
    }
}

impl Iterator for Exported {
    type Item = Result<RecordBatch, ArrowError>;

    fn next(&mut self) -> Option<Self::Item> {
        let next = catch_unwind(AssertUnwindSafe(|| self.next_batch()));
        let next = next.unwrap_or_else(|panic| Err(panicked("a stream of rows", panic.as_ref())));
        let as_json = |error| serde_json::json!(WireError::from(&error)).to_string();
        next.map_err(|error| ArrowError::ExternalError(as_json(error).into())).transpose()
    }
}

impl RecordBatchReader for Exported {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }
}

impl Drop for Exported {
    fn drop(&mut self) {
        let (_inside, rows) = (self.runtime.enter(), self.rows.take());
        // A panic must not unwind into the other side.
        let _ = catch_unwind(AssertUnwindSafe(|| drop(rows)));
    }
}

/// The rows of a message. Each batch is checked, since Arrow trusts what it imports.
pub(super) async fn import(message: Message, sender: String) -> Result<Rows> {
    let stream = message.rows.ok_or_else(|| malformed("it has no rows").context(&sender))?;
    let reader =
        guarded(&sender, || ArrowArrayStreamReader::try_new(stream).map_err(explain)).await?;
    let next = |mut reader: ArrowArrayStreamReader| {
        let Some(batch) = reader.next().transpose().map_err(explain)? else { return Ok(None) };
        for column in batch.columns() {
            let valid = column.to_data().validate_full();
            valid.map_err(|e| Error::corrupt("the rows are not valid Arrow").with_source(e))?;
        }
        Ok(Some((batch, reader)))
    };
    let schema = reader.schema();
    let step = move |reader| guarded(&sender, move || next(reader));
    Ok(Rows::new(schema, stream::try_unfold(reader, step)))
}

/// Arrow asserts that a stream has all of its parts, and a text for each error.
fn guarded<T: Send + 'static, F: FnOnce() -> Result<T> + Send + 'static>(
    sender: &str,
    read: F,
) -> impl Future<Output = Result<T>> + use<T, F> {
    let (read, sender) = (blocking(read), sender.to_owned());
    async {
        read.await.map_err(|_| {
            malformed("its rows are incomplete, or failed with no reason").context(sender)
        })?
    }
}

fn explain(error: ArrowError) -> Error {
    let text = error.to_string();
    let json = text.find('{').and_then(|at| serde_json::from_str::<WireError>(&text[at..]).ok());
    json.map_or_else(|| error.into(), Error::from)
}
