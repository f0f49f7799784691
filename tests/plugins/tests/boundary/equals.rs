//! A loaded format has all that a linked one has.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use amoro::{
    CustomAction, ErrorKind, Location, Outcome, Progress, Report, RunOptions, TableHandle,
};
use futures::future::try_join_all;
use tokio::sync::mpsc;

use crate::probe;

async fn run(table: &TableHandle, action: &str) -> Report {
    table
        .run(CustomAction::new(action).with_option("what", "all"), RunOptions::new())
        .await
        .unwrap()
}

fn watched(table: &TableHandle) -> (TableHandle, mpsc::UnboundedReceiver<Progress>) {
    let (sender, steps) = mpsc::unbounded_channel();
    (
        table
            .with_context(table.context().child().with_progress(move |step| _ = sender.send(step))),
        steps,
    )
}

#[derive(Clone, Default)]
struct Log(Arc<Mutex<Vec<u8>>>);

impl std::io::Write for Log {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        self.0.lock().unwrap().write(bytes)
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

#[tokio::test]
async fn a_custom_action_reports_progress_and_logs() {
    let (log, (table, mut steps)) = (Log::default(), watched(&probe().await));
    let writer = log.clone();
    tracing_subscriber::fmt().with_writer(move || writer.clone()).init();
    assert_eq!(run(&table, "tell").await.outcome, Outcome::Committed);
    assert_eq!(
        [steps.recv().await, steps.recv().await, steps.recv().await],
        [Progress::Planning, Progress::Planned(0), Progress::Advanced(7)].map(Some)
    );
    assert!(
        String::from_utf8_lossy(&log.0.lock().unwrap())
            .contains("WARN amoro::plugin: told all threads=2")
    );
}

#[tokio::test]
async fn errors_keep_their_kind_and_cause() {
    let table = probe().await;
    for (name, kind) in [("denied", ErrorKind::Denied), ("out-of-budget", ErrorKind::OutOfBudget)] {
        let error = table.files(Some(name)).await.unwrap_err();
        assert_eq!((error.kind(), error.is_retryable()), (kind, true));
        assert_eq!(error.to_string(), "as asked: for \"this\" reason");
    }
}

#[tokio::test]
async fn cancelling_and_dropping_both_stop_the_plugin() {
    for drops in [false, true] {
        let (table, mut steps) = watched(&probe().await);
        let mut running = Box::pin(run(&table, "wait"));
        let started = async { while steps.recv().await != Some(Progress::Verifying) {} };
        tokio::select! { report = &mut running => panic!("{report:?}"), () = started => {} }
        if drops {
            drop(running);
        } else {
            table.context().cancel();
            assert_eq!(running.await.failures[0].kind, Some(ErrorKind::Cancelled));
        }
        assert_eq!(steps.recv().await, Some(Progress::Committing));
    }
}

#[tokio::test]
async fn it_waits_for_the_hosts_memory() {
    let table = probe().await;
    let (held, mut running) =
        (table.context().reserve_memory(1 << 20).await.unwrap(), Box::pin(run(&table, "reserve")));
    assert!(tokio::time::timeout(Duration::from_millis(200), &mut running).await.is_err());
    drop(held);
    assert_eq!(running.await.outcome, Outcome::Committed);
    assert_eq!(table.context().reserve_memory(u64::MAX).await.unwrap().bytes(), 16 << 20);
}

#[tokio::test]
async fn host_and_plugin_together_keep_to_the_thread_budget() {
    let table = probe().await;
    let (steps, context) = (table.table(), table.context());
    let plan = steps.plan(&CustomAction::new("work").into(), context).await.unwrap();
    let busy_host = async || {
        let mut spans = Vec::new();
        for _ in 0..20 {
            spans.push(amoro_probe::work(context).await?);
        }
        Ok::<_, amoro::Error>(spans)
    };
    let (output, own) = futures::join!(
        steps.execute(&plan.tasks[0], context),
        try_join_all([busy_host(), busy_host()])
    );
    let spans =
        [output.unwrap().payload::<Vec<[u64; 2]>>().unwrap(), own.unwrap().concat()].concat();
    let busy_at = |time| spans.iter().filter(|[start, end]| (start..end).contains(&time)).count();
    assert_eq!((spans.len(), spans.iter().map(|[start, _]| busy_at(start)).max()), (70, Some(2)));
}

#[tokio::test]
async fn it_has_all_of_the_callers_own_store() {
    let table = probe().await;
    assert_eq!(run(&table, "store").await.failures, []);
    let read = async |name| {
        table
            .context()
            .storage()
            .read(&Location::parse("memory:///probe").unwrap().join(name))
            .await
            .unwrap()
    };
    assert_eq!(
        (read("a b%2F").await, read("copy").await),
        ("second".into(), Vec::from_iter(0..20).into())
    );
}

/// The vendor fails before any request is sent.
#[tokio::test]
async fn the_hosts_store_asks_the_plugin_for_credentials() {
    let failure = run(&probe().await, "vend").await.failures.remove(0);
    assert_eq!(failure.message, "cannot read s3://bucket/file: the probe's token has expired");
    assert_eq!(failure.kind, Some(ErrorKind::Denied));
}
