//! Tables that Java, Flink Table Store and paimon-cpp wrote.

use amoro::{
    Action, Amoro, ErrorKind, Optimize, OptimizeMode, Outcome, RewriteManifests, RunOptions,
    ScanOptions,
};

use super::{expire_all, sweep_all};
use crate::corpus::{answer, corpus, unpack};
use crate::support::{contents, scan};

const UNREAD: &str = "append_data_evolution";
/// What each refusal must name.
const REFUSED: [(&str, &str); 4] = [
    (UNREAD, "data-evolution.enabled"),
    ("append_orc_0_9", "manifest.format"),
    ("append_empty_partition_values", "manifest.format"),
    ("pk_tag_and_branch", "pk-btree.index.columns"),
];

#[tokio::test]
#[ignore = "needs the corpus: set AMORO_CORPUS and pass --ignored"]
async fn every_table_keeps_its_rows_or_is_refused_unchanged() {
    let ((folder, tables), amoro) = (corpus("paimon"), Amoro::new().unwrap());
    assert_eq!(tables.len(), 19);
    for entry in tables {
        let name = entry["name"].as_str().unwrap();
        println!("{name}");
        let copy = unpack(&folder, name);
        let table = amoro.open(copy.path().join(name).to_str().unwrap()).await.unwrap();
        assert_eq!(table.snapshots().await.unwrap().len() as u64, entry["snapshots"]);
        assert!(!table.history().await.unwrap().is_empty());
        let mut expected = answer(&folder, name, &table).await;
        assert_eq!(expected.len() as u64, entry["rows"]);
        match name {
            UNREAD => assert!(table.scan(ScanOptions::new()).await.is_err()),
            _ => assert_eq!(scan(&table, ScanOptions::new()).await, expected),
        }

        let full =
            Optimize::new().with_mode(OptimizeMode::Full).with_verify(true).with_to_parquet(true);
        if let Some((_, cause)) = REFUSED.iter().find(|(refused, _)| *refused == name) {
            let (before, refusal) =
                (contents(copy.path()), table.optimize(full).await.unwrap_err());
            assert!(
                refusal.kind() == ErrorKind::Unsupported && refusal.to_string().contains(cause),
                "{refusal}"
            );
            assert!(contents(copy.path()) == before);
            continue;
        }
        let report = table.optimize(full.clone()).await.unwrap().into_result().unwrap();
        println!(
            "  {}: {} files became {}",
            report.outcome, report.files_removed, report.files_added
        );
        assert_eq!(table.optimize(full).await.unwrap().outcome, Outcome::NothingToDo);

        // These tables hide level 0 until it is compacted.
        let merged = scan(&table, ScanOptions::new()).await;
        let row_of = |key: &str| {
            merged.iter().find(|row| row.split('|').any(|cell| cell == key)).unwrap().clone()
        };
        match name {
            "pk_deletion_vectors_level0" => {
                expected = answer(&folder, "pk_deduplicate", &table).await
            }
            "pk_first_row" => expected.extend(["Skye", "Marco", "Skye2", "Marco2"].map(row_of)),
            "pk_aggregation_min" => {
                for (key, start, middle) in [("Alice", "50|", "|0.5|"), ("Carol", "150|", "|1.5|")]
                {
                    assert!(row_of(key).starts_with(start) && row_of(key).contains(middle));
                    *expected.iter_mut().find(|row| row.contains(key)).unwrap() = row_of(key);
                }
            }
            _ => {}
        }
        expected.sort();
        assert_eq!(merged, expected);

        let cleanups: [Action; 3] =
            [RewriteManifests::new().into(), expire_all().into(), sweep_all().into()];
        for action in cleanups {
            let _ = table.run(action, RunOptions::new()).await.unwrap().into_result().unwrap();
        }
        assert_eq!(table.snapshots().await.unwrap().len(), 1);
        assert_eq!(scan(&table, ScanOptions::new()).await, expected);
    }
}
