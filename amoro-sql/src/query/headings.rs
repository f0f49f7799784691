//! The names of a result's columns.

use std::collections::HashSet;

use datafusion::error::Result;
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder};

use crate::syntax::Heading;

/// Names columns as they were typed, not as they were respelled or as DataFusion prints their
/// expressions, and parts those that share a name, as JSON must.
pub(super) fn with_headings(plan: LogicalPlan, typed: &[Heading]) -> Result<LogicalPlan> {
    let (mut taken, columns) = (HashSet::new(), plan.schema().columns());
    // Between two stars, no item's place is known.
    let is_star = |heading: &Heading| matches!(heading, Heading::Star);
    let has_star = typed.iter().any(is_star);
    let mut names: Vec<_> = columns.iter().map(|column| column.name.clone()).collect();
    if has_star || typed.len() == names.len() {
        names.iter_mut().zip(typed.iter().take_while(|one| !is_star(one))).for_each(rename);
        names
            .iter_mut()
            .rev()
            .zip(typed.iter().rev().take_while(|one| !is_star(one)))
            .for_each(rename);
    }
    for name in &mut names {
        let (own, mut count) = (name.clone(), 1);
        while !taken.insert(name.clone()) {
            count += 1;
            *name = format!("{own}_{count}");
        }
    }
    if columns.iter().map(|column| &column.name).eq(&names) {
        return Ok(plan);
    }
    let renamed =
        columns.into_iter().zip(names).map(|(column, name)| Expr::Column(column).alias(name));
    LogicalPlanBuilder::from(plan).project(renamed)?.build()
}

fn rename((name, heading): (&mut String, &Heading)) {
    match heading {
        Heading::Column(typed) if typed.to_lowercase() == name.to_lowercase() => {}
        Heading::Column(typed) | Heading::Given(typed) => name.clone_from(typed),
        Heading::Star => {}
    }
}
