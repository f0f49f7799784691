//! Queries: the tables that they name, and at which versions.

use amoro_api::{Error, Moment, Result};
use datafusion::sql::sqlparser::ast::{
    self, Expr, SelectItem, SetExpr, SetQuantifier, UnaryOperator, Value,
};
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::parser::{Parser, ParserError};
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan};

use super::dialect::Grammar;
use super::{Name, Part, visit_tables};
use crate::Access;

/// Subqueries and operators each take some of it.
const PARSER_DEPTH: usize = 128;
/// The parser knows no `FOR VERSION AS OF`, so that becomes one more part of the table's name: the
/// version's number, in a kind of quote that no text is read as.
const VERSION_QUOTE: char = '[';

/// A query that holds no other kind of statement.
pub(crate) struct Query {
    pub tokens: Vec<TokenWithSpan>,
    /// In the order of [`visit_tables`].
    pub sources: Vec<Source>,
    /// Of the items after its first `SELECT`.
    pub headings: Vec<Heading>,
}

pub(crate) enum Heading {
    /// An alias, or the text of an expression.
    Given(String),
    /// A column or a member, which keeps its own case.
    Column(String),
    /// Any number of columns.
    Star,
}

#[derive(Clone, PartialEq)]
pub(crate) struct Source {
    pub name: Name,
    pub version: Option<Version>,
}

#[derive(Clone, PartialEq)]
pub(crate) enum Version {
    /// A snapshot's id, a branch or a tag.
    Named(String),
    At(Moment),
    /// A SQL expression that gives a time.
    Computed(String),
}

impl Query {
    pub(super) fn new(tokens: Vec<TokenWithSpan>, access: Access) -> Result<Self> {
        let (tokens, versions) = with_parser(tokens, take_versions)?;
        let mut query = Self { tokens, sources: Vec::new(), headings: Vec::new() };
        let mut placed = 0;
        let mut tree = query.tree()?;
        query.headings = headings(&tree);
        visit_tables(&mut tree, access, |name, _| {
            let mut idents: Vec<_> = name.0.iter().filter_map(|part| part.as_ident()).collect();
            let marker = idents.pop_if(|last| last.quote_style == Some(VERSION_QUOTE));
            let version =
                marker.and_then(|number| versions.get(number.value.parse::<usize>().ok()?));
            let part = |ident: &ast::Ident| Part {
                text: ident.value.clone(),
                is_quoted: ident.quote_style.is_some(),
            };
            let name = Name(idents.into_iter().map(part).collect());
            placed += usize::from(version.is_some());
            query.sources.push(Source { name, version: version.cloned() });
            Ok(())
        })?;
        if placed < versions.len() {
            return Err(misplaced_version());
        }
        Ok(query)
    }

    pub fn tree(&self) -> Result<Box<ast::Query>> {
        with_parser(self.tokens.clone(), |parser| {
            let tree = parser.parse_query().map_err(malformed)?;
            parser.expect_token(&Token::EOF).map_err(malformed).map(|_| tree)
        })
    }
}

fn headings(mut query: &ast::Query) -> Vec<Heading> {
    let mut body = query.body.as_ref();
    let items = loop {
        match body {
            _ if !query.pipe_operators.is_empty() => return Vec::new(),
            SetExpr::SetOperation {
                set_quantifier: SetQuantifier::None | SetQuantifier::All | SetQuantifier::Distinct,
                left,
                ..
            } => body = left,
            SetExpr::Query(inner) => (query, body) = (inner, &inner.body),
            SetExpr::Select(select) => break &select.projection,
            _ => return Vec::new(),
        }
    };
    let heading = |item: &SelectItem| match item {
        SelectItem::ExprWithAlias { alias, .. } => Heading::Given(alias.value.clone()),
        SelectItem::UnnamedExpr(Expr::Identifier(name)) => Heading::Column(name.value.clone()),
        SelectItem::UnnamedExpr(Expr::CompoundIdentifier(parts))
            if let Some(last) = parts.last() =>
        {
            Heading::Column(last.value.clone())
        }
        // Of a struct, it makes a column for each member.
        SelectItem::UnnamedExpr(Expr::Function(call))
            if call.name.to_string().eq_ignore_ascii_case("unnest") =>
        {
            Heading::Star
        }
        SelectItem::UnnamedExpr(expression) => Heading::Given(expression.to_string()),
        _ => Heading::Star,
    };
    items.iter().map(heading).collect()
}

fn with_parser<T>(
    tokens: Vec<TokenWithSpan>,
    read: impl FnOnce(&mut Parser) -> Result<T>,
) -> Result<T> {
    let grammar = Grammar::for_tokens(tokens.len());
    let parser = Parser::new(&grammar).with_recursion_limit(PARSER_DEPTH);
    let outcome = read(&mut parser.with_tokens_with_locations(tokens));
    // Even after a success, since the parser may have gone on with a lesser reading.
    if grammar.has_given_up() {
        return Err(Error::invalid(
            "the statement is over the limit of attempts to read it; look for a mistake in its innermost expression",
        ));
    }
    outcome
}

fn malformed(error: ParserError) -> Error {
    Error::invalid(match error {
        ParserError::TokenizerError(message) | ParserError::ParserError(message) => message
            .replacen("Expected: EOF", "Expected: the end", 1)
            .replacen("Expected: ", "expected ", 1)
            .replacen(", found: EOF", ", but the statement ends", 1)
            .replacen(", found: ", ", but found ", 1)
            .replacen(" at Line: ", " at line ", 1)
            .replacen(", Column: ", ", column ", 1),
        ParserError::RecursionLimitExceeded => {
            format!("the statement is over the limit of {PARSER_DEPTH} levels of nesting")
        }
    })
}

fn misplaced_version() -> Error {
    Error::invalid("put AS OF right after a table's name, before its alias")
}

fn take_versions(parser: &mut Parser) -> Result<(Vec<TokenWithSpan>, Vec<Version>)> {
    let (mut kept, mut versions) = (Vec::new(), Vec::new());
    while parser.peek_token_ref().token != Token::EOF {
        let is = |ahead: usize, words: &[&str]| match &parser.peek_nth_token_ref(ahead).token {
            Token::Word(word) if word.quote_style.is_none() => {
                words.iter().any(|wanted| word.value.eq_ignore_ascii_case(wanted))
            }
            _ => false,
        };
        let start = usize::from(is(0, &["FOR"]));
        let is_time = is(start, &["TIMESTAMP", "SYSTEM_TIME"]);
        if !((is_time || is(start, &["VERSION", "SYSTEM_VERSION"]))
            && is(start + 1, &["AS"])
            && is(start + 2, &["OF"]))
        {
            kept.push(parser.next_token());
            continue;
        }
        let span = parser.peek_token_ref().span;
        (0..start + 3).for_each(|_| parser.advance_token());
        let before = kept.iter().rev().take(2).map(|kept: &TokenWithSpan| &kept.token);
        let follows_name = match before.collect::<Vec<_>>()[..] {
            [_, Token::Word(word)] => matches!(word.keyword, Keyword::FROM | Keyword::JOIN),
            [_, Token::Period | Token::Comma | Token::LParen] => true,
            _ => false,
        };
        if !follows_name {
            return Err(misplaced_version());
        }
        let marker = Token::make_word(&versions.len().to_string(), Some(VERSION_QUOTE));
        kept.extend([Token::Period, marker].map(|token| TokenWithSpan::new(token, span)));
        let given = parser.parse_expr().map_err(malformed)?;
        versions.push(match (literal(&given), is_time) {
            (Some(text), true) => Version::At(text.parse()?),
            (None, true) => Version::Computed(given.to_string()),
            (Some(name), false) => Version::Named(name),
            (None, false) => {
                return Err(Error::invalid(
                    "VERSION AS OF takes a snapshot's id, or a branch or a tag in quotes",
                ));
            }
        });
    }
    Ok((kept, versions))
}

fn literal(expression: &Expr) -> Option<String> {
    match expression {
        Expr::Value(value) => match &value.value {
            Value::Number(text, _) | Value::SingleQuotedString(text) => Some(text.clone()),
            _ => None,
        },
        Expr::Identifier(name) => Some(name.value.clone()),
        Expr::UnaryOp { op: UnaryOperator::Minus, expr } => Some(format!("-{}", literal(expr)?)),
        _ => None,
    }
}
