//! Manifests, their lists and index manifests.

mod records;
mod value;

use amoro_api::{Context, Location, Result};
use amoro_optimizer::avro::ContainerWriter;
use serde_json::json;

pub(crate) use records::{
    DataFileMeta, Entry, IndexEntry, ManifestMeta, Record, Stats, VECTORS, VectorRange,
};

pub(crate) async fn read<T: Record>(file: &Location, context: &Context) -> Result<Vec<T>> {
    let bytes = context.storage().read(file).await?;
    let parse = move || {
        let mut records = Vec::new();
        value::read_all(bytes, |mut fields| {
            records.push(T::read(&mut fields)?);
            Ok(())
        })?;
        Ok(records)
    };
    context.compute(parse).await.map_err(|e| e.context(format!("the manifest {file}")))
}

/// Encodes records from the front, until the file has about `limit` bytes.
pub(crate) fn encode<T: Record>(
    records: &[impl std::borrow::Borrow<T>],
    limit: u64,
) -> Result<(Vec<u8>, usize)> {
    let schema = json!({"type": "record", "name": "record", "namespace": "org.apache.paimon.avro.generated", "fields": T::fields()});
    let (mut file, mut count) = (ContainerWriter::new(&schema, &Default::default()), 0);
    while count < records.len() && (count == 0 || file.bytes() < limit) {
        records[count].borrow().write(file.record()?);
        count += 1;
    }
    Ok((file.finish()?, count))
}
