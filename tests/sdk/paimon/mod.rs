//! Paimon tables. The general contract is in the integration's conformance tests.

mod cleanup;
mod corpus;
mod hazards;
mod merges;
mod options;
mod unified;

use std::fs;
use std::path::Path;

use amoro::{NewTable, parquet_file};
use serde_json::Value;

use crate::support::{Fixture, expire_all, lines_of, rows, sweep_all};

type Options<'a> = &'a [(&'a str, &'a str)];

const VECTORS: (&str, &str) = ("deletion-vectors.enabled", "true");

/// Columns `id`, `part` and `value`.
fn appended(options: Options<'_>) -> NewTable {
    let new =
        NewTable::new("paimon", rows(0..0, 0, "").schema()).with_property("write-only", "true");
    options.iter().fold(new, |new, (key, value)| new.with_property(*key, *value))
}

async fn keyed(options: Options<'_>) -> Fixture {
    Fixture::create(appended(options).with_key(["id"])).await
}

fn edit_json(path: &Path, change: impl FnOnce(&mut Value)) {
    let mut json = serde_json::from_slice(&fs::read(path).unwrap()).unwrap();
    change(&mut json);
    fs::write(path, json.to_string()).unwrap();
}

impl Fixture {
    /// The level and the number of records of each data file, in order.
    async fn tree(&self) -> Vec<(u32, u64)> {
        let files = self.table.files(None).await.unwrap();
        let mut tree =
            Vec::from_iter(files.iter().filter_map(|file| Some((file.level?, file.records))));
        tree.sort();
        tree
    }

    fn changelog_files(&self) -> Vec<String> {
        self.stored(".parquet").into_iter().filter(|path| path.contains("/changelog-")).collect()
    }

    /// Each record as `kind|id|part|value`, sorted.
    async fn changelog(&self) -> Vec<String> {
        let mut records = Vec::new();
        for path in self.changelog_files() {
            let lines =
                lines_of(parquet_file::read(path, self.table.context()).await.unwrap()).await;
            records.extend(lines.iter().map(|line| line.splitn(3, '|').last().unwrap().to_owned()));
        }
        records.sort();
        records
    }
}
