//! Runs a compaction on a Spark cluster, through `spark-submit` and the Python package.

use std::collections::VecDeque;
use std::fs::Permissions;
use std::io::{BufRead, BufReader, Read};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::time::Duration;

use amoro_api::units::parse_size;
use amoro_api::{Action, Error, ErrorKind, Report, Result};
use futures::FutureExt;
use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;
use serde::{Deserialize, Serialize};
use tokio::sync::mpsc;
use utoipa::ToSchema;

use super::Running;

const LAUNCHER: &str = "import sys\nfrom amoro.spark.submit import main\nsys.exit(main())\n";
const PROGRESS_MARK: &str = "amoro: ";
const REPORT_MARK: &str = "amoro report: ";
/// Spark's last lines, which go into the log of a job that fails.
const KEPT_LINES: usize = 40;
const MAX_LINE_BYTES: u64 = 64 << 20;
/// For a driver that was asked to stop to remove its output.
const GRACE: Duration = Duration::from_secs(60);

/// What is not set is the group's, or else Spark's own default.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct SparkOptions {
    /// One of those that the service's `spark.masters` lists, such as `yarn`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    master: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    executors: Option<u32>,
    /// Of each executor. A core runs one task.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    cores: Option<u32>,
    /// For each running task, such as `2GiB`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    memory: Option<String>,
}

impl SparkOptions {
    pub fn or(&self, group: &Self) -> Self {
        Self {
            master: self.master.clone().or(group.master.clone()),
            executors: self.executors.or(group.executors),
            cores: self.cores.or(group.cores),
            memory: self.memory.clone().or(group.memory.clone()),
        }
    }

    /// These come over HTTP, so a master must be one that the configuration names.
    pub fn to_flags(&self, masters: &[String]) -> Result<Vec<String>> {
        if self.master.as_ref().is_some_and(|master| !masters.contains(master)) {
            let message = format!(
                "`master` must be one of `spark.masters` under [service]: [{}]",
                masters.join(", ")
            );
            return Err(Error::new(ErrorKind::Denied, message));
        }
        if self.executors == Some(0) || self.cores == Some(0) {
            return Err(Error::invalid("`executors` and `cores` must be 1 or more"));
        }
        let cores = u64::from(self.cores.unwrap_or(1));
        let mebibytes =
            self.memory.as_deref().map(parse_size).transpose()?.map(|bytes| bytes >> 20);
        let settings = [
            ("spark.master", self.master.clone().or(masters.first().cloned())),
            ("spark.executor.instances", self.executors.map(|count| count.to_string())),
            ("spark.cores.max", self.executors.map(|count| (u64::from(count) * cores).to_string())),
            (
                "spark.executor.cores",
                self.cores.or(self.executors.and(Some(1))).map(|n| n.to_string()),
            ),
            // Tasks run beside the JVM, so that is where a container needs the room.
            (
                "spark.executor.memoryOverhead",
                mebibytes
                    .map(|each| format!("{}m", each.saturating_mul(cores).saturating_add(384))),
            ),
        ];
        let given =
            settings.into_iter().filter_map(|(key, value)| Some(format!("{key}={}", value?)));
        Ok(given.flat_map(|setting| ["--conf".into(), setting]).collect())
    }
}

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
    let (mut command, (output, input)) =
        (command(job, action, options, &launcher)?, std::io::pipe().map_err(cannot_start)?);
    let mut child = command
        .stdout(input.try_clone().map_err(cannot_start)?)
        .stderr(input)
        .spawn()
        .map_err(cannot_start)?;
    drop(command);
    let (group, (sender, mut lines)) = (Pid::from_raw(child.id() as i32), mpsc::channel(64));
    std::thread::spawn(move || {
        let (mut output, mut line) = (BufReader::new(output), Vec::new());
        while let Ok(1..) = output.by_ref().take(MAX_LINE_BYTES).read_until(b'\n', &mut line) {
            drop(sender.blocking_send(String::from_utf8_lossy(&line).trim_end().to_owned()));
            line.clear();
        }
        drop(sender);
        drop(child.wait());
    });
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
