use std::time::Duration;

use amoro::{AlterOptions, Alteration, Error, Ref, RefKind, Result, TableHandle};

use super::cleanup::conclusion;
use crate::arguments::{Alter, RefCommand, Rollback, Target, split_list};
use crate::show::Printer;

async fn apply(
    table: &TableHandle,
    alterations: &[Alteration],
    target: &Target,
    effect: String,
    printer: &Printer,
) -> Result<bool> {
    let report = table.alter(alterations, AlterOptions::new().with_dry_run(target.dry_run)).await?;
    printer.report(&report, || conclusion(&report, &effect))
}

impl RefCommand {
    pub fn table(&self) -> &str {
        let (Self::Create { target, .. } | Self::Drop { target, .. }) = self;
        &target.table
    }
}

pub async fn change_ref(
    table: &TableHandle,
    kind: RefKind,
    command: RefCommand,
    printer: &Printer,
) -> Result<bool> {
    match command {
        RefCommand::Create { target, name, version, max_age, retain_last, max_snapshot_age } => {
            let millis = |age: Option<Duration>| {
                age.map(|age| age.as_millis().try_into().unwrap_or(i64::MAX))
            };
            let mut new = Ref::new(kind, &name);
            (new.snapshot, new.min_snapshots) = (version.resolve(table).await?, retain_last);
            (new.max_age_ms, new.max_snapshot_age_ms) = (millis(max_age), millis(max_snapshot_age));
            apply(
                table,
                &[Alteration::CreateRef(new)],
                &target,
                format!("the {kind} `{name}` created"),
                printer,
            )
            .await
        }
        RefCommand::Drop { target, name } => {
            let effect = format!("the {kind} `{name}` dropped");
            apply(table, &[Alteration::DropRef(kind, name)], &target, effect, printer).await
        }
    }
}

pub async fn rollback(table: &TableHandle, arguments: Rollback, printer: &Printer) -> Result<bool> {
    let to = arguments.version.resolve(table).await?.unwrap_or_default();
    let from = table
        .describe()
        .await
        .ok()
        .and_then(|info| info.current_snapshot)
        .map(|id| format!(" from {id}"))
        .unwrap_or_default();
    let effect = format!(
        "rolled back{from} to {to}; until snapshots expire, a rollback the other way undoes it"
    );
    apply(table, &[Alteration::RollBack(to)], &arguments.target, effect, printer).await
}

pub async fn alter(table: &TableHandle, arguments: Alter, printer: &Printer) -> Result<bool> {
    use Alteration::*;
    let (properties, partition_by, sort) =
        (&arguments.properties, &arguments.partition_by, &arguments.sort);
    // A new format version comes first, since new columns may need it.
    let (versions, others): (Vec<_>, Vec<_>) =
        properties.property.iter().cloned().partition(|(key, _)| key == "format-version");
    let set = |(key, value)| SetProperty(key, value);
    let alterations: Vec<_> = (versions.into_iter().map(set))
        .chain(arguments.drop_column.into_iter().map(DropColumn))
        .chain(arguments.rename_column.into_iter().map(|(from, to)| RenameColumn(from, to)))
        .chain(arguments.add_column.into_iter().map(AddColumn))
        .chain(
            arguments
                .widen_column
                .iter()
                .map(|to| WidenColumn(to.name().clone(), to.data_type().clone())),
        )
        .chain(arguments.allow_nulls.into_iter().map(AllowNulls))
        .chain((!partition_by.is_empty()).then(|| SetPartitioning(split_list(partition_by))))
        .chain((!sort.is_empty()).then(|| SetSortOrder(split_list(sort))))
        .chain(properties.unset.iter().cloned().map(RemoveProperty))
        .chain(others.into_iter().map(set))
        .collect();
    if alterations.is_empty() {
        return Err(Error::invalid(
            "say what to change, such as --property KEY=VALUE; --help lists all",
        ));
    }
    apply(
        table,
        &alterations,
        &arguments.target,
        format!("{} altered", arguments.target.table),
        printer,
    )
    .await
}
