//! One metastore or warehouse that holds tables of several formats.

use std::sync::Arc;

use async_trait::async_trait;

use crate::{
    Catalog, CatalogAlteration, CatalogConfig, CatalogReply, CatalogRequest, Context, Error,
    ErrorKind, NewTable, OpenOptions, Properties, Registry, Report, Result, Table, TableName,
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
    let (names, mut members) = (config.formats(), Vec::new());
    if let [only] = &names[..] {
        return registry.get(only)?.open_catalog(config, context).await;
    }
    for name in &names {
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
        let catalog = registry.get(name)?.open_catalog(&member, context).await.map_err(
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

impl UnifiedCatalog {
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
        let mut all = std::collections::BTreeSet::new();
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
        let mut all = std::collections::BTreeSet::new();
        for (_, catalog) in &self.0 {
            all.extend(catalog.namespaces(context).await?);
        }
        // In a warehouse, one format's folder `x.db` would pass for another format's namespace.
        let is_folder = |levels: &Vec<String>| {
            let database = levels.first().and_then(|first| first.strip_suffix(".db"));
            database.is_some_and(|name| all.contains(&vec![name.to_owned()]))
        };
        Ok(all.iter().filter(|levels| !is_folder(levels)).cloned().collect())
    }

    async fn namespace_properties(
        &self,
        namespace: &[String],
        context: &Context,
    ) -> Result<Properties> {
        self.0[0].1.namespace_properties(namespace, context).await
    }

    async fn alter(
        &self,
        alteration: &CatalogAlteration,
        dry_run: bool,
        context: &Context,
    ) -> Result<Report> {
        use CatalogAlteration::{DropTable, PurgeTable, RenameTable, UndoUpgrade, UpgradeTable};
        let catalog = match alteration {
            RenameTable(name, _) | DropTable(name) | PurgeTable(name) => {
                self.owner(name, context).await?
            }
            UpgradeTable(..) | UndoUpgrade(_) => {
                let mut refusals = Vec::new();
                for (_, catalog) in &self.0 {
                    match catalog.alter(alteration, dry_run, context).await {
                        Err(error) if error.kind() == ErrorKind::Unsupported => {
                            refusals.push(error.to_string())
                        }
                        ended => return ended,
                    }
                }
                refusals.dedup();
                return Err(Error::unsupported(refusals.join("; ")));
            }
            _ => &self.0[0].1,
        };
        catalog.alter(alteration, dry_run, context).await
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
