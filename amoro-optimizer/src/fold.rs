//! The deletes-only path: all deletes of a data file become its own list of positions.

use std::sync::Arc;

use amoro_api::{Context, Error, Progress, Result, Work};
use arrow_array::{Int64Array, RecordBatch, StringArray};

use crate::deletes::Deletes;
use crate::encode::Piece;
use crate::job::{Budget, Job};
use crate::layout::Layout;
use crate::spill::Spill;
use crate::write::RollingWriter;
use crate::{
    DeleteFile, DeleteKind, DeletionVector, FileFormat, Inputs, Output, Projection, Written,
    WrittenFile,
};

/// All deletes of each data file as one vector, which may be empty. Reads only key columns.
pub async fn deletion_vectors(
    mut inputs: Inputs,
    context: &Context,
) -> Result<(Vec<DeletionVector>, Work)> {
    inputs.projection.strict = true;
    let job = Job::reserve(Budget::for_reading(&inputs), context).await?;
    let positions = Deletes::load(&job, &inputs).await?.to_positions(&job, &inputs).await?;
    let encode = move || positions.into_iter().map(DeletionVector::new).collect();
    Ok((context.compute(encode).await?, job.work()))
}

/// Writes all deletes of each data file as one file of positions, reading
/// only key columns. `output` has two columns, the data file's name and the position.
///
/// Returns each new file with the index of its data file. After an error, none of them is left.
pub async fn fold_deletes(
    mut inputs: Inputs,
    output: &Output,
    verify: bool,
    context: &Context,
) -> Result<(Written, Vec<usize>)> {
    const BATCH_ROWS: usize = 8192;
    inputs.projection.strict = true;
    let mut options = output.options.clone();
    options.file_bytes = u64::MAX / 2;
    let layout = Layout::new(output.schema.clone(), options)?;
    let job = Job::reserve(
        Budget::for_reading(&inputs).and_writing(4 << 20, 2, &output.options),
        context,
    )
    .await?;
    let run = async {
        let positions = Deletes::load(&job, &inputs).await?.to_positions(&job, &inputs).await?;
        let mut files = Vec::new();
        let mut targets = Vec::new();
        let pages = Spill::new(&job, job.budget.row_group);
        for (index, (file, positions)) in inputs.files.iter().zip(&positions).enumerate() {
            let mut writer =
                RollingWriter::new(&job, &layout, &output.placement, Vec::new(), None, &pages);
            let mut positions = positions.iter().map(|position| position as i64).peekable();
            let written = async {
                while positions.peek().is_some() {
                    let rows = Int64Array::from_iter_values(
                        positions.by_ref().take(BATCH_ROWS).collect::<Vec<_>>(),
                    );
                    let names = StringArray::new_repeated(&file.name, rows.len());
                    let batch = RecordBatch::try_new(
                        output.schema.clone(),
                        vec![Arc::new(names), Arc::new(rows)],
                    )?;
                    writer.write(vec![Piece::Batch(batch)]).await?;
                }
                Ok(())
            };
            let written = written.await;
            files.extend(writer.finish(written).await?);
            targets.resize(files.len(), index);
            job.context.report(Progress::Advanced(file.bytes));
        }
        let work = job.work();
        if verify {
            let kind = DeleteKind::Position(Projection::new(output.schema.clone()));
            let as_delete = |file: &WrittenFile| DeleteFile {
                location: file.location.clone(),
                bytes: file.bytes,
                records: file.records,
                sequence: i64::MAX,
                kind: kind.clone(),
                format: FileFormat::Parquet,
            };
            let folded =
                Inputs { deletes: files.iter().map(as_delete).collect(), ..inputs.clone() };
            if Deletes::load(&job, &folded).await?.to_positions(&job, &folded).await? != positions {
                return Err(Error::internal(
                    "verification failed: the new delete files name other rows than the old ones",
                ));
            }
        }
        Ok((Written { files, work }, targets))
    };
    job.settle(run.await).await
}
