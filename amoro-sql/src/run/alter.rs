use amoro_api::{AlterOptions, Alteration, RefKind, Result};
use datafusion::arrow::datatypes::Fields;

use super::columns::{spelled, terms};
use super::names::check_whole_table;
use super::outcome::{defined, nothing_to_do};
use crate::lake::Opened;
use crate::query::snapshot_of;
use crate::syntax::{Edit, Name};
use crate::{Output, Session};

pub(super) async fn alter_table(
    session: &Session,
    name: &Name,
    edits: Vec<Edit>,
) -> Result<Output> {
    check_whole_table(name.split_branch().1.or(session.lake.options.branch.as_deref()))?;
    let Opened { place, table } = session.lake.open(name).await?;
    let context = &session.lake.context;
    // A table that a bad property keeps from being described must still take a better one.
    let columns =
        table.describe(context).await.map(|info| info.schema.fields().clone()).unwrap_or_default();
    let has_ref = async |kind: RefKind, name: &str| {
        let refs = table.refs(context).await?;
        Ok::<_, amoro_api::Error>(refs.iter().any(|known| known.kind == kind && known.name == name))
    };
    let mut alterations = Vec::new();
    for edit in edits {
        alterations.push(match edit {
            Edit::Plain(alteration) => respelled(alteration, &columns),
            Edit::Partitioning(given) => Alteration::SetPartitioning(terms(&columns, &given)),
            Edit::SortOrder(given) => Alteration::SetSortOrder(terms(&columns, &given)),
            Edit::CreateRef { mut new, at, if_not_exists } => {
                if if_not_exists && has_ref(new.kind, &new.name).await? {
                    continue;
                }
                if let Some(version) = at {
                    new.snapshot = Some(snapshot_of(session, table.as_ref(), &version).await?);
                }
                Alteration::CreateRef(new)
            }
            Edit::DropRef { kind, name, if_exists } => {
                if if_exists && !has_ref(kind, &name).await? {
                    continue;
                }
                Alteration::DropRef(kind, name)
            }
        });
    }
    let report = match alterations[..] {
        [] => nothing_to_do("the table is that way already".into()),
        _ => {
            table
                .alter(&alterations, &AlterOptions::new().with_dry_run(session.dry_run), context)
                .await?
        }
    };
    defined("table", &place, &[&place], report)
}

fn respelled(alteration: Alteration, columns: &Fields) -> Alteration {
    use Alteration::*;
    let spell = |name: &str| spelled(columns, name);
    match alteration {
        AddColumn(field) => {
            let name = spell(field.name());
            AddColumn(field.with_name(name))
        }
        DropColumn(name) => DropColumn(spell(&name)),
        RenameColumn(name, to) => RenameColumn(spell(&name), to),
        WidenColumn(name, to) => WidenColumn(spell(&name), to),
        AllowNulls(name) => AllowNulls(spell(&name)),
        other => other,
    }
}
