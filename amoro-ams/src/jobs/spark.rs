//! Runs a compaction on a Spark cluster, through `spark-submit` and the Python package.

use std::collections::VecDeque;
use std::fs::Permissions;
use std::io::{BufRead, BufReader, Read};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::time::Duration;

use amoro_api::{Action, Error, ErrorKind, Report, Result};
use futures::FutureExt;
use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;
use tokio::sync::mpsc;

use super::{Running, SparkOptions};

const LAUNCHER: &str = "import sys\nfrom amoro.spark.submit import main\nsys.exit(main())\n";
const PROGRESS_MARK: &str = "amoro: ";
const REPORT_MARK: &str = "amoro report: ";
/// Spark's last lines, which go into the log of a job that fails.
const KEPT_LINES: usize = 40;
const MAX_LINE_BYTES: u64 = 64 << 20;
/// For a driver that was asked to stop to remove its output.
const GRACE: Duration = Duration::from_secs(60);

fn command(
    job: &Running,
    action: &Action,
    options: &SparkOptions,
    launcher: &std::path::Path,
) -> Result<Command> {
    let (config, lake) = (&job.leader.config.spark, &job.leader.lake);
    let mut command = Command::new(&config.submit);
    command
        .args(["--deploy-mode", "client"])
        .args(options.to_flags(&config.masters)?)
        .arg(launcher);
    command.arg(format!("--action={}", serde_json::json!(action)));
    command.args(config.file.iter().map(|file| format!("--config={file}")));
    command.args(options.memory.iter().map(|memory| format!("--memory={memory}")));
    let plugins = lake
        .registry
        .formats()
        .iter()
        .filter_map(|format| lake.registry.plugin_path(format.name()));
    command.args(plugins.map(|path| format!("--plugin={}", path.display())));
    command.args(lake.options.settings.iter().map(|(key, value)| format!("--set={key}={value}")));
    command.args(lake.options.relocate.then_some("--relocate"));
    command.args(lake.options.writers_stopped.then_some("--writers-stopped"));
    command.args(["--", job.start.job.spec.table()]);
    // A group of its own, so that one signal reaches the JVM and the driver.
    command.stdin(Stdio::null()).process_group(0);
    Ok(command)
}

/// The process group, and the lines that it prints.
fn start(mut command: Command) -> std::io::Result<(Pid, mpsc::Receiver<String>)> {
    let (output, input) = std::io::pipe()?;
    let mut child = command.stdout(input.try_clone()?).stderr(input).spawn()?;
    // It holds the pipe's other end, and the lines would never end.
    drop(command);
    let group = Pid::from_raw(child.id() as i32);
    let (sender, lines) = mpsc::channel(64);
    std::thread::spawn(move || {
        let (mut output, mut line) = (BufReader::new(output), Vec::new());
        while let Ok(1..) = output.by_ref().take(MAX_LINE_BYTES).read_until(b'\n', &mut line) {
            drop(sender.blocking_send(String::from_utf8_lossy(&line).trim_end().to_owned()));
            line.clear();
        }
        drop(sender);
        drop(child.wait());
    });
    Ok((group, lines))
}

pub(super) async fn run(job: &Running, action: &Action, options: &SparkOptions) -> Result<Report> {
    let cannot_start = |cause| {
        let message =
            "cannot start spark-submit; put it on the PATH, or set `spark.submit` under [service]";
        Error::new(ErrorKind::Storage, message).with_source(cause)
    };
    // Python imports from its script's folder first, so that must be ours alone.
    let folder = tempfile::Builder::new()
        .permissions(Permissions::from_mode(0o700))
        .tempdir()
        .map_err(cannot_start)?;
    let launcher = folder.path().join("launch.py");
    std::fs::write(&launcher, LAUNCHER).map_err(cannot_start)?;
    let (group, mut lines) =
        start(command(job, action, options, &launcher)?).map_err(cannot_start)?;
    job.log("submitted to Spark".into()).await;
    let (mut report, mut last) = (None, VecDeque::new());
    let mut listening = std::pin::pin!(async {
        while let Some(line) = lines.recv().await {
            if let Some((_, json)) = line.split_once(REPORT_MARK) {
                report = serde_json::from_str::<Report>(json).ok();
            } else if let Some(progress) = line.strip_prefix(PROGRESS_MARK) {
                job.log(progress.into()).await;
            } else {
                last.push_back(line.chars().take(500).collect::<String>());
                last.drain(..last.len().saturating_sub(KEPT_LINES));
            }
        }
        (report, last)
    });
    let (report, last) = match job.context.unless_cancelled((&mut listening).map(Ok)).await {
        Ok(heard) => heard,
        Err(cancelled) => {
            let _may_have_ended = killpg(group, Signal::SIGTERM);
            let heard = tokio::time::timeout(GRACE, listening).await.inspect_err(|_| {
                let _may_have_ended = killpg(group, Signal::SIGKILL);
            });
            return heard.ok().and_then(|(report, _)| report).ok_or(cancelled);
        }
    };
    if !report.as_ref().is_some_and(|report| report.outcome.is_success()) {
        for line in last {
            job.log(line).await;
        }
    }
    report.ok_or_else(|| {
        Error::new(
            ErrorKind::Storage,
            "spark-submit ended without a report; its last lines are in the job's log",
        )
    })
}
