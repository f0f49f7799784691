//! A walk over all parts of a query.

use std::ops::ControlFlow;

use amoro_api::{Error, Result};
use datafusion::sql::sqlparser::ast::{
    self, ObjectName, Select, SelectFlavor, SelectItem, TableAlias, TableFactor, VisitMut,
    VisitorMut,
};

use crate::Access;

const MAX_TABLES: usize = 256;

/// Calls `visit` with the name and the alias of each table that is not one of the query's own, and
/// refuses what writes and what the engine would silently ignore.
pub(crate) fn visit_tables(
    tree: &mut ast::Query,
    access: Access,
    visit: impl FnMut(&mut ObjectName, &mut Option<TableAlias>) -> Result<()>,
) -> Result<()> {
    let ended = tree.visit(&mut Tables { visit, access, scopes: Vec::new(), count: 0 });
    ended.break_value().map_or(Ok(()), Err)
}

struct Tables<F> {
    visit: F,
    access: Access,
    scopes: Vec<Scope>,
    count: usize,
}

/// The names after a query's `WITH`. Each is visible once its own query has ended.
struct Scope {
    names: Vec<String>,
    visible: usize,
}

fn refuse_if(is_there: bool, what: &str) -> ControlFlow<Error> {
    match is_there {
        true => ControlFlow::Break(Error::unsupported(format!("{what} is not supported"))),
        false => ControlFlow::Continue(()),
    }
}

impl<F: FnMut(&mut ObjectName, &mut Option<TableAlias>) -> Result<()>> VisitorMut for Tables<F> {
    type Break = Error;

    fn pre_visit_statement(&mut self, _: &mut ast::Statement) -> ControlFlow<Error> {
        let way_out = "start with INSERT INTO, and put WITH after the table's name";
        ControlFlow::Break(self.access.no_such_change("a change inside a query", way_out))
    }

    fn pre_visit_select(&mut self, select: &mut Select) -> ControlFlow<Error> {
        if select.into.is_some() {
            let way_out = "use CREATE TABLE … AS SELECT";
            return ControlFlow::Break(self.access.no_such_change("SELECT INTO", way_out));
        }
        if select.flavor == SelectFlavor::FromFirstNoSelect {
            select.flavor = SelectFlavor::Standard;
            select.projection = vec![SelectItem::Wildcard(Default::default())];
        }
        refuse_if(select.projection.is_empty(), "SELECT with no columns")?;
        refuse_if(select.prewhere.is_some(), "PREWHERE")?;
        refuse_if(!select.connect_by.is_empty(), "CONNECT BY")
    }

    fn pre_visit_query(&mut self, query: &mut ast::Query) -> ControlFlow<Error> {
        refuse_if(!query.locks.is_empty(), "locking rows")?;
        refuse_if(
            query.for_clause.is_some() || query.format_clause.is_some(),
            "choosing a FORMAT",
        )?;
        refuse_if(query.settings.is_some(), "SETTINGS")?;
        let own = query.with.iter().flat_map(|with| &with.cte_tables);
        let names: Vec<_> = own.map(|table| table.alias.name.value.to_lowercase()).collect();
        let is_recursive = query.with.as_ref().is_some_and(|with| with.recursive);
        self.scopes.push(Scope { names, visible: usize::from(is_recursive) });
        ControlFlow::Continue(())
    }

    fn post_visit_query(&mut self, _: &mut ast::Query) -> ControlFlow<Error> {
        self.scopes.pop();
        if let Some(outer) = self.scopes.last_mut() {
            outer.visible += 1;
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_table_factor(&mut self, factor: &mut TableFactor) -> ControlFlow<Error> {
        self.count += 1;
        if self.count > MAX_TABLES {
            let why = format!("the statement is over the limit of {MAX_TABLES} tables");
            return ControlFlow::Break(Error::invalid(why));
        }
        if let TableFactor::Derived { sample, .. } = factor {
            refuse_if(sample.is_some(), "TABLESAMPLE")?;
        }
        let TableFactor::Table {
            name,
            alias,
            args,
            sample,
            partitions,
            with_hints,
            with_ordinality,
            ..
        } = factor
        else {
            return ControlFlow::Continue(());
        };
        refuse_if(sample.is_some(), "TABLESAMPLE")?;
        refuse_if(!partitions.is_empty(), "PARTITION after a table's name")?;
        refuse_if(!with_hints.is_empty() || *with_ordinality, "WITH after a table's name")?;
        let only = match &name.0[..] {
            [only] => only.as_ident().map(|ident| ident.value.to_lowercase()),
            _ => None,
        };
        let mut visible =
            self.scopes.iter().flat_map(|scope| scope.names.iter().take(scope.visible));
        let visited = match (args, only.as_deref()) {
            (Some(_), Some(function @ ("generate_series" | "range"))) => {
                *name = vec![ast::Ident::new(function)].into();
                Ok(())
            }
            (Some(_), _) => Err(self.access.no_such_reach(
                &format!("the table function `{name}`"),
                "there are generate_series and range",
            )),
            (None, Some(only)) if visible.any(|own| own == only) => Ok(()),
            (None, _) => (self.visit)(name, alias),
        };
        visited.map_or_else(ControlFlow::Break, ControlFlow::Continue)
    }
}
