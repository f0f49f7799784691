//! The little of ORC that is not reading rows.

mod footer;

use amoro_api::{Context, Error, Location, Result, Rows};
use arrow_schema::{DataType, Field};
use bytes::Bytes;
use futures::TryStreamExt;
use orc_rust::ArrowWriterBuilder;

pub(crate) use footer::read_footer;

use crate::batch::batch_bytes;
use crate::{Placement, WrittenFile};

/// A file is put together in memory.
const MAX_FILE_BYTES: u64 = 64 << 20;

/// Whether a column can be [written](write()) without a change of type.
pub fn can_write(field: &Field) -> bool {
    use DataType::*;
    matches!(field.data_type(), Boolean | Int32 | Int64 | Float32 | Float64 | Utf8 | Binary)
}

/// The rows of a file.
pub async fn count(location: &Location, context: &Context) -> Result<u64> {
    let damaged = || Error::corrupt(format!("{location} is cut short or is not an ORC file"));
    // The footer's place is counted from the end, so the end of the file passes for all of it.
    for length in [256 << 10, 64 << 20] {
        let (tail, _) = context.storage().read_tail(location, length).await?;
        let read = move || read_footer(&tail).map(|footer| footer.number_of_rows());
        if let Ok(rows) = context.compute(read).await {
            return Ok(rows);
        }
        context.check_cancelled()?;
    }
    Err(damaged())
}

/// Writes files with no compression, statistics or field ids. After an error, none is left.
pub async fn write(
    mut rows: Rows,
    placement: &dyn Placement,
    context: &Context,
) -> Result<Vec<WrittenFile>> {
    let (mut files, mut locations) = (Vec::new(), Vec::new());
    let written = async {
        let mut next = rows.try_next().await?;
        while next.is_some() {
            let (mut batches, mut size, schema) = (Vec::new(), 0, rows.schema().clone());
            while let Some(batch) =
                next.take_if(|_| size < MAX_FILE_BYTES.min(context.memory() / 8))
            {
                size += batch_bytes(&batch);
                batches.push(batch);
                next = rows.try_next().await?;
            }
            let records = batches.iter().map(|batch| batch.num_rows() as u64).sum();
            let encode = move || {
                let mut file = Vec::new();
                let failed = |e| Error::internal("cannot write ORC").with_source(e);
                let mut writer =
                    ArrowWriterBuilder::new(&mut file, schema).try_build().map_err(failed)?;
                batches
                    .iter()
                    .try_for_each(|batch| writer.write(batch))
                    .and_then(|()| writer.close())
                    .map_err(failed)?;
                Ok(Bytes::from(file))
            };
            let (file, location) = (context.compute(encode).await?, placement.new_file(&[])?);
            locations.push(location.clone());
            context.storage().write(&location, file.clone()).await?;
            files.push(WrittenFile::unmeasured(location, file.len() as u64, records));
        }
        Ok(())
    };
    if let Err(error) = written.await {
        context.storage().discard(&locations).await;
        return Err(error);
    }
    Ok(files)
}
