//! Tables that other engines wrote. `AMORO_CORPUS` names their folder; `.ci/run` runs these.

use std::path::{Path, PathBuf};
use std::process::Command;

use amoro::{
    Action, Amoro, ErrorKind, ExpireSnapshots, Moment, OpenOptions, Optimize, OptimizeMode,
    Outcome, RemoveDanglingDeletes, RemoveOrphans, Report, RewriteManifests, RunOptions,
    ScanOptions, TableHandle, parquet_file,
};
use serde_json::Value;

use crate::support::{contents, lines, scan};

pub fn corpus(format: &str) -> (PathBuf, Vec<Value>) {
    let folder =
        PathBuf::from(std::env::var_os("AMORO_CORPUS").expect("AMORO_CORPUS names the corpus"));
    let index: Value =
        serde_json::from_slice(&std::fs::read(folder.join("tables.json")).unwrap()).unwrap();
    let tables = index.get("tables").unwrap_or(&index).as_array().unwrap();
    (
        folder.join(format),
        tables.iter().filter(|table| table["format"] == format).cloned().collect(),
    )
}

pub fn unpack(folder: &Path, name: &str) -> tempfile::TempDir {
    let copy = tempfile::tempdir().unwrap();
    let archive = folder.join(format!("{name}.tar.gz"));
    assert!(
        Command::new("tar").arg("xzf").arg(archive).current_dir(&copy).status().unwrap().success()
    );
    copy
}

pub async fn answer(folder: &Path, name: &str, table: &TableHandle) -> Vec<String> {
    let (file, schema) =
        (folder.join(format!("{name}.expected.parquet")), table.describe().await.unwrap().schema);
    let batches =
        parquet_file::read(file, table.context()).await.unwrap().into_batches().await.unwrap();
    let fit =
        |batch| amoro_optimizer::conform_by_name(batch, &schema, &Default::default()).unwrap();
    lines(&batches.iter().map(fit).collect::<Vec<_>>())
}

#[tokio::test]
#[ignore = "needs the corpus: set AMORO_CORPUS and pass --ignored"]
async fn every_table_keeps_its_rows_through_every_action() {
    let ((folder, tables), amoro) = (corpus("iceberg"), Amoro::new().unwrap());
    assert_eq!(tables.len(), 22);
    for entry in tables {
        let name = entry["name"].as_str().unwrap();
        // The codec makes a full optimize rewrite every file; the small target leaves no fragments.
        for (by_file, mode, setting) in [
            (true, OptimizeMode::Full, ("gc.enabled", "true")),
            (false, OptimizeMode::Full, ("write.parquet.compression-codec", "brotli")),
            (false, OptimizeMode::Minor, ("self-optimizing.fragment-ratio", "100000000")),
        ] {
            println!("{name}: {mode} with {setting:?}");
            let copy = unpack(&folder, name);
            let path = copy.path().join(name).join(if by_file {
                entry["metadata_file"].as_str().unwrap()
            } else {
                ""
            });
            let options = OpenOptions::new().with_relocate(true).with_setting(setting.0, setting.1);
            let table = amoro.open_with(path.to_str().unwrap(), &options).await.unwrap();
            let info = table.describe().await.unwrap();

            let mut expected = answer(&folder, name, &table).await;
            // The answer is PyIceberg's, which turns a null map of structs into an empty one.
            for row in expected
                .iter_mut()
                .filter(|row| name == "v1_nested_orc" && row.starts_with(['4', '7']))
            {
                *row = row.replace("g: {}", "g: null");
            }
            assert_eq!(expected.len() as u64, entry["rows"]);
            assert!(scan(&table, ScanOptions::new()).await == expected);

            let compaction = Optimize::new().with_mode(mode).with_verify(true);
            if let Some(format) = ["orc", "avro"]
                .into_iter()
                .find(|format| entry["features"].as_array().unwrap().contains(&(*format).into()))
            {
                let before = contents(copy.path());
                let refusal = table.optimize(compaction.clone()).await.unwrap_err();
                assert!(
                    refusal.kind() == ErrorKind::Unsupported
                        && refusal.to_string().contains(&format.to_uppercase())
                );
                assert!(contents(copy.path()) == before);
            }
            let compaction = compaction.with_to_parquet(true);
            let report = table.optimize(compaction.clone()).await.unwrap().into_result().unwrap();
            assert!(setting.1 != "brotli" || report.outcome == Outcome::Committed);
            let table =
                amoro.open_with(copy.path().join(name).to_str().unwrap(), &options).await.unwrap();
            assert!(scan(&table, ScanOptions::new()).await == expected);
            assert!(
                mode != OptimizeMode::Full
                    || table.describe().await.unwrap().health.delete_files == 0
            );
            assert_eq!(table.optimize(compaction).await.unwrap().outcome, Outcome::NothingToDo);
            let earlier = ScanOptions::new().with_snapshot(info.current_snapshot.unwrap());
            assert_eq!(scan(&table, earlier).await.len(), expected.len());

            let cleanups: [Action; 4] = [
                RemoveDanglingDeletes::new().into(),
                RewriteManifests::new().into(),
                ExpireSnapshots::new().with_older_than(Moment::NOW).into(),
                RemoveOrphans::new().with_older_than(Moment::NOW).with_force(true).into(),
            ];
            for action in cleanups {
                let _ = table
                    .run(action, RunOptions::new())
                    .await
                    .and_then(Report::into_result)
                    .unwrap();
            }
            assert_eq!(table.snapshots().await.unwrap().len(), 1);
            let table =
                amoro.open_with(copy.path().join(name).to_str().unwrap(), &options).await.unwrap();
            assert!(scan(&table, ScanOptions::new()).await == expected);
        }
    }
}
