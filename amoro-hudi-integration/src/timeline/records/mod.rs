//! What the timeline's files hold.

mod commit;
mod plans;
#[cfg(test)]
mod tests;

use amoro_api::{Context, Error, Result, StoredFile};
use amoro_optimizer::avro::{Container, ContainerWriter, Encoder, Shape};
use bytes::Bytes;
use serde::de::DeserializeOwned;
use serde_json::Value;

pub(crate) use commit::{CommitMetadata, WriteStat};
pub(crate) use plans::{CleanerPlan, ClusteringPlan, Request, RollbackPlan, Savepoint};

/// In a commit's extra metadata: the release of ours that made it.
pub(crate) const WRITER_KEY: &str = "amoro.version";
/// In a plan's extra metadata: the run that is to complete it or take it back.
pub(crate) const PLAN_KEY: &str = "amoro.plan-id";

/// A file of the timeline, in Avro or in JSON. An empty one is null.
pub(crate) fn decode(file: &[u8]) -> Result<Value> {
    if file.is_empty() {
        return Ok(Value::Null);
    }
    if !file.starts_with(b"Obj") {
        return serde_json::from_slice(file)
            .map_err(|e| Error::corrupt("it is cut short or damaged").with_source(e));
    }
    let container = Container::open(file)?;
    let mut first = None;
    let shape = Shape::parse(&container.schema()?)?;
    container
        .records(|_, input| shape.to_json(input).map(|record| _ = first.get_or_insert(record)))?;
    first.ok_or_else(|| Error::corrupt("it is cut short"))
}

pub(crate) fn encode(schema: &Value, record: &Value) -> Result<Bytes> {
    let mut out = Encoder::default();
    Shape::parse(schema)?.put_json(record, &mut out)?;
    Ok(ContainerWriter::plain(&schema.to_string(), 1, &out.0).into())
}

/// Nearly any field can be null, which counts as absent.
pub(crate) fn typed<T: DeserializeOwned + Default>(mut value: Value) -> Result<T> {
    fn drop_nulls(value: &mut Value) {
        match value {
            Value::Object(entries) => entries.retain(|_, entry| {
                drop_nulls(entry);
                !entry.is_null()
            }),
            Value::Array(items) => items.iter_mut().for_each(drop_nulls),
            _ => {}
        }
    }
    drop_nulls(&mut value);
    let read = serde_json::from_value::<Option<T>>(value);
    read.map(Option::unwrap_or_default)
        .map_err(|e| Error::corrupt("a field has an unexpected type").with_source(e))
}

pub(crate) async fn read<T: DeserializeOwned + Default + Send + 'static>(
    file: &StoredFile,
    context: &Context,
) -> Result<T> {
    let bytes = context.storage().read(&file.location).await?;
    context.compute(move || typed(decode(&bytes)?)).await.map_err(|e| e.context(&file.location))
}
