//! `CALL`: the actions, and what else is done to a table by name.

use amoro_api::internal::did_you_mean;
use amoro_api::{
    Action, AlterOptions, Alteration, CreateTags, CustomAction, Error, ExpireData, ExpireSnapshots,
    Maintenance, Optimize, OptimizeMode, Order, RemoveDanglingDeletes, RemoveOrphans, Result,
    RewriteManifests, RunOptions,
};

use super::arguments::Arguments;
use super::names::register_table;
use super::outcome::{defined, maintained};
use crate::lake::{Lake, Opened};
use crate::query::snapshot_of;
use crate::syntax::{Call, Name, Version};
use crate::{Output, Session};

enum Procedure {
    Action(Action),
    Maintain,
    Rollback(Version),
    Register(String),
}

pub(super) async fn call(session: &Session, call: Call) -> Result<Output> {
    let mut session = session.clone();
    let name = procedure_name(&mut session.lake, &call.procedure)?;
    let mut arguments = Arguments::new(call.arguments)?;
    let table = arguments.table()?;
    let branch = arguments.text("branch")?;
    session.dry_run |= arguments.flag("dry_run")?;
    session.lake.options.branch = branch.or(session.lake.options.branch);
    let mut options = RunOptions::new().with_dry_run(session.dry_run);
    let procedure = procedure(&session.lake, &name, &mut arguments, &mut options)?;
    arguments.finish()?;

    let (lake, context) = (&session.lake, &session.lake.context);
    match procedure {
        Procedure::Register(metadata_file) => register_table(&session, &table, metadata_file).await,
        Procedure::Rollback(version) => {
            let Opened { place, table } = lake.open(&table).await?;
            let to = Alteration::RollBack(snapshot_of(&session, table.as_ref(), &version).await?);
            defined(
                "table",
                &place,
                &[&place],
                table
                    .alter(&[to], &AlterOptions::new().with_dry_run(session.dry_run), context)
                    .await?,
            )
        }
        Procedure::Maintain => {
            let Opened { place, table } = lake.open(&table).await?;
            maintained(
                &place,
                &amoro_api::maintain(&place.to_string(), &table, &options, context).await,
            )
        }
        Procedure::Action(action) => {
            let Opened { place, table } = lake.open(&table).await?;
            let report = amoro_api::run(&table, &action, &options, context).await?;
            maintained(&place, &[Maintenance::new(place.to_string(), action.name(), report)])
        }
    }
}

/// As the action is named, with hyphens. Spark's `catalog.system.` may stand before it.
fn procedure_name(lake: &mut Lake, typed: &Name) -> Result<String> {
    let last = match &typed.0[..] {
        [last] => last,
        [system, last] if system.matches("system") || system.matches("sys") => last,
        [catalog, system, last] if system.matches("system") || system.matches("sys") => {
            let chosen = lake.whole_catalog(std::slice::from_ref(catalog));
            let chosen = chosen.ok_or_else(|| lake.no_catalog(&catalog.text))?;
            lake.current.take_if(|current| current.catalog != chosen.catalog);
            lake.current.get_or_insert(chosen);
            last
        }
        _ => {
            return Err(Error::invalid(format!(
                "`{typed}` is not a procedure's name; leave out its first parts"
            )));
        }
    };
    Ok(last.text.to_lowercase().replace('_', "-"))
}

fn procedure(
    lake: &Lake,
    name: &str,
    given: &mut Arguments,
    options: &mut RunOptions,
) -> Result<Procedure> {
    let action = match name {
        "optimize" | "compact" => {
            options.commit_every = given.size("commit_every")?;
            options.max_bytes = given.size("max_bytes")?;
            optimize(given)?.into()
        }
        "expire-snapshots" => {
            let mut expire = ExpireSnapshots::new().with_keep_files(given.flag("keep_files")?);
            expire.older_than = given.moment("older_than")?;
            expire.retain_last = given.count("retain_last")?;
            expire.snapshots = given.list("snapshots")?.unwrap_or_default();
            expire.into()
        }
        "remove-orphans" => {
            let mut remove = RemoveOrphans::new().with_force(given.flag("force")?);
            remove.older_than = given.moment("older_than")?;
            remove.max_files = given.count("max_files")?;
            remove.max_bytes = given.size("max_bytes")?;
            remove.into()
        }
        "expire-data" => {
            let mut expire = ExpireData::new();
            expire.column = given.text("column")?;
            expire.older_than = given.age_of_rows("older_than")?;
            expire.into()
        }
        "rewrite-manifests" => {
            RewriteManifests::new().with_when_due(given.flag("when_due")?).into()
        }
        "remove-dangling-deletes" => RemoveDanglingDeletes::new().into(),
        "create-tags" => CreateTags::new().into(),
        "maintain" => {
            options.max_bytes = given.size("max_bytes")?;
            return Ok(Procedure::Maintain);
        }
        "rollback" => return rollback(given).map(Procedure::Rollback),
        "register-table" => {
            lake.access.check_outside("register_table")?;
            let file = given.text("metadata_file")?;
            given.finish()?;
            return file
                .map(Procedure::Register)
                .ok_or_else(|| Error::invalid("give metadata_file => 'FILE'"));
        }
        _ => custom(lake, name, given)?.into(),
    };
    Ok(Procedure::Action(action))
}

fn optimize(given: &mut Arguments) -> Result<Optimize> {
    let mut optimize = Optimize::new()
        .with_verify(given.flag("verify")?)
        .with_when_due(given.flag("when_due")?)
        .with_to_parquet(given.flag("to_parquet")?);
    optimize.filter = given.text("where")?;
    optimize.mode = given.parsed("mode", |text| {
        let modes = [OptimizeMode::Minor, OptimizeMode::Major, OptimizeMode::Full];
        let found = modes.into_iter().find(|mode| mode.to_string().eq_ignore_ascii_case(text));
        found.ok_or_else(|| Error::invalid(format!("`{text}` is not minor, major or full")))
    })?;
    optimize.order = match (given.list("sort")?, given.list("zorder")?, given.flag("unsorted")?) {
        (None, None, unsorted) => unsorted.then_some(Order::Unsorted),
        (Some(terms), None, false) => Some(Order::Sort(terms)),
        (None, Some(columns), false) => Some(Order::ZOrder(columns)),
        _ => return Err(Error::invalid("give only one of sort, zorder and unsorted")),
    };
    Ok(optimize)
}

fn rollback(given: &mut Arguments) -> Result<Version> {
    let to = (given.text("snapshot")?, given.moment("as_of")?);
    given.finish()?;
    match to {
        (Some(name), None) => Ok(Version::Named(name)),
        (None, Some(moment)) => Ok(Version::At(moment)),
        _ => Err(Error::invalid("give either snapshot => 'ID, tag or branch' or as_of => 'TIME'")),
    }
}

/// An action that some format lists.
fn custom(lake: &Lake, name: &str, given: &mut Arguments) -> Result<CustomAction> {
    let formats = lake.registry.formats().iter();
    let mut known: Vec<_> = formats.flat_map(|format| format.capabilities().actions).collect();
    let Some(own) = known.iter().find(|own| own.to_lowercase().replace('_', "-") == name) else {
        known.extend(["maintain", "rollback", "register-table"].map(String::from));
        let known: std::collections::BTreeSet<_> =
            known.iter().map(|own| own.replace('-', "_")).collect();
        let name = name.replace('-', "_");
        let (hint, all) = (did_you_mean(&name, &known), Vec::from_iter(known).join(", "));
        return Err(Error::invalid(format!("there is no procedure `{name}` (known: {all}){hint}")));
    };
    let mut action = CustomAction::new(own);
    action.options = given.rest()?;
    lake.access.check_properties(&action.options).map(|()| action)
}
