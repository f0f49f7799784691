use amoro::internal::spelling::type_name;
use amoro::units::format_size;
use amoro::{Optimize, Origin, Outcome, Profile, Result, RunOptions, TableHandle, TableInfo};
use serde_json::json;

use crate::show::{Printer, columns, count, histogram, number, partition, printable};

/// `target` is the table and its options, as another command would take them.
pub async fn inspect(table: &TableHandle, target: &str, printer: &Printer) -> Result<()> {
    let info = table.describe().await?;
    // Advice is given only if the command would take it.
    let mut obstacle = None;
    if info.health.advice.is_some() {
        obstacle = match table.run(Optimize::new(), RunOptions::new().with_dry_run(true)).await {
            Ok(report) => (report.outcome == Outcome::NothingToDo)
                .then(|| "self-optimizing.filter leaves out the files that need care".to_owned()),
            Err(error) => Some(error.to_string()),
        };
    }
    let command = info
        .health
        .advice
        .filter(|_| obstacle.is_none())
        .map(|_| format!("amoro optimize {target}"));
    let columns = info.schema.fields().iter().map(|field| {
        json!({"name": field.name(), "type": type_name(field), "nullable": field.is_nullable()})
    });
    let mut json = json!(info.health);
    for (key, value) in [
        ("format", json!(info.format)),
        ("format_version", json!(info.format_version)),
        ("location", json!(info.location)),
        ("current_snapshot", json!(info.current_snapshot)),
        ("columns", columns.collect()),
        ("key", json!(info.key)),
        ("partitioning", json!(info.partitioning)),
        ("sort_order", json!(info.sort_order)),
        ("profile", json!(info.profile)),
        ("properties", json!(info.properties)),
        ("settings", json!(info.settings)),
        ("command", json!(command)),
        ("obstacle", json!(obstacle)),
    ] {
        json[key] = value;
    }
    let next_step = command
        .map(|command| format!("Run: {command}"))
        .or(obstacle.map(|why| format!("`amoro optimize` cannot help yet: {why}")));
    printer.result(&json, || for_people(&info, next_step.as_deref()))
}

fn for_people(info: &TableInfo, next_step: Option<&str>) -> String {
    let health = &info.health;
    let verdict = match health.advice {
        None => "nothing to do".into(),
        Some(mode) if health.score >= 95 => {
            format!("good, though a {mode} optimize has a little to do")
        }
        Some(mode) => format!("needs a {mode} optimize"),
    };
    let version =
        info.format_version.as_ref().map(|version| format!(" v{version}")).unwrap_or_default();
    let or_none = |text: String| if text.is_empty() { "none".into() } else { text };
    let deletes = format!(
        "{}, {}, {}",
        count(health.delete_files, "file"),
        format_size(health.delete_bytes),
        count(health.delete_records, "record")
    );
    let mut facts = vec![
        ("Table", format!("{} ({}{version})", info.location, info.format)),
        ("Health", format!("{} of 100: {verdict}", health.score)),
        ("Snapshot", or_none(info.current_snapshot.clone().unwrap_or_default())),
        (
            "Columns",
            format!("{}; key: {}", info.schema.fields().len(), or_none(info.key.join(", "))),
        ),
        (
            "Partitions",
            if info.partitioning.is_empty() {
                "none".into()
            } else {
                format!("{}, by {}", number(health.partitions), info.partitioning.join(", "))
            },
        ),
        (
            "Data",
            format!(
                "{}, {}, {}",
                count(health.data_files, "file"),
                format_size(health.data_bytes),
                count(health.data_records, "row")
            ),
        ),
        ("Deletes", if health.delete_files == 0 { "none".into() } else { deletes }),
        ("Target size", format_size(health.target_file_bytes)),
    ];
    facts.extend((!info.sort_order.is_empty()).then(|| ("Sort order", info.sort_order.join(", "))));
    facts.extend(profile(&info.profile));
    let changed = info.settings.iter().filter(|setting| setting.origin != Origin::Default);
    facts.extend(changed.map(|setting| {
        ("Setting", format!("{} = {} (from the {})", setting.key, setting.value, setting.origin))
    }));

    let mut sections = vec![columns(
        &["", ""],
        facts.into_iter().map(|(name, value)| vec![name.to_owned(), value]),
    )];
    if health.data_files > 0 {
        sections.push(histogram(&[("Files", health)]));
    }
    if health.partitions > 1 && !health.worst_partitions.is_empty() {
        let rows = health.worst_partitions.iter().map(|worst| {
            vec![
                partition(&worst.partition),
                worst.score.to_string(),
                number(worst.data_files),
                format_size(worst.data_bytes),
                number(worst.delete_files),
            ]
        });
        sections.push(columns(
            &["Worst partitions", ">Health", ">Data files", ">Size", ">Delete files"],
            rows,
        ));
    }
    if health.partitions > 1 && !health.largest_partitions.is_empty() {
        let rows = health.largest_partitions.iter().map(|large| {
            let share = 100.0 * large.data_records as f64 / health.data_records.max(1) as f64;
            vec![
                partition(&large.partition),
                number(large.data_records),
                format!("{share:.1}%"),
                format_size(large.data_bytes),
            ]
        });
        sections.push(columns(&["Largest partitions", ">Rows", ">Share", ">Size"], rows));
    }
    sections.extend(next_step.map(printable));
    sections.join("\n")
}

/// What the table records of how it is stored and was written.
fn profile(profile: &Profile) -> impl Iterator<Item = (&'static str, String)> {
    let files =
        Vec::from_iter([&profile.file_format, &profile.compression].into_iter().flatten().cloned());
    let totals = profile.totals.map(|totals| {
        let [inserted, updated, deleted] =
            [totals.records_inserted, totals.records_updated, totals.records_deleted].map(number);
        format!(
            "{}; records: {inserted} inserted, {updated} updated, {deleted} deleted",
            count(totals.compactions, "compaction")
        )
    });
    let facts = [
        ("Type", profile.table_type.clone().unwrap_or_default()),
        ("Ordering", profile.ordering.join(", ")),
        ("Views", if profile.views.len() > 1 { profile.views.join(", ") } else { String::new() }),
        ("Files", files.join(", ")),
        ("Written by", profile.source.clone().unwrap_or_default()),
        ("So far", totals.unwrap_or_default()),
    ];
    facts.into_iter().filter(|(_, value)| !value.is_empty())
}
