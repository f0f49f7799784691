use std::collections::BTreeMap;

use amoro_api::{Property, Result, Settings};
use serde::{Deserialize, Serialize};

use crate::Codec;

/// How to write Parquet files.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct ParquetOptions {
    /// The codec and its level.
    pub codec: Codec,
    /// The size at which a new file starts.
    pub file_bytes: u64,
    /// The compressed size at which a new row group starts.
    pub row_group_bytes: u64,
    /// The uncompressed size at which a new page starts.
    pub page_bytes: u64,
    /// The rows after which a new page starts.
    pub page_rows: u64,
    /// The size at which a column gives up its dictionary; 0 for no dictionaries.
    pub dictionary_bytes: u64,
    /// Bloom filters, by field id.
    pub bloom_filters: BTreeMap<i32, BloomFilter>,
    /// Row groups of at least this size are copied when nothing in them changes; `None` is never.
    pub copy_from_bytes: Option<u64>,
    /// Row groups of over a quarter more than this are not copied.
    pub copy_up_to_bytes: u64,
    /// Keeps all rows in their order, even where that leaves a small row group before a copied one.
    pub keep_order: bool,
    /// Whether footers record field ids. They would mislead in a format that goes by names.
    pub field_ids: bool,
    /// Keys and values for every footer.
    pub footer: amoro_api::Properties,
}

impl Default for ParquetOptions {
    fn default() -> Self {
        Self {
            codec: Codec::Zstd(3),
            file_bytes: 128 << 20,
            row_group_bytes: 32 << 20,
            page_bytes: 1 << 20,
            page_rows: 80_000,
            dictionary_bytes: 2 << 20,
            bloom_filters: BTreeMap::new(),
            copy_from_bytes: Some(8 << 20),
            copy_up_to_bytes: 128 << 20,
            keep_order: false,
            field_ids: true,
            footer: BTreeMap::new(),
        }
    }
}

impl ParquetOptions {
    /// Takes the size of row groups from `property`. Larger ones are split only if it is set.
    pub fn size_row_groups(&mut self, settings: &Settings, property: &Property) -> Result<()> {
        self.row_group_bytes = settings.size(property)?;
        if settings.is_set(property) {
            self.copy_up_to_bytes = self.row_group_bytes;
        }
        Ok(())
    }
}

/// A column's bloom filter, which is shrunk for as long as it keeps its rate.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct BloomFilter {
    /// The most that it takes in each row group.
    pub max_bytes: u64,
    /// The share of absent values that it may claim.
    pub false_positive_rate: f64,
}
