//! Tables by path. Mixed-Iceberg's is its base store's, and Mixed-Hive's the folder above that.

use amoro_api::internal::unless_missing;
use amoro_api::{
    CatalogConfig, Context, Error, ErrorKind, Format, Location, NewTable, OpenOptions, Properties,
    Result, StorageAccess,
};
use amoro_iceberg_integration::store::Store;

use crate::Mixed;
use crate::create::{Stores, is_leftover};
use crate::hive::{self, Hive};
use crate::key::Key;
use crate::settings::{self, CHANGE_NAME, FORMAT, HIVE_ROOT, KEY, STORE};
use crate::table::MixedTable;

/// The folder of a change store that lies within its table's.
pub(crate) const CHANGE: &str = "change";

/// What a table gets from its catalog. One that is opened by path gets nothing.
#[derive(Clone, Default)]
pub(crate) struct Inherited {
    pub defaults: Properties,
    pub access: StorageAccess,
}

impl Inherited {
    pub fn from_config(config: &CatalogConfig) -> Result<Self> {
        let defaults = settings::normalize(&config.table_defaults)?;
        Ok(Self { defaults, access: StorageAccess::new(&config.options) })
    }

    pub async fn store(
        &self,
        location: &Location,
        options: &OpenOptions,
        context: &Context,
    ) -> Result<Store> {
        Store::open(location, options, &self.defaults, &self.access, context).await
    }
}

fn base_of(format: Mixed, location: &Location) -> Location {
    if format.is_hive { location.join("base") } else { location.clone() }
}

pub(crate) fn is_of(format: Mixed, properties: &Properties) -> bool {
    properties.get(FORMAT).is_some_and(|name| name.eq_ignore_ascii_case(format.stored_name()))
        || (format.is_hive && properties.contains_key(HIVE_ROOT))
}

pub(crate) fn is_change_store(properties: &Properties) -> bool {
    properties.get(STORE).is_some_and(|store| store.eq_ignore_ascii_case("change"))
}

pub(crate) async fn detect(format: Mixed, location: &Location, context: &Context) -> Result<bool> {
    match Store::properties_at(&base_of(format, location), context).await {
        Ok(properties) => Ok(properties.is_some_and(|properties| is_of(format, &properties))),
        Err(error) if matches!(error.kind(), ErrorKind::Storage | ErrorKind::Denied) => Err(error),
        // Plain Iceberg is asked next, and says what is wrong with its metadata.
        Err(_) => Ok(format.is_hive),
    }
}

pub(crate) async fn open(
    format: Mixed,
    location: &Location,
    options: &OpenOptions,
    context: &Context,
) -> Result<MixedTable> {
    let hive = format.is_hive.then(|| Hive::new(location, None));
    open_with(hive, None, location, options, &Inherited::default(), context).await
}

/// `key` is the one that a metastore has for the table.
pub(crate) async fn open_with(
    hive: Option<Hive>,
    key: Option<Vec<String>>,
    location: &Location,
    options: &OpenOptions,
    inherited: &Inherited,
    context: &Context,
) -> Result<MixedTable> {
    let format = Mixed { is_hive: hive.is_some() };
    let (options, call) = settings::split(options)?;
    let base = inherited.store(&base_of(format, location), &options, context).await?;
    let state = base.load(context).await?;
    let properties = state.properties();
    if is_change_store(properties) || (key.is_none() && !is_of(format, properties)) {
        return Err(Error::not_found(format!(
            "{location} is not the folder of a {} table, though it may be a part of one",
            format.name()
        )));
    }
    if format.is_hive && state.is_relocated() {
        return Err(Error::unsupported(
            "a copied or moved Mixed-Hive table cannot be opened, since Hive's files lie outside its stores",
        ));
    }
    if format.is_hive && key.is_none() && !properties.contains_key(STORE) {
        return Err(Error::unsupported(
            "only the metastore knows this table's key; add it to amoro.toml as a catalog with the format mixed-hive",
        ));
    }
    let key = key.unwrap_or_else(|| Key::split(properties.get(KEY)));
    let mut change = None;
    if !key.is_empty() {
        let name = properties.get(CHANGE_NAME).and_then(|name| name.rsplit('.').next());
        let place = match name.filter(|name| !format.is_hive && !is_inner(name)) {
            Some(name) => location.parent().join(name),
            None => location.join(CHANGE),
        };
        let opened = inherited.store(&place, &options, context).await;
        change = Some(opened.map_err(|e| e.context("the change store"))?);
    }
    let catalog_defaults = inherited.defaults.clone();
    let log = Default::default();
    MixedTable { base, change, key, hive, call, catalog_defaults, log }.checked(context).await
}

/// Whether a change store with this name lies within its table's folder.
pub(crate) fn is_inner(name: &str) -> bool {
    name.ends_with("@change")
}

/// The base store comes last, so there is no table until all of it is there.
pub(crate) async fn create(
    format: Mixed,
    location: &Location,
    table: &NewTable,
    context: &Context,
) -> Result<()> {
    let name = format!("{}.{}@change", location.parent().name(), location.name());
    let mut stores = Stores::define(format, table, name)?;
    let base = base_of(format, location);
    if format.is_hive {
        hive::define(&mut stores, location)?;
    }
    Store::create(&base, &stores.base.clone().with_dry_run(true), context).await?;
    if table.dry_run {
        return Ok(());
    }
    if let Some(change) = &stores.change {
        let place = location.join(CHANGE);
        clear_leftover(&place, context).await?;
        Store::create(&place, change, context).await?;
    }
    Store::create(&base, &stores.base, context).await
}

async fn clear_leftover(change: &Location, context: &Context) -> Result<()> {
    let found = Inherited::default().store(change, &OpenOptions::new(), context).await;
    if let Some(store) = unless_missing(found)?
        && is_leftover(&store.load(context).await?)
    {
        let (files, _) = context.storage().list_files(&change.join("metadata")).await?;
        context.storage().discard(&Vec::from_iter(files.into_iter().map(|f| f.location))).await;
    }
    Ok(())
}
