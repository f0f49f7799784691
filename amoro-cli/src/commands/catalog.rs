use amoro::{AlterOptions, Amoro, CatalogAlteration, Error, Result, TableName};

use super::cleanup::{conclusion, effects};
use crate::arguments::{DropTable, Named, NamespaceCommand, Register, Rename, Upgrade};
use crate::show::{Printer, columns, printable};

fn split_table(text: &str) -> Result<(&str, TableName)> {
    let parts =
        text.split_once('.').and_then(|(catalog, name)| Some((catalog, name.parse().ok()?)));
    parts.ok_or_else(|| {
        Error::invalid(format!("`{text}` is not a name like catalog.namespace.table"))
    })
}

fn split_namespace(text: &str) -> Result<(&str, Vec<String>)> {
    let parts = text
        .split_once('.')
        .map(|(catalog, rest)| (catalog, rest.split('.').map(str::to_owned).collect()));
    parts.ok_or_else(|| Error::invalid(format!("`{text}` is not a name like catalog.namespace")))
}

async fn apply(
    amoro: &Amoro,
    catalog: &str,
    change: CatalogAlteration,
    dry_run: bool,
    effect: String,
    printer: &Printer,
) -> Result<bool> {
    let report = amoro
        .catalog(catalog)
        .await?
        .alter(&change, &AlterOptions::new().with_dry_run(dry_run), amoro.context())
        .await?;
    printer.report(&report, || {
        conclusion(&report, format!("{effect}, {}", effects(&report)).trim_end_matches(", "))
    })
}

fn print_names(names: Vec<String>, printer: &Printer) -> Result<()> {
    printer.result(&names, || names.iter().map(|name| printable(name) + "\n").collect())
}

pub async fn tables(amoro: &Amoro, catalog: &str, printer: &Printer) -> Result<()> {
    let tables = amoro.catalog(catalog).await?.tables(amoro.context()).await?;
    print_names(tables.iter().map(|name| format!("{catalog}.{name}")).collect(), printer)
}

pub async fn rename(
    amoro: &Amoro,
    Rename { named, to }: Rename,
    printer: &Printer,
) -> Result<bool> {
    let (catalog, from) = split_table(&named.table)?;
    let to = match to
        .strip_prefix(catalog)
        .and_then(|rest| rest.strip_prefix('.'))
        .filter(|rest| rest.contains('.'))
    {
        Some(within) => within.parse()?,
        None if to.contains('.') => to.parse()?,
        None => TableName::new(from.namespace().into(), to)?,
    };
    let effect = format!("{} renamed to {catalog}.{to}", named.table);
    apply(amoro, catalog, CatalogAlteration::RenameTable(from, to), named.dry_run, effect, printer)
        .await
}

pub async fn register(
    amoro: &Amoro,
    Register { named, metadata_file }: Register,
    printer: &Printer,
) -> Result<bool> {
    let (catalog, name) = split_table(&named.table)?;
    let change = CatalogAlteration::RegisterTable(name, metadata_file);
    apply(amoro, catalog, change, named.dry_run, format!("{} registered", named.table), printer)
        .await
}

pub async fn upgrade(amoro: &Amoro, arguments: Upgrade, printer: &Printer) -> Result<bool> {
    let (table, (catalog, name)) = (&arguments.table, split_table(&arguments.table)?);
    let (change, effect) = match arguments.undo {
        true => (CatalogAlteration::UndoUpgrade(name), format!("{table} handed back to Hive")),
        false => {
            (CatalogAlteration::UpgradeTable(name, arguments.key), format!("{table} upgraded"))
        }
    };
    apply(amoro, catalog, change, arguments.dry_run, effect, printer).await
}

pub async fn drop_table(amoro: &Amoro, arguments: DropTable, printer: &Printer) -> Result<bool> {
    let Named { table, dry_run } = &arguments.named;
    let (catalog, name) = split_table(table)?;
    let (change, effect) = match arguments.purge {
        true => (CatalogAlteration::PurgeTable(name), format!("{table} dropped")),
        false => {
            (CatalogAlteration::DropTable(name), format!("{table} dropped, and its files kept"))
        }
    };
    apply(amoro, catalog, change, *dry_run, effect, printer).await
}

pub async fn namespace(
    amoro: &Amoro,
    command: NamespaceCommand,
    printer: &Printer,
) -> Result<bool> {
    use CatalogAlteration::*;
    let levels = |name: &str| split_namespace(name).map(|(_, levels)| levels);
    let (change, target, verb) = match command {
        NamespaceCommand::List { catalog } => {
            let all = amoro.catalog(&catalog).await?.namespaces(amoro.context()).await?;
            return print_names(
                all.iter().map(|levels| format!("{catalog}.{}", levels.join("."))).collect(),
                printer,
            )
            .map(|()| true);
        }
        NamespaceCommand::Show { namespace } => {
            let (catalog, levels) = split_namespace(&namespace)?;
            let properties = amoro
                .catalog(catalog)
                .await?
                .namespace_properties(&levels, amoro.context())
                .await?;
            let rows = properties.iter().map(|(key, value)| vec![key, value]);
            return printer
                .result(&properties, || columns(&["Property", "Value"], rows))
                .map(|()| true);
        }
        NamespaceCommand::Create { target, property } => (
            CreateNamespace(levels(&target.namespace)?, property.into_iter().collect()),
            target,
            "created",
        ),
        NamespaceCommand::Alter { target, properties } => {
            let set = properties.property.into_iter().collect();
            (AlterNamespace(levels(&target.namespace)?, set, properties.unset), target, "altered")
        }
        NamespaceCommand::Drop(target) => {
            (DropNamespace(levels(&target.namespace)?), target, "dropped")
        }
    };
    let effect = format!("{} {verb}", target.namespace);
    apply(amoro, split_namespace(&target.namespace)?.0, change, target.dry_run, effect, printer)
        .await
}
