//! Tokens, the limits on them, and the ends of statements.

use amoro_api::{Error, Result};
use datafusion::sql::sqlparser::dialect::{Dialect, GenericDialect};
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::tokenizer::{Location, Token, TokenWithSpan, Tokenizer};

const MAX_BYTES: usize = 4 << 20;
pub(super) const MAX_NESTING: usize = 32;
/// These two bound the depth of trees, which is the depth of recursion over them.
const MAX_CHAIN: usize = 4_000;
const MAX_COMBINED: usize = 256;

/// The generic dialect's words, without its comments that are run as code.
#[derive(Debug)]
struct Words;

impl Dialect for Words {
    fn is_identifier_start(&self, character: char) -> bool {
        character.is_alphabetic() || character == '_'
    }

    fn is_identifier_part(&self, character: char) -> bool {
        GenericDialect.is_identifier_part(character)
    }

    fn supports_nested_comments(&self) -> bool {
        true
    }

    fn supports_string_escape_constant(&self) -> bool {
        true
    }

    fn supports_pipe_operator(&self) -> bool {
        true
    }
}

fn without_mark(text: &str) -> &str {
    text.trim_start_matches('\u{feff}')
}

fn tokenize(text: &str) -> Result<Vec<TokenWithSpan>> {
    let tokens = Tokenizer::new(&Words, text).tokenize_with_location();
    let mut tokens = tokens.map_err(|e| Error::invalid(e.to_string()))?;
    tokens.retain(|token| !matches!(token.token, Token::Whitespace(_)));
    Ok(tokens)
}

/// The statements of a script, without the semicolons and the comments between them.
///
/// It fails only on text that cannot be read as tokens, such as a quote that is never closed.
pub fn split_script(script: &str) -> Result<Vec<String>> {
    let script = without_mark(script);
    let (mut characters, mut here) = (script.chars(), Location::new(1, 1));
    let mut offset_of = |wanted: Location| {
        while here < wanted
            && let Some(character) = characters.next()
        {
            here = match character {
                '\n' => Location::new(here.line + 1, 1),
                _ => Location::new(here.line, here.column + 1),
            };
        }
        script.len() - characters.as_str().len()
    };
    let tokens = tokenize(script)?;
    let statements = tokens.split(|token| token.token == Token::SemiColon).filter_map(|tokens| {
        let start = offset_of(tokens.first()?.span.start);
        Some(script[start..offset_of(tokens.last()?.span.end)].to_owned())
    });
    Ok(statements.collect())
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
}

fn check_depth(tokens: &[TokenWithSpan]) -> Result<()> {
    use Keyword::{EXCEPT, INTERSECT, JOIN, MINUS, UNION};
    let (mut level, mut outer, mut combined) = (Level::default(), Vec::<Level>::new(), 0);
    for token in tokens {
        level.run += 1;
        match &token.token {
            Token::LParen | Token::LBracket | Token::LBrace => {
                outer.push(std::mem::take(&mut level))
            }
            Token::RParen | Token::RBracket | Token::RBrace => {
                let closed = std::mem::replace(&mut level, outer.pop().unwrap_or_default());
                level.inner = level.inner.max(closed.longest);
            }
            Token::Comma => (level.run, level.inner) = (0, 0),
            Token::VerticalBarRightAngleBracket => combined += 1,
            Token::Word(word)
                if matches!(word.keyword, UNION | INTERSECT | EXCEPT | MINUS | JOIN) =>
            {
                // Each side is a tree of its own.
                (level.run, level.inner, combined) = (0, 0, combined + 1);
            }
            _ => {}
        }
        level.longest = level.longest.max(level.run + level.inner);
        let excess = if outer.len() > MAX_NESTING {
            format!("brackets {MAX_NESTING} deep")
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
