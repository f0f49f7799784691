//! The stores of a new table.

use std::sync::Arc;

use amoro_api::{ChangeKind, Error, NewTable, Properties, Result, Settings};
use amoro_iceberg_integration::store::{STORE, StoreState};
use amoro_optimizer::fields::select;
use arrow_schema::{DataType, Field, FieldRef, Schema};

use crate::settings::{self, CHANGE_NAME, CREATED_MS, FORMAT, KEY, UPSERT};
use crate::{Mixed, fields};

/// The base store, and the change store if the table has a key.
pub(crate) struct Stores {
    pub base: NewTable,
    pub change: Option<NewTable>,
}

impl Stores {
    pub fn define(format: Mixed, table: &NewTable, change_name: String) -> Result<Self> {
        let mut base = table.clone();
        let is_keyed = !table.key.is_empty();
        if base.properties.remove("format-version").is_some_and(|version| version != "2") {
            return Err(Error::unsupported("the stores of a Mixed table have format-version 2"));
        }
        base.properties.keys().try_for_each(|key| settings::check_is_free(key))?;
        base.properties = settings::normalize(&base.properties)?;
        let own = Settings::new(Properties::new(), base.properties.clone(), Properties::new());
        settings::check(&own)?;
        if (is_keyed || format.is_hive) && !table.sort_order.is_empty() {
            return Err(unsorted());
        }
        check_key(table)?;
        if is_keyed || format.is_hive {
            check_partitioning(format, table)?;
        }

        // The key is held by name, so that no engine takes a store for a table with that key.
        let required = |field: &FieldRef| {
            let is_nullable = field.is_nullable() && !table.key.contains(field.name());
            field.as_ref().clone().with_nullable(is_nullable)
        };
        base.schema =
            Arc::new(Schema::new(Vec::from_iter(table.schema.fields().iter().map(required))));
        base.format = STORE.into();
        base.key = Vec::new();
        let mut defaults = vec![
            (FORMAT, format.stored_name().to_owned()),
            (CREATED_MS, crate::now_ms().to_string()),
            ("write.metadata.delete-after-commit.enabled", "true".into()),
            ("flink.max-continuous-empty-commits", i32::MAX.to_string()),
        ];
        if is_keyed {
            defaults.extend([(KEY, table.key.join(",")), (UPSERT.key(), "true".into())]);
        }
        for (key, value) in defaults {
            base.properties.entry(key.into()).or_insert(value);
        }
        let change = is_keyed.then(|| base.clone().with_property(settings::STORE, "change"));
        if is_keyed {
            base.properties.insert(CHANGE_NAME.into(), change_name);
        }
        Ok(Self { base: base.with_property(settings::STORE, "base"), change })
    }
}

pub(crate) fn unsorted() -> Error {
    Error::unsupported("keyed and Mixed-Hive tables are not sorted or Z-ordered")
}

fn check_key(table: &NewTable) -> Result<()> {
    let key = select(&table.schema, &table.key).map_err(|e| e.context("the key"))?;
    for (at, field) in key.fields().iter().enumerate() {
        let name = field.name();
        if field.data_type().is_nested() || name.contains(',') || table.key[..at].contains(name) {
            return Err(Error::invalid(format!(
                "`{name}` cannot be in the key, which takes plain columns once each, with no comma in their names"
            )));
        }
    }
    check_names(&table.schema)
}

pub(crate) fn check_names(schema: &Schema) -> Result<()> {
    let is_reserved = |name: &str| [fields::OFFSET, ChangeKind::COLUMN].contains(&name);
    match schema.fields().iter().find(|field| is_reserved(field.name())) {
        Some(field) => Err(Error::invalid(format!("the name `{}` is reserved", field.name()))),
        None => Ok(()),
    }
}

/// Partitions are known by their paths, which Java's releases spell differently for some types.
fn check_partitioning(format: Mixed, table: &NewTable) -> Result<()> {
    use DataType::*;
    for expression in &table.partitioning {
        let why = match table.schema.field_with_name(expression.trim()).map(Field::data_type) {
            Err(_) if format.is_hive => "Hive's partitions are plain columns",
            Ok(Float32 | Float64 | Timestamp(..) | Time32(_) | Time64(_) | Decimal128(_, 7..))
            | Ok(Binary | LargeBinary | BinaryView | FixedSizeBinary(_)) => {
                "take text, a whole number or a date, or in Mixed-Iceberg such as day(ts)"
            }
            _ => continue,
        };
        return Err(Error::unsupported(format!("cannot partition by `{expression}`; {why}")));
    }
    Ok(())
}

/// Whether a change store that has no base store is only what a broken-off creation left.
pub(crate) fn is_leftover(change: &StoreState) -> bool {
    change.head().is_none()
        && change.properties().get(settings::STORE).is_some_and(|s| s == "change")
}
