//! Tokens, and the limits on them.

use amoro_api::{Error, Result};
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan, Tokenizer};

use super::dialect::Words;

const MAX_BYTES: usize = 4 << 20;
pub(super) const MAX_NESTING: usize = 32;
/// These two bound the depth of trees, which is the depth of recursion over them.
const MAX_CHAIN: usize = 4_000;
const MAX_COMBINED: usize = 256;

pub(super) fn without_mark(text: &str) -> &str {
    text.trim_start_matches('\u{feff}')
}

pub(super) fn tokenize(text: &str) -> Result<Vec<TokenWithSpan>> {
    let tokens = Tokenizer::new(&Words, text).tokenize_with_location();
    let mut tokens = tokens.map_err(|e| Error::invalid(e.to_string()))?;
    tokens.retain(|token| !matches!(token.token, Token::Whitespace(_)));
    Ok(tokens)
}

/// The tokens of one statement that is within the limits.
pub(super) fn of_statement(text: &str) -> Result<Vec<TokenWithSpan>> {
    if text.len() > MAX_BYTES {
        return Err(Error::invalid("the statement is over the limit of 4 MiB; split it up"));
    }
    let mut tokens = tokenize(without_mark(text))?;
    while tokens.pop_if(|last| last.token == Token::SemiColon).is_some() {}
    if tokens.iter().any(|token| token.token == Token::SemiColon) {
        return Err(Error::invalid("there are several statements; send one at a time"));
    }
    check_depth(&tokens).map(|()| tokens)
}

/// What is between a pair of brackets, as far as it was read.
#[derive(Default)]
struct Level {
    /// The tokens since the last comma, and the longest chain in the brackets among them.
    run: usize,
    inner: usize,
    longest: usize,
    /// The types such as `ARRAY<` that are open, here and around these brackets. The parser of
    /// queries recurses into them with no limit of its own, as it does into `INTERVAL INTERVAL`.
    types: usize,
}

fn check_depth(tokens: &[TokenWithSpan]) -> Result<()> {
    use Keyword::{ARRAY, EXCEPT, INTERSECT, INTERVAL, JOIN, MAP, MINUS, STRUCT, UNION};
    let (mut level, mut outer, mut combined) = (Level::default(), Vec::<Level>::new(), 0);
    let mut before = Keyword::NoKeyword;
    for (at, token) in tokens.iter().enumerate() {
        level.run += 1;
        let keyword =
            if let Token::Word(word) = &token.token { word.keyword } else { Keyword::NoKeyword };
        match &token.token {
            Token::LParen | Token::LBracket | Token::LBrace => {
                let inner = Level { types: level.types, ..Level::default() };
                outer.push(std::mem::replace(&mut level, inner));
            }
            Token::RParen | Token::RBracket | Token::RBrace => {
                let closed = std::mem::replace(&mut level, outer.pop().unwrap_or_default());
                level.inner = level.inner.max(closed.longest);
            }
            Token::Comma => (level.run, level.inner) = (0, 0),
            Token::VerticalBarRightAngleBracket => combined += 1,
            Token::Lt if matches!(before, ARRAY | MAP | STRUCT) => {
                // In `map < 3`, that is a column.
                let next = tokens.get(at + 1).map(|next| &next.token);
                level.types += usize::from(!matches!(next, Some(Token::Number(..))));
            }
            Token::Gt => level.types = level.types.saturating_sub(1),
            Token::ShiftRight => level.types = level.types.saturating_sub(2),
            _ if (before, keyword) == (INTERVAL, INTERVAL) => level.types += 1,
            _ if matches!(keyword, UNION | INTERSECT | EXCEPT | MINUS | JOIN) => {
                // Each side is a tree of its own.
                (level.run, level.inner, combined) = (0, 0, combined + 1);
            }
            _ => {}
        }
        before = keyword;
        level.longest = level.longest.max(level.run + level.inner);
        let excess = if outer.len() > MAX_NESTING {
            format!("brackets {MAX_NESTING} deep")
        } else if level.types > MAX_NESTING {
            format!("types {MAX_NESTING} deep")
        } else if level.longest > MAX_CHAIN {
            format!("{MAX_CHAIN} words and operators in one expression; IN takes a longer list")
        } else if combined > MAX_COMBINED {
            format!("{MAX_COMBINED} joins and unions")
        } else {
            continue;
        };
        return Err(Error::invalid(format!("the statement is over the limit of {excess}")));
    }
    Ok(())
}
