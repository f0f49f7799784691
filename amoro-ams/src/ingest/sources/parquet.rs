//! Parquet files, a row group at a time.

use std::ops::Range;
use std::sync::Arc;

use amoro_api::{Context, Error, Location, Result, Rows};
use bytes::Bytes;
use futures::future::BoxFuture;
use futures::{FutureExt, TryStreamExt, stream};
use parquet::arrow::ParquetRecordBatchStreamBuilder;
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions};
use parquet::arrow::async_reader::{AsyncFileReader, ParquetRecordBatchStream};
use parquet::errors::ParquetError;
use parquet::file::metadata::{ParquetMetaData, ParquetMetaDataReader};

use super::decode::{BATCH_ROWS, decoded, unreadable};

pub(super) async fn read(location: &Location, bytes: u64, context: &Context) -> Result<Rows> {
    let mut file = ParquetFile { location: location.clone(), bytes, context: context.clone() };
    let metadata = ArrowReaderMetadata::load_async(&mut file, ArrowReaderOptions::new())
        .await
        .map_err(unreadable)?;
    let builder = ParquetRecordBatchStreamBuilder::new_with_metadata(file.clone(), metadata);
    let schema = builder.schema().clone();
    let groups = builder.with_batch_size(BATCH_ROWS).build().map_err(unreadable)?;
    let next = async |(mut groups, context): (ParquetRecordBatchStream<_>, Context)| {
        let group = groups.next_row_group().await.map_err(unreadable)?;
        Ok::<_, Error>(group.map(|group| (decoded(group, context.clone()), (groups, context))))
    };
    Ok(Rows::new(schema, stream::try_unfold((groups, file.context), next).try_flatten()))
}

#[derive(Clone)]
struct ParquetFile {
    location: Location,
    bytes: u64,
    context: Context,
}

impl AsyncFileReader for ParquetFile {
    fn get_bytes(&mut self, range: Range<u64>) -> BoxFuture<'_, parquet::errors::Result<Bytes>> {
        let read = self.context.storage().read_range(&self.location, range);
        read.map(|read| read.map_err(|e| ParquetError::External(e.into()))).boxed()
    }

    fn get_metadata<'a>(
        &'a mut self,
        _: Option<&'a ArrowReaderOptions>,
    ) -> BoxFuture<'a, parquet::errors::Result<Arc<ParquetMetaData>>> {
        let bytes = self.bytes;
        async move { ParquetMetaDataReader::new().load_and_finish(self, bytes).await.map(Arc::new) }
            .boxed()
    }
}
