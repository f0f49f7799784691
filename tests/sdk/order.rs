//! Sorting and Z-ordering.

use std::sync::Arc;

use amoro::arrow_array::cast::AsArray;
use amoro::arrow_array::types::Int64Type;
use amoro::arrow_array::{ArrayRef, Int64Array, RecordBatch, StringArray};
use amoro::{
    Alteration, Context, ErrorKind, FileKind, Optimize, OptimizeMode, Order, Outcome, WriteMode,
    parquet_file,
};
use fastrand::Rng;

use crate::support::{Fixture, TARGET, rows};

type Row = (i64, Option<i64>, String);

fn sort(terms: &[&str]) -> Optimize {
    Optimize::new()
        .with_order(Order::Sort(terms.iter().map(|term| term.to_string()).collect()))
        .with_verify(true)
}

async fn shuffled(files: i64, each: i64) -> Fixture {
    let new = Fixture::keyed();
    let fields: Vec<_> = new
        .schema
        .fields()
        .iter()
        .map(|field| field.as_ref().clone().with_nullable(true))
        .collect();
    let (fixture, mut random) = (
        Fixture::create(
            amoro::NewTable::new("iceberg", crate::support::schema(fields)).with_key(["id"]),
        )
        .await,
        Rng::with_seed(1),
    );
    for file in 0..files {
        let parts = Int64Array::from_iter(
            (0..each).map(|_| Some(random.i64(-500..500)).filter(|part| part % 50 != 0)),
        );
        let values = StringArray::from_iter_values(
            (0..each).map(|_| format!("a prefix that all values share {}", random.u16(..))),
        );
        let ids: ArrayRef =
            Arc::new(Int64Array::from_iter_values((0..each).map(|row| row * files + file)));
        let batch = RecordBatch::try_from_iter([
            ("id", ids),
            ("part", Arc::new(parts)),
            ("value", Arc::new(values)),
        ]);
        fixture.write(batch.unwrap(), WriteMode::Append).await;
    }
    fixture
}

/// The rows of each file, as they are stored.
async fn stored(fixture: &Fixture) -> Vec<Vec<Row>> {
    let (mut paths, mut files) = (fixture.files(FileKind::Data).await, Vec::new());
    paths.sort();
    for path in paths {
        let (batches, mut rows) =
            (parquet_file::read(path, fixture.table.context()).await.unwrap(), Vec::new());
        for batch in batches.into_batches().await.unwrap() {
            let [ids, parts] =
                [0, 1].map(|column| batch.column(column).as_primitive::<Int64Type>());
            let values = batch.column(2).as_string::<i32>();
            rows.extend(
                parts
                    .iter()
                    .enumerate()
                    .map(|(row, part)| (ids.value(row), part, values.value(row).to_owned())),
            );
        }
        files.push(rows);
    }
    files
}

#[tokio::test]
async fn a_sort_beyond_the_budget_spills_and_settles() {
    let fixture = shuffled(4, 80_000).await;
    fixture.write(rows(0..100, 0, ""), WriteMode::Delete).await;
    let table = fixture
        .open(Context::builder().memory(16 << 20).build().unwrap(), &[(TARGET, "512kb")])
        .await;
    let order = sort(&["part desc nulls first", "value"]);
    let report = table.optimize(order.clone()).await.unwrap();
    assert_eq!(
        (report.outcome, report.snapshots.len(), report.work.rows_written),
        (Outcome::Committed, 1, 319_900)
    );
    assert!(report.work.bytes_spilled > 10 << 20 && report.files_added > 2);
    let rows = stored(&fixture).await.concat();
    assert!(rows.is_sorted_by_key(|(_, part, value)| (part.map(|part| -part), value)));

    assert_eq!(table.optimize(order).await.unwrap().outcome, Outcome::NothingToDo);
    let metadata = fixture.metadata();
    assert_eq!(
        (
            &metadata["default-sort-order-id"],
            &metadata["sort-orders"][1]["fields"][0]["null-order"]
        ),
        (&0.into(), &"nulls-first".into())
    );
}

#[tokio::test]
async fn the_tables_own_order_is_the_default() {
    let fixture = shuffled(3, 500).await;
    let _ = fixture.run(Optimize::new()).await;
    fixture
        .alter(Alteration::SetSortOrder(vec!["truncate(100, id) DESC".into(), "id".into()]))
        .await;
    assert_eq!(
        fixture.table.describe().await.unwrap().sort_order,
        ["truncate(100, id) DESC", "id"]
    );
    let full = Optimize::new().with_mode(OptimizeMode::Full);
    assert_eq!(
        fixture.run(full.clone().with_order(Order::Unsorted)).await.outcome,
        Outcome::NothingToDo
    );
    assert_eq!(fixture.run(full.clone()).await.outcome, Outcome::Committed);
    assert_eq!(fixture.run(full).await.outcome, Outcome::NothingToDo);

    fixture.write(rows([9999, -1], 0, "late"), WriteMode::Append).await;
    assert_eq!(fixture.run(Optimize::new()).await.files_added, 1);
    assert!(stored(&fixture).await[0].is_sorted_by_key(|(id, ..)| (-id.div_euclid(100), *id)));
}

#[tokio::test]
async fn rows_that_change_partition_are_sorted_too() {
    let fixture = shuffled(2, 3000).await;
    fixture.alter(Alteration::SetPartitioning(vec!["bucket(3, id)".into()])).await;
    assert_eq!(fixture.run(sort(&["value"])).await.files_added, 3);
    assert!(stored(&fixture).await.iter().all(|file| file.is_sorted_by_key(|(.., value)| value)));
}

#[tokio::test]
async fn a_z_order_narrows_every_column_whatever_its_range() {
    let (fixture, order) = (
        shuffled(2, 16_000).await,
        Optimize::new().with_order(Order::ZOrder(vec!["id".into(), "value".into()])),
    );
    assert_eq!(fixture.run(order.clone().with_verify(true)).await.outcome, Outcome::Committed);
    assert_eq!(fixture.run(order).await.outcome, Outcome::NothingToDo);
    // A sixteenth of the curve is a quarter of each column. Its middle stays clear of the seams.
    let rows = stored(&fixture).await.concat();
    for cell in rows.chunks(2000).map(|cell| &cell[300..1700]) {
        let (ids, values) = (cell.iter().map(|row| row.0), cell.iter().map(|row| &row.2));
        let (ids, values) = (
            ids.clone().min().unwrap()..=ids.max().unwrap(),
            values.clone().min().unwrap()..=values.max().unwrap(),
        );
        assert!(rows.iter().filter(|row| ids.contains(&row.0)).count() < 9000);
        assert!(rows.iter().filter(|row| values.contains(&&row.2)).count() < 9000);
    }
}

#[tokio::test]
async fn mistyped_terms_are_named() {
    let fixture = Fixture::fragmented(1, 2).await;
    for (term, named) in [
        ("vlaue", "did you mean `value`"),
        ("id nulls", "`id nulls`"),
        ("id last", "not a sort term"),
        ("day(id)", "does not apply"),
    ] {
        let error = fixture.try_run(sort(&[term])).await.unwrap_err();
        assert!(
            error.kind() == ErrorKind::InvalidInput && error.to_string().contains(named),
            "{error}"
        );
    }
}
