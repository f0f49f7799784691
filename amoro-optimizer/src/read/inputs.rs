use std::collections::HashMap;
use std::sync::Arc;

use amoro_api::{Location, Result};
use arrow_array::ArrayRef;
use arrow_schema::{Field, FieldRef, Schema, SchemaRef};

use super::MappedName;
use crate::Scalar;
use crate::fields::{children, field_id};

/// The columns to read, and how to find them in files of any age.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Projection {
    /// Every field carries its [id](crate::fields::field_id).
    pub schema: SchemaRef,
    /// Ids for files that have none.
    pub name_mapping: Arc<[MappedName]>,
    /// The value, by id, of a field in files from before it was added.
    pub defaults: Arc<HashMap<i32, Scalar>>,
    /// Refuses a file in which a missing column could be one that the mapping does not name.
    pub(crate) strict: bool,
}

impl Projection {
    /// Finds columns by id alone.
    pub fn new(schema: SchemaRef) -> Self {
        Self { schema, name_mapping: Arc::new([]), defaults: Arc::default(), strict: false }
    }

    /// Other columns, found in the same way.
    #[must_use]
    pub fn with_schema(&self, schema: SchemaRef) -> Self {
        Self { schema, ..self.clone() }
    }

    pub(crate) fn only(&self, column: usize) -> Self {
        self.with_schema(Arc::new(Schema::new([self.schema.fields()[column].clone()])))
    }
}

/// How a file is encoded. All but Parquet are decoded whole, through the spill folder.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum FileFormat {
    #[default]
    Parquet,
    Orc,
    Avro,
}

/// What a null stands for in a top-level column of 64-bit integers.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Inherited {
    /// This value.
    Constant(i64),
    /// This value plus the row's position in its file.
    Counting(i64),
}

/// Turns a stored column into the type that the table now has.
pub type Cast = Arc<dyn Fn(&ArrayRef) -> Result<ArrayRef> + Send + Sync>;

/// How to read the files of one version of a schema, in a format that finds columns by name.
#[derive(Clone, Default)]
#[non_exhaustive]
pub struct StoredSchema {
    /// They win over any ids in the file.
    pub names: Vec<MappedName>,
    /// By id, for the leaves whose type has changed in a way that the format defines.
    pub casts: HashMap<i32, Cast>,
    /// Reads ORC's timestamps and Parquet's INT96 to the nanosecond, and so only from 1677 to 2262.
    pub has_nanoseconds: bool,
    /// Refuses to rewrite an INT96 that is no whole microsecond, which would else be cut.
    pub keeps_precision: bool,
}

impl std::fmt::Debug for StoredSchema {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("StoredSchema").field("names", &self.names).finish_non_exhaustive()
    }
}

/// A file of rows.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct DataFile {
    /// Where to read it.
    pub location: Location,
    /// The name by which position deletes refer to it.
    pub name: String,
    /// Its size, as a hint.
    pub bytes: u64,
    /// Its rows. A file that holds another number is refused.
    pub records: u64,
    /// Equality deletes above this apply to it, and position deletes from this up.
    pub sequence: i64,
    /// Its rows have the column of [`DeleteKind::Ordered`].
    pub has_offsets: bool,
    /// The value, by id, of columns that are not in the file but known from its partition.
    pub constants: HashMap<i32, Scalar>,
    /// By id, the columns whose nulls stand for a value.
    pub inherited: Vec<(i32, Inherited)>,
    /// How it is encoded.
    pub format: FileFormat,
    /// False for a delete file, whose count some writers get wrong and nothing relies on.
    pub(crate) records_are_exact: bool,
    /// The schema that it was written with, unless its columns are found by their ids.
    pub schema: Option<Arc<StoredSchema>>,
    /// Where it starts, if it lies inside a larger file. Its size must then be exact.
    pub offset: Option<u64>,
    /// The row groups to read.
    pub(crate) row_groups: std::ops::Range<usize>,
}

impl DataFile {
    /// A file that no delete refers to yet.
    pub fn new(location: Location, bytes: u64, records: u64) -> Self {
        Self {
            name: location.to_string(),
            location,
            bytes,
            records,
            sequence: 0,
            has_offsets: false,
            constants: HashMap::new(),
            inherited: Vec::new(),
            format: FileFormat::Parquet,
            records_are_exact: true,
            schema: None,
            offset: None,
            row_groups: 0..usize::MAX,
        }
    }

    pub(crate) fn has_nanoseconds(&self) -> bool {
        self.schema.as_ref().is_some_and(|schema| schema.has_nanoseconds)
    }

    pub(crate) fn cast(&self, field: &Field) -> Option<&Cast> {
        self.schema.as_ref()?.casts.get(&field_id(field)?)
    }

    /// Whether a column, or any part of it, is read as other values than are stored.
    pub(crate) fn converts(&self, field: &Field) -> bool {
        self.inherited(field).is_some()
            || self.cast(field).is_some()
            || children(field).iter().any(|part| self.converts(part))
    }

    pub(crate) fn inherited(&self, field: &Field) -> Option<Inherited> {
        self.inherited.iter().find(|(id, _)| Some(*id) == field_id(field)).map(|(_, value)| *value)
    }
}

/// A file of deletes.
#[derive(Debug, Clone)]
pub struct DeleteFile {
    /// Where to read it.
    pub location: Location,
    /// Its size, as a hint.
    pub bytes: u64,
    /// Its records, as a hint.
    pub records: u64,
    /// See [`DataFile::sequence`].
    pub sequence: i64,
    /// How it names rows.
    pub kind: DeleteKind,
    /// How it is encoded, unless it is a vector.
    pub format: FileFormat,
}

/// How a delete file names rows.
#[derive(Debug, Clone)]
pub enum DeleteKind {
    /// Two columns: a [`DataFile::name`] and a row's position from 0.
    Position(Projection),
    /// The key's columns, each a [path](crate::fields::path_to) to one field. Null equals null.
    Equality(SchemaRef),
    /// The same, with a column of offsets below [`Self::MAX_OFFSET`]. A record's sequence is its file's
    /// plus its offset.
    Ordered(SchemaRef, FieldRef),
    /// A [`DataFile::name`], and where in the file its [vector](crate::DeletionVector) lies.
    Vector(String, std::ops::Range<u64>),
}

impl DeleteKind {
    /// See [`Self::Ordered`].
    pub const MAX_OFFSET: i64 = (1 << 40) - 1;
}

/// Data files, and the deletes whose scope includes them all.
#[derive(Debug, Clone)]
pub struct Inputs {
    /// The columns to read.
    pub projection: Projection,
    /// The data files.
    pub files: Vec<DataFile>,
    /// Each applies to the data files that its sequence allows.
    pub deletes: Vec<DeleteFile>,
}

impl Inputs {
    pub(crate) fn records(&self) -> u64 {
        self.files.iter().map(|file| file.records).sum()
    }

    pub(crate) fn bytes(&self) -> u64 {
        self.files.iter().map(|file| file.bytes).fold(0, u64::saturating_add)
    }

    /// The share of the data files' size that this many rows have.
    pub(crate) fn bytes_of(&self, rows: usize) -> u64 {
        (self.bytes() as f64 * rows as f64 / self.records().max(1) as f64) as u64
    }
}
