//! Folds the deletes of a v3 table into deletion vectors, in one Puffin file for each task.

use amoro_api::{Context, Error, Progress, Result, Work};
use amoro_optimizer::{
    DeleteFile, DeleteKind, DeletionVector, FileFormat, Inputs, deletion_vectors,
};
use serde_json::json;

use super::task::Recipe;
use crate::manifest::{NewFile, Vector};
use crate::partition::BoundSpec;
use crate::paths::Paths;
use crate::puffin::Puffin;
use crate::schema::POSITION_ID;

pub(super) async fn fold_into_vectors(
    inputs: Inputs,
    recipe: &Recipe,
    spec: &BoundSpec,
    paths: &Paths,
    context: &Context,
) -> Result<(Vec<NewFile>, Work)> {
    let (vectors, mut work) = deletion_vectors(inputs.clone(), context).await?;
    context.report(Progress::Advanced(inputs.files.iter().map(|file| file.bytes).sum()));
    let partition = recipe.partition.clone().unwrap_or_default();
    let path = recipe.folder.new_puffin(spec, &partition);
    let names = inputs.files.iter().map(|file| file.name.as_str());
    let (file, placed) = puffin(&path, names.zip(&vectors).filter(|(_, vector)| vector.rows > 0));
    if placed.is_empty() {
        return Ok((Vec::new(), work));
    }
    let (location, bytes) = (paths.resolve(&path)?, file.len() as u64);
    let written = async {
        context.storage().write(&location, file).await?;
        let as_delete = |(vector, rows): &(Box<Vector>, u64)| DeleteFile {
            location: location.clone(),
            bytes,
            records: *rows,
            sequence: i64::MAX,
            kind: DeleteKind::Vector(vector.data_file.clone(), vector.range.clone()),
            format: FileFormat::default(),
        };
        let folded = Inputs { deletes: placed.iter().map(as_delete).collect(), ..inputs.clone() };
        if recipe.verify && deletion_vectors(folded, context).await?.0 != vectors {
            return Err(Error::internal(
                "verification failed: the new vectors name other rows than the old deletes",
            ));
        }
        Ok(())
    };
    if let Err(error) = written.await {
        context.storage().discard(&[location]).await;
        return Err(error);
    }
    work.bytes_written += bytes;
    let describe = |(vector, rows)| {
        NewFile::of_vector(path.clone(), bytes, vector, rows, spec.spec.spec_id, partition.clone())
    };
    Ok((placed.into_iter().map(describe).collect(), work))
}

/// The file, and the place and the rows of each vector.
fn puffin<'a>(
    path: &str,
    vectors: impl Iterator<Item = (&'a str, &'a DeletionVector)>,
) -> (Vec<u8>, Vec<(Box<Vector>, u64)>) {
    let (mut file, mut placed) = (Puffin::new(), Vec::new());
    for (data_file, vector) in vectors {
        let about = json!({
            "type": "deletion-vector-v1",
            "fields": [POSITION_ID],
            "snapshot-id": -1,
            "sequence-number": -1,
            "properties": {"referenced-data-file": data_file, "cardinality": vector.rows.to_string()},
        });
        placed.push((
            Vector::new(path, data_file.into(), file.add(about, &vector.bytes)),
            vector.rows,
        ));
    }
    (file.finish().0, placed)
}
