//! Changes to a table's definition and its refs.

mod columns;
mod partitioning;

use std::sync::Arc;

use amoro_api::{Alteration, Change, Context, Error, Properties, Report, Result};

use crate::commit::{Decision, Operation, commit};
use crate::metadata::{Edit, parse_version};
use crate::order::SortOrder;
use crate::refs;
use crate::settings::{METADATA_PATH, check_usable, normalize_stored};
use crate::state::State;
use crate::table::IcebergTable;

struct Alterations {
    list: Vec<Alteration>,
    identity: String,
    is_store: bool,
    catalog_defaults: Properties,
}

pub(crate) async fn alter(
    table: &IcebergTable,
    list: &[Alteration],
    dry_run: bool,
    context: &Context,
) -> Result<Report> {
    let (identity, catalog_defaults) = (table.identity.clone(), table.catalog_defaults.clone());
    let operation = Arc::new(Alterations {
        list: list.into(),
        identity,
        is_store: table.is_store,
        catalog_defaults,
    });
    let mut report = Report::default();
    if !dry_run {
        report.record_commit(commit(table, operation, context).await?, Default::default());
    } else if let Decision::Edit(_, change) =
        operation.decide(&table.load_for_writing(context).await?, context).await?
    {
        report.record_planned(change);
    }
    Ok(report)
}

#[async_trait::async_trait]
impl Operation for Alterations {
    async fn decide(self: Arc<Self>, state: &State, context: &Context) -> Result<Decision> {
        if state.identity()? != self.identity {
            return Ok(Decision::Conflict(
                "the table was replaced by another since it was opened".into(),
            ));
        }
        let mut state = state.clone();
        let decide = move || {
            let before = (state.metadata.schema.id, state.metadata.specs.len());
            let (mut edit, mut change) = (Edit::new(&state.metadata), Change::default());
            for alteration in &self.list {
                apply(alteration, &mut edit, &state, &mut change)?;
                state.metadata = Arc::new(edit.result()?);
            }
            if !self.is_store {
                state.metadata.check_is_plain()?;
            }
            if self.list.iter().any(|alteration| matches!(alteration, Alteration::SetProperty(..)))
            {
                state.settings = check_usable(&state.metadata, &self.catalog_defaults)?;
                crate::actions::check_settings(&state)?;
            }
            if (state.metadata.schema.id, state.metadata.specs.len()) != before {
                state.metadata.check_names()?;
            }
            Ok(Decision::of_edit(edit, change))
        };
        context.compute(decide).await
    }
}

/// `state` has the earlier alterations in it.
pub(crate) fn apply(
    alteration: &Alteration,
    edit: &mut Edit,
    state: &State,
    change: &mut Change,
) -> Result<()> {
    let metadata = &state.metadata;
    match alteration {
        Alteration::SetProperty(key, value) if key == "format-version" => {
            match parse_version(value)? {
                version if version < metadata.format_version => {
                    Err(Error::unsupported("a table cannot go back to an earlier format"))
                }
                version if version > metadata.format_version => edit.upgrade(version),
                _ => Ok(()),
            }
        }
        Alteration::SetProperty(key, _)
            if key == METADATA_PATH.key() && state.head.pointer.is_none() =>
        {
            Err(Error::invalid("a filesystem table keeps its metadata in its own folder"))
        }
        Alteration::SetProperty(key, value) => {
            let value = normalize_stored(&[(key.clone(), value.clone())].into())?.remove(key);
            if metadata.properties.get(key) == value.as_ref() {
                Ok(())
            } else {
                edit.set_property(key, value)
            }
        }
        Alteration::RemoveProperty(key) if metadata.properties.contains_key(key) => {
            edit.set_property(key, None)
        }
        Alteration::RemoveProperty(_) => Ok(()),
        Alteration::AddColumn(field) => columns::add(edit, metadata, field),
        Alteration::DropColumn(name) => columns::remove(edit, metadata, name),
        Alteration::RenameColumn(name, to) => columns::rename(edit, metadata, name, to),
        Alteration::WidenColumn(name, to) => columns::widen(edit, metadata, name, to),
        Alteration::AllowNulls(name) => columns::allow_nulls(edit, metadata, name),
        Alteration::SetPartitioning(expressions) => partitioning::set(edit, metadata, expressions),
        Alteration::SetSortOrder(terms) => {
            let order = SortOrder::parse(terms, &metadata.schema.columns())?;
            if order.fields == metadata.sort_order.fields {
                Ok(())
            } else {
                edit.set_sort_order(order.with_id_among(&metadata.sort_orders))
            }
        }
        Alteration::CreateRef(new) => refs::create(edit, state, new)
            .map(|()| change.cleanup.refs_created.push(new.name.clone())),
        Alteration::DropRef(kind, name) => refs::remove(edit, state, *kind, name)
            .map(|()| change.cleanup.refs_removed.push(name.clone())),
        Alteration::RollBack(to) => refs::roll_back(edit, state, to),
        _ => Err(Error::unsupported("Iceberg tables do not support this change")),
    }
}
