//! The table features that we refuse, each for the work that it rules out.

use amoro_api::{Error, Result};

use crate::ranking::MergeMode;
use crate::state::State;

/// Each needs all that the ones before it do, but for reading rows, which only `Rewrite` needs too.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Need {
    /// To list its instants and files.
    List,
    ReadRows,
    /// To add instants and delete files.
    Change,
    /// To write data files.
    Rewrite,
}

pub(crate) fn refusal(feature: impl std::fmt::Display) -> Error {
    Error::unsupported(format!(
        "the table uses {feature}, which is not supported; it was left unchanged, so use Hudi's own tools"
    ))
}

pub(crate) fn check(state: &State, need: Need) -> Result<()> {
    let config = &state.config;
    let setting = |key: &str| format!("{key} = {}", config.get(key).unwrap_or_default());
    let unless = |key: &str, allowed: &str| {
        config.get(key).filter(|_| !config.is(key, allowed)).map(|_| setting(key))
    };
    let reads = matches!(need, Need::ReadRows | Need::Rewrite);
    let changes = matches!(need, Need::Change | Need::Rewrite);

    let mut features = vec![
        (config.version > 9 || config.version == 7)
            .then(|| format!("table version {}", config.version)),
        unless("hoodie.table.format", "native"),
        state
            .stats()
            .any(|(_, stat)| stat.path.ends_with("_hudiext"))
            .then(|| "files of another table format (XTable)".into()),
    ];
    if reads || changes {
        features.extend([
            config
                .get("hoodie.bootstrap.base.path")
                .map(|_| "a bootstrap source (hoodie.bootstrap.base.path)".into()),
            unless("hoodie.table.base.file.format", "parquet"),
            unless("hoodie.table.multiple.base.file.formats.enable", "false"),
            state
                .timeline
                .pending()
                .find(|instant| instant.action == "restore")
                .map(|instant| format!("a restore, {}, that has not ended", instant.time)),
        ]);
    }
    if reads {
        let evolves = state.commits.values().any(|commit| {
            commit.extra_metadata.get("latest_schema").is_some_and(|schema| !schema.is_empty())
        });
        let has_operations = state.committed_schema(None).is_some_and(|schema| {
            schema["fields"]
                .as_array()
                .into_iter()
                .flatten()
                .any(|field| field["name"] == "_hoodie_operation")
        });
        features.extend([
            evolves.then(|| "schema-on-read (a history of schemas in .hoodie/.schema)".into()),
            unless("hoodie.datasource.write.drop.partition.columns", "false"),
            has_operations.then(|| "Flink's changelog mode (_hoodie_operation)".into()),
            (config.is_merge_on_read && !config.has_meta_fields()).then(|| {
                "merge-on-read without meta fields (hoodie.populate.meta.fields = false)".into()
            }),
        ]);
    }
    if changes {
        features.push(
            (![6, 8, 9].contains(&config.version))
                .then(|| format!("table version {} (we change only 6, 8 and 9)", config.version)),
        );
    }
    if need == Need::Rewrite {
        features.push(unless("hoodie.table.cdc.enabled", "false"));
        features.push(unless("hoodie.partition.metafile.use.base.format", "false"));
    }
    if let Some(feature) = features.into_iter().flatten().next() {
        return Err(refusal(feature));
    }
    // The rows of a copy-on-write table were merged when they were written.
    if need == Need::Rewrite || (reads && config.is_merge_on_read) {
        MergeMode::of(config)?;
    }
    Ok(())
}
