//! Manifests, their lists and index manifests.

mod records;
mod value;

use amoro_api::{Context, Location, Result};
use amoro_optimizer::avro::ContainerWriter;
use bytes::Bytes;
use serde_json::{Value, json};

pub(crate) use records::{
    DataFileMeta, Entry, IndexEntry, ManifestMeta, Record, Stats, VECTORS, VectorRange,
};

pub(crate) async fn read<T: Record>(file: &Location, context: &Context) -> Result<Vec<T>> {
    let bytes = context.storage().read(file).await?;
    let records = context.compute(move || decode(bytes)).await;
    records.map_err(|e| e.context(format!("the manifest {file}")))
}

fn decode<T: Record>(file: Bytes) -> Result<Vec<T>> {
    let mut records = Vec::new();
    value::read_all(file, |mut fields| T::read(&mut fields).map(|record| records.push(record)))?;
    Ok(records)
}

/// Encodes records from the front, until the file has about `limit` bytes.
pub(crate) fn encode<T: Record>(
    records: &[impl std::borrow::Borrow<T>],
    limit: u64,
) -> Result<(Vec<u8>, usize)> {
    let mut file = ContainerWriter::new(&schema::<T>(), &Default::default());
    let mut count = 0;
    while count < records.len() && (count == 0 || file.bytes() < limit) {
        records[count].borrow().write(file.record()?);
        count += 1;
    }
    Ok((file.finish()?, count))
}

fn schema<T: Record>() -> Value {
    json!({
        "type": "record",
        "name": "record",
        "namespace": "org.apache.paimon.avro.generated",
        "fields": T::fields(),
    })
}

#[cfg(test)]
mod tests;
