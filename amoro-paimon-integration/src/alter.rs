//! Options and tags. Each change is the creation or the removal of one file.

use amoro_api::internal::unless_missing;
use amoro_api::{
    Alteration, Change, Commit, Context, Error, ErrorKind, Location, Ref, RefKind, Report, Result,
};

use crate::actions::tag_json;
use crate::schema::TableSchema;
use crate::settings::normalize;
use crate::support::{self, Need};
use crate::table::{PaimonTable, State};

/// Options that say what the stored files mean. One that ends in a dot takes any ending.
const FIXED: &[&str] = &[
    "aggregation.",
    "bucket",
    "bucket-function.",
    "bucket-key",
    "changelog-producer",
    "data-evolution.",
    "data-file.",
    "deduplicate.",
    "deletion-vectors.",
    "fields.",
    "first-row.",
    "force-lookup",
    "ignore-delete",
    "index-file-in-data-file-dir",
    "manifest.format",
    "merge-engine",
    "partial-update.",
    "partition",
    "partition.default-name",
    "partition.legacy-name",
    "primary-key",
    "row-tracking.",
    "rowkind.field",
    "sequence.",
    "type",
];

pub(crate) async fn alter(
    table: &PaimonTable,
    alterations: &[Alteration],
    dry_run: bool,
    context: &Context,
) -> Result<Report> {
    let state = table.load(context).await?;
    let mut report = Report::default();
    let mut change = Change::default();
    support::check(&state.schema, Need::Change)?;
    if table.is_served() {
        return Err(Error::unsupported(
            "a REST catalog keeps its tables' options and tags; change them with its own tools",
        ));
    }
    let (file, contents) = match alterations {
        [Alteration::CreateRef(tag @ Ref { kind: RefKind::Tag, .. })] => {
            change.cleanup.refs_created.push(tag.name.clone());
            new_tag(table, tag, context).await?
        }
        [Alteration::DropRef(RefKind::Tag, name)] => {
            change.cleanup.refs_removed.push(name.clone());
            let found = unless_missing(table.folder.snapshot("tag", name, context).await)?;
            found.ok_or_else(|| Error::not_found(format!("the table has no tag `{name}`")))?;
            (table.folder.file("tag", name)?, None)
        }
        _ => match next_schema(&state, alterations)? {
            Some(next) => {
                (table.folder.file("schema", next.id)?, Some(format!("{:#}", next.json).into()))
            }
            None => return Ok(report),
        },
    };
    if dry_run {
        report.record_planned(change);
        return Ok(report);
    }
    let stored = match contents {
        Some(contents) => context.storage().create(&file, contents).await,
        None => context.storage().delete(&file).await,
    };
    let commit = match stored {
        Ok(()) => Commit::Committed(change),
        Err(error) if error.kind() == ErrorKind::AlreadyExists => {
            Commit::Conflict(format!("another writer has made {file}; run again"))
        }
        Err(error) if error.is_retryable() => {
            Commit::Unknown(format!("the change may or may not have landed: {error}"))
        }
        Err(error) => return Err(error),
    };
    report.record_commit(commit, Default::default());
    Ok(report)
}

async fn new_tag(
    table: &PaimonTable,
    tag: &Ref,
    context: &Context,
) -> Result<(Location, Option<Vec<u8>>)> {
    let file = table.folder.file("tag", &tag.name)?;
    if tag.name.trim().is_empty() || tag.name.bytes().all(|byte| byte.is_ascii_digit()) {
        return Err(Error::invalid("a tag's name must be more than digits"));
    }
    if context.storage().size(&file).await?.is_some() {
        return Err(Error::new(
            ErrorKind::AlreadyExists,
            format!("the table has a tag `{}` already", tag.name),
        ));
    }
    let snapshot = table.find(tag.snapshot.as_deref(), context).await?.1;
    let snapshot =
        snapshot.ok_or_else(|| Error::invalid("the table has no snapshot to tag yet"))?;
    let life_ms = tag
        .max_age_ms
        .map(|age| snapshot.time_millis.saturating_add(age).saturating_sub(crate::now_ms()).max(0));
    Ok((file, Some(tag_json(snapshot, life_ms))))
}

fn next_schema(state: &State, alterations: &[Alteration]) -> Result<Option<TableSchema>> {
    let schema = &state.schema;
    let mut json = state.schema.json.clone();
    let mut options = json["options"].as_object().cloned().unwrap_or_default();
    for alteration in alterations {
        let (key, is_changed) = match alteration {
            Alteration::SetProperty(key, value) => {
                let value = normalize(&[(key.clone(), value.clone())].into())?
                    .remove(key)
                    .unwrap_or_default();
                (key, options.insert(key.clone(), value.as_str().into()) != Some(value.into()))
            }
            Alteration::RemoveProperty(key) => (key, options.remove(key).is_some()),
            _ => {
                return Err(Error::unsupported(
                    "of a Paimon table, only options can be changed here, or one tag created or dropped; use Paimon's own engines for the rest",
                ));
            }
        };
        let is_fixed = FIXED
            .iter()
            .any(|fixed| key == fixed || (fixed.ends_with('.') && key.starts_with(fixed)));
        if is_changed && is_fixed && state.snapshot.is_some() {
            return Err(Error::invalid(format!(
                "{key} says what the table's files mean, and cannot change once it has any"
            )));
        }
    }
    if json["options"].as_object() == Some(&options) {
        return Ok(None);
    }
    json["options"] = options.into();
    json["id"] = (schema.id + 1).into();
    json["timeMillis"] = crate::now_ms().into();
    let next = TableSchema::parse(json)?;
    support::check(&next, Need::Change)?;
    // A table that we cannot compact may still be given an option.
    match (crate::create::check_options(schema), crate::create::check_options(&next)) {
        (Ok(()), Err(error)) => Err(error),
        _ => Ok(Some(next)),
    }
}
