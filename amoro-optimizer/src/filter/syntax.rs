//! From SQL text to an expression, within limits on length, nesting and effort.

use std::any::TypeId;
use std::cell::Cell;

use amoro_api::{Error, Result};
use sqlparser::ast::Expr;
use sqlparser::dialect::{Dialect, GenericDialect};
use sqlparser::keywords::Keyword;
use sqlparser::parser::{Parser, ParserError};
use sqlparser::tokenizer::{Token, Tokenizer};

const MAX_BYTES: usize = 1 << 20;
/// Names, keywords and operators. They bound the depth of the tree; literals in a list do not.
const MAX_WORDS: usize = 2_000;
/// The parser's own limit, which it does not apply to the names of types.
const MAX_DEPTH: usize = 50;
const STEPS_PER_TOKEN: usize = 4;

pub(super) fn parse(condition: &str) -> Result<Expr> {
    if condition.len() > MAX_BYTES {
        return Err(too_long());
    }
    let tokens = Tokenizer::new(&GenericDialect, condition).tokenize().map_err(malformed)?;
    check_size(&tokens)?;
    let dialect = Metered { steps_left: Cell::new(STEPS_PER_TOKEN * (tokens.len() + MAX_DEPTH)) };
    let mut parser = Parser::new(&dialect).with_tokens(tokens);
    let expression = parser.parse_expr().map_err(malformed)?;
    if dialect.steps_left.get() == 0 {
        return Err(Error::invalid("it is malformed, or nested too deeply"));
    }
    parser.expect_token(&Token::EOF).map_err(malformed)?;
    Ok(expression)
}

fn check_size(tokens: &[Token]) -> Result<()> {
    let is_word = |token: &&Token| {
        !matches!(
            token,
            Token::Whitespace(_) | Token::Comma | Token::Number(..) | Token::SingleQuotedString(_)
        )
    };
    let words: Vec<_> = tokens.iter().filter(is_word).collect();
    if words.len() > MAX_WORDS {
        return Err(too_long());
    }
    // The angle brackets of a type look like comparisons, so they count as never closed.
    let (mut parentheses, mut angles) = (0usize, 0);
    for pair in words.windows(2) {
        match pair {
            [Token::LParen, _] => parentheses += 1,
            [Token::RParen, _] => parentheses = parentheses.saturating_sub(1),
            [Token::Word(word), Token::Lt]
                if matches!(word.keyword, Keyword::ARRAY | Keyword::STRUCT) =>
            {
                angles += 1
            }
            _ => {}
        }
        if parentheses + angles > MAX_DEPTH {
            return Err(Error::invalid(format!("it is nested deeper than {MAX_DEPTH} levels")));
        }
    }
    Ok(())
}

fn too_long() -> Error {
    Error::invalid(format!(
        "it is too long: the limits are 1 MiB and {MAX_WORDS} words and operators"
    ))
}

fn malformed(error: impl ToString) -> Error {
    Error::invalid(error.to_string().replace("sql parser error: ", ""))
}

/// Stops the parser after so many operands. On an error inside `NOT (` or `CAST(`, it tries again
/// with the keyword as a function's name, which doubles the work at each level.
#[derive(Debug)]
struct Metered {
    steps_left: Cell<usize>,
}

impl Dialect for Metered {
    fn dialect(&self) -> TypeId {
        GenericDialect.dialect()
    }

    fn is_identifier_start(&self, first: char) -> bool {
        GenericDialect.is_identifier_start(first)
    }

    fn is_identifier_part(&self, next: char) -> bool {
        GenericDialect.is_identifier_part(next)
    }

    fn parse_prefix(&self, _: &mut Parser) -> Option<Result<Expr, ParserError>> {
        self.steps_left.set(self.steps_left.get().saturating_sub(1));
        (self.steps_left.get() == 0).then_some(Err(ParserError::RecursionLimitExceeded))
    }
}
