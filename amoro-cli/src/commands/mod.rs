//! Each command is one call of the SDK, and the telling of its result.

mod alter;
mod catalog;
mod changes;
mod cleanup;
mod completions;
#[cfg(feature = "plugins")]
mod conformance;
mod inspect;
mod lists;
mod optimize;
mod scan;
#[cfg(feature = "service")]
mod serve;
#[cfg(feature = "sql")]
mod sql;
mod write;

use amoro::{
    Action, Amoro, CreateTags, Error, OpenOptions, RefKind, RemoveDanglingDeletes, Result,
    RewriteManifests,
};

use crate::arguments::{Command, Global, Target};
use crate::show::Printer;

/// Returns whether the command succeeded.
pub async fn run(
    amoro: &Amoro,
    global: &Global,
    command: Command,
    #[cfg_attr(not(feature = "service"), allow(unused_variables))] service: amoro::Properties,
    printer: &Printer,
) -> Result<bool> {
    let mut options = OpenOptions::new()
        .with_relocate(global.relocate)
        .with_writers_stopped(global.writers_stopped);
    options.settings.extend(global.set.iter().cloned());
    options.branch.clone_from(&global.branch);
    let open = async |table: &str| amoro.open_with(table, &options).await;
    let clean_up = async |(target, action): (Target, Action)| {
        cleanup::clean_up(&open(&target.table).await?, action, target.dry_run, printer).await
    };
    let shown = |result: Result<()>| result.map(|()| true);
    match command {
        Command::Create(_)
        | Command::Alter(_)
        | Command::Rename(_)
        | Command::Register(_)
        | Command::Drop(_)
        | Command::Namespace(_)
        | Command::Snapshots { .. }
        | Command::Tables { .. }
            if global.branch.is_some() =>
        {
            Err(Error::invalid("this command is about whole tables, so it takes no --branch"))
        }
        Command::Create(_) | Command::Alter(_) | Command::Namespace(_)
            if !global.set.is_empty() =>
        {
            Err(Error::invalid("--set is not stored; give --property"))
        }
        Command::Formats => shown(lists::formats(amoro, printer)),
        Command::Completions { shell } => shown(completions::print_script(shell)),
        Command::Inspect { table } => {
            shown(inspect::inspect(&open(&table).await?, &global.repeat(&table), printer).await)
        }
        Command::Snapshots { table } => {
            shown(lists::snapshots(&open(&table).await?, printer).await)
        }
        Command::Files { table, version } => {
            shown(lists::files(&open(&table).await?, version, printer).await)
        }
        Command::Partitions { table, version } => {
            shown(lists::partitions(&open(&table).await?, version, printer).await)
        }
        Command::Refs { table } => shown(lists::refs(&open(&table).await?, printer).await),
        Command::History { table } => shown(lists::history(&open(&table).await?, printer).await),
        Command::Tables { catalog } => shown(catalog::tables(amoro, &catalog, printer).await),
        Command::Scan(scan) => shown(scan::scan(&open(&scan.table).await?, scan, printer).await),
        Command::Changes(arguments) => {
            shown(changes::changes(&open(&arguments.table).await?, arguments, printer).await)
        }
        Command::Upgrade(upgrade) => catalog::upgrade(amoro, upgrade, printer).await,
        Command::Create(create) => shown(write::create(amoro, create, printer).await),
        Command::Write(write) => write::write(&open(&write.table).await?, write, printer).await,
        Command::Optimize(optimize) => {
            optimize::optimize(&open(&optimize.table).await?, optimize, printer).await
        }
        Command::ExpireSnapshots(arguments) => clean_up(arguments.split()).await,
        Command::RemoveOrphans(arguments) => clean_up(arguments.split()).await,
        Command::ExpireData(arguments) => clean_up(arguments.split()).await,
        Command::RemoveDanglingDeletes(target) => {
            clean_up((target, RemoveDanglingDeletes::new().into())).await
        }
        Command::RewriteManifests(target) => {
            clean_up((target, RewriteManifests::new().into())).await
        }
        Command::CreateTags(target) => clean_up((target, CreateTags::new().into())).await,
        Command::Run(run) => clean_up(run.split()?).await,
        #[cfg(feature = "plugins")]
        Command::Conformance(arguments) => conformance::run(amoro, arguments, printer).await,
        #[cfg(feature = "sql")]
        Command::Sql(arguments) => sql::sql(amoro, arguments, options.clone(), printer).await,
        Command::Maintain(maintain) => {
            cleanup::maintain(amoro, maintain, options.clone(), printer).await
        }
        #[cfg(feature = "service")]
        Command::Serve(arguments) => {
            serve::serve(amoro, arguments, service, options.clone(), printer).await
        }
        Command::Branch(command) => {
            alter::change_ref(&open(command.table()).await?, RefKind::Branch, command, printer)
                .await
        }
        Command::Tag(command) => {
            alter::change_ref(&open(command.table()).await?, RefKind::Tag, command, printer).await
        }
        Command::Rollback(rollback) => {
            alter::rollback(&open(&rollback.target.table).await?, rollback, printer).await
        }
        Command::Alter(alter) => {
            alter::alter(&open(&alter.target.table).await?, alter, printer).await
        }
        Command::Rename(rename) => catalog::rename(amoro, rename, printer).await,
        Command::Register(register) => catalog::register(amoro, register, printer).await,
        Command::Drop(drop) => catalog::drop_table(amoro, drop, printer).await,
        Command::Namespace(command) => catalog::namespace(amoro, command, printer).await,
    }
}
