//! What is measured, under Apache Amoro's names where it has them.

use std::collections::HashMap;

use super::{Labels, Metric};
use crate::jobs::JobKind;
use crate::lake::{Activity, Record};
use crate::leader::Leader;
use crate::time;

/// Each with its name for a table and for a group. `planing` is Amoro's spelling, as is `mills`.
const ACTIVITIES: [(Activity, &str, &str); 5] = [
    (Activity::Idle, "idle", "idle"),
    (Activity::Pending, "pending", "pending"),
    (Activity::Planning, "planning", "planing"),
    (Activity::Executing, "executing", "executing"),
    (Activity::Committing, "committing", "committing"),
];

#[derive(Default)]
struct Figures {
    all: Vec<Metric>,
    labels: Labels,
}

impl Figures {
    fn about<'a>(&mut self, labels: impl IntoIterator<Item = (&'static str, &'a str)>) {
        self.labels = labels.into_iter().map(|(name, value)| (name, value.to_owned())).collect();
    }

    fn add(&mut self, name: impl Into<String>, help: &'static str, value: impl TryInto<i64>) {
        let value = value.try_into().unwrap_or(i64::MAX) as f64;
        self.all.push(Metric { name: name.into(), help, labels: self.labels.clone(), value });
    }
}

/// A standby has only its state to tell.
pub(crate) async fn collect(leader: Option<&Leader>) -> Vec<Metric> {
    let mut figures = Figures::default();
    figures.add(
        "ams_ha_state",
        "1 for a standby, 2 for the leader",
        1 + u8::from(leader.is_some()),
    );
    let Some(leader) = leader else { return figures.all };
    let totals = leader.index.totals();
    let (tables, worst) = leader.index.worst(None, 0, leader.config.metrics_tables);
    figures.add("ams_tables", "Watched tables", totals.tables);
    figures.add(
        "ams_tables_needing_care",
        "Tables with files worth compacting",
        totals.needing_care,
    );
    figures.add("ams_tables_failing", "Tables that cannot be read or maintained", totals.failing);
    figures.add(
        "ams_tables_without_metrics",
        "The healthiest tables, beyond metrics-tables",
        tables - worst.len(),
    );
    for (kind, name) in [(JobKind::Maintenance, "maintenance"), (JobKind::Ingestion, "ingestion")] {
        let load = leader.jobs.count(|job| job.spec.kind() == kind).await;
        figures.about([("kind", name)]);
        figures.add("ams_pending_jobs", "Jobs that wait", load.pending);
        figures.add("ams_running_jobs", "Jobs that run", load.running);
    }
    of_groups(leader, &mut figures).await;
    for record in &worst {
        let Ok((catalog, name)) = leader.lake.split(&record.summary.name) else { continue };
        let database = name.namespace().join(".");
        let table = [("catalog", &*catalog.name), ("database", &database), ("table", name.name())];
        figures.about(table);
        of_files(record, &mut figures);
        if record.summary.score.is_some() {
            let group = ("group", record.summary.group.as_deref().unwrap_or_default());
            figures.about(table.into_iter().chain([group]));
            of_optimizing(record, &mut figures);
        }
    }
    figures.all
}

async fn of_groups(leader: &Leader, figures: &mut Figures) {
    let mut tables = HashMap::<_, usize>::new();
    leader.index.for_each(|table| {
        *tables.entry((table.group.clone(), table.activity as u8)).or_default() += 1
    });
    for (group, threads) in leader.groups.all() {
        let (executing, pending) = threads.tasks();
        let load = leader.jobs.in_group(&group.name).await;
        let instances = group.optimizers(load);
        figures.about([("group", group.name.as_str())]);
        figures.add("optimizer_group_pending_tasks", "Tasks that wait for a thread", pending);
        figures.add("optimizer_group_executing_tasks", "Tasks that run", executing);
        figures.add("optimizer_group_optimizer_instances", "Optimizers that run", instances);
        figures.add("optimizer_group_threads", "Their threads", instances * group.threads);
        for (activity, _, name) in ACTIVITIES {
            let count =
                tables.get(&(Some(group.name.clone()), activity as u8)).copied().unwrap_or(0);
            figures.add(format!("optimizer_group_{name}_tables"), "Tables in this state", count);
        }
    }
}

fn of_files(Record { summary, counts, .. }: &Record, figures: &mut Figures) {
    figures.add("table_failures", "Failures in a row to read or maintain it", summary.failures);
    let Some(score) = summary.score else { return };
    figures.add("table_summary_health_score", "From 0 to 100", score);
    figures.add("table_summary_snapshots", "Retained snapshots", summary.snapshots);
    figures.add(
        "table_summary_total_records",
        "Records of all files",
        summary.data_records.saturating_add(summary.delete_records),
    );
    figures.add(
        "table_summary_total_files",
        "Data and delete files",
        summary.data_files.saturating_add(summary.delete_files),
    );
    figures.add(
        "table_summary_total_files_size",
        "Their bytes",
        summary.data_bytes.saturating_add(summary.delete_bytes),
    );
    for (kind, files, bytes, records) in [
        ("data", summary.data_files, summary.data_bytes, summary.data_records),
        ("delete", summary.delete_files, summary.delete_bytes, summary.delete_records),
    ] {
        figures.add(format!("table_summary_{kind}_files"), "Files of this kind", files);
        figures.add(
            format!("table_summary_{kind}_files_size"),
            "Bytes in files of this kind",
            bytes,
        );
        figures.add(
            format!("table_summary_{kind}_files_records"),
            "Records in files of this kind",
            records,
        );
    }
    figures.add(
        "table_orphan_content_file_cleaning_count",
        "Orphans deleted, of any kind",
        counts.orphans_deleted,
    );
}

fn of_optimizing(Record { summary, counts, .. }: &Record, figures: &mut Figures) {
    let now = time::now();
    for (activity, name, _) in ACTIVITIES {
        let is_in = i64::from(summary.activity == activity);
        figures.add(format!("table_optimizing_status_in_{name}"), "1 in this state", is_in);
        let duration = is_in * (now - summary.activity_since_ms);
        figures.add(
            format!("table_optimizing_status_{name}_duration_mills"),
            "Time in this state",
            duration,
        );
    }
    let modes = [("minor", counts.minor), ("major", counts.major), ("full", counts.full)];
    let (total, failed) =
        modes.iter().fold((0, 0), |sum, (_, runs)| (sum.0 + runs.total, sum.1 + runs.failed));
    for (mode, total, failed) in modes
        .map(|(mode, runs)| (mode, runs.total, runs.failed))
        .into_iter()
        .chain([("process", total, failed)])
    {
        figures.add(format!("table_optimizing_{mode}_total_count"), "Compactions", total);
        figures.add(
            format!("table_optimizing_{mode}_failed_count"),
            "Compactions that failed",
            failed,
        );
    }
    for (mode, last_ms) in modes.into_iter().filter_map(|(mode, runs)| Some((mode, runs.last_ms?)))
    {
        figures.add(
            format!("table_optimizing_since_last_{mode}_optimization_mills"),
            "Time since one",
            now - last_ms,
        );
    }
    if let Some(last_ms) = counts.last_optimized_ms() {
        figures.add(
            "table_optimizing_since_last_optimization_mills",
            "Time since any compaction",
            now - last_ms,
        );
        let lag = summary
            .committed_ms
            .map_or(0, |committed_ms| committed_ms.saturating_sub(last_ms).max(0));
        figures.add(
            "table_optimizing_lag_duration_mills",
            "From the last compaction to the newest commit",
            lag,
        );
    }
}
