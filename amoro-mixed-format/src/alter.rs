//! Changes to a table's definition. The base store has the one that counts.

use amoro_api::{AlterOptions, Alteration, Context, Error, Outcome, Report, Result};
use amoro_iceberg_integration::store::Revision;

use crate::commits::landed;
use crate::settings::{self, LOG_ENABLED};
use crate::state::State;
use crate::table::MixedTable;

fn check(table: &MixedTable, state: &State, alteration: &Alteration) -> Result<()> {
    use Alteration::*;
    let refuse = |why: &str| Err(Error::unsupported(why));
    match alteration {
        SetProperty(key, _) | RemoveProperty(key) => settings::check_is_free(key),
        DropColumn(name) | RenameColumn(name, _) | WidenColumn(name, _) | AllowNulls(name)
            if table.key.contains(name) =>
        {
            refuse(&format!("`{name}` is in the key, whose columns cannot change"))
        }
        AddColumn(_) | WidenColumn(..)
            if table.hive.as_ref().is_some_and(|h| h.is_registered()) =>
        {
            refuse("add or widen the column in Hive, from where it is taken in")
        }
        DropColumn(_) | RenameColumn(..) if state.is_hive => {
            refuse("Hive finds columns by name, so they cannot be dropped or renamed")
        }
        RenameColumn(..) if state.settings.flag(&LOG_ENABLED)? => refuse(
            "the log's messages go by names, so no column can be renamed while it is enabled",
        ),
        AddColumn(_) | DropColumn(_) | RenameColumn(..) | WidenColumn(..) | AllowNulls(_) => Ok(()),
        SetSortOrder(_) if table.plain().is_some() => Ok(()),
        SetSortOrder(_) => Err(crate::create::unsorted()),
        SetPartitioning(_) => refuse("a Mixed table keeps its partitioning"),
        _ => refuse("Mixed tables have no branches or tags, and do not roll back"),
    }
}

pub(crate) async fn alter(
    table: &MixedTable,
    alterations: &[Alteration],
    options: &AlterOptions,
    context: &Context,
) -> Result<Report> {
    // This is how a table is adopted, so it must work while the table is refused.
    if let ([Alteration::RemoveProperty(key)], Some(hive)) = (alterations, &table.hive)
        && key == crate::hive::OWNER
        && hive.is_registered()
    {
        return table.base.table().alter(alterations, options, context).await;
    }
    let state = table.load_for_writing(None, context).await?;
    let mut list = alterations.to_vec();
    for alteration in &mut list {
        check(table, &state, alteration)?;
        if let Alteration::SetProperty(key, value) = alteration {
            let normal = settings::normalize(&[(key.clone(), value.clone())].into())?;
            *value = normal.into_values().next().unwrap_or_default();
        }
    }
    let altered = state.base.altered(&list)?;
    settings::check(&table.settings(altered.properties().clone()))?;
    crate::create::check_names(altered.schema())?;
    let mut report = table.base.table().alter(&list, options, context).await?;
    let Some(change) = table.change.as_ref().filter(|_| report.outcome.is_success()) else {
        return Ok(report);
    };
    list.retain(|one| matches!(one, Alteration::SetProperty(..) | Alteration::RemoveProperty(_)));
    let follow = async {
        if !options.dry_run {
            follow_columns(table, context).await?;
        }
        change.table().alter(&list, options, context).await?.into_result()
    };
    match follow.await {
        Ok(second) if report.outcome == Outcome::NothingToDo => report = second,
        Ok(_) => {}
        Err(error) => report.record_error(&error.context("the change store lags; run again")),
    }
    Ok(report)
}

/// Gives the change store the columns of the base store.
pub(crate) async fn follow_columns(table: &MixedTable, context: &Context) -> Result<()> {
    let Some(change) = &table.change else { return Ok(()) };
    let follow = |_| async {
        let schema_of = Some(table.base.load(context).await?);
        Ok(Revision { schema_of, ..Revision::default() }.into())
    };
    landed(change.commit(follow, context).await?)
}
