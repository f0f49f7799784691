//! Runs the manual's Rust. `quick/test_accounts.py` checks that each block is here as it is there.
#![allow(clippy::unwrap_used)]

use std::sync::Arc;

use amoro::arrow_array::{ArrayRef, Int64Array, RecordBatch};
use amoro::object_store::memory::InMemory;
use amoro::{
    AlterOptions, Alteration, Amoro, Commit, Config, Context, Executor, ExpireSnapshots,
    MaintainOptions, NewTable, Optimize, Ref, RefKind, Result, RunOptions, Table, TableHandle,
    Task, TaskOutput, WriteMode, async_trait,
};

/// The one test, since the examples name files in the working directory.
#[test]
fn the_examples_do_what_the_manual_says() -> Result<()> {
    let folder = tempfile::tempdir().unwrap();
    std::env::set_current_dir(&folder).unwrap();
    let runtime = tokio::runtime::Runtime::new().unwrap();

    let table = runtime.block_on(fragmented(&Amoro::new()?, "./lake/db/orders"))?;
    readme::run()?;
    runtime.block_on(async {
        assert_eq!(table.files(None).await?.len(), 1);
        actions_and_changes().await?;
        the_context().await?;
        the_three_steps().await?;
        running_tasks_elsewhere().await
    })
}

/// Enough for `maintain` to compact them.
const FILES: i64 = 12;

async fn fragmented(amoro: &Amoro, name: &str) -> Result<TableHandle> {
    let row = |id| {
        let ids: ArrayRef = Arc::new(Int64Array::from(vec![id]));
        RecordBatch::try_from_iter([("id", ids)]).unwrap()
    };
    amoro.create(name, &NewTable::new("iceberg", row(0).schema())).await?;
    let table = amoro.open(name).await?;
    for id in 0..FILES {
        table.write(row(id), WriteMode::Append).await?.check()?;
    }
    Ok(table)
}

mod readme {
    use amoro::{Amoro, Optimize};

    #[tokio::main]
    async fn main() -> amoro::Result<()> {
        let table = Amoro::new()?.open("./lake/db/orders").await?;
        let report = table.optimize(Optimize::new()).await?.into_result()?;
        println!("{} files became {}", report.files_removed, report.files_added);
        Ok(())
    }

    pub fn run() -> amoro::Result<()> {
        main()
    }
}

async fn actions_and_changes() -> Result<()> {
    let config = "[catalogs.prod]\nformat = 'iceberg'\ntype = 'filesystem'\nwarehouse = './prod'";
    std::fs::write("amoro.toml", config).unwrap();
    fragmented(&Amoro::from_config(config.parse()?, Context::builder())?, "prod.db.orders").await?;

    let amoro = Amoro::from_config(Config::load("amoro.toml")?, Context::builder())?;
    let table = amoro.open("prod.db.orders").await?;
    let expire = ExpireSnapshots::new().with_retain_last(10);
    table.run(expire, RunOptions::new()).await?.check()?;
    let tag = Alteration::CreateRef(Ref::new(RefKind::Tag, "audited"));
    table.alter(&[tag], AlterOptions::new()).await?.check()?;
    for done in amoro.maintain("prod", &MaintainOptions::new()).await? {
        println!("{} {}: {}", done.table, done.action, done.report.outcome);
    }

    assert_eq!(table.snapshots().await?.len(), 10 + 1);
    assert_eq!(table.files(Some("audited")).await?.len(), FILES as usize);
    assert_eq!(table.files(None).await?.len(), 1);
    Ok(())
}

async fn the_context() -> Result<()> {
    let my_store = Arc::new(InMemory::new());
    let writer = Context::builder().store("s3://bucket", my_store.clone()).build()?;
    fragmented(&Amoro::from_context(writer), "s3://bucket/db/orders").await?;

    let builder = Context::builder().threads(8).memory(4 << 30);
    let context = builder.store("s3://bucket", my_store).build()?;
    let table = Amoro::from_context(context.clone()).open("s3://bucket/db/orders").await?;

    let run = context.child().with_progress(|progress| println!("{progress:?}"));
    let report = table.with_context(run.clone()).optimize(Optimize::new()).await?; // run.cancel() stops it

    assert_eq!(report.into_result()?.files_added, 1);
    Ok(())
}

async fn the_three_steps() -> Result<()> {
    let table = fragmented(&Amoro::new()?, "./steps").await?;

    let (steps, context) = (table.table(), table.context());
    let plan = steps.plan(&Optimize::new().into(), context).await?; // reads metadata only
    steps.reserve(&plan, context).await?;
    let mut outputs = Vec::new();
    for task in &plan.tasks {
        outputs.push(steps.execute(task, context).await?); // writes files, changes no metadata
    }
    // It takes any subset of the outputs.
    match steps.commit(&plan, &outputs, context).await? {
        Commit::Committed(change) => println!("{change:?}"),
        Commit::Unneeded => {}
        Commit::Conflict(_) => steps.abort(&plan, &outputs, context).await?,
        Commit::Unknown(reason) => println!("keep the files: {reason}"),
    }

    assert_eq!(table.files(None).await?.len(), 1);
    Ok(())
}

async fn running_tasks_elsewhere() -> Result<()> {
    let table = fragmented(&Amoro::new()?, "./elsewhere").await?;

    #[derive(Debug)]
    struct OneAtATime;

    #[async_trait]
    impl Executor for OneAtATime {
        async fn execute(
            &self,
            table: &dyn Table,
            task: &Task,
            context: &Context,
        ) -> Result<TaskOutput> {
            table.execute(task, context).await // or send the task to a process that calls this
        }

        fn tasks_at_once(&self, _: &Context) -> usize {
            1
        }
    }

    let report = table.run(Optimize::new(), RunOptions::new().with_executor(OneAtATime)).await?;

    assert_eq!(report.into_result()?.files_added, 1);
    Ok(())
}
