//! Makes columns narrow for the sort, whose time goes into moving them twice. Short decimals become
//! 64 bits, and strings with few distinct values become codes. The encoder takes both as they are.

use std::sync::Arc;

use amoro_api::Result;
use arrow_array::cast::AsArray;
use arrow_array::types::{Decimal64Type, Decimal128Type, UInt16Type};
use arrow_array::{Array, ArrayRef, DictionaryArray, StringArray, UInt16Array};
use arrow_schema::DataType;
use parking_lot::RwLock;

const MAX_CODES: usize = 1024;
const MAX_CODED_BYTES: usize = 128;

/// For each top-level column.
pub(super) struct Packing(Vec<RwLock<Codes>>);

#[derive(Default)]
struct Codes {
    by_text: hashbrown::HashMap<Box<str>, u16, foldhash::fast::RandomState>,
    /// Later batches stay as they are. The codes that were given out still hold.
    is_full: bool,
}

impl Codes {
    fn look_up(&self, texts: &StringArray) -> Option<UInt16Array> {
        let mut codes = Vec::with_capacity(texts.len());
        for text in texts {
            codes.push(text.map_or(Some(&0), |text| self.by_text.get(text)).copied()?);
        }
        Some(UInt16Array::new(codes.into(), texts.nulls().cloned()))
    }

    fn learn(&mut self, texts: &StringArray) {
        for text in texts.iter().flatten() {
            if !self.by_text.contains_key(text) {
                self.is_full |= self.by_text.len() == MAX_CODES || text.len() > MAX_CODED_BYTES;
                if self.is_full {
                    return;
                }
                self.by_text.insert(text.into(), self.by_text.len() as u16);
            }
        }
    }
}

impl Packing {
    pub fn new(columns: usize) -> Self {
        Self((0..columns).map(|_| RwLock::default()).collect())
    }

    pub fn pack(&self, column: usize, array: &ArrayRef) -> Result<ArrayRef> {
        match array.data_type() {
            DataType::Decimal128(precision @ ..=18, scale) => {
                let wide = array.as_primitive::<Decimal128Type>();
                wide.validate_decimal_precision(*precision)?;
                let narrow = wide.unary::<_, Decimal64Type>(|value| value as i64);
                Ok(Arc::new(narrow.with_data_type(DataType::Decimal64(*precision, *scale))))
            }
            DataType::Utf8 => {
                let (texts, shared) = (array.as_string(), &self.0[column]);
                let look_up = || {
                    let codes = shared.read();
                    (!codes.is_full).then(|| codes.look_up(texts))
                };
                let codes = look_up().and_then(|known| {
                    known.or_else(|| {
                        shared.write().learn(texts);
                        look_up().flatten()
                    })
                });
                Ok(codes.map_or(array.clone(), |codes| Arc::new(codes)))
            }
            _ => Ok(array.clone()),
        }
    }

    /// Codes as a dictionary array, and anything else as it is.
    pub fn label(&self, column: usize, array: &ArrayRef) -> Result<ArrayRef> {
        let Some(codes) = array.as_primitive_opt::<UInt16Type>() else { return Ok(array.clone()) };
        let known = self.0[column].read();
        let mut texts = vec![""; known.by_text.len().max(1)];
        known.by_text.iter().for_each(|(text, code)| texts[usize::from(*code)] = text);
        Ok(Arc::new(DictionaryArray::try_new(codes.clone(), Arc::new(StringArray::from(texts)))?))
    }

    /// Gives the parts of a column one type again, where only some are codes.
    pub fn unify(&self, column: usize, parts: &mut [ArrayRef]) -> Result<()> {
        if parts.windows(2).any(|pair| pair[0].data_type() != pair[1].data_type()) {
            for part in parts {
                *part = arrow_cast::cast(&self.label(column, part)?, &DataType::Utf8)?;
            }
        }
        Ok(())
    }
}
