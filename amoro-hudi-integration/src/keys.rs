//! Record keys and partition paths, as the table's key generator spells them.

use std::fmt::Write;
use std::sync::OnceLock;

use amoro_api::internal::{NULL_PARTITION, did_you_mean};
use amoro_api::{Error, Result};
use amoro_optimizer::fields::{field_id, values_of};
use amoro_optimizer::{ColumnRange, Filter, Scalar};
use arrow_array::builder::StringBuilder;
use arrow_array::cast::AsArray;
use arrow_array::{Array, RecordBatch, StringArray};
use arrow_schema::{DataType, FieldRef};

use crate::config::{Config, HIVE_STYLE, RECORD_KEY, URL_ENCODE};
use crate::schema::{PARTITION, TableSchema};
use crate::state::State;
use crate::support::refusal;

pub(crate) const GENERATOR_CLASS: &str = "hoodie.table.keygenerator.class";
pub(crate) const GENERATOR_TYPE: &str = "hoodie.table.keygenerator.type";

/// The generator's name in lower case, if its paths hold the plain values of the columns.
fn plain_generator(config: &Config) -> Result<&'static str> {
    let named = config.get(GENERATOR_CLASS).or(config.get(GENERATOR_TYPE)).unwrap_or("simple");
    let short = named
        .strip_prefix("org.apache.hudi.keygen.")
        .unwrap_or(named)
        .to_lowercase()
        .replace('_', "");
    let known = ["simple", "complex", "nonpartition"]
        .into_iter()
        .find(|kind| short.starts_with(kind) && !short.contains('.'));
    known.ok_or_else(|| {
        refusal(format!(
            "the key generator {named} (scans and table services work, but not our writes)"
        ))
    })
}

/// Types whose text every one of Hudi's writers spells alike.
fn is_plain(data_type: &DataType) -> bool {
    matches!(
        data_type,
        DataType::Utf8 | DataType::Int32 | DataType::Int64 | DataType::Boolean | DataType::Date32
    )
}

/// False only if no row in `partition` can match.
pub(crate) fn may_match(
    filter: &Filter,
    partition: &str,
    config: &Config,
    schema: &TableSchema,
) -> bool {
    let names = config.partition_fields();
    let parts = Vec::from_iter(partition.split('/'));
    let is_named = config.get(GENERATOR_CLASS).or(config.get(GENERATOR_TYPE)).is_some();
    let is_readable = is_named
        && plain_generator(config).is_ok()
        && names.len() == parts.len()
        && !config.is(URL_ENCODE, "true");
    let value_of = |id: i32| {
        if id == PARTITION as i32 && config.has_meta_fields() {
            return Some(Scalar::Text(partition.into()));
        }
        let find = |(name, part): (&String, &&str)| {
            let named =
                part.strip_prefix(&format!("{name}=")).filter(|_| config.is(HIVE_STYLE, "true"));
            Some((schema.find(name)?.1, named.unwrap_or(part).to_owned()))
        };
        let mut known = names.iter().zip(&parts).filter(|_| is_readable).filter_map(find);
        let (field, text) = known.find(|(field, _)| field_id(field) == Some(id))?;
        // Older writers said `default` for null.
        let is_value = is_plain(field.data_type())
            && ![NULL_PARTITION, "default"].contains(&text.as_str())
            && !text.contains('=');
        let value = arrow_cast::cast(&StringArray::from(vec![text]), field.data_type())
            .ok()
            .filter(|value| is_value && value.is_valid(0))?;
        Scalar::from_array(&value, 0).ok()
    };
    filter.may_match(&|id| {
        value_of(id).map_or(ColumnRange::default(), |value| ColumnRange {
            lower: Some(value.clone()),
            upper: Some(value),
            never_null: true,
            always_null: false,
            never_nan: true,
        })
    })
}

/// A field's name in the configuration, its top-level column, and itself.
type Part = (String, FieldRef, FieldRef);

pub(crate) struct KeyGenerator {
    key: Vec<Part>,
    partition: Vec<Part>,
    names_key_parts: bool,
    is_hive_style: bool,
    is_encoded: bool,
    /// The folders in a partition's path. Readers miss a partition inside another.
    depth: OnceLock<usize>,
}

impl KeyGenerator {
    /// `sample` is a key of the table: releases differ on a complex key of one field.
    pub fn new(config: &Config, schema: &TableSchema, sample: Option<&str>) -> Result<Self> {
        let kind = plain_generator(config)?;
        let part = |name: String| match schema.find(&name) {
            Some((top, leaf)) if is_plain(leaf.data_type()) => Ok((name, top, leaf)),
            Some((_, leaf)) => Err(Error::unsupported(format!(
                "`{name}` has type {}, which Hudi's writers do not all spell alike in a key or a path; use text, an integer or a date",
                leaf.data_type()
            ))),
            None => Err(Error::invalid(format!(
                "the table has no column `{name}`{}",
                did_you_mean(&name, schema.columns.fields().iter().map(|field| field.name()))
            ))),
        };
        let key = config.list(RECORD_KEY).into_iter().map(part).collect::<Result<Vec<_>>>()?;
        let names_key_parts = match &key[..] {
            [(name, ..)] => {
                kind == "complex"
                    && sample.is_none_or(|sample| sample.starts_with(&format!("{name}:")))
            }
            _ => true,
        };
        let partition = config
            .partition_fields()
            .into_iter()
            .filter(|_| kind != "nonpartition")
            .map(part)
            .collect::<Result<_>>()?;
        Ok(Self {
            key,
            partition,
            names_key_parts,
            is_hive_style: config.is(HIVE_STYLE, "true"),
            is_encoded: config.is(URL_ENCODE, "true"),
            depth: OnceLock::new(),
        })
    }

    pub fn is_ambiguous(config: &Config) -> bool {
        config.list(RECORD_KEY).len() == 1
            && plain_generator(config).is_ok_and(|kind| kind == "complex")
    }

    pub fn with_depth_of(self, state: &State) -> Self {
        let partitions = state.stats().map(|(partition, _)| partition);
        if let Some(known) =
            partitions.filter(|partition| !partition.contains(NULL_PARTITION)).last()
        {
            let _ = self.depth.set(known.split('/').count());
        }
        self
    }

    pub fn has_key(&self) -> bool {
        !self.key.is_empty()
    }

    /// The top-level columns of the key, and perhaps those of the partition.
    pub fn columns(&self, with_partition: bool) -> Vec<FieldRef> {
        let mut seen = std::collections::HashSet::new();
        let parts = self.key.iter().chain(self.partition.iter().filter(|_| with_partition));
        parts.map(|(_, top, _)| top.clone()).filter(|top| seen.insert(top.name().clone())).collect()
    }

    fn texts(parts: &[Part], batch: &RecordBatch) -> Result<Vec<StringArray>> {
        let text = |(name, _, leaf): &Part| {
            let values = field_id(leaf)
                .and_then(|id| values_of(batch.schema().fields(), batch.columns(), id));
            let values = values.ok_or_else(|| Error::invalid(format!("the rows lack `{name}`")))?;
            Ok(arrow_cast::cast(&values, &DataType::Utf8)?.as_string().clone())
        };
        parts.iter().map(text).collect()
    }

    pub fn keys(&self, batch: &RecordBatch) -> Result<StringArray> {
        let columns = Self::texts(&self.key, batch)?;
        let mut keys = StringBuilder::new();
        for row in 0..batch.num_rows() {
            if columns.iter().all(|column| column.is_null(row) || column.value(row).is_empty()) {
                let names =
                    Vec::from_iter(self.key.iter().map(|(name, ..)| name.as_str())).join(", ");
                return Err(Error::invalid(format!(
                    "a row's key ({names}) is null or empty, which Hudi does not allow"
                )));
            }
            for (at, ((name, ..), column)) in
                self.key.iter().zip(&columns).enumerate().filter(|_| self.names_key_parts)
            {
                let value = match column.value(row) {
                    _ if column.is_null(row) => "__null__",
                    "" => "__empty__",
                    value => value,
                };
                let _ = write!(keys, "{}{name}:{value}", if at == 0 { "" } else { "," });
            }
            keys.append_value(if self.names_key_parts { "" } else { columns[0].value(row) });
        }
        Ok(keys.finish())
    }

    pub fn partitions(&self, batch: &RecordBatch) -> Result<StringArray> {
        let columns = Self::texts(&self.partition, batch)?;
        let mut paths = StringBuilder::new();
        let mut path = String::new();
        for row in 0..batch.num_rows() {
            let has_changed = |column: &StringArray| {
                column.is_null(row) != column.is_null(row - 1)
                    || column.value(row) != column.value(row - 1)
            };
            if row == 0 || columns.iter().any(has_changed) {
                let values = columns
                    .iter()
                    .map(|column| if column.is_null(row) { "" } else { column.value(row) });
                path = self.path(values)?;
            }
            paths.append_value(&path);
        }
        Ok(paths.finish())
    }

    fn path<'a>(&self, values: impl Iterator<Item = &'a str>) -> Result<String> {
        let part = |((name, ..), value): (&Part, &str)| {
            let value = match value {
                "" => NULL_PARTITION.into(),
                _ if self.is_encoded => amoro_optimizer::escape_path(value),
                _ => value.to_owned(),
            };
            if self.is_hive_style { format!("{name}={value}") } else { value }
        };
        let path = Vec::from_iter(self.partition.iter().zip(values).map(part)).join("/");
        let is_unfit = |folder: &str| {
            folder.is_empty()
                || folder.starts_with('.')
                || folder.len() > 255
                || folder.contains(char::is_control)
        };
        let depth = path.split('/').count();
        let is_nested =
            !path.contains(NULL_PARTITION) && depth != *self.depth.get_or_init(|| depth);
        if !self.partition.is_empty() && (is_nested || path.split('/').any(is_unfit)) {
            return Err(Error::invalid(format!(
                "{path:?} cannot name a partition's folder, or has more or fewer slashes than the others; change the value, or create the table with {URL_ENCODE}=true"
            )));
        }
        Ok(path)
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use amoro_api::Location;
    use arrow_array::{ArrayRef, Int64Array};

    use super::*;
    use crate::ranking::MergeMode;
    use crate::schema::to_avro;

    /// The file also has the one row's value of `city`, and a folder to match a filter against.
    #[test]
    fn fuzz_key_generators() {
        let samples = [
            "hoodie.table.name=t\nhoodie.table.version=6\nhoodie.table.recordkey.fields=id,city\n\
             hoodie.table.partition.fields=city:SIMPLE,id\ncity=Oslo\nfolder=city=Oslo/id=7\n\
             hoodie.table.keygenerator.class=org.apache.hudi.keygen.ComplexKeyGenerator\n\
             hoodie.datasource.write.hive_style_partitioning=true",
            "hoodie.table.name=t\nhoodie.table.version=9\nhoodie.table.recordkey.fields=id\n\
             hoodie.table.partition.fields=city\ncity=a/b\nhoodie.table.keygenerator.type=SIMPLE\n\
             hoodie.datasource.write.partitionpath.urlencode=true\n\
             hoodie.record.merge.mode=EVENT_TIME_ORDERING",
        ];
        let row = |city: &str| -> Vec<ArrayRef> {
            vec![Arc::new(Int64Array::from(vec![7])), Arc::new(StringArray::from(vec![city]))]
        };
        let named = RecordBatch::try_from_iter(["id", "city"].into_iter().zip(row(""))).unwrap();
        let schema = TableSchema::new(to_avro("r", "t", named.schema().fields()).unwrap()).unwrap();
        let filter = Filter::parse("city = 'Oslo' AND id > 3", &schema.file.schema).unwrap();
        let root = Location::parse("memory://t/table").unwrap();
        amoro_fuzz::fuzz(&samples, |file| {
            let config = Config::parse(&root, file.to_vec().into())?;
            MergeMode::of(&config)?;
            may_match(&filter, config.get("folder").unwrap_or_default(), &config, &schema);
            let generator = KeyGenerator::new(&config, &schema, None)?;
            let city = config.get("city").unwrap_or_default();
            let batch = RecordBatch::try_new(schema.columns.clone(), row(city))?;
            let partition = generator.partitions(&batch)?;
            assert!(
                config.data_file(partition.value(0), "f").unwrap().relative_to(&root).is_some()
            );
            generator.keys(&batch)
        });
    }
}
