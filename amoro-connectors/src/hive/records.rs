//! The fields of the metastore's structs that we use, by their ids in `hive_metastore.thrift`.

use amoro_api::{Moment, Properties};

use super::thrift::{Struct, Value};

/// A name, a Hive type and perhaps a comment.
pub(super) type Column = (String, String, Option<String>);

/// A database, with all that the metastore said of it.
#[derive(Debug, Clone)]
#[must_use]
pub struct Database(pub(super) Struct);

impl Database {
    /// One that the metastore will give a location.
    pub fn new(name: &str) -> Self {
        Self(Struct::of(1, name))
    }

    /// Its parameters, with `comment` and `location`.
    pub fn properties(&self) -> Properties {
        let mut properties = self.0.get(4, Value::properties);
        let own = [("comment", 2), ("location", 3)]
            .map(|(key, id)| (key.to_owned(), self.0.get(id, Value::text)));
        properties.extend(own.into_iter().filter(|(_, value)| !value.is_empty()));
        properties
    }

    /// Replaces its [properties](Self::properties).
    pub fn with_properties(self, mut properties: Properties) -> Self {
        let mut fields = self.0.with(2, properties.remove("comment").unwrap_or_default().as_str());
        if let Some(location) = properties.remove("location") {
            fields = fields.with(3, location.as_str());
        }
        Self(fields.with(4, &properties))
    }
}

/// A table, with all that the metastore said of it.
#[derive(Debug, Clone)]
#[must_use]
pub struct Table(pub(super) Struct);

impl Table {
    /// A table whose files the metastore never moves or deletes. `classes` are its input format,
    /// its output format and its serde.
    pub fn external(database: &str, name: &str, [input, output, serde]: [&str; 3]) -> Self {
        let now = (Moment::NOW.timestamp_ms() / 1000) as i32;
        let serde = Struct::of(2, serde).with(3, &Properties::new());
        let storage = Struct::of(3, input).with(4, output).with(7, serde);
        let fields = Struct::of(3, super::user().as_str())
            .with(4, now)
            .with(5, now)
            .with(6, i32::MAX)
            .with(7, storage);
        Self(fields.with(8, Vec::new()).with(12, "EXTERNAL_TABLE"))
            .with_name(database, name)
            .with_parameters(&[("EXTERNAL".into(), "TRUE".into())].into())
    }

    fn storage(&self) -> Struct {
        self.0.get(7, Value::fields)
    }

    /// Within its database.
    pub fn name(&self) -> String {
        self.0.get(1, Value::text)
    }

    /// When the metastore made the entry, in seconds. A rename keeps it.
    pub fn created(&self) -> i64 {
        self.0.get(4, Value::integer)
    }

    /// Whether its files stay where they are when it is renamed.
    pub fn is_external(&self) -> bool {
        self.0.get(12, Value::text) == "EXTERNAL_TABLE"
    }

    /// The folder of its files.
    pub fn location(&self) -> String {
        self.storage().get(2, Value::text)
    }

    /// The class that Hive reads it with.
    pub fn input_format(&self) -> String {
        self.storage().get(3, Value::text)
    }

    /// Its columns, and apart from them its partition columns, each a name and a Hive type.
    pub fn columns(&self) -> [Vec<(String, String)>; 2] {
        let pair = |column: Struct| (column.get(1, Value::text), column.get(2, Value::text));
        [self.storage().get(1, Value::structs), self.0.get(8, Value::structs)]
            .map(|all| all.into_iter().map(pair).collect())
    }

    /// Whether readers expect its rows in files by their hash.
    pub fn is_bucketed(&self) -> bool {
        self.storage().get(6, Value::integer) > 0
    }

    /// Points it at another folder, of whose files nothing is known.
    pub fn with_location(self, location: &str) -> Self {
        let storage = moved(self.storage(), location);
        let mut parameters = self.parameters();
        parameters.retain(|key, _| !is_statistic(key));
        Self(self.0.with(7, storage)).with_parameters(&parameters)
    }

    /// A partition with its columns and its format, whose files are in `location`. It keeps the other
    /// parameters of the `old` one.
    pub fn partition(
        &self,
        values: &[String],
        location: &str,
        old: Option<&Partition>,
        more: &Properties,
    ) -> Partition {
        let mut parameters = old.map(|old| old.0.get(7, Value::properties)).unwrap_or_default();
        parameters.retain(|key, _| !is_statistic(key));
        parameters.extend(more.clone());
        let names = Struct::of(1, values)
            .with(2, self.0.get(2, Value::text).as_str())
            .with(3, self.name().as_str());
        let created = old.map_or(0, |old| old.0.get(4, Value::integer)) as i32;
        Partition(
            names
                .with(4, created)
                .with(5, 0)
                .with(6, moved(self.storage(), location))
                .with(7, &parameters),
        )
    }

    /// Its parameters.
    pub fn parameters(&self) -> Properties {
        self.0.get(9, Value::properties)
    }

    /// Replaces its database and its name.
    pub fn with_name(self, database: &str, name: &str) -> Self {
        Self(self.0.with(1, name).with(2, database))
    }

    /// Replaces its parameters.
    pub fn with_parameters(self, parameters: &Properties) -> Self {
        Self(self.0.with(9, parameters))
    }

    /// Replaces its partition columns, which are not among those of its storage.
    pub fn with_partition_keys(self, columns: &[Column]) -> Self {
        Self(self.0.with(8, columns.iter().map(column).collect::<Vec<_>>()))
    }

    /// Replaces its location, and its columns.
    pub fn with_storage(self, location: &str, columns: &[Column]) -> Self {
        let storage = self.storage().with(1, columns.iter().map(column).collect::<Vec<_>>());
        Self(self.0.with(7, storage.with(2, location)))
    }
}

fn column((name, kind, comment): &Column) -> Struct {
    let column = Struct::of(1, name.as_str()).with(2, kind.as_str());
    comment.iter().fold(column, |column, comment| column.with(3, comment.as_str()))
}

/// A partition, with all that the metastore said of it.
#[derive(Debug, Clone)]
#[must_use]
pub struct Partition(pub(super) Struct);

impl Partition {
    /// One for each partition column.
    pub fn values(&self) -> Vec<String> {
        self.0.get(1, Value::texts)
    }

    /// The folder of its files.
    pub fn location(&self) -> String {
        self.0.get(6, Value::fields).get(2, Value::text)
    }

    /// The class that Hive reads it with.
    pub fn input_format(&self) -> String {
        self.0.get(6, Value::fields).get(3, Value::text)
    }
}

/// Engines answer some queries from these alone.
fn is_statistic(key: &str) -> bool {
    [
        "COLUMN_STATS_ACCURATE",
        "numFiles",
        "numRows",
        "rawDataSize",
        "totalSize",
        "transient_lastDdlTime",
    ]
    .contains(&key)
        || key.starts_with("spark.sql.statistics.")
}

/// Spark keeps the location a second time, among the serde's parameters.
fn moved(storage: Struct, location: &str) -> Struct {
    let serde = storage.get(7, Value::fields);
    let mut parameters = serde.get(3, Value::properties);
    parameters.entry("path".into()).and_modify(|path| *path = location.into());
    storage.with(2, location).with(7, serde.with(3, &parameters))
}
