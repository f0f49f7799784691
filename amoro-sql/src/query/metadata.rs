//! The tables about a table, such as `"orders$snapshots"`.

use amoro_api::{
    Context, Error, ErrorKind, HistoryKind, PartitionInfo, Result, Table, without_secrets,
};
use datafusion::arrow::array::RecordBatch;

use crate::listing::Listing;
use crate::syntax::Name;

#[derive(Clone, Copy)]
pub(super) enum Metadata {
    Snapshots,
    Files,
    Partitions,
    Refs,
    History,
}

const ALL: [(&str, Metadata); 5] = [
    ("$snapshots", Metadata::Snapshots),
    ("$files", Metadata::Files),
    ("$partitions", Metadata::Partitions),
    ("$refs", Metadata::Refs),
    ("$history", Metadata::History),
];

impl Metadata {
    /// The table's own name, and what its ending asks for.
    pub fn split(name: &Name) -> (Name, Option<Self>) {
        let mut own = name.clone();
        let metadata = own.0.last_mut().and_then(|last| {
            let start = last.text.rfind('$')?;
            let (_, found) =
                ALL.iter().find(|(ending, _)| ending.eq_ignore_ascii_case(&last.text[start..]))?;
            last.text.truncate(start);
            // The quotes are there for the dollar sign, not for the case.
            last.is_quoted = false;
            Some(*found)
        });
        (own, metadata)
    }

    /// Lists the endings, if a table is missing whose name has an unknown one.
    pub fn explain(name: &Name, error: Error) -> Error {
        let ending = name.0.last().and_then(|last| last.text.rsplit_once('$'));
        match ending {
            Some((_, ending))
                if error.kind() == ErrorKind::NotFound && !ending.starts_with("branch_") =>
            {
                let known = ALL.map(|(ending, _)| ending).join(", ");
                error.context(format!("`${ending}` is none of {known} and $branch_NAME"))
            }
            _ => error,
        }
    }

    pub async fn read(
        self,
        table: &dyn Table,
        snapshot: Option<&str>,
        context: &Context,
    ) -> Result<RecordBatch> {
        match self {
            Self::Files => Listing::of(&table.files(snapshot, context).await?)
                .text("path", |file| &file.path)
                .text("kind", |file| file.kind)
                .count("bytes", |file| file.bytes)
                .count("records", |file| file.records)
                .text("partition", |file| &file.partition)
                .maybe_text("group", |file| file.group.as_ref())
                .maybe_number("level", |file| file.level.map(i64::from))
                .maybe_text("store", |file| file.store.as_ref())
                .maybe_number("sequence", |file| file.sequence)
                .batch(),
            Self::Partitions => {
                Listing::of(&PartitionInfo::of(&table.files(snapshot, context).await?))
                    .text("partition", |sum| &sum.partition)
                    .count("data_files", |sum| sum.data_files)
                    .count("data_bytes", |sum| sum.data_bytes)
                    .count("data_records", |sum| sum.data_records)
                    .count("delete_files", |sum| sum.delete_files)
                    .count("delete_records", |sum| sum.delete_records)
                    .batch()
            }
            _ if snapshot.is_some() => Err(Error::invalid(
                "of the metadata tables, only $files and $partitions have older versions",
            )),
            Self::Snapshots => Listing::of(&table.snapshots(context).await?)
                .text("id", |snapshot| &snapshot.id)
                .maybe_text("parent", |snapshot| snapshot.parent.as_ref())
                .time("committed_at", |snapshot| Some(snapshot.timestamp_ms))
                .text("operation", |snapshot| &snapshot.operation)
                .map("summary", |snapshot| without_secrets(&snapshot.summary))
                .batch(),
            Self::Refs => Listing::of(&table.refs(context).await?)
                .text("name", |known| &known.name)
                .text("kind", |known| known.kind)
                .maybe_text("snapshot", |known| known.snapshot.as_ref())
                .maybe_number("max_age_ms", |known| known.max_age_ms)
                .maybe_number("min_snapshots", |known| known.min_snapshots?.try_into().ok())
                .maybe_number("max_snapshot_age_ms", |known| known.max_snapshot_age_ms)
                .batch(),
            Self::History => Listing::of(&table.history(context).await?)
                .text("kind", |event| match event.kind {
                    HistoryKind::Definition => "definition",
                    HistoryKind::Maintenance => "maintenance",
                    HistoryKind::Write => "write",
                    _ => "other",
                })
                .text("id", |event| &event.id)
                .time("happened_at", |event| event.timestamp_ms)
                .text("changes", |event| event.changes.join("; "))
                .flag("is_pending", |event| event.is_pending)
                .map("metrics", |event| {
                    event
                        .metrics
                        .iter()
                        .map(|(name, count)| (name.clone(), count.to_string()))
                        .collect()
                })
                .batch(),
        }
    }
}
