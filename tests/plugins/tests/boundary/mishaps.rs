//! Panics, malformed replies, and drops in any order.

use std::any::Any;

use amoro::{
    Commit, CustomAction, Error, ErrorKind, Location, Optimize, Outcome, Plan, Rows, RunOptions,
    ScanOptions, WriteMode,
};
use futures::{StreamExt, stream};

use crate::{context, faulty, load, probe, probe_library};

#[tokio::test]
async fn a_panic_is_an_error_and_the_host_goes_on() {
    let table = probe().await;
    let error = table.snapshots().await.unwrap_err();
    assert_eq!(
        format!("{error:?}"),
        "Internal: the format `probe`: the plugin panicked: no snapshots today"
    );
    assert_eq!(table.describe().await.unwrap().location, "memory:///probe");
}

#[tokio::test]
async fn a_panic_in_a_commit_deletes_nothing() {
    let table = probe().await;
    let report = table.run(CustomAction::new("panic-in-commit"), RunOptions::new()).await.unwrap();
    let output =
        table.context().storage().size(&Location::parse("memory:///probe/output").unwrap()).await;
    assert_eq!((report.outcome, output.unwrap()), (Outcome::Unknown, Some(4)));
    let rows = table.scan(ScanOptions::new()).await.unwrap();
    let report = table.write(rows, WriteMode::Append).await.unwrap();
    assert!(
        report.outcome == Outcome::Unknown
            && report.failures[0].message.contains("after 3 batches")
    );
}

#[tokio::test]
async fn streams_fail_with_their_kind_in_both_directions() {
    let table = probe().await;
    for (end, due) in [
        ("error", "Denied: no {more} rows"),
        ("panic", "Internal: a stream of rows panicked: no more rows"),
        ("other", "InvalidInput: a batch does not have the schema of its stream"),
    ] {
        let results: Vec<_> =
            table.scan(ScanOptions::new().with_filter(end)).await.unwrap().collect().await;
        assert_eq!(
            (results.len(), format!("{:?}", results[2].as_ref().unwrap_err())),
            (3, due.into())
        );
    }
    let failing = stream::iter([Err(Error::not_found("no input"))]);
    let rows = Rows::new(table.describe().await.unwrap().schema, failing);
    assert_eq!(table.write(rows, WriteMode::Append).await.unwrap_err().kind(), ErrorKind::NotFound);
}

#[tokio::test]
async fn a_malformed_reply_is_an_error_and_of_a_commit_unknown() {
    let deep = "[".repeat(900);
    for (status, json) in [
        (0, "\\xff"),
        (0, "[]"),
        (0, "{}"),
        (0, &format!(r#"{{\"files\":{deep}"#)),
        (1, ""),
        (77, "{}"),
    ] {
        let functions =
            "plugin->files = plugin->scan = plugin->describe = plugin->commit = answers";
        let plugin = faulty(&format!("{functions}; status = {status}; json = \"{json}\""));
        let table = plugin.table(b"a").await.unwrap();
        let scanned = table.scan(ScanOptions::new()).await;
        for error in [table.files(None).await.err(), table.describe().await.err(), scanned.err()] {
            assert!(
                error.as_ref().is_some_and(|error| error.to_string().contains("malformed")),
                "{error:?}"
            );
        }
        let plan = Plan::new("t", None, Optimize::new().into());
        assert!(matches!(
            table.table().commit(&plan, &[], table.context()).await,
            Ok(Commit::Unknown(_))
        ));
    }
}

#[test]
fn anything_may_be_dropped_first() {
    let mut orders = vec![Vec::new()];
    for item in 0..5 {
        let insert = |order: &Vec<usize>, at| [&order[..at], &[item], &order[at..]].concat();
        orders = orders
            .iter()
            .flat_map(|order| (0..=item).map(|at| insert(order, at)).collect::<Vec<_>>())
            .collect();
    }
    for order in orders {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        let (amoro, context) = (load(&probe_library(), context()).unwrap(), context());
        let (table, rows, batch) = runtime.block_on(async {
            let format = amoro.registry().get("probe").unwrap();
            let table = format
                .open_table(&Location::parse("/t").unwrap(), &Default::default(), &context)
                .await
                .unwrap();
            let mut rows = table.scan(&ScanOptions::new(), &context).await.unwrap();
            let batch = rows.next().await.unwrap().unwrap();
            (table, rows, batch)
        });
        let last = batch.clone();
        let all: [Box<dyn Any>; 5] = [
            Box::new(amoro),
            Box::new(context),
            Box::new(table),
            Box::new(rows),
            Box::new(runtime),
        ];
        let mut all = all.map(Some);
        order.into_iter().for_each(|at| all[at] = None);
        drop(batch);
        assert!(format!("{last:?}").contains("3,"));
    }
}
