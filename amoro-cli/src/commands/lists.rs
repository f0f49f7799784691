use amoro::units::{format_size, format_time};
use amoro::{Amoro, FileInfo, HistoryEntry, PartitionInfo, Result, Snapshot, TableHandle};
use serde_json::json;

use crate::arguments::Version;
use crate::show::{Printer, columns, number, partition};

pub fn formats(amoro: &Amoro, printer: &Printer) -> Result<()> {
    let formats = amoro.registry().formats();
    let source = |name| {
        amoro
            .registry()
            .plugin_path(name)
            .map_or("builtin".into(), |path| path.display().to_string())
    };
    let json: Vec<_> = formats.iter().map(|format| json!({"name": format.name(), "source": source(format.name()), "capabilities": format.capabilities()})).collect();
    printer.result(&json, || {
        let rows = formats.iter().map(|format| {
            let capabilities = format.capabilities();
            vec![
                format.name().to_owned(),
                source(format.name()),
                capabilities.actions.join(", "),
                capabilities.catalogs.join(", "),
            ]
        });
        columns(&["Format", "Source", "Actions", "Catalogs"], rows)
    })
}

pub async fn snapshots(table: &TableHandle, printer: &Printer) -> Result<()> {
    let snapshots = table.snapshots().await?;
    let refs = if printer.json { Vec::new() } else { table.refs().await? };
    let row = |snapshot: &Snapshot| {
        let here = refs.iter().filter(|at| at.snapshot.as_ref() == Some(&snapshot.id));
        vec![
            snapshot.id.clone(),
            format_time(snapshot.timestamp_ms),
            snapshot.operation.clone(),
            snapshot.parent.clone().unwrap_or_default(),
            here.map(|at| at.name.as_str()).collect::<Vec<_>>().join(", "),
        ]
    };
    printer.result(&snapshots, || {
        columns(
            &["Snapshot", "Time (UTC)", "Operation", "Parent", "Refs"],
            snapshots.iter().map(row),
        )
    })
}

pub async fn files(table: &TableHandle, version: Version, printer: &Printer) -> Result<()> {
    let files = table.files(version.resolve(table).await?.as_deref()).await?;
    let is_grouped = files.iter().any(|file| file.group.is_some());
    let row = |file: &FileInfo| {
        let place = [
            file.group.clone().unwrap_or_default(),
            file.level.map(|level| level.to_string()).unwrap_or_default(),
        ];
        let start = [
            file.kind.to_string(),
            format_size(file.bytes),
            number(file.records),
            file.partition.clone(),
        ];
        start
            .into_iter()
            .chain(place.into_iter().filter(|_| is_grouped))
            .chain([file.path.clone()])
            .collect()
    };
    let place: &[_] = if is_grouped { &["Group", ">Level"] } else { &[] };
    let headings = [&["Kind", ">Size", ">Records", "Partition"], place, &["Path"]].concat();
    printer.result(&files, || columns(&headings, files.iter().map(row)))
}

pub async fn partitions(table: &TableHandle, version: Version, printer: &Printer) -> Result<()> {
    let files = table.files(version.resolve(table).await?.as_deref()).await?;
    let partitions = PartitionInfo::of(&files);
    let most = partitions.iter().map(|sum| sum.data_records).max().unwrap_or(0).max(1);
    let row = |sum: &PartitionInfo| {
        let bar = "█".repeat((20.0 * sum.data_records as f64 / most as f64).ceil() as usize);
        vec![
            partition(&sum.partition),
            number(sum.data_files),
            format_size(sum.data_bytes),
            number(sum.delete_files),
            number(sum.data_records),
            bar,
        ]
    };
    printer.result(&partitions, || {
        columns(
            &["Partition", ">Data files", ">Size", ">Delete files", ">Rows", ""],
            partitions.iter().map(row),
        )
    })
}

pub async fn history(table: &TableHandle, printer: &Printer) -> Result<()> {
    let events = table.history().await?;
    let row = |event: &HistoryEntry| {
        let kind = json!(event.kind).as_str().unwrap_or_default().into();
        vec![
            event.timestamp_ms.map(format_time).unwrap_or_default(),
            kind,
            event.id.clone(),
            event.changes.join(", "),
            Vec::from_iter(event.metrics.iter().map(|(name, count)| format!("{name}={count}")))
                .join(" "),
        ]
    };
    printer.result(&events, || {
        columns(&["Time (UTC)", "Kind", "Id", "Changes", "Metrics"], events.iter().map(row))
    })
}

pub async fn refs(table: &TableHandle, printer: &Printer) -> Result<()> {
    let refs = table.refs().await?;
    let age = |millis: Option<i64>| {
        let age = millis.map(|millis| std::time::Duration::from_millis(millis.max(0) as u64));
        age.map(|age| indicatif::HumanDuration(age).to_string()).unwrap_or_default()
    };
    let rows = refs.iter().map(|at| {
        let (snapshot, kept) = (
            at.snapshot.clone().unwrap_or_default(),
            at.min_snapshots.map(number).unwrap_or_default(),
        );
        vec![
            at.name.clone(),
            at.kind.to_string(),
            snapshot,
            age(at.max_age_ms),
            kept,
            age(at.max_snapshot_age_ms),
        ]
    });
    printer.result(&refs, || {
        columns(&["Name", "Kind", "Snapshot", "Max age", ">Retain last", "Max snapshot age"], rows)
    })
}
