//! `SHOW` and `DESCRIBE`.

use amoro_api::internal::did_you_mean;
use amoro_api::{Error, Result, Rows, TableInfo, without_secrets};
use datafusion::arrow::array::{RecordBatch, StringArray};
use datafusion::arrow::compute::filter_record_batch;
use datafusion::arrow::compute::kernels::comparison::ilike;
use datafusion::arrow::datatypes::Fields;

use crate::lake::{Lake, Namespace, Opened, Place};
use crate::listing::Listing;
use crate::syntax::{Name, quoted_name, quoted_text, type_name};

/// The rows whose `column` is like the pattern, in any case.
fn matching(all: RecordBatch, column: &str, pattern: Option<String>) -> Result<Rows> {
    let (Some(pattern), Some(names)) = (pattern, all.column_by_name(column)) else {
        return Ok(all.into());
    };
    let pattern = StringArray::new_scalar(pattern.replace('*', "%"));
    let matches = ilike(names, &pattern)
        .map_err(|e| Error::invalid("LIKE takes no such pattern").with_source(e))?;
    Ok(filter_record_batch(&all, &matches)?.into())
}

pub(super) fn catalogs(lake: &Lake, pattern: Option<String>) -> Result<Rows> {
    let configs: Vec<_> = lake.configs().collect();
    let all = Listing::of(&configs)
        .text("catalog", |config| &config.name)
        .text("formats", |config| config.formats.join(", "))
        .text("type", |config| &config.kind);
    matching(all.batch()?, "catalog", pattern)
}

/// The one that is named, or else `current`, or else each catalog.
async fn scopes(
    lake: &Lake,
    named: Option<Name>,
    current: Option<Namespace>,
) -> Result<Vec<Namespace>> {
    let whole = |catalog: &String| Namespace { catalog: catalog.clone(), levels: Vec::new() };
    Ok(match (named, current) {
        (Some(name), _) => vec![lake.scope(&name).await?],
        (None, Some(current)) => vec![current],
        (None, None) => lake.configs().map(|config| whole(&config.name)).collect(),
    })
}

pub(super) async fn databases(
    lake: &Lake,
    named: Option<Name>,
    pattern: Option<String>,
) -> Result<Rows> {
    let current = lake.current.clone().map(|current| Namespace { levels: Vec::new(), ..current });
    let mut found = Vec::new();
    for Namespace { catalog, levels } in scopes(lake, named, current).await? {
        let all = lake.namespaces(&catalog).await?.into_iter();
        let within = all.filter(|own| own.starts_with(&levels) && *own != levels);
        found.extend(within.map(|own| (catalog.clone(), own.join("."))));
    }
    let all = Listing::of(&found)
        .text("catalog", |(catalog, _)| catalog)
        .text("database", |(_, name)| name);
    matching(all.batch()?, "database", pattern)
}

pub(super) async fn tables(
    lake: &Lake,
    named: Option<Name>,
    pattern: Option<String>,
) -> Result<Rows> {
    let mut found = Vec::new();
    for Namespace { catalog, levels } in scopes(lake, named, lake.current.clone()).await? {
        let all = lake.catalog(&catalog).await?.tables(&lake.context).await?.into_iter();
        let within = all.filter(|table| table.namespace().starts_with(&levels));
        found.extend(within.map(|table| (catalog.clone(), table)));
    }
    let all = Listing::of(&found)
        .text("catalog", |(catalog, _)| catalog)
        .text("database", |(_, table)| table.namespace().join("."))
        .text("table", |(_, table)| table.name());
    matching(all.batch()?, "table", pattern)
}

async fn info(lake: &Lake, name: &Name) -> Result<(Place, TableInfo)> {
    let Opened { place, table } = lake.open(name).await?;
    let mut info = table.describe(&lake.context).await?;
    // A plugin may forget to.
    info.properties = without_secrets(&info.properties);
    Ok((place, info))
}

pub(super) async fn properties(lake: &Lake, name: &Name, key: Option<String>) -> Result<Rows> {
    let all = info(lake, name).await?.1.properties;
    if let Some(key) = key.as_ref().filter(|key| !all.contains_key(*key)) {
        let hint = did_you_mean(key, all.keys());
        return Err(Error::not_found(format!("the table has no property `{key}`{hint}")));
    }
    let wanted: Vec<_> =
        all.iter().filter(|(own, _)| key.as_ref().is_none_or(|key| key == *own)).collect();
    Listing::of(&wanted).text("key", |(key, _)| key).text("value", |(_, value)| value).rows()
}

/// The start of a partition expression or a sort term, the column that it names, and its end.
fn split_term<'a>(term: &'a str, columns: &Fields) -> Option<(&'a str, &'a str, &'a str)> {
    let inner = term.find('(').map(|open| term.find(", ").map_or(open + 1, |comma| comma + 2));
    [Some(0), inner].into_iter().flatten().find_map(|start| {
        let (before, rest) = term.split_at(start);
        let fits =
            |length: &usize| rest[*length..].is_empty() || rest[*length..].starts_with([')', ' ']);
        let names =
            columns.iter().map(|column| column.name()).filter(|name| rest.starts_with(*name));
        let (column, after) = rest.split_at(names.map(String::len).filter(fits).max()?);
        Some((before, column, after))
    })
}

pub(super) async fn describe(lake: &Lake, name: &Name) -> Result<Rows> {
    let (_, info) = info(lake, name).await?;
    let columns = info.schema.fields();
    let partitioning = |name: &str| {
        let names_it =
            |term: &&String| split_term(term, columns).is_some_and(|(_, own, _)| own == name);
        let terms: Vec<_> = info.partitioning.iter().filter(names_it).cloned().collect();
        (!terms.is_empty()).then(|| terms.join(", "))
    };
    Listing::of(&columns[..])
        .text("column", |column| column.name())
        .text("type", |column| type_name(column))
        .flag("nullable", |column| column.is_nullable())
        .flag("key", |column| info.key.contains(column.name()))
        .maybe_text("partitioning", |column| partitioning(column.name()))
        .rows()
}

pub(super) async fn create_table(lake: &Lake, name: &Name) -> Result<Rows> {
    let (place, info) = info(lake, name).await?;
    let columns = info.schema.fields();
    let name = match &place {
        Place::Path(location) => quoted_text(&location.to_string()),
        Place::Named(catalog, name) => {
            let parts = [vec![catalog.clone()], name.clone().into()].concat();
            parts.iter().map(|part| quoted_name(part)).collect::<Vec<_>>().join(".")
        }
    };
    let clause = |start: &str, terms: &[String]| {
        let quoted = terms.iter().map(|term| match split_term(term, columns) {
            Some((before, column, after)) => format!("{before}{}{after}", quoted_name(column)),
            None => term.clone(),
        });
        (!terms.is_empty()).then(|| format!("{start} ({})", quoted.collect::<Vec<_>>().join(", ")))
    };
    let block =
        |start: &str, lines: Vec<String>| format!("{start} (\n  {}\n)", lines.join(",\n  "));
    let definitions = columns.iter().map(|column| {
        let required = if column.is_nullable() { "" } else { " NOT NULL" };
        format!("{} {}{required}", quoted_name(column.name()), type_name(column))
    });
    let properties = info
        .properties
        .iter()
        .map(|(key, value)| format!("{} = {}", quoted_text(key), quoted_text(value)));
    let parts = [
        Some(block(
            &format!("CREATE TABLE {name}"),
            definitions.chain(clause("PRIMARY KEY", &info.key)).collect(),
        )),
        Some(format!("USING {}", quoted_name(&info.format))),
        clause("PARTITIONED BY", &info.partitioning),
        clause("SORTED BY", &info.sort_order),
        (!info.properties.is_empty()).then(|| block("TBLPROPERTIES", properties.collect())),
    ];
    let statement = parts.into_iter().flatten().collect::<Vec<_>>().join("\n");
    Listing::of(&[statement]).text("statement", |text| text).rows()
}
