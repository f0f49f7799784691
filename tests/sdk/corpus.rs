//! Tables that other engines wrote. `AMORO_CORPUS` names their folder; `.ci/run` runs these.

use std::path::{Path, PathBuf};
use std::process::Command;

use amoro::{
    Amoro, ErrorKind, OpenOptions, Optimize, OptimizeMode, Outcome, ScanOptions, parquet_file,
};
use serde_json::Value;

use crate::support::{contents, lines, optimize, scan};

fn corpus() -> (PathBuf, Vec<Value>) {
    let folder =
        PathBuf::from(std::env::var_os("AMORO_CORPUS").expect("AMORO_CORPUS names the corpus"));
    let index: Value =
        serde_json::from_slice(&std::fs::read(folder.join("tables.json")).unwrap()).unwrap();
    let tables = index.get("tables").unwrap_or(&index).as_array().unwrap();
    (
        folder.join("iceberg"),
        tables.iter().filter(|table| table["format"] == "iceberg").cloned().collect(),
    )
}

fn unpack(folder: &Path, name: &str) -> tempfile::TempDir {
    let copy = tempfile::tempdir().unwrap();
    let archive = folder.join(format!("{name}.tar.gz"));
    assert!(
        Command::new("tar").arg("xzf").arg(archive).current_dir(&copy).status().unwrap().success()
    );
    copy
}

/// The word that the refusal of a table must hold.
fn refusal(table: &Value) -> Option<&'static str> {
    let has = |feature: &str| table["features"].as_array().unwrap().contains(&feature.into());
    [("v3", "v3"), ("orc", "ORC")]
        .into_iter()
        .find_map(|(feature, word)| has(feature).then_some(word))
}

#[tokio::test]
#[ignore = "needs the corpus: set AMORO_CORPUS and pass --ignored"]
async fn parquet_tables_keep_their_rows_through_every_mode() {
    let ((folder, tables), amoro) = (corpus(), Amoro::new().unwrap());
    let tables: Vec<_> = tables.iter().filter(|table| refusal(table).is_none()).collect();
    assert_eq!(tables.len(), 16);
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

            let answer = parquet_file::read(
                folder.join(format!("{name}.expected.parquet")),
                amoro.context(),
            )
            .await
            .unwrap();
            let fit = |batch| {
                amoro_optimizer::conform_by_name(batch, &info.schema, &Default::default()).unwrap()
            };
            let expected =
                lines(&answer.into_batches().await.unwrap().iter().map(fit).collect::<Vec<_>>());
            assert_eq!(expected.len() as u64, entry["rows"]);
            assert!(scan(&table, ScanOptions::new()).await == expected);

            let report = optimize(&table, mode).await;
            assert!(setting.1 != "brotli" || report.outcome == Outcome::Committed);
            let table =
                amoro.open_with(copy.path().join(name).to_str().unwrap(), &options).await.unwrap();
            assert!(scan(&table, ScanOptions::new()).await == expected);
            assert!(
                mode != OptimizeMode::Full
                    || table.describe().await.unwrap().health.delete_files == 0
            );
            assert_eq!(optimize(&table, mode).await.outcome, Outcome::NothingToDo);
            let earlier = ScanOptions::new().with_snapshot(info.current_snapshot.unwrap());
            assert_eq!(scan(&table, earlier).await.len(), expected.len());
        }
    }
}

#[tokio::test]
#[ignore = "needs the corpus: set AMORO_CORPUS and pass --ignored"]
async fn other_tables_are_refused_by_name_and_unchanged() {
    let ((folder, tables), amoro) = (corpus(), Amoro::new().unwrap());
    let refused: Vec<_> = tables
        .iter()
        .filter_map(|table| Some((table["name"].as_str()?, refusal(table)?)))
        .collect();
    assert_eq!(refused.len(), 6);
    for (name, word) in refused {
        let copy = unpack(&folder, name);
        let before = contents(copy.path());
        let attempt = async {
            let table = amoro
                .open_with(
                    copy.path().join(name).to_str().unwrap(),
                    &OpenOptions::new().with_relocate(true),
                )
                .await?;
            table.optimize(Optimize::new().with_mode(OptimizeMode::Full)).await
        };
        let error = attempt.await.unwrap_err();
        assert!(
            error.kind() == ErrorKind::Unsupported && error.to_string().contains(word),
            "{name}: {error}"
        );
        assert!(contents(copy.path()) == before);
    }
}
