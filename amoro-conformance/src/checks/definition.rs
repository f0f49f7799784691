//! What a format claims, and the tables and catalogs that it creates.

use amoro_api::ErrorKind::{AlreadyExists, NotFound, Unsupported};
use amoro_api::{
    Action, AlterOptions, Alteration, CatalogConfig, ChangeOptions, Checkpoint, CreateTags,
    CustomAction, ExpireData, Moment, Optimize, Registry, RemoveDanglingDeletes, RewriteManifests,
    ScanOptions, TableName, WriteMode, WriteOptions,
};

use super::reading::any_table;
use super::{all_but, orphans_of_any_age, refused};
use crate::lab::Lab;
use crate::rows::{batch, read, rows};
use crate::subject::{SHAPES, Subject};
use crate::{Checked, Suite, ensure};

pub(super) async fn claims(suite: &Suite) -> Checked {
    let lab = Lab::new(suite)?;
    let format = &suite.format;
    let nowhere = Lab::place("nothing")?;
    let claims = &lab.claims;
    let context = &lab.context;
    let name = format.name();
    ensure!(
        !name.is_empty() && name == name.to_lowercase(),
        "the name `{name}` is not in lower case"
    );
    context.storage().write(&nowhere.join("notes.md"), "no table").await?;
    ensure!(
        !format.detect(&nowhere, context).await?,
        "it detects a table in a folder that has none"
    );
    ensure!(lab.open(&nowhere).await.is_err(), "it opens a table in a folder that has none");
    if !claims.create {
        let created =
            format.create_table(&nowhere, &Subject::definition(&lab, SHAPES[2], 0)?, context).await;
        refused(created, &[Unsupported], "creating a table")?;
    }
    if claims.catalogs.is_empty() {
        let opened =
            format.open_catalog(&CatalogConfig::new("c", name, "filesystem"), context).await;
        refused(opened, &[Unsupported], "opening a catalog")?;
    }

    claims_of_tables(suite).await
}

async fn claims_of_tables(suite: &Suite) -> Checked {
    let (lab, location) = any_table(suite).await?;
    let (claims, format) = (&lab.claims, &suite.format);
    let table = lab.open(&location).await?;
    let context = &lab.context;
    ensure!(format.detect(&location, context).await?, "it does not detect its table at {location}");
    let actions: [Action; 8] = [
        Optimize::new().into(),
        all_but(1).into(),
        orphans_of_any_age().into(),
        RemoveDanglingDeletes::new().into(),
        RewriteManifests::new().into(),
        ExpireData::new().into(),
        CreateTags::new().into(),
        CustomAction::new("no-such-action").into(),
    ];
    for action in actions.iter().filter(|action| !lab.has(action.name())) {
        refused(table.plan(action, context).await, &[Unsupported], action.name())?;
    }
    for mode in [WriteMode::Append, WriteMode::Upsert, WriteMode::Delete] {
        if !claims.writes.contains(&mode) {
            let options = WriteOptions::from(mode).with_dry_run(true);
            let written = table.write(batch(&rows(0..1, "x"))?.into(), &options, context).await;
            refused(written, &[Unsupported], &format!("a write in mode {mode:?}"))?;
        }
    }
    if let Some(mode) = claims.writes.first().filter(|_| !claims.checkpoints) {
        let options = WriteOptions::from(*mode).with_checkpoint(Checkpoint::new("writer", 1));
        let rows = batch(&rows(0..1, "x"))?;
        let options = options.with_dry_run(true);
        refused(table.write(rows.into(), &options, context).await, &[Unsupported], "a checkpoint")?;
    }
    if !claims.changes {
        refused(
            table.changes(&ChangeOptions::new(), context).await,
            &[Unsupported],
            "a read of changes",
        )?;
    }
    if !claims.scan {
        refused(table.scan(&ScanOptions::new(), context).await, &[Unsupported], "a scan")?;
    }
    if !claims.views {
        let options = ScanOptions::new().with_view(amoro_api::View::ReadOptimized);
        refused(table.scan(&options, context).await, &[Unsupported], "a read-optimized scan")?;
    }
    if !claims.time_travel {
        refused(table.snapshot_as_of(Moment::NOW, context).await, &[Unsupported], "time travel")?;
    }
    if !claims.alter {
        let altered = table
            .alter(
                &[Alteration::SetProperty("a".into(), "b".into())],
                &AlterOptions::new().with_dry_run(true),
                context,
            )
            .await;
        refused(altered, &[Unsupported], "altering a table")?;
    }
    Ok(())
}

pub(super) async fn creation(suite: &Suite) -> Checked {
    let mut subject = Subject::new(&Lab::new(suite)?, "t").await?;
    let lab = subject.lab.clone();
    let format = &suite.format;
    let info = subject.table.describe(&lab.context).await?;
    let definition = Subject::definition(&lab, subject.shape, suite.seed)?;
    let columns: Vec<_> = info.schema.fields().iter().map(|field| field.name()).collect();
    ensure!(columns == ["id", "part", "value"], "the columns are {columns:?}");
    ensure!(info.key == definition.key, "the key is {:?}, not {:?}", info.key, definition.key);
    ensure!(info.current_snapshot.is_none(), "a new table has a current snapshot");
    subject.check_rows("creating the table").await?;

    subject.write(&rows(0..5, "first"), subject.modes()[0]).await?;
    let before = lab.contents().await?;
    let again = format.create_table(&subject.location, &definition, &lab.context).await;
    refused(again, &[AlreadyExists], "creating a table where one is")?;
    format.create_table(&Lab::place("u")?, &definition.with_dry_run(true), &lab.context).await?;
    ensure!(lab.contents().await? == before, "a refused creation or a dry run wrote files");
    Ok(())
}

pub(super) async fn catalogs(suite: &Suite) -> Checked {
    let lab = Lab::new(suite)?;
    // A format with no catalogs gets the registry's.
    let kinds = &lab.claims.catalogs;
    Lab::needs(kinds.is_empty() || kinds.contains(&"filesystem".into()), "filesystem catalogs")?;
    let like = Subject::new(&lab, "like").await?;
    let context = &lab.context;
    let config = CatalogConfig::new("c", suite.format.name(), "filesystem")
        .with_option("warehouse", Lab::place("warehouse")?.to_string());
    let mut registry = Registry::new();
    registry.register(suite.format.clone());
    let catalog = registry.open_catalog(&config, context).await?;
    let definition = Subject::definition(&lab, like.shape, suite.seed)?;
    let names: [TableName; 3] = ["a.one".parse()?, "a.two".parse()?, "b.one".parse()?];
    for name in names.iter().rev() {
        catalog.create_table(name, &definition, context).await?;
    }
    refused(
        catalog.create_table(&names[0], &definition, context).await,
        &[AlreadyExists],
        "creating a table twice",
    )?;
    refused(
        catalog.open_table(&"a.three".parse()?, &Lab::options(), context).await,
        &[NotFound],
        "opening a table that is not there",
    )?;
    let listed = catalog.tables(context).await?;
    let namespaces = catalog.namespaces(context).await?;
    ensure!(listed == names, "it lists the tables {listed:?}");
    ensure!(namespaces == [["a"], ["b"]], "it lists the namespaces {namespaces:?}");

    let table = catalog.open_table(&names[0], &Lab::options(), context).await?;
    Subject { table, ..like.clone() }.write(&rows(0..3, "x"), like.modes()[0]).await?;
    for (name, due) in names.iter().zip([3, 0, 0]) {
        let table = catalog.open_table(name, &Lab::options(), context).await?;
        let found = read(table.as_ref(), &ScanOptions::new(), context).await?.len();
        ensure!(found == due, "{name} has {found} rows where {due} were written");
    }
    Ok(())
}
