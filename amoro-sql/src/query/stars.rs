//! DataFusion finds the table of `t.column` by the end of its name, but that of `t.*` only by all of it.

use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{
    ObjectName, ObjectNamePart, Query, Select, SelectItem, SelectItemQualifiedWildcardKind,
    TableFactor, TableWithJoins, VisitMut, VisitorMut,
};

pub(super) fn qualify_stars(tree: &mut Query) {
    let _ = tree.visit(&mut Stars);
}

struct Stars;

impl VisitorMut for Stars {
    type Break = ();

    fn pre_visit_select(&mut self, select: &mut Select) -> ControlFlow<()> {
        let tables: Vec<_> = select.from.iter().flat_map(without_alias).collect();
        for item in &mut select.projection {
            if let SelectItem::QualifiedWildcard(
                SelectItemQualifiedWildcardKind::ObjectName(typed),
                _,
            ) = item
            {
                let mut fitting =
                    tables.iter().filter(|table| texts(table).ends_with(&texts(typed)));
                if let (Some(only), None) = (fitting.next(), fitting.next()) {
                    *typed = ObjectName::clone(only);
                }
            }
        }
        ControlFlow::Continue(())
    }
}

fn texts(name: &ObjectName) -> Vec<&str> {
    name.0.iter().filter_map(ObjectNamePart::as_ident).map(|part| part.value.as_str()).collect()
}

fn without_alias(from: &TableWithJoins) -> Vec<&ObjectName> {
    let factors = [&from.relation].into_iter().chain(from.joins.iter().map(|join| &join.relation));
    let names = factors.flat_map(|factor| match factor {
        TableFactor::Table { name, alias: None, .. } => vec![name],
        TableFactor::NestedJoin { table_with_joins, alias: None } => {
            without_alias(table_with_joins)
        }
        _ => Vec::new(),
    });
    names.collect()
}
