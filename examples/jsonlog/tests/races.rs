//! What must not cost a table its rows.
#![allow(clippy::unwrap_used)]

use std::sync::Arc;

use amoro_api::arrow_array::{ArrayRef, Int64Array, RecordBatch};
use amoro_api::object_store::memory::InMemory;
use amoro_api::{
    Action, Context, ExpireSnapshots, Format, Location, Moment, NewTable, Outcome, RemoveOrphans,
    Report, Result, Table, WriteMode,
};
use amoro_conformance::{Fault, FaultyStore, Verb};
use amoro_jsonlog::JsonLog;

#[derive(Clone)]
struct Opened(Arc<dyn Table>, Context);

fn row() -> RecordBatch {
    RecordBatch::try_from_iter([("n", Arc::new(Int64Array::from(vec![1])) as ArrayRef)]).unwrap()
}

impl Opened {
    /// With one row, and the store beneath it.
    async fn new() -> (Self, FaultyStore) {
        let (store, folder) =
            (FaultyStore::new(Arc::new(InMemory::new())), Location::parse("/t").unwrap());
        let context = Context::builder().store("file://", Arc::new(store.clone())).build().unwrap();
        JsonLog
            .create_table(&folder, &NewTable::new("jsonlog", row().schema()), &context)
            .await
            .unwrap();
        let table = Self(
            JsonLog.open_table(&folder, &Default::default(), &context).await.unwrap(),
            context,
        );
        table.append().await;
        (table, store)
    }

    async fn append(&self) -> Outcome {
        self.0.write(row().into(), &WriteMode::Append.into(), &self.1).await.unwrap().outcome
    }

    async fn run(&self, action: impl Into<Action>) -> Result<Report> {
        amoro_api::run(&self.0, &action.into(), &Default::default(), &self.1).await
    }

    async fn commit_and_expire(self, commits: usize) {
        for _ in 0..commits {
            self.append().await;
        }
        let _ = self.run(ExpireSnapshots::new().with_retain_last(1)).await.unwrap();
    }
}

#[tokio::test]
async fn a_version_under_an_expired_number_is_never_offered_again() {
    let (table, store) = Opened::new().await;
    let race = |commits| Some(Fault::Race(Box::pin(table.clone().commit_and_expire(commits))));
    let (mut overtake, mut sweep, (done, is_done)) = (race(2), race(0), std::sync::mpsc::channel());
    let mut done = Some(done);
    store.set_rule(move |verb, path| {
        match (verb, overtake.take_if(|_| path.ends_with("2.json"))) {
            (_, Some(Fault::Race(rival))) => {
                let done = done.take().unwrap();
                Some(Fault::Race(Box::pin(async move {
                    rival.await;
                    done.send(()).unwrap();
                })))
            }
            // The writer's next request comes after its stale version.
            (Verb::List, _) => sweep.take_if(|_| is_done.try_recv().is_ok()),
            _ => None,
        }
    });
    assert_eq!(table.append().await, Outcome::Conflict);
    let rows =
        table.0.scan(&Default::default(), &table.1).await.unwrap().into_batches().await.unwrap();
    assert_eq!(rows.iter().map(RecordBatch::num_rows).sum::<usize>(), 3);
}

#[tokio::test]
async fn a_lost_log_stops_the_sweep() {
    let (table, _) = Opened::new().await;
    table.1.storage().delete(&Location::parse("/t/_log/1.json").unwrap()).await.unwrap();
    let error = table
        .run(RemoveOrphans::new().with_older_than(Moment::At(i64::MAX)).with_force(true))
        .await;
    assert!(error.unwrap_err().to_string().contains("its log may be lost"));
}
