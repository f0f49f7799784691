//! One metastore or warehouse that holds tables of several formats.

use std::collections::BTreeSet;
use std::sync::Arc;

use async_trait::async_trait;

use crate::folders::FolderCatalog;
use crate::internal::{did_you_mean, unless_missing};
use crate::{
    AlterOptions, Catalog, CatalogAlteration, CatalogConfig, CatalogReply, CatalogRequest, Context,
    Error, ErrorKind, Format, NewTable, OpenOptions, Properties, Registry, Report, Result, Table,
    TableName,
};

/// Each format's own catalog, with that format's name.
#[derive(Debug)]
struct UnifiedCatalog(Vec<(String, Arc<dyn Catalog>)>);

/// An option such as `paimon.catalog-key`, or such a table default, is for that format alone.
pub(crate) async fn open(
    config: &CatalogConfig,
    registry: &Registry,
    context: &Context,
) -> Result<Arc<dyn Catalog>> {
    let (names, mut members) = (&config.formats, Vec::new());
    match &names[..] {
        [] => return Err(Error::invalid(format!("the catalog `{}` needs a format", config.name))),
        [only] => return open_member(registry.get(only)?, config, context).await,
        _ => {}
    }
    for name in names {
        let own = |all: &Properties| {
            let owner = |key: &str| {
                Some(key.split_once('.')?.0.to_owned()).filter(|start| names.contains(start))
            };
            let shared = all
                .iter()
                .filter(|(key, _)| owner(key).is_none())
                .map(|(key, value)| (key.as_str(), value));
            let special = all.iter().filter_map(|(key, value)| {
                Some((key.strip_prefix(name)?.strip_prefix('.')?, value))
            });
            shared.chain(special).map(|(key, value)| (key.to_owned(), value.clone())).collect()
        };
        let mut member = CatalogConfig::new(&config.name, name, &config.kind);
        (member.options, member.table_defaults) =
            (own(&config.options), own(&config.table_defaults));
        let catalog = open_member(registry.get(name)?, &member, context).await.map_err(
            |error| match error.kind() {
                ErrorKind::InvalidInput => error.context(format!(
                    "as {name} (write FORMAT.KEY for an option of one format alone)"
                )),
                _ => error,
            },
        )?;
        members.push((name.clone(), catalog));
    }
    Ok(Arc::new(UnifiedCatalog(members)))
}

async fn open_member(
    format: &Arc<dyn Format>,
    config: &CatalogConfig,
    context: &Context,
) -> Result<Arc<dyn Catalog>> {
    if !format.capabilities().catalogs.is_empty() {
        return format.open_catalog(config, context).await;
    }
    let folders = FolderCatalog::new(format, config);
    Ok(Arc::new(folders.map_err(|e| e.context(format!("catalog `{}`", config.name)))?))
}

/// A warehouse or a database that is yet to be made has no namespaces.
async fn has_namespace(
    catalog: &dyn Catalog,
    namespace: &[String],
    context: &Context,
) -> Result<bool> {
    let known = unless_missing(catalog.namespaces(context).await)?.unwrap_or_default();
    Ok(known.iter().any(|known| known == namespace))
}

/// Makes a change through the first of `catalogs` that can.
async fn alter_first(
    catalogs: Vec<&dyn Catalog>,
    alteration: &CatalogAlteration,
    options: &AlterOptions,
    context: &Context,
) -> Result<Report> {
    let mut refusals = Vec::new();
    for catalog in catalogs {
        match catalog.alter(alteration, options, context).await {
            Err(error) if error.kind() == ErrorKind::Unsupported => {
                refusals.push(error.to_string())
            }
            ended => return ended,
        }
    }
    refusals.dedup();
    Err(Error::unsupported(refusals.join("; ")))
}

impl UnifiedCatalog {
    fn catalogs(&self) -> Vec<&dyn Catalog> {
        self.0.iter().map(|(_, catalog)| catalog.as_ref()).collect()
    }

    /// The catalogs that have this namespace. It fails if there is none.
    async fn holders(&self, namespace: &[String], context: &Context) -> Result<Vec<&dyn Catalog>> {
        TableName::check_namespace(namespace)?;
        let mut holders = Vec::new();
        for catalog in self.catalogs() {
            holders.extend(has_namespace(catalog, namespace, context).await?.then_some(catalog));
        }
        if holders.is_empty() {
            let (name, known) = (namespace.join("."), self.namespaces(context).await);
            let hint = did_you_mean(&name, known.iter().flatten().map(|known| known.join(".")));
            return Err(Error::not_found(format!("the catalog has no namespace `{name}`{hint}")));
        }
        Ok(holders)
    }

    /// Formats may share one entry or folder for a namespace, or each have their own.
    async fn drop_namespace(
        &self,
        namespace: &[String],
        options: &AlterOptions,
        context: &Context,
    ) -> Result<Report> {
        let (holders, name) = (self.holders(namespace, context).await?, namespace.join("."));
        for catalog in &holders {
            if catalog.tables(context).await?.iter().any(|t| t.namespace().starts_with(namespace)) {
                return Err(Error::unsupported(format!(
                    "the namespace `{name}` is not empty; drop what it holds first"
                )));
            }
        }
        let drop = CatalogAlteration::DropNamespace(namespace.to_vec());
        let mut report = alter_first(holders.clone(), &drop, options, context).await?;
        for catalog in holders {
            if !options.dry_run
                && has_namespace(catalog, namespace, context).await?
                && let Err(error) = catalog.alter(&drop, options, context).await
            {
                report.record_error(&error.context(format!("one format still has `{name}`")));
            }
        }
        Ok(report)
    }

    /// The formats that have a table with this name.
    async fn owners(
        &self,
        name: &TableName,
        context: &Context,
    ) -> Result<Vec<&(String, Arc<dyn Catalog>)>> {
        let (mut owners, mut refusing) = (Vec::new(), Vec::new());
        for member in &self.0 {
            match member.1.open_table(name, &OpenOptions::new(), context).await {
                Ok(_) => owners.push(member),
                Err(error) if error.kind() == ErrorKind::NotFound => {}
                // The name may be of another format's table.
                Err(_) if !member.1.tables(context).await?.contains(name) => {}
                Err(_) => refusing.push(member),
            }
        }
        // A format lists the tables of one that stands on it, and refuses them.
        Ok(if owners.is_empty() { refusing } else { owners })
    }

    async fn owner(&self, name: &TableName, context: &Context) -> Result<&Arc<dyn Catalog>> {
        match self.owners(name, context).await?[..] {
            // It explains what is missing.
            [] => Ok(&self.0[0].1),
            [(_, catalog)] => Ok(catalog),
            [(one, _), (other, _), ..] => Err(Error::invalid(format!(
                "`{name}` is both a {one} and a {other} table; use a catalog entry with one format"
            ))),
        }
    }
}

#[async_trait]
impl Catalog for UnifiedCatalog {
    async fn tables(&self, context: &Context) -> Result<Vec<TableName>> {
        let mut all = BTreeSet::new();
        for (_, catalog) in &self.0 {
            all.extend(catalog.tables(context).await?);
        }
        Ok(all.into_iter().collect())
    }

    async fn open_table(
        &self,
        name: &TableName,
        options: &OpenOptions,
        context: &Context,
    ) -> Result<Arc<dyn Table>> {
        self.owner(name, context).await?.open_table(name, options, context).await
    }

    async fn create_table(
        &self,
        name: &TableName,
        table: &NewTable,
        context: &Context,
    ) -> Result<()> {
        if let Some((format, _)) = self.owners(name, context).await?.first() {
            return Err(Error::new(
                ErrorKind::AlreadyExists,
                format!("there is already a {format} table `{name}`"),
            ));
        }
        let member = self.0.iter().find(|(format, _)| format.eq_ignore_ascii_case(&table.format));
        let (_, catalog) = member.ok_or_else(|| {
            Error::invalid(format!("the catalog holds no {} tables", table.format))
        })?;
        catalog.create_table(name, table, context).await
    }

    async fn namespaces(&self, context: &Context) -> Result<Vec<Vec<String>>> {
        let mut all = BTreeSet::new();
        for (_, catalog) in &self.0 {
            all.extend(catalog.namespaces(context).await?);
        }
        // In a warehouse, one format's folder `x.db` would pass for another format's namespace.
        let is_folder = |levels: &Vec<String>| {
            let database = levels.first().and_then(|first| first.strip_suffix(".db"));
            database.is_some_and(|name| all.contains(&vec![name.to_owned()]))
        };
        let mut namespaces = Vec::from_iter(all.iter().filter(|n| !is_folder(n)).cloned());
        // So would the folders of its tables.
        if namespaces.iter().any(|levels| levels.len() > 1) {
            let tables = self.tables(context).await?;
            let homes = BTreeSet::from_iter(tables.iter().map(TableName::namespace));
            let paths = BTreeSet::from_iter(tables.iter().cloned().map(Vec::<String>::from));
            namespaces.retain(|levels| {
                homes.contains(&levels[..])
                    || !(2..=levels.len()).any(|depth| paths.contains(&levels[..depth]))
            });
        }
        Ok(namespaces)
    }

    async fn namespace_properties(
        &self,
        namespace: &[String],
        context: &Context,
    ) -> Result<Properties> {
        let mut all = Properties::new();
        // Where formats differ, the first has the last word.
        for catalog in self.holders(namespace, context).await?.into_iter().rev() {
            all.extend(catalog.namespace_properties(namespace, context).await?);
        }
        Ok(all)
    }

    async fn alter(
        &self,
        alteration: &CatalogAlteration,
        options: &AlterOptions,
        context: &Context,
    ) -> Result<Report> {
        use CatalogAlteration::*;
        let catalogs = match alteration {
            // What a purge left when it was cut short may open in no format.
            DropTable(name) | PurgeTable(name) if self.owners(name, context).await?.is_empty() => {
                for (_, catalog) in &self.0[1..] {
                    match catalog.alter(alteration, options, context).await {
                        Err(e)
                            if matches!(
                                e.kind(),
                                ErrorKind::NotFound | ErrorKind::InvalidInput
                            ) => {}
                        ended => return ended,
                    }
                }
                vec![self.0[0].1.as_ref()]
            }
            RenameTable(name, _) | DropTable(name) | PurgeTable(name) => {
                vec![self.owner(name, context).await?.as_ref()]
            }
            // The other formats make their own with their first table.
            CreateNamespace(namespace, _) => {
                if unless_missing(self.holders(namespace, context).await)?.is_some() {
                    let exists = format!("the namespace `{}` exists", namespace.join("."));
                    return Err(Error::new(ErrorKind::AlreadyExists, exists));
                }
                self.catalogs()
            }
            AlterNamespace(namespace, ..) => self.holders(namespace, context).await?,
            DropNamespace(namespace) => {
                return self.drop_namespace(namespace, options, context).await;
            }
            RegisterTable(..) | UpgradeTable(..) | UndoUpgrade(_) => self.catalogs(),
        };
        alter_first(catalogs, alteration, options, context).await
    }

    async fn serve(&self, request: &CatalogRequest, context: &Context) -> Result<CatalogReply> {
        for (_, catalog) in &self.0[1..] {
            match catalog.serve(request, context).await {
                Err(error) if error.kind() == ErrorKind::Unsupported => {}
                answered => return answered,
            }
        }
        self.0[0].1.serve(request, context).await
    }
}
