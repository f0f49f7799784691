//! Random writes, deletes and maintenance, against a plain map.

use std::collections::BTreeMap;

use amoro::{
    Commit, ExpireSnapshots, Moment, Optimize, OptimizeMode, Outcome, RemoveDanglingDeletes,
    RemoveOrphans, RewriteManifests, RunOptions, ScanOptions, WriteMode,
};
use fastrand::Rng;
use serde_json::json;

use crate::support::{Fixture, Pending, TARGET, from_json, rows, scan};

type Model = BTreeMap<i64, (i64, String)>;

fn expected(model: &Model, keep: impl Fn(i64) -> bool) -> Vec<String> {
    let mut lines: Vec<_> = model
        .iter()
        .filter(|(id, _)| keep(**id))
        .map(|(id, (part, value))| format!("{id}|{part}|{value}"))
        .collect();
    lines.sort();
    lines
}

async fn write(fixture: &Fixture, model: &mut Model, random: &mut Rng) {
    let mode = [WriteMode::Append, WriteMode::Upsert, WriteMode::Delete][random.usize(..3)];
    let (first, span, mut written) = (random.i64(0..600), random.i64(1..400), Vec::new());
    for _ in 0..random.usize(1..300) {
        let (id, part, value) =
            (first + random.i64(0..span), random.i64(0..3), random.u32(..).to_string());
        match mode {
            WriteMode::Append if model.contains_key(&id) => continue,
            WriteMode::Delete => model.remove(&id),
            _ => model.insert(id, (part, value.clone())),
        };
        written.push(json!({"id": id, "part": part, "value": value}));
    }
    if !written.is_empty() {
        fixture.write(from_json(&rows(0..0, 0, "").schema(), written.into()), mode).await;
    }
}

#[tokio::test]
async fn a_table_agrees_with_a_map() {
    for seed in 0..12 {
        let (mut random, mut model, mut history) = (Rng::with_seed(seed), Model::new(), Vec::new());
        let partitioning = [&[][..], &["part"], &["bucket(2, id)"]][seed as usize % 3];
        let fixture = Fixture::create(
            Fixture::keyed()
                .with_partitioning(partitioning.iter().copied())
                .with_property("format-version", ["2", "3"][seed as usize % 2])
                .with_sort_order((seed % 4 < 2).then_some("value DESC")),
        )
        .await;
        for step in 0..30 {
            let target = ["2kb", "5kb", "12kb", "1mb"][random.usize(..4)];
            let table = fixture
                .with(&[(TARGET, target), ("self-optimizing.max-task-size-bytes", "6kb")])
                .await;
            let mut options = Optimize::new().with_verify(true).with_mode(
                [OptimizeMode::Minor, OptimizeMode::Major, OptimizeMode::Full][random.usize(..3)],
            );
            options.filter = (random.u8(..4) == 0).then(|| format!("id < {}", random.u32(..600)));
            match random.u8(..12) {
                10 => drop(fixture.run(RewriteManifests::new()).await),
                11 => drop(fixture.run(RemoveDanglingDeletes::new()).await),
                0..=5 => write(&fixture, &mut model, &mut random).await,
                6 | 7 => {
                    let parts = if random.bool() {
                        RunOptions::new().with_commit_every(1)
                    } else {
                        RunOptions::new()
                    };
                    let first =
                        table.run(options.clone(), parts).await.unwrap().into_result().unwrap();
                    let again = table.optimize(options).await.unwrap();
                    assert_eq!(
                        again.outcome,
                        Outcome::NothingToDo,
                        "seed {seed}, step {step}: {first:?} {again:?}"
                    );
                }
                _ => {
                    let pending = Pending::run(&table, options).await;
                    write(&fixture, &mut model, &mut random).await;
                    assert!(
                        matches!(
                            pending.commit().await.unwrap(),
                            Commit::Committed(_) | Commit::Unneeded
                        ),
                        "seed {seed}, step {step}"
                    );
                }
            }
            assert_eq!(
                fixture.rows().await,
                expected(&model, |_| true),
                "seed {seed}, step {step}"
            );
            history.extend(
                table
                    .describe()
                    .await
                    .unwrap()
                    .current_snapshot
                    .map(|snapshot| (snapshot, model.clone())),
            );
        }
        let _ = fixture.run(ExpireSnapshots::new().with_retain_last(12)).await;
        let orphans = RemoveOrphans::new().with_older_than(Moment::NOW).with_force(true);
        assert_eq!(fixture.run(orphans).await.outcome, Outcome::NothingToDo, "seed {seed}");
        let kept = fixture.snapshot_ids().await;
        for (snapshot, model) in history.iter().filter(|(id, _)| kept.contains(id)).step_by(3) {
            let options =
                ScanOptions::new().with_snapshot(snapshot).with_filter("id between 100 and 400");
            assert_eq!(
                scan(&fixture.table, options).await,
                expected(model, |id| (100..=400).contains(&id)),
                "seed {seed}"
            );
        }
    }
}
