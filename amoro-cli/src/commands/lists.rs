use amoro::units::format_size;
use amoro::{Amoro, Result, Snapshot, TableHandle};
use serde_json::json;

use crate::show::{Printer, columns, number};

pub fn formats(amoro: &Amoro, printer: &Printer) -> Result<()> {
    let formats = amoro.registry().formats();
    let json: Vec<_> = formats.iter().map(|format| json!({"name": format.name(), "source": "builtin", "capabilities": format.capabilities()})).collect();
    printer.result(&json, || {
        let rows = formats.iter().map(|format| {
            let capabilities = format.capabilities();
            vec![
                format.name().to_owned(),
                "builtin".into(),
                capabilities.actions.join(", "),
                capabilities.catalogs.join(", "),
            ]
        });
        columns(&["Format", "Source", "Actions", "Catalogs"], rows)
    })
}

pub async fn snapshots(table: &TableHandle, printer: &Printer) -> Result<()> {
    let snapshots = table.snapshots().await?;
    let row = |snapshot: &Snapshot| {
        let time = chrono::DateTime::from_timestamp_millis(snapshot.timestamp_ms);
        let time = time.map_or(snapshot.timestamp_ms.to_string(), |time| {
            time.format("%Y-%m-%d %H:%M:%S").to_string()
        });
        vec![
            snapshot.id.clone(),
            time,
            snapshot.operation.clone(),
            snapshot.parent.clone().unwrap_or_default(),
        ]
    };
    printer.result(&snapshots, || {
        columns(&["Snapshot", "Time (UTC)", "Operation", "Parent"], snapshots.iter().map(row))
    })
}

pub async fn files(table: &TableHandle, snapshot: Option<&str>, printer: &Printer) -> Result<()> {
    let files = table.files(snapshot).await?;
    let rows = files.iter().map(|file| {
        vec![
            file.kind.to_string(),
            format_size(file.bytes),
            number(file.records),
            file.partition.clone(),
            file.path.clone(),
        ]
    });
    printer.result(&files, || columns(&["Kind", ">Size", ">Records", "Partition", "Path"], rows))
}
