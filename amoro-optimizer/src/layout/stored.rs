//! Finds the stored columns whose pages can be taken as they are.

use parquet::basic::{ConvertedType, LogicalType, Repetition, TimeUnit as Unit, Type as Physical};
use parquet::schema::types::{ColumnDescriptor, Type};

use super::{Layout, id_of, leaves_of, repetition};
use crate::page::decode::can_decode;
use crate::read::RowGroup;

impl Layout {
    /// For each leaf of a top-level column, the leaf of `group` whose pages hold the same values
    /// at the same levels. `None` means that the column must be converted through Arrow.
    pub fn stored_leaves(&self, column: usize, group: &RowGroup) -> Option<Vec<usize>> {
        let stored = group.metadata().schema_descr();
        let field = self.schema.field(column);
        let root = group.root_of(field).filter(|_| !group.source().converts(field))?;
        let ours = &self.parquet.root_schema().get_fields()[column];
        let theirs = &stored.root_schema().get_fields()[root];
        let first = leaves_of(stored, root).start;
        let mut found = Vec::new();
        if ours.is_primitive()
            && theirs.is_primitive()
            && repetition(theirs) != Some(Repetition::REPEATED)
        {
            found.push(first);
        } else {
            match_leaves(ours, theirs, first, &mut found)?;
        }
        let usable = |(ours, theirs): (usize, &usize)| {
            let chunk = group.metadata().column(*theirs);
            same_values(&self.leaves[ours].column, chunk.column_descr()) && can_decode(chunk)
        };
        self.leaves_of(column).zip(&found).all(usable).then_some(found)
    }
}

fn leaf_count(node: &Type) -> usize {
    if node.is_primitive() {
        1
    } else {
        node.get_fields().iter().map(|child| leaf_count(child)).sum()
    }
}

fn match_leaves(ours: &Type, theirs: &Type, first: usize, found: &mut Vec<usize>) -> Option<()> {
    if repetition(ours) != repetition(theirs) || ours.is_primitive() != theirs.is_primitive() {
        return None;
    }
    if ours.is_primitive() {
        found.push(first);
        return Some(());
    }
    let children = theirs.get_fields();
    for child in ours.get_fields() {
        // The repeated group inside a list or a map has no id.
        let position = match id_of(child) {
            Some(id) => children.iter().position(|other| id_of(other) == Some(id))?,
            None => (children.len() == 1).then_some(0)?,
        };
        let before: usize = children[..position].iter().map(|other| leaf_count(other)).sum();
        match_leaves(child, &children[position], first + before, found)?;
    }
    Some(())
}

/// Whether the stored bytes mean the same under our type.
fn same_values(ours: &ColumnDescriptor, theirs: &ColumnDescriptor) -> bool {
    use ConvertedType::*;
    let unit =
        |column: &ColumnDescriptor| match (column.logical_type_ref(), column.converted_type()) {
            (Some(LogicalType::Timestamp { unit, .. } | LogicalType::Time { unit, .. }), _) => {
                Some(*unit)
            }
            (_, TIMESTAMP_MICROS | TIME_MICROS) => Some(Unit::MICROS),
            (_, TIMESTAMP_MILLIS | TIME_MILLIS) => Some(Unit::MILLIS),
            _ => None,
        };
    let same_width = ours.physical_type() != Physical::FIXED_LEN_BYTE_ARRAY
        || ours.type_length() == theirs.type_length();
    ours.physical_type() == theirs.physical_type()
        && same_width
        && unit(ours) == unit(theirs)
        && match (ours.converted_type(), theirs.converted_type()) {
            (DECIMAL, DECIMAL) => {
                ours.type_scale() == theirs.type_scale()
                    && ours.type_precision() >= theirs.type_precision()
            }
            (NONE, INT_8 | INT_16 | INT_32 | INT_64) => true,
            (UTF8, NONE) | (NONE, UTF8) => true,
            (ours_kind, their_kind) => ours_kind == their_kind || unit(ours).is_some(),
        }
}
