//! One catalog for two formats.

use amoro::{Amoro, CatalogConfig, ErrorKind, MaintainOptions, Outcome, WriteMode};

use super::appended;
use crate::support::{Fixture, rows};

#[tokio::test]
async fn one_run_maintains_both_formats() {
    for (kind, is_reversed) in [("filesystem", false), ("jdbc", false), ("jdbc", true)] {
        let folder = tempfile::tempdir().unwrap();
        let mut catalog = CatalogConfig::unified("c", ["iceberg", "paimon"], kind)
            .with_option("warehouse", folder.path().join("lake").to_str().unwrap())
            .with_table_default("self-optimizing.minor.trigger.file-count", "2");
        if kind == "jdbc" {
            catalog =
                catalog.with_option("uri", format!("jdbc:sqlite:{}/c.db", folder.path().display()));
        }
        let amoro = Amoro::new().unwrap().with_catalog(catalog);
        let mut tables = [("c.db.ice", Fixture::keyed()), ("c.db.pai", appended(&[]))];
        tables.rotate_left(is_reversed.into());
        for (name, new) in tables {
            amoro.create(name, &new).await.unwrap();
            for id in 0..3 {
                let _ = amoro
                    .open(name)
                    .await
                    .unwrap()
                    .write(rows([id], 0, ""), WriteMode::Append)
                    .await
                    .unwrap();
            }
        }
        assert_eq!(
            amoro.create("c.db.ice", &appended(&[])).await.unwrap_err().kind(),
            ErrorKind::AlreadyExists
        );
        let namespaces =
            amoro.catalog("c").await.unwrap().namespaces(amoro.context()).await.unwrap();
        assert_eq!(namespaces, [["db"]]);
        let done = amoro.maintain("c", &MaintainOptions::new()).await.unwrap();
        let news = done.iter().filter(|done| done.report.outcome != Outcome::NothingToDo);
        let news = Vec::from_iter(
            news.map(|done| format!("{} {} {}", done.table, done.action, done.report.outcome)),
        );
        assert_eq!(news, ["c.db.ice optimize committed", "c.db.pai optimize committed"]);
    }
}
