//! Changes to a catalog: its databases, and the names of its tables.

use amoro_api::{
    AlterOptions, CatalogAlteration, Error, ErrorKind, Properties, Report, Result, TableName,
};

use super::outcome::{defined, nothing_to_do};
use crate::lake::Place;
use crate::syntax::{Name, Part};
use crate::{Output, Session};

async fn apply(session: &Session, catalog: &str, alteration: CatalogAlteration) -> Result<Report> {
    let lake = &session.lake;
    lake.catalog(catalog)
        .await?
        .alter(&alteration, &AlterOptions::new().with_dry_run(session.dry_run), &lake.context)
        .await
}

pub(super) fn exists_already(what: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::AlreadyExists, format!("`{what}` exists already"))
}

/// Whoever names a branch does not expect to change the others.
pub(super) fn check_whole_table(branch: Option<&str>) -> Result<()> {
    branch.map_or(Ok(()), |branch| {
        Err(Error::invalid(format!(
            "this is about the whole table, so leave out the branch `{branch}`"
        )))
    })
}

fn in_catalog(place: &Place) -> Result<(&str, TableName)> {
    match place {
        Place::Named(catalog, name) => Ok((catalog, name.clone())),
        Place::Path(_) => Err(Error::invalid(format!(
            "{place} is a folder; this takes the name of a table in a catalog"
        ))),
    }
}

pub(super) async fn create_database(
    session: &Session,
    name: &Name,
    if_not_exists: bool,
    properties: Properties,
) -> Result<Output> {
    let (namespace, exists) = session.lake.new_namespace(&name.0).await?;
    let report = match (exists, if_not_exists) {
        (true, true) => nothing_to_do(exists_already(&namespace).to_string()),
        (true, false) => return Err(exists_already(&namespace)),
        (false, _) => {
            let create = CatalogAlteration::CreateNamespace(namespace.levels.clone(), properties);
            apply(session, &namespace.catalog, create).await?
        }
    };
    defined("database", namespace, &[], report)
}

pub(super) async fn alter_database(
    session: &Session,
    name: &Name,
    set: Properties,
    unset: Vec<String>,
) -> Result<Output> {
    let namespace = session.lake.namespace(name).await?;
    let alter = CatalogAlteration::AlterNamespace(namespace.levels.clone(), set, unset);
    defined("database", &namespace, &[], apply(session, &namespace.catalog, alter).await?)
}

pub(super) async fn drop_database(
    session: &Session,
    name: &Name,
    if_exists: bool,
) -> Result<Output> {
    let namespace = match session.lake.namespace(name).await {
        Err(error) if if_exists && error.kind() == ErrorKind::NotFound => {
            return defined("database", name, &[], nothing_to_do(error.to_string()));
        }
        found => found?,
    };
    let drop = CatalogAlteration::DropNamespace(namespace.levels.clone());
    defined("database", &namespace, &[], apply(session, &namespace.catalog, drop).await?)
}

pub(super) async fn drop_table(
    session: &Session,
    name: &Name,
    if_exists: bool,
    purge: bool,
) -> Result<Output> {
    check_whole_table(session.lake.options.branch.as_deref())?;
    let place = match session.lake.locate(name).await {
        Err(error) if if_exists && error.kind() == ErrorKind::NotFound => {
            return defined("table", name, &[], nothing_to_do(error.to_string()));
        }
        found => found?,
    };
    let (catalog, name) = in_catalog(&place)?;
    let drop = if purge {
        CatalogAlteration::PurgeTable(name)
    } else {
        CatalogAlteration::DropTable(name)
    };
    // Catalogs name the way out as the command line has it.
    let in_sql = |error: Error| match error.to_string() {
        text if text.contains("--purge") => {
            Error::new(error.kind(), text.replace("--purge", "PURGE"))
        }
        _ => error,
    };
    defined("table", &place, &[&place], apply(session, catalog, drop).await.map_err(in_sql)?)
}

pub(super) async fn rename_table(session: &Session, from: &Name, mut to: Name) -> Result<Output> {
    check_whole_table(session.lake.options.branch.as_deref())?;
    let old = session.lake.locate(from).await?;
    let (catalog, old_name) = in_catalog(&old)?;
    // What the new name leaves out stays as it is.
    let namespace = if to.0.len() == 1 { old_name.namespace() } else { &[] };
    if to.path().is_none() && (to.0.len() < 3 || session.lake.whole_catalog(&to.0[..1]).is_none()) {
        let kept = [catalog].into_iter().chain(namespace.iter().map(String::as_str));
        to.0.splice(..0, kept.map(|text| Part { text: text.into(), is_quoted: true }));
    }
    // So that a name can change its case alone.
    if let Some(last) = to.0.last_mut() {
        last.is_quoted = true;
    }
    let (new, exists) = session.lake.new_place(&to).await?;
    let report = match in_catalog(&new)? {
        _ if exists => return Err(exists_already(&new)),
        (other, _) if other != catalog => {
            return Err(Error::invalid(
                "a table cannot move to another catalog; use CREATE TABLE … AS SELECT",
            ));
        }
        (_, name) => {
            apply(session, catalog, CatalogAlteration::RenameTable(old_name, name)).await?
        }
    };
    defined("table", &new, &[&old, &new], report)
}

pub(super) async fn register_table(
    session: &Session,
    name: &Name,
    metadata_file: String,
) -> Result<Output> {
    let (place, _) = session.lake.new_place(name).await?;
    let (catalog, name) = in_catalog(&place)?;
    let report =
        apply(session, catalog, CatalogAlteration::RegisterTable(name, metadata_file)).await?;
    defined("table", &place, &[&place], report)
}
