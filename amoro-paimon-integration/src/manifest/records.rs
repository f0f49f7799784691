//! The three kinds of record. Java reads their fields by position, so the order matters.

use amoro_api::{Error, Result};
use amoro_optimizer::avro::Encoder;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::value::Fields;
use crate::row::Blob;

pub(crate) const VECTORS: &str = "DELETION_VECTORS";

pub(crate) trait Record: Sized + Send + 'static {
    /// Of the Avro record.
    fn fields() -> Vec<Value>;
    fn read(fields: &mut Fields) -> Result<Self>;
    fn write(&self, out: &mut Encoder);
}

fn required(name: &str, kind: impl Into<Value>) -> Value {
    json!({"name": name, "type": kind.into()})
}

fn optional(name: &str, kind: impl Into<Value>) -> Value {
    json!({"name": name, "type": ["null", kind.into()], "default": null})
}

fn record(name: &str, fields: Vec<Value>) -> Value {
    json!({"type": "record", "name": format!("record_{name}"), "fields": fields})
}

fn array(items: impl Into<Value>) -> Value {
    json!({"type": "array", "items": items.into()})
}

fn check_version(fields: &mut Fields, known: i64) -> Result<()> {
    match fields.take::<i64>("_VERSION")? {
        version if version == known => Ok(()),
        version => {
            Err(Error::unsupported(format!("records of version {version} are not supported")))
        }
    }
}

fn texts(out: &mut Encoder, texts: &Vec<String>) {
    out.array(texts, Encoder::bytes);
}

/// Bounds and null counts of some columns. A null bound is not known.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Stats {
    pub min: Blob,
    pub max: Blob,
    pub nulls: Option<Vec<Option<i64>>>,
}

impl Stats {
    fn field(name: &str, path: &str) -> Value {
        let fields = vec![
            required("_MIN_VALUES", "bytes"),
            required("_MAX_VALUES", "bytes"),
            optional("_NULL_COUNTS", array(json!(["null", "long"]))),
        ];
        required(name, record(&format!("{path}{name}"), fields))
    }

    fn read(mut fields: Fields) -> Result<Self> {
        Ok(Self {
            min: fields.take("_MIN_VALUES")?,
            max: fields.take("_MAX_VALUES")?,
            nulls: fields.take("_NULL_COUNTS")?,
        })
    }

    fn write(&self, out: &mut Encoder) {
        out.bytes(&self.min.0);
        out.bytes(&self.max.0);
        out.optional(self.nulls.as_ref(), |out, counts| {
            out.array(counts, |out, count| out.optional(*count, Encoder::long))
        });
    }
}

/// A row of a manifest list.
#[derive(Debug, Clone, Default)]
pub(crate) struct ManifestMeta {
    pub name: String,
    pub bytes: u64,
    pub added: u64,
    pub deleted: u64,
    pub partitions: Stats,
    pub schema_id: i64,
    /// The least and the greatest bucket, level and row id, and the number of buckets.
    pub ranges: [Option<i64>; 7],
    /// A field of a later release, which writing this again would lose.
    pub unknown: Option<String>,
}

const RANGES: [(&str, &str); 7] = [
    ("_MIN_BUCKET", "int"),
    ("_MAX_BUCKET", "int"),
    ("_MIN_LEVEL", "int"),
    ("_MAX_LEVEL", "int"),
    ("_MIN_ROW_ID", "long"),
    ("_MAX_ROW_ID", "long"),
    ("_TOTAL_BUCKETS", "int"),
];

impl Record for ManifestMeta {
    fn fields() -> Vec<Value> {
        let start = [
            required("_VERSION", "int"),
            required("_FILE_NAME", "string"),
            required("_FILE_SIZE", "long"),
            required("_NUM_ADDED_FILES", "long"),
            required("_NUM_DELETED_FILES", "long"),
            Stats::field("_PARTITION_STATS", ""),
            required("_SCHEMA_ID", "long"),
        ];
        start.into_iter().chain(RANGES.map(|(name, kind)| optional(name, kind))).collect()
    }

    fn read(fields: &mut Fields) -> Result<Self> {
        check_version(fields, 2)?;
        let mut ranges = [None; RANGES.len()];
        for (range, (name, _)) in ranges.iter_mut().zip(RANGES) {
            *range = fields.take(name)?;
        }
        Ok(Self {
            name: fields.take("_FILE_NAME")?,
            bytes: fields.take("_FILE_SIZE")?,
            added: fields.take("_NUM_ADDED_FILES")?,
            deleted: fields.take("_NUM_DELETED_FILES")?,
            partitions: Stats::read(fields.take("_PARTITION_STATS")?)?,
            schema_id: fields.take("_SCHEMA_ID")?,
            ranges,
            unknown: fields.unread(),
        })
    }

    fn write(&self, out: &mut Encoder) {
        out.long(2);
        out.bytes(&self.name);
        [self.bytes, self.added, self.deleted].into_iter().for_each(|count| out.long(count as i64));
        self.partitions.write(out);
        out.long(self.schema_id);
        self.ranges.into_iter().for_each(|bound| out.optional(bound, Encoder::long));
    }
}

/// A file comes into a bucket, or leaves it.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Entry {
    pub is_delete: bool,
    pub partition: Blob,
    pub bucket: i32,
    pub total_buckets: i32,
    pub file: DataFileMeta,
    #[serde(skip)]
    pub unknown: Option<String>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct DataFileMeta {
    pub name: String,
    pub bytes: u64,
    pub rows: u64,
    pub min_key: Blob,
    pub max_key: Blob,
    pub key_stats: Stats,
    pub value_stats: Stats,
    pub min_sequence: i64,
    pub max_sequence: i64,
    pub schema_id: i64,
    pub level: i32,
    pub extra_files: Vec<String>,
    pub created_ms: Option<i64>,
    pub retractions: Option<i64>,
    pub embedded_index: Option<Blob>,
    /// 0 for a write, and 1 for a compaction.
    pub source: Option<i32>,
    /// The columns of `value_stats`, if not all.
    pub stats_columns: Option<Vec<String>>,
    pub external_path: Option<String>,
    pub first_row_id: Option<i64>,
    pub written_columns: Option<Vec<String>>,
}

impl Entry {
    /// What a delete must have in common with the entry that it ends.
    pub fn identity(&self) -> impl std::hash::Hash + Eq + '_ {
        let DataFileMeta { level, name, extra_files, embedded_index, external_path, .. } =
            &self.file;
        (&self.partition, self.bucket, level, name, extra_files, embedded_index, external_path)
    }

    /// A count of its file's, as what it adds to the table.
    pub fn signed(&self, count: u64) -> i64 {
        if self.is_delete { -count.cast_signed() } else { count.cast_signed() }
    }

    pub fn deleted(&self) -> Self {
        Self { is_delete: true, ..self.clone() }
    }
}

impl Record for Entry {
    fn fields() -> Vec<Value> {
        let file = vec![
            required("_FILE_NAME", "string"),
            required("_FILE_SIZE", "long"),
            required("_ROW_COUNT", "long"),
            required("_MIN_KEY", "bytes"),
            required("_MAX_KEY", "bytes"),
            Stats::field("_KEY_STATS", "_FILE_"),
            Stats::field("_VALUE_STATS", "_FILE_"),
            required("_MIN_SEQUENCE_NUMBER", "long"),
            required("_MAX_SEQUENCE_NUMBER", "long"),
            required("_SCHEMA_ID", "long"),
            required("_LEVEL", "int"),
            required("_EXTRA_FILES", array("string")),
            optional("_CREATION_TIME", json!({"type": "long", "logicalType": "timestamp-millis"})),
            optional("_DELETE_ROW_COUNT", "long"),
            optional("_EMBEDDED_FILE_INDEX", "bytes"),
            optional("_FILE_SOURCE", "int"),
            optional("_VALUE_STATS_COLS", array("string")),
            optional("_EXTERNAL_PATH", "string"),
            optional("_FIRST_ROW_ID", "long"),
            optional("_WRITE_COLS", array("string")),
        ];
        [
            place_fields(),
            vec![required("_TOTAL_BUCKETS", "int"), required("_FILE", record("_FILE", file))],
        ]
        .concat()
    }

    fn read(fields: &mut Fields) -> Result<Self> {
        check_version(fields, 2)?;
        let mut inner: Fields = fields.take("_FILE")?;
        let file = DataFileMeta {
            name: inner.take("_FILE_NAME")?,
            bytes: inner.take("_FILE_SIZE")?,
            rows: inner.take("_ROW_COUNT")?,
            min_key: inner.take("_MIN_KEY")?,
            max_key: inner.take("_MAX_KEY")?,
            key_stats: Stats::read(inner.take("_KEY_STATS")?)?,
            value_stats: Stats::read(inner.take("_VALUE_STATS")?)?,
            min_sequence: inner.take("_MIN_SEQUENCE_NUMBER")?,
            max_sequence: inner.take("_MAX_SEQUENCE_NUMBER")?,
            schema_id: inner.take("_SCHEMA_ID")?,
            level: inner.take("_LEVEL")?,
            extra_files: inner.take("_EXTRA_FILES")?,
            created_ms: inner.take("_CREATION_TIME")?,
            retractions: inner.take("_DELETE_ROW_COUNT")?,
            embedded_index: inner.take("_EMBEDDED_FILE_INDEX")?,
            source: inner.take("_FILE_SOURCE")?,
            stats_columns: inner.take("_VALUE_STATS_COLS")?,
            external_path: inner.take("_EXTERNAL_PATH")?,
            first_row_id: inner.take("_FIRST_ROW_ID")?,
            written_columns: inner.take("_WRITE_COLS")?,
        };
        Ok(Self {
            is_delete: fields.take::<i32>("_KIND")? != 0,
            partition: fields.take("_PARTITION")?,
            bucket: fields.take("_BUCKET")?,
            total_buckets: fields.take("_TOTAL_BUCKETS")?,
            file,
            unknown: fields.unread().or(inner.unread()),
        })
    }

    fn write(&self, out: &mut Encoder) {
        let file = &self.file;
        [2, self.is_delete.into()].into_iter().for_each(|number: i32| out.long(number));
        out.bytes(&self.partition.0);
        [self.bucket, self.total_buckets].into_iter().for_each(|number| out.long(number));
        out.bytes(&file.name);
        [file.bytes, file.rows].into_iter().for_each(|count| out.long(count as i64));
        [&file.min_key, &file.max_key].into_iter().for_each(|key| out.bytes(&key.0));
        [&file.key_stats, &file.value_stats].into_iter().for_each(|stats| stats.write(out));
        [file.min_sequence, file.max_sequence, file.schema_id, file.level.into()]
            .into_iter()
            .for_each(|number| out.long(number));
        texts(out, &file.extra_files);
        // Java cannot read a null here, which the oldest files have.
        out.optional(file.created_ms.or(Some(0)), Encoder::long);
        out.optional(file.retractions, Encoder::long);
        out.optional(file.embedded_index.as_ref().map(|index| &index.0), Encoder::bytes);
        out.optional(file.source, Encoder::long);
        out.optional(file.stats_columns.as_ref(), texts);
        out.optional(file.external_path.as_ref(), Encoder::bytes);
        out.optional(file.first_row_id, Encoder::long);
        out.optional(file.written_columns.as_ref(), texts);
    }
}

fn place_fields() -> Vec<Value> {
    vec![
        required("_VERSION", "int"),
        required("_KIND", "int"),
        required("_PARTITION", "bytes"),
        required("_BUCKET", "int"),
    ]
}

/// A file of deletion vectors, of a dynamic bucket's hashes, or of another index.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct IndexEntry {
    pub partition: Blob,
    pub bucket: i32,
    pub kind: String,
    pub name: String,
    pub bytes: u64,
    pub rows: u64,
    pub vectors: Option<Vec<VectorRange>>,
    pub external_path: Option<String>,
    #[serde(skip)]
    pub unknown: Option<String>,
}

/// Where in an index file the vector of one data file lies.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct VectorRange {
    pub data_file: String,
    pub offset: u64,
    /// That of a 32-bit vector leaves out its own four bytes and the checksum's.
    pub length: u64,
    pub rows: Option<i64>,
}

impl Record for IndexEntry {
    fn fields() -> Vec<Value> {
        const NAME: &str = "_DELETIONS_VECTORS_RANGES";
        let range = vec![
            required("f0", "string"),
            required("f1", "int"),
            required("f2", "int"),
            optional("_CARDINALITY", "long"),
        ];
        let rest = vec![
            required("_INDEX_TYPE", "string"),
            required("_FILE_NAME", "string"),
            required("_FILE_SIZE", "long"),
            required("_ROW_COUNT", "long"),
            optional(NAME, array(json!(["null", record(NAME, range)]))),
            optional("_EXTERNAL_PATH", "string"),
        ];
        [place_fields(), rest].concat()
    }

    fn read(fields: &mut Fields) -> Result<Self> {
        check_version(fields, 1)?;
        if fields.take::<i32>("_KIND")? != 0 {
            return Err(Error::corrupt("it lists a deleted index file"));
        }
        let range = |mut range: Fields| {
            Ok(VectorRange {
                data_file: range.take("f0")?,
                offset: range.take("f1")?,
                length: range.take("f2")?,
                rows: range.take("_CARDINALITY")?,
            })
        };
        let vectors = fields.take::<Option<Vec<Fields>>>("_DELETIONS_VECTORS_RANGES")?;
        Ok(Self {
            partition: fields.take("_PARTITION")?,
            bucket: fields.take("_BUCKET")?,
            kind: fields.take("_INDEX_TYPE")?,
            name: fields.take("_FILE_NAME")?,
            bytes: fields.take("_FILE_SIZE")?,
            rows: fields.take("_ROW_COUNT")?,
            vectors: vectors
                .map(|ranges| ranges.into_iter().map(range).collect::<Result<_>>())
                .transpose()?,
            external_path: fields.take("_EXTERNAL_PATH")?,
            unknown: fields.unread(),
        })
    }

    fn write(&self, out: &mut Encoder) {
        [1, 0].into_iter().for_each(|number| out.long(number));
        out.bytes(&self.partition.0);
        out.long(self.bucket);
        [&self.kind, &self.name].into_iter().for_each(|text| out.bytes(text));
        [self.bytes, self.rows].into_iter().for_each(|count| out.long(count as i64));
        let range = |out: &mut Encoder, range: &VectorRange| {
            out.bytes(&range.data_file);
            [range.offset, range.length].into_iter().for_each(|number| out.long(number as i64));
            out.optional(range.rows, Encoder::long);
        };
        out.optional(self.vectors.as_ref(), |out, all| {
            out.array(all, |out, one| out.optional(Some(one), range))
        });
        out.optional(self.external_path.as_ref(), Encoder::bytes);
    }
}
