use std::sync::Arc;
use std::time::Duration;

use amoro::{Outcome, Result, WriteMode, async_trait};
use amoro_ams::{Metric, Reporter};
use reqwest::Method;
use tokio::sync::watch;

use crate::support::*;

#[tokio::test(flavor = "multi_thread")]
async fn every_format_is_found_and_compacted_unasked() {
    let lake = Lake::new();
    let api = lake.serve(&[]).await;
    for format in FORMATS {
        let name = format!("{format}.db.t");
        let table = lake.create(&name, &["id"], &EAGER).await;
        api.seen(&name, |table| table["format"] == format).await;
        for v in 0..14 {
            write(&table, &[(1, v), (v + 2, 0)], WriteMode::Upsert).await;
        }
        let done = format!("state=completed&table={name}");
        eventually(async || {
            api.jobs(&done).await.into_iter().find(|job| job["outcome"] == "committed")
        })
        .await;
        let contents = lake.contents(&name).await;
        assert_eq!((contents.len(), contents[0]), (15, (1, 13)), "{format}");
    }
    let failed = api.jobs("state=failed").await;
    assert!(failed.iter().all(|job| job["outcome"] == "conflict"), "{failed:?}");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_time_trigger_fires_on_a_quiet_table() {
    let lake = Lake::new();
    let api = lake.serve(&[]).await;
    let table = lake
        .fragmented("iceberg.db.t", 2, &[("self-optimizing.minor.trigger.interval", "3s")])
        .await;
    api.seen("iceberg.db.t", |table| table["data_files"] == 1 && table["snapshots"] == 3).await;
    let first_ms = table.snapshots().await.unwrap()[0].timestamp_ms;
    assert!(api.jobs("").await[0]["created_ms"].as_i64().unwrap() >= first_ms + 3000);
}

#[tokio::test(flavor = "multi_thread")]
async fn nothing_is_destroyed_or_taken_over_unasked() {
    let lake = Lake::new();
    let kept = lake.fragmented("iceberg.db.kept", 3, &EAGER).await;
    let retention = ("snapshot.keep.duration", "1ms");
    // A file whose snapshot has expired counts as old.
    let untimed = ("self-optimizing.minor.trigger.interval", "-1");
    let expired = lake.fragmented("iceberg.db.expired", 2, &[retention, untimed]).await;
    let vetoed =
        lake.fragmented("iceberg.db.vetoed", 2, &[retention, ("gc.enabled", "false")]).await;
    let theirs = lake.fragmented("paimon.db.theirs", 6, &[EAGER[0], ("write-only", "false")]).await;
    let hidden = lake.fragmented("iceberg.db.hidden", 3, &EAGER).await;
    let settings = [("exclude", "db.hid*")];

    let plans = lake.service(&settings).0.dry_run().await.unwrap();
    let planned = plans.iter().filter(|plan| plan.report.outcome == Outcome::Planned);
    let planned: Vec<_> = planned.map(|plan| format!("{} {}", plan.action, plan.table)).collect();
    assert_eq!(planned, ["expire-snapshots iceberg.db.expired", "optimize iceberg.db.kept"]);
    assert!(!lake.path("state").exists() && kept.snapshots().await.unwrap().len() == 3);

    let api = lake.serve(&settings).await;
    api.seen("iceberg.db.kept", |table| table["data_files"] == 1).await;
    api.seen("iceberg.db.expired", |table| table["snapshots"] == 1).await;
    api.seen("iceberg.db.vetoed", |table| table["score"].is_number()).await;
    api.seen("paimon.db.theirs", |table| table["skipped"].to_string().contains("write-only")).await;
    assert!(
        api.refusal(Method::POST, "/jobs", optimize("iceberg.db.hidden")).await.contains("exclude")
    );
    assert_eq!(api.get("/tables").await["total"], 4);
    api.stop().await;
    for (table, snapshots) in [(kept, 4), (expired, 1), (vetoed, 2), (theirs, 6), (hidden, 3)] {
        assert_eq!(table.snapshots().await.unwrap().len(), snapshots, "{table:?}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_failing_table_backs_off_holds_up_no_other_and_recovers() {
    let lake = Lake::new();
    let broken = lake.fragmented("iceberg.db.broken", 3, &EAGER).await;
    let file = amoro::Location::parse(&broken.files(None).await.unwrap()[0].path)
        .unwrap()
        .local_path()
        .unwrap();
    std::fs::rename(&file, lake.path("away")).unwrap();
    lake.fragmented("iceberg.db.unreadable", 1, &[]).await;
    std::fs::write(lake.path("iceberg/db/unreadable/metadata/v2.metadata.json"), "{").unwrap();
    let api = lake.serve(&[]).await;
    api.set_default_group(1, "quota", false).await;
    api.seen("iceberg.db.broken", |table| table["failures"].as_u64() >= Some(4)).await;
    api.seen("iceberg.db.unreadable", |table| table["failures"].as_u64() >= Some(2)).await;
    let failed = api.jobs("state=failed").await;
    let [fourth, third, ..] = &failed[failed.len() - 4..] else { panic!("{failed:?}") };
    assert!(fourth["created_ms"].as_i64().unwrap() - third["ended_ms"].as_i64().unwrap() >= 400);

    lake.fragmented("iceberg.db.sound", 3, &EAGER).await;
    api.seen("iceberg.db.sound", |table| table["data_files"] == 1 && table["snapshots"] == 4).await;
    let page = api.get("/tables").await;
    assert_eq!(
        (&page["items"][2]["name"], &page["lake"]["failing"]),
        (&"iceberg.db.sound".into(), &2.into())
    );
    std::fs::rename(lake.path("away"), &file).unwrap();
    api.seen("iceberg.db.broken", |table| table["data_files"] == 1 && table["error"].is_null())
        .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn dropped_tables_are_forgotten_before_the_next_listing() {
    let lake = Lake::new();
    for name in ["iceberg.db.a", "iceberg.db.b", "iceberg.db.kept"] {
        lake.create(name, &[], &[]).await;
    }
    let api = lake.serve(&[("refresh-interval", "1h")]).await;
    let totals = async |tables: u64| {
        let lake = api.get("/tables").await["lake"].take();
        (lake["tables"] == tables && lake["unread"] == 0 && lake["failing"] == 0).then_some(())
    };
    eventually(async || totals(3).await).await;
    std::fs::remove_dir_all(lake.path("iceberg/db/a")).unwrap();
    api.post("/sql", serde_json::json!({"sql": "DROP TABLE iceberg.db.b PURGE"})).await;
    eventually(async || totals(1).await).await;
    assert_eq!(api.get("/tables").await["items"][0]["name"], "iceberg.db.kept");
}

struct Latest(watch::Sender<Vec<Metric>>);

#[async_trait]
impl Reporter for Latest {
    fn interval(&self) -> Duration {
        Duration::from_millis(50)
    }

    async fn report(&self, metrics: &[Metric]) -> Result<()> {
        self.0.send_replace(metrics.to_vec());
        Ok(())
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn counts_reach_reporters_and_outlast_a_restart() {
    let (lake, (latest, mut reports)) = (Lake::new(), watch::channel(Vec::new()));
    lake.fragmented("iceberg.db.t", 3, &EAGER).await;
    let api = lake.serve(&[]).await;
    api.seen("iceberg.db.t", |table| table["data_files"] == 1 && table["activity"] == "idle").await;
    api.stop().await;
    let (service, context) = lake.service(&[]);
    let api = Api::start((service.with_reporter(Arc::new(Latest(latest))), context)).await;
    let is_counted = |metric: &Metric| {
        metric.name() == "table_optimizing_minor_total_count"
            && metric.labels().any(|label| label == ("table", "t"))
            && metric.value() == 1.0
    };
    assert!(reports.wait_for(|metrics| !metrics.is_empty()).await.unwrap().iter().any(is_counted));
    assert_eq!(api.get("/tables/iceberg.db.t").await["counts"]["maintenance"]["files_removed"], 3);
}
