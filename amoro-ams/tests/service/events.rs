use std::sync::{Arc, Mutex};

use amoro::arrow_schema::{DataType, Field};
use amoro::{AlterOptions, Alteration, CatalogAlteration, Error, Result, WriteMode, async_trait};
use amoro_ams::{Event, EventKind, Listener};
use reqwest::Method;

use crate::support::*;

/// Refuses its second call, in a way that may pass.
#[derive(Default)]
struct Diary(Mutex<(u32, Vec<Event>)>);

#[async_trait]
impl Listener for Diary {
    async fn on_event(&self, event: &Event) -> Result<()> {
        let (calls, events) = &mut *self.0.lock().unwrap();
        *calls += 1;
        if *calls == 2 {
            return Err(Error::conflict("not now").with_retryable(true));
        }
        events.push(event.clone());
        Ok(())
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn listeners_and_streams_get_all_in_order_also_across_a_restart() {
    let (lake, diary) = (Lake::new(), Arc::new(Diary::default()));
    let start = async || {
        let (service, context) = lake.service(&[]);
        Api::start((service.with_listener("diary", diary.clone()), context)).await
    };
    let heard = async |operation: &str| {
        eventually(async || {
            diary.0.lock().unwrap().1.iter().any(|event| event.operation == operation).then_some(())
        })
        .await
    };
    let (table, api) = (lake.create("iceberg.db.t", &[], &[]).await, start().await);
    heard("found").await;
    write(&table, &[(1, 1)], WriteMode::Append).await;
    heard("listener").await;
    api.stop().await;

    write(&table, &[(2, 2)], WriteMode::Append).await;
    let _altered = table
        .alter(&[Alteration::AddColumn(Field::new("w", DataType::Utf8, true))], AlterOptions::new())
        .await
        .unwrap();
    let api = start().await;
    heard("altered").await;
    let history = api.get("/tables/iceberg.db.t/history?kind=definition").await;
    assert_eq!(
        history["items"][0]["changes"].to_string().matches("add column").count(),
        1,
        "{history}"
    );
    api.ended(&api.post("/jobs", optimize("iceberg.db.t")).await, "completed").await;
    heard("replace").await;
    let (catalog, purge) = (
        lake.amoro.catalog("iceberg").await.unwrap(),
        CatalogAlteration::PurgeTable("db.t".parse().unwrap()),
    );
    let _purged = catalog.alter(&purge, &AlterOptions::new(), lake.amoro.context()).await.unwrap();
    heard("dropped").await;

    let mut events = diary.0.lock().unwrap().1.clone();
    // The one that was under way at the stop may come twice.
    events.dedup();
    assert!(events.iter().map(|event| event.id).eq(1..=events.len() as u64), "{events:?}");
    let of = |kind| {
        Vec::from_iter(
            events.iter().filter(|event| event.kind == kind).map(|event| event.operation.as_str()),
        )
    };
    assert_eq!(of(EventKind::Ddl), ["found", "altered", "dropped"]);
    assert_eq!(of(EventKind::Commit), ["append", "append", "replace"]);
    assert_eq!(of(EventKind::Job), ["submitted", "started", "completed"]);

    let mut stream = api
        .request(Method::GET, "/api/v1/events/stream")
        .header("last-event-id", "2")
        .send()
        .await
        .unwrap();
    let mut text = String::new();
    while !text.contains("dropped") || !text.ends_with("\n\n") {
        text += str::from_utf8(&stream.chunk().await.unwrap().unwrap()).unwrap();
    }
    let streamed =
        text.lines().filter_map(|line| serde_json::from_str(line.strip_prefix("data: ")?).ok());
    assert_eq!(streamed.collect::<Vec<Event>>(), events[2..]);
}
