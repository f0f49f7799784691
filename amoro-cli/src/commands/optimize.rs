use std::time::{Duration, Instant};

use amoro::units::format_size;
use amoro::{
    Context, Health, OptimizeMode, Order, Outcome, Progress, Report, Result, RunOptions,
    TableHandle, TaskSummary,
};
use indicatif::{ProgressBar, ProgressStyle};

use crate::arguments::{Optimize, split_list};
use crate::show::{Printer, columns, count, histogram, number, partition};

const TASKS_SHOWN: usize = 40;

pub async fn optimize(table: &TableHandle, arguments: Optimize, printer: &Printer) -> Result<bool> {
    let modes = [
        (arguments.minor, OptimizeMode::Minor),
        (arguments.major, OptimizeMode::Major),
        (arguments.full, OptimizeMode::Full),
    ];
    let mut action =
        amoro::Optimize::new().with_verify(arguments.verify).with_when_due(arguments.when_due);
    (action.mode, action.filter) =
        (modes.into_iter().find_map(|(chosen, mode)| chosen.then_some(mode)), arguments.condition);
    action.to_parquet = arguments.to_parquet;
    action.order = match (arguments.sort, arguments.zorder) {
        (terms, _) if !terms.is_empty() => Some(Order::Sort(split_list(&terms))),
        (_, columns) if !columns.is_empty() => Some(Order::ZOrder(columns)),
        _ => arguments.unsorted.then_some(Order::Unsorted),
    };
    let mut options = RunOptions::new().with_dry_run(arguments.dry_run);
    options.commit_every = arguments.commit_every;

    let (start, bar) = (Instant::now(), progress_bar());
    let run = async {
        let before = if printer.json || arguments.dry_run {
            None
        } else {
            Some(table.describe().await?.health)
        };
        table
            .with_context(watched(table.context(), &bar))
            .run(action, options)
            .await
            .map(|report| (before, report))
    };
    let result = run.await;
    bar.finish_and_clear();
    let ((before, report), elapsed) = (result?, start.elapsed());

    // The commit stands, whether or not the table can be read once more.
    let after = match &before {
        Some(_) if !report.snapshots.is_empty() => {
            table.with_context(table.context().uncancellable()).describe().await.ok()
        }
        _ => None,
    };
    printer.report(&report, || {
        if arguments.when_due && report.outcome == Outcome::NothingToDo {
            return "Nothing to do: no trigger is reached, or self-optimizing.enabled is false."
                .into();
        }
        let pictures =
            before.zip(after).map(|(before, after)| before_and_after(&before, &after.health));
        format!("{}{}", pictures.unwrap_or_default(), conclusion(&report, elapsed))
    })
}

/// A context whose progress shows on `bar`.
pub fn watched(context: &Context, bar: &ProgressBar) -> Context {
    let bar = bar.clone();
    context.clone().with_progress(move |progress| show_progress(&bar, progress))
}

pub fn progress_bar() -> ProgressBar {
    let bar = ProgressBar::new_spinner().with_message("Planning");
    if !bar.is_hidden() {
        bar.enable_steady_tick(Duration::from_millis(100));
    }
    bar
}

fn show_progress(bar: &ProgressBar, progress: Progress) {
    const TEMPLATE: &str =
        "{spinner} {msg:10} {wide_bar} {binary_bytes} of {binary_total_bytes}, {elapsed}";
    match progress {
        Progress::Planned(bytes) => {
            bar.set_length(bar.length().unwrap_or(0) + bytes);
            bar.set_style(
                ProgressStyle::with_template(TEMPLATE)
                    .unwrap_or_else(|_| ProgressStyle::default_bar()),
            );
        }
        Progress::Advanced(bytes) => bar.inc(bytes),
        _ => {}
    }
    bar.set_message(match progress {
        Progress::Planning => "Planning",
        Progress::Committing => "Committing",
        Progress::Verifying => "Verifying",
        _ => "Compacting",
    });
}

fn before_and_after(before: &Health, after: &Health) -> String {
    let row = |name: &str, value: fn(&Health) -> String| {
        vec![name.to_owned(), value(before), value(after)]
    };
    let rows = [
        row("Data files", |health| number(health.data_files)),
        row("Delete files", |health| number(health.delete_files)),
        row("Size", |health| format_size(health.data_bytes + health.delete_bytes)),
        row("Health", |health| health.score.to_string()),
    ];
    format!(
        "{}\n{}\n",
        columns(&["", ">Before", ">After"], rows),
        histogram(&[("Before", before), ("After", after)])
    )
}

fn conclusion(report: &Report, elapsed: Duration) -> String {
    let (work, mode) = (
        &report.work,
        report.mode.map_or("plain optimize".into(), |mode| format!("{mode} optimize")),
    );
    let copied = if work.bytes_copied > 0 {
        format!(" ({} copied)", format_size(work.bytes_copied))
    } else {
        String::new()
    };
    let done = format!(
        "{mode} in {:.1} s: read {}, wrote {}{copied}, dropped {}.\nSnapshot {}. Older snapshots keep their files until they expire.",
        elapsed.as_secs_f64(),
        format_size(work.bytes_read),
        format_size(work.bytes_written),
        count(work.rows_deleted, "deleted row"),
        report.snapshots.join(", "),
    );
    match report.outcome {
        Outcome::Committed if report.mode.is_none() => {
            let (added, removed) = (count(report.files_added, "file"), number(report.files_removed));
            format!("Committed what other engines changed: {added} added, {removed} removed. Nothing needed compacting.")
        }
        Outcome::Committed if report.snapshots.is_empty() => format!("{}\nThis {mode} is scheduled, and no file was rewritten yet.", plan(&report.tasks)),
        Outcome::Committed => format!("Committed a {done}"),
        Outcome::Partial => format!("Committed only part of a {done}\nRun again for the rest."),
        Outcome::Planned => format!("{}\nThis {mode} is only planned; nothing was changed.", plan(&report.tasks)),
        Outcome::NothingToDo => "Nothing to do.".into(),
        Outcome::Unknown => "Unknown whether the commit landed. The table is whole either way, and it is safe to run again.".into(),
        _ => "Nothing was committed. The table is as it was.".into(),
    }
}

fn plan(tasks: &[TaskSummary]) -> String {
    let row = |name: String, work: &str, tasks: &[TaskSummary]| {
        let sum = |of: fn(&TaskSummary) -> u64| tasks.iter().map(of).sum::<u64>();
        vec![
            name,
            work.to_owned(),
            number(sum(|task| task.data_files)),
            format_size(sum(|task| task.data_bytes)),
            number(sum(|task| task.delete_files)),
        ]
    };
    let (shown, rest) = tasks.split_at(tasks.len().min(TASKS_SHOWN));
    let mut rows: Vec<_> = shown
        .iter()
        .map(|task| row(partition(&task.partition), &task.work, std::slice::from_ref(task)))
        .collect();
    rows.extend(
        (!rest.is_empty())
            .then(|| row(format!("({})", count(rest.len() as u64, "more task")), "", rest)),
    );
    rows.extend((tasks.len() > 1).then(|| row("Total".into(), "", tasks)));
    columns(&["Partition", "Work", ">Data files", ">Size", ">Delete files"], rows)
}
