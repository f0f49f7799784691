//! Tables that Spark wrote.

use amoro::{
    Action, Amoro, ErrorKind, OpenOptions, Optimize, Order, Outcome, RunOptions, ScanOptions, View,
};

use crate::corpus::{answer, corpus, unpack};
use crate::support::{contents, expire_all, scan, sweep_all};

/// What each refusal must name.
const REFUSED: [(&str, &str); 3] = [
    ("cow_v0_two_commits", "version 0"),
    ("mor_v3_stock_ticks", "version 3"),
    ("mor_v9_log_compaction", "log compaction"),
];

#[tokio::test]
#[ignore = "needs the corpus: set AMORO_CORPUS and pass --ignored"]
async fn every_table_keeps_its_rows_or_is_refused_unchanged() {
    let ((folder, tables), amoro, mut plainly) = (corpus("hudi"), Amoro::new().unwrap(), 0);
    assert_eq!(tables.len(), 20);
    for entry in tables {
        let name = entry["name"].as_str().unwrap();
        println!("{name}");
        let copy = unpack(&folder, name);
        let path = copy.path().join(name).display().to_string();
        let mut table = amoro.open(&path).await.unwrap();
        let (expected, before) = (answer(&folder, name, &table).await, contents(copy.path()));
        assert_eq!(scan(&table, ScanOptions::new()).await, expected);
        assert!(table.describe().await.unwrap().profile.totals.unwrap().records_inserted > 0);

        let first = table.describe().await.unwrap().schema.field(0).name().clone();
        let sort = Optimize::new().with_order(Order::Sort(vec![first])).with_verify(true);
        match table.run(sort.clone(), RunOptions::new().with_dry_run(true)).await {
            Err(error) if error.to_string().contains("hudi.metadata-table=drop") => {
                let options = OpenOptions::new()
                    .with_setting("hudi.metadata-table", "drop")
                    .with_writers_stopped(true);
                table = amoro.open_with(&path, &options).await.unwrap();
            }
            planned => plainly += usize::from(planned.is_ok()),
        }
        if let Some((_, cause)) = REFUSED.iter().find(|(refused, _)| *refused == name) {
            let refusal = table.optimize(sort).await.unwrap_err();
            assert!(
                refusal.kind() == ErrorKind::Unsupported && refusal.to_string().contains(cause),
                "{refusal}"
            );
            assert!(contents(copy.path()) == before);
            continue;
        }
        assert_eq!(table.optimize(sort.clone()).await.unwrap().outcome, Outcome::Committed);
        assert_eq!(table.optimize(sort).await.unwrap().outcome, Outcome::NothingToDo);
        for action in [Action::from(expire_all()), sweep_all().into()] {
            let _ = table.run(action, RunOptions::new()).await.unwrap().into_result().unwrap();
        }
        assert_eq!(table.snapshots().await.unwrap().len(), 1);
        for view in [View::Snapshot, View::ReadOptimized] {
            assert_eq!(scan(&table, ScanOptions::new().with_view(view)).await, expected);
        }
    }
    assert_eq!(plainly, 11);
}
