//! Seeded writes and maintenance, against a map of the rows.

use amoro_api::ErrorKind::{InvalidInput, Unsupported};
use amoro_api::{
    Commit, FileKind, Optimize, OptimizeMode, Outcome, RunOptions, ScanOptions, WriteMode,
};
use fastrand::Rng;

use super::{all_but, harmless_actions, orphans_of_any_age};
use crate::lab::Lab;
use crate::rows::{Model, read, same_rows};
use crate::subject::{SHAPES, Subject};
use crate::{Checked, Suite, during, ensure};

const TABLES: u64 = 10;
const STEPS: u32 = 24;
const MODES: [OptimizeMode; 3] = [OptimizeMode::Minor, OptimizeMode::Major, OptimizeMode::Full];

pub(super) async fn model(suite: &Suite) -> Checked {
    Subject::new(&Lab::new(suite)?, "t").await?;
    for table in (0..TABLES).take(suite.max_tables) {
        let shape = SHAPES[table as usize % SHAPES.len()];
        let variant = suite.seed.wrapping_mul(TABLES).wrapping_add(table);
        let Some(mut subject) = Subject::with_shape(&Lab::new(suite)?, "t", shape, variant).await?
        else {
            continue;
        };
        let mut random = Rng::with_seed(variant);
        let about = format!("table {variant}, {shape}");
        for number in 0..STEPS {
            during(format!("{about}, step {number}"), step(&mut subject, &mut random).await)?;
        }
        during(about, finish(&subject).await)?;
    }
    Ok(())
}

async fn write(subject: &mut Subject, random: &mut Rng) -> Checked<String> {
    let modes = subject.modes();
    let mode = modes[random.usize(..modes.len())];
    let first = random.i64(0..600);
    let span = random.i64(1..400);
    let mut rows = Vec::new();
    let mut after = subject.model.clone();
    for _ in 0..random.usize(1..300) {
        let id = first + random.i64(0..span);
        // A row may move to another partition, unless that would change its key.
        let part = if subject.shape.key.contains(&"part") { id % 3 } else { random.i64(0..3) };
        if mode != WriteMode::Append || !after.0.contains_key(&id) {
            rows.push((id, part, random.u32(..).to_string()));
            after.apply(&rows[rows.len() - 1..], mode);
        }
    }
    if !rows.is_empty() {
        subject.write(&rows, mode).await?;
    }
    Ok(format!("a write in mode {mode:?}"))
}

/// Small sizes bring out the paths of large tables, in a format that has these settings.
async fn resize(subject: &mut Subject, random: &mut Rng) -> Checked {
    let options = Lab::options()
        .with_setting(
            "self-optimizing.target-size",
            ["2kb", "5kb", "12kb", "1mb"][random.usize(..4)],
        )
        .with_setting("self-optimizing.max-task-size-bytes", "6kb");
    match subject.lab.suite.format.open_table(&subject.location, &options, subject.context()).await
    {
        Err(error) if matches!(error.kind(), InvalidInput | Unsupported) => {}
        table => subject.table = table?,
    }
    Ok(())
}

pub(super) async fn step(subject: &mut Subject, random: &mut Rng) -> Checked {
    resize(subject, random).await?;
    let mut options = Optimize::new().with_verify(true).with_mode(MODES[random.usize(..3)]);
    options.filter = (random.u8(..4) == 0).then(|| format!("id < {}", random.u32(..600)));
    let planned = subject.table.plan(&options.clone().into(), subject.context()).await;
    if planned.is_err_and(|error| error.kind() == Unsupported) {
        (options.filter, options.verify) = (None, false);
    }
    let compacts = subject.lab.has("optimize");
    let others = harmless_actions(&subject.lab);
    let done = match random.u8(..12) {
        6 | 7 if compacts => {
            let mut parts = RunOptions::new();
            parts.commit_every = random.bool().then_some(1);
            let action = options.clone().into();
            let _ = amoro_api::run(&subject.table, &action, &parts, subject.context())
                .await?
                .into_result()?;
            let again = subject.run(action).await?.outcome;
            ensure!(again == Outcome::NothingToDo, "a second run of {options:?} ended as {again}");
            format!("{options:?}")
        }
        8 | 9 if compacts => {
            let pending = subject.prepare(options).await?;
            let write = write(subject, random).await?;
            match subject.commit(&pending).await? {
                Commit::Conflict(_) => subject.abort(&pending).await?,
                commit => {
                    ensure!(
                        !matches!(commit, Commit::Unknown(_)),
                        "with no fault, a commit ended as {commit:?}"
                    );
                }
            }
            format!("a compaction whose commit came after {write}")
        }
        10 | 11 if !others.is_empty() => {
            let action = &others[random.usize(..others.len())];
            let _ = subject.run(action.clone()).await?;
            action.name().into()
        }
        _ => write(subject, random).await?,
    };
    subject.check_rows(done).await?;
    subject.remember().await
}

async fn finish(subject: &Subject) -> Checked {
    let options = ScanOptions::new().with_filter("id between 100 and 400");
    match read(subject.table.as_ref(), &options, subject.context()).await {
        Err(error) if error.kind() == Unsupported => {}
        found => {
            let due = Model(
                subject.model.0.range(100..=400).map(|(id, row)| (*id, row.clone())).collect(),
            );
            during("with a condition", same_rows(&found?, &due.lines()))?;
        }
    }
    if subject.lab.has("expire-snapshots") {
        let _ = subject.run(all_but(6)).await?;
    }
    if subject.lab.has("remove-orphans") {
        let left = subject.run(orphans_of_any_age()).await?.tasks;
        ensure!(left.is_empty(), "with no fault, work left orphans behind: {:?}", left[0].targets);
    }
    subject.check_history("all steps").await
}

pub(super) async fn convergence(suite: &Suite) -> Checked {
    let subject = Subject::fragmented(&Lab::new(suite)?, "t").await?;
    let mut actions = harmless_actions(&subject.lab);
    Lab::needs(!actions.is_empty(), "any maintenance")?;
    if subject.lab.has("optimize") {
        let count = async || {
            let files = subject.table.files(None, subject.context()).await;
            files.map(|files| {
                files
                    .iter()
                    .filter(|file| matches!(file.kind, FileKind::Data | FileKind::Changes))
                    .count()
            })
        };
        let before = count().await?;
        let outcome = subject.run(Optimize::new()).await?.outcome;
        let after = count().await?;
        ensure!(
            outcome == Outcome::Committed && after < before,
            "compacting {before} tiny files ended as {outcome} with {after}"
        );
        actions.extend(MODES.map(|mode| Optimize::new().with_mode(mode).into()));
    }
    for action in actions {
        let _ = subject.run(action.clone()).await?;
        let before = subject.lab.contents().await?;
        let again = subject.run(action.clone()).await?.outcome;
        ensure!(again == Outcome::NothingToDo, "a second run of {action:?} ended as {again}");
        ensure!(
            subject.lab.contents().await? == before,
            "a run of {} with nothing to do changed files",
            action.name()
        );
        subject.check_rows(action.name()).await?;
    }
    Ok(())
}
