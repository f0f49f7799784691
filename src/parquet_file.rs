//! Rows from and to a local Parquet file that belongs to no table.

use std::fs::File;
use std::path::Path;

use amoro_api::arrow_array::RecordBatchReader;
use amoro_api::{Context, Error, ErrorKind, Result, Rows};
use futures::{TryStreamExt, stream};
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use parquet::basic::{Compression, ZstdLevel};
use parquet::file::properties::WriterProperties;

const BATCH_BYTES: i64 = 4 << 20;

/// Streams the rows of a file.
pub async fn read(path: impl AsRef<Path>, context: &Context) -> Result<Rows> {
    let path = path.as_ref().to_owned();
    let name = path.display().to_string();
    let open = move || {
        let file = File::open(&path).map_err(|e| {
            Error::not_found(format!("cannot read {}", path.display())).with_source(e)
        })?;
        let not_parquet = |e| {
            Error::corrupt(format!("{} is cut short or is not a Parquet file", path.display()))
                .with_source(e)
        };
        let builder = ParquetRecordBatchReaderBuilder::try_new(file).map_err(not_parquet)?;
        let row_bytes = builder
            .metadata()
            .row_groups()
            .iter()
            .map(|group| group.total_byte_size() / group.num_rows().max(1))
            .max();
        let batch_rows = (BATCH_BYTES / row_bytes.unwrap_or(1).max(1)).clamp(1, 8192);
        builder.with_batch_size(batch_rows as usize).build().map_err(not_parquet)
    };
    let (reader, context) = (context.compute(open).await?, context.clone());
    let schema = reader.schema();
    let batches = stream::try_unfold(reader, move |mut reader| {
        let (context, name) = (context.clone(), name.clone());
        let unreadable = move |e| Error::corrupt(format!("cannot read {name}")).with_source(e);
        async move {
            context
                .compute(move || {
                    Ok(reader.next().transpose().map_err(unreadable)?.map(|batch| (batch, reader)))
                })
                .await
        }
    });
    Ok(Rows::new(schema, batches))
}

/// Writes rows to a file, which appears only when it is whole. Returns their number.
pub async fn write(mut rows: Rows, path: impl AsRef<Path>, context: &Context) -> Result<u64> {
    let path = std::path::absolute(path.as_ref())
        .map_err(|e| Error::invalid("the output needs a file name").with_source(e))?;
    let name = path.display().to_string();
    let failed = move |error: Box<dyn std::error::Error + Send + Sync>| {
        Error::new(ErrorKind::Storage, format!("cannot write {name}")).with_source(error)
    };
    let staged = tempfile::Builder::new()
        .prefix(".amoro-")
        .make_in(path.parent().unwrap_or(&path), |path| File::create_new(path));
    let properties = WriterProperties::builder()
        .set_compression(Compression::ZSTD(ZstdLevel::default()))
        .set_max_row_group_bytes(Some((context.memory() / 4).min(128 << 20) as usize));
    let writer = ArrowWriter::try_new(
        staged.map_err(|e| failed(e.into()))?,
        rows.schema().clone(),
        Some(properties.build()),
    );
    let (mut writer, mut count) = (writer.map_err(|e| failed(e.into()))?, 0);
    while let Some(batch) = rows.try_next().await? {
        count += batch.num_rows() as u64;
        let failed = failed.clone();
        writer = context
            .compute(move || writer.write(&batch).map(|()| writer).map_err(|e| failed(e.into())))
            .await?;
    }
    let finish = move || {
        writer
            .into_inner()
            .map_err(|e| failed(e.into()))?
            .persist(&path)
            .map_err(|e| failed(e.error.into()))
    };
    context.compute(finish).await.map(|_| count)
}
