//! Each engine's result for the records of one key, oldest first.

use std::cmp::Ordering;

use amoro_api::{Error, Result};

use super::rows::{Cell, Made, Records};
use super::{DELETE, Engine, INSERT, Kind, SequenceGroup, is_retraction};

/// A result that is being built.
struct Row<'a> {
    records: &'a Records<'a>,
    cells: Vec<Cell>,
    has_begun: Vec<bool>,
}

impl Row<'_> {
    fn set_all(&mut self, row: u32) {
        self.cells = (0..self.cells.len()).map(|column| self.records.cell(column, row)).collect();
    }

    fn take(&mut self, column: usize) -> Cell {
        std::mem::replace(&mut self.cells[column], Cell::Null)
    }

    /// Whether a record is as new as the row in a group, or `None` if it says nothing of that group.
    fn is_current(&self, group: &SequenceGroup, row: u32) -> Result<Option<bool>> {
        let mut order = Ordering::Equal;
        for column in group.sequence.iter().copied() {
            order = order.then(self.records.compare(
                column,
                &self.records.cell(column, row),
                &self.cells[column],
            )?);
        }
        Ok(group
            .sequence
            .iter()
            .any(|column| self.records.cell(*column, row) != Cell::Null)
            .then_some(order.is_ge()))
    }
}

fn unwanted_delete(engine: &str, ways_out: &str) -> Error {
    Error::corrupt(format!(
        "the table holds a delete, which the {engine} engine does not take; set {ways_out}"
    ))
}

impl Engine {
    pub(super) fn fold(&self, records: &Records<'_>, rows: &[u32]) -> Result<Option<Made>> {
        let retracts = |row: &u32| is_retraction(records.kinds[*row as usize]);
        let mut counted = rows.iter().filter(|row| !(self.ignores_deletes && retracts(row)));
        let row = || Row {
            records,
            cells: vec![Cell::Null; records.width],
            has_begun: vec![false; records.width],
        };
        match self.kind {
            Kind::Deduplicate => Ok(counted.next_back().map(|row| records.record(*row))),
            Kind::FirstRow if counted.clone().any(retracts) => {
                Err(unwanted_delete("first-row", "ignore-delete"))
            }
            Kind::FirstRow => Ok(counted.next().map(|row| records.record(*row))),
            Kind::Aggregation => self.aggregate(row(), rows).map(Some),
            Kind::PartialUpdate => self.update(row(), rows).map(Some),
        }
    }

    fn aggregate(&self, mut result: Row<'_>, rows: &[u32]) -> Result<Made> {
        let records = result.records;
        let mut is_deleted = false;
        for row in rows.iter().copied() {
            let kind = records.kinds[row as usize];
            is_deleted = self.removes_on_delete && kind == DELETE;
            if is_deleted {
                result.set_all(row);
                continue;
            }
            for (column, aggregator) in self.aggregators.iter().flatten().enumerate() {
                let held = result.take(column);
                let input = records.cell(column, row);
                result.cells[column] = match is_retraction(kind) {
                    true => aggregator.retract(records, held, input)?,
                    false => aggregator.add(records, held, input, &mut result.has_begun[column])?,
                };
            }
        }
        Ok(Made {
            kind: if is_deleted { DELETE } else { INSERT },
            cells: Some(result.cells),
            ..records.record(rows[rows.len() - 1])
        })
    }

    fn update(&self, mut result: Row<'_>, rows: &[u32]) -> Result<Made> {
        let records = result.records;
        let mut is_deleted = false;
        let mut is_inserted = false;
        let mut sequence = 0;
        for (place, row) in rows.iter().copied().enumerate() {
            let kind = records.kinds[row as usize];
            is_deleted = false;
            if !is_retraction(kind) {
                is_inserted = true;
                self.add_update(&mut result, row)?;
            } else {
                if place == 0 {
                    result.set_all(row);
                }
                if self.ignores_deletes {
                    continue;
                }
                is_deleted = self.retract_update(&mut result, row, kind)?;
                if is_deleted {
                    result.set_all(row);
                }
            }
            sequence = records.sequences[row as usize];
        }
        let kind = if is_deleted || !is_inserted { DELETE } else { INSERT };
        Ok(Made { row: rows[0], kind, sequence, cells: Some(result.cells) })
    }

    fn add_update(&self, result: &mut Row<'_>, row: u32) -> Result<()> {
        let records = result.records;
        let is_free = |column: &usize| {
            !self
                .groups
                .iter()
                .any(|group| group.columns.contains(column) || group.sequence.contains(column))
        };
        for column in (0..records.width).filter(is_free) {
            if let input @ Cell::Of(_) = records.cell(column, row) {
                result.cells[column] = input;
            }
        }
        for group in &self.groups {
            let Some(is_current) = result.is_current(group, row)? else { continue };
            for column in group.columns.iter().chain(&group.sequence).copied() {
                let held = result.take(column);
                let input = records.cell(column, row);
                let (older, newer) = if is_current { (held, input) } else { (input, held) };
                result.cells[column] = match &self.aggregators[column] {
                    Some(aggregator) => {
                        aggregator.add(records, older, newer, &mut result.has_begun[column])?
                    }
                    None => newer,
                };
            }
        }
        Ok(())
    }

    /// Returns whether it removes the whole row.
    fn retract_update(&self, result: &mut Row<'_>, row: u32, kind: i8) -> Result<bool> {
        if self.groups.is_empty() {
            let ways_out =
                "ignore-delete, partial-update.remove-record-on-delete or a sequence-group";
            return if self.removes_on_delete {
                Ok(kind == DELETE)
            } else {
                Err(unwanted_delete("partial-update", ways_out))
            };
        }
        let records = result.records;
        for group in self.groups.iter().filter(|group| group.removes_record && kind == DELETE) {
            if result.is_current(group, row)? == Some(true) {
                return Ok(true);
            }
        }
        for group in &self.groups {
            let Some(is_current) = result.is_current(group, row)? else { continue };
            for column in group.columns.iter().copied() {
                let held = result.take(column);
                result.cells[column] = match &self.aggregators[column] {
                    Some(aggregator) => {
                        aggregator.retract(records, held, records.cell(column, row))?
                    }
                    None if is_current => Cell::Null,
                    None => held,
                };
            }
            for column in group.sequence.iter().filter(|_| is_current) {
                result.cells[*column] = records.cell(*column, row);
            }
        }
        Ok(false)
    }
}
