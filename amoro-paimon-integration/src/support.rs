//! The table features that are refused by name.

use amoro_api::{Error, Result};

use crate::schema::TableSchema;

/// How far some work goes. Each needs all that the one before it needs.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Need {
    /// To read rows.
    Read,
    /// To delete files or to make a tag.
    Change,
    /// To make a snapshot.
    Commit,
    /// To write data files.
    Write,
}

enum When {
    IsSet,
    Is(&'static str),
    IsNot(&'static str),
}

/// The least work that an option rules out. `*` stands for any text.
const REFUSED: &[(&str, When, Need)] = {
    use {Need::*, When::*};
    &[
        ("type", IsNot("table"), Read),
        ("data-evolution.enabled", Is("true"), Read),
        ("blob-field", IsSet, Read),
        ("blob-descriptor-field", IsSet, Read),
        ("vector-field", IsSet, Read),
        ("fields.*.map.storage-layout", IsNot("default"), Read),
        ("bucket", Is("-2"), Read),
        ("pk-clustering-override", Is("true"), Read),
        ("sequence.snapshot-ordering", Is("true"), Read),
        ("chain-table.enabled", Is("true"), Read),
        ("primary-key.nullable", Is("true"), Read),
        ("scan.fallback-branch", IsSet, Read),
        ("query-auth.enabled", Is("true"), Read),
        ("write-mode", IsNot("change-log"), Read),
        ("metadata.iceberg.storage", IsNot("disabled"), Change),
        ("metadata.iceberg-compatible", Is("true"), Change),
        ("commit.callbacks", IsSet, Commit),
        ("manifest.format", IsNot("avro"), Commit),
        ("write.sequence-number-init-mode", Is("snapshot"), Commit),
        ("pk-*.index.columns", IsSet, Commit),
        ("clustering.incremental", Is("true"), Write),
        ("data-file.external-paths", IsSet, Write),
        ("file.format.per.level", IsSet, Write),
    ]
};

/// Options that change no row, and that we do not act on.
const IGNORED: [(&str, &str); 3] = [
    ("file-index.*", "new files have no file index, so queries read more"),
    ("record-level.expire-time", "expired records are kept"),
    (
        "commit.strict-mode.last-safe-snapshot",
        "a job in strict mode can fail on another user's compaction",
    ),
];

fn matches(pattern: &str, key: &str) -> bool {
    pattern
        .split_once('*')
        .map_or(pattern == key, |(start, end)| key.starts_with(start) && key.ends_with(end))
}

pub(crate) fn check(schema: &TableSchema, need: Need) -> Result<()> {
    for (pattern, when, _) in REFUSED.iter().filter(|(.., least)| need >= *least) {
        for key in schema.options.keys().filter(|key| matches(pattern, key)) {
            let is_set = schema.option(key).is_some();
            let shown = schema.option(key).unwrap_or_default();
            let is_refused = match when {
                When::IsSet => is_set,
                When::Is(value) => schema.is(key, value),
                // Old append tables say so under this key.
                When::IsNot(value) => {
                    is_set
                        && !schema.is(key, value)
                        && (key != "write-mode" || shown != "append-only" && shown != "auto")
                }
            };
            if is_refused {
                return Err(refusal(format!("{key} = {shown}")));
            }
        }
    }
    if let Some(column) = schema.unknown_types.first() {
        return Err(refusal(format!("the column {column}")));
    }
    if schema.is("write-mode", "change-log") && !schema.is_keyed() {
        return Err(refusal("write-mode = change-log and no primary key"));
    }
    Ok(())
}

/// A field of a later release may name files, and would be lost in a rewrite.
pub(crate) fn check_known(unknown_field: &Option<String>) -> Result<()> {
    unknown_field.as_ref().map_or(Ok(()), |name| Err(refusal(format!("the manifest field {name}"))))
}

pub(crate) fn refusal(feature: impl std::fmt::Display) -> Error {
    Error::unsupported(format!(
        "the table has {feature}, which is not supported for this; use Paimon's own engines, and nothing was changed"
    ))
}

pub(crate) fn warnings(schema: &TableSchema) -> Vec<String> {
    let warn = |(pattern, effect): &(&str, &str)| {
        Some(format!(
            "{} is not applied: {effect}",
            schema.options.keys().find(|key| matches(pattern, key))?
        ))
    };
    IGNORED.iter().filter_map(warn).collect()
}
