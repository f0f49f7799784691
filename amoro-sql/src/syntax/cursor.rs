//! Reading a statement's tokens from left to right.

use amoro_api::internal::did_you_mean;
use amoro_api::{Error, Properties, Result};
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan};

use super::{Name, Part};
use crate::Access;

pub(super) struct Cursor {
    tokens: Vec<TokenWithSpan>,
    at: usize,
    /// The phrases that were looked for here in vain, for the error.
    tried: Vec<&'static str>,
    pub access: Access,
}

impl Cursor {
    pub fn new(tokens: Vec<TokenWithSpan>, access: Access) -> Self {
        Self { tokens, at: 0, tried: Vec::new(), access }
    }

    pub fn peek(&self, ahead: usize) -> &Token {
        self.tokens.get(self.at + ahead).map_or(&Token::EOF, |token| &token.token)
    }

    pub fn skip(&mut self, count: usize) {
        self.at += count;
        self.tried.clear();
    }

    /// The bare word that is `ahead`, in upper case.
    pub fn word(&self, ahead: usize) -> Option<String> {
        match self.peek(ahead) {
            Token::Word(word) if word.quote_style.is_none() => Some(word.value.to_uppercase()),
            _ => None,
        }
    }

    /// Passes over the words of `phrase`, if they are next.
    pub fn eat(&mut self, phrase: &'static str) -> bool {
        let mut words = phrase.split(' ').enumerate();
        let is_next = words.all(|(ahead, word)| self.word(ahead).as_deref() == Some(word));
        if is_next {
            self.skip(phrase.split(' ').count())
        } else {
            self.tried.push(phrase)
        }
        is_next
    }

    /// As [`eat`](Self::eat), for phrases that mean the same. An error names only the first.
    pub fn eat_any(&mut self, phrases: &[&'static str]) -> bool {
        let known = self.tried.len();
        let is_next = phrases.iter().any(|phrase| self.eat(phrase));
        self.tried.truncate(known + 1);
        is_next
    }

    /// As [`eat`](Self::eat), for a phrase that is only there to be refused.
    pub fn meets(&mut self, phrase: &'static str) -> bool {
        let is_next = self.eat(phrase);
        self.tried.pop();
        is_next
    }

    /// Has an error here name `phrase` too.
    pub fn also_expect(&mut self, phrase: &'static str) {
        self.tried.push(phrase);
    }

    pub fn expect(&mut self, phrase: &'static str) -> Result<()> {
        if self.eat(phrase) { Ok(()) } else { Err(self.unexpected()) }
    }

    pub fn eat_token(&mut self, token: &Token) -> bool {
        let is_next = self.peek(0) == token;
        if is_next {
            self.skip(1);
        }
        is_next
    }

    pub fn expect_token(&mut self, token: &Token) -> Result<()> {
        if self.eat_token(token) { Ok(()) } else { Err(self.expected(&format!("`{token}`"))) }
    }

    pub fn expect_end(&mut self) -> Result<()> {
        if *self.peek(0) == Token::EOF { Ok(()) } else { Err(self.expected("the end")) }
    }

    /// The error for a token that is none of the phrases tried.
    pub fn unexpected(&mut self) -> Error {
        let last = self.tried.pop().unwrap_or("something else");
        self.expected(last)
    }

    /// The error for a token that is neither `wanted` nor one of the phrases tried.
    pub fn expected(&self, wanted: &str) -> Error {
        let all = match self.tried.join(", ") {
            others if others.is_empty() => wanted.to_owned(),
            others => format!("{others} or {wanted}"),
        };
        let Some(TokenWithSpan { token, span }) = self.tokens.get(self.at) else {
            return Error::invalid(format!("expected {all}, but the statement ends"));
        };
        let keywords = self.tried.iter().chain([&wanted]).filter_map(|all| all.split(' ').next());
        let hint = self.word(0).map(|typed| {
            let is_other = |word: &&str| *word != typed && word.chars().all(char::is_uppercase);
            did_you_mean(&typed, keywords.filter(is_other))
        });
        // Text may be a secret.
        let found = match token {
            Token::SingleQuotedString(_) => "text in quotes".into(),
            _ => format!("`{token}`"),
        };
        Error::invalid(format!(
            "expected {all}, but found {found} at line {}, column {}{}",
            span.start.line,
            span.start.column,
            hint.unwrap_or_default()
        ))
    }

    /// Takes all that is left.
    pub fn rest(&mut self) -> Vec<TokenWithSpan> {
        self.tried.clear();
        self.tokens.split_off(self.at.min(self.tokens.len()))
    }

    pub fn separated<T>(&mut self, mut item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let mut items = vec![item(self)?];
        while self.eat_token(&Token::Comma) {
            items.push(item(self)?);
        }
        Ok(items)
    }

    /// Any number of items in round brackets.
    pub fn list<T>(&mut self, item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        self.expect_token(&Token::LParen)?;
        let items = if *self.peek(0) == Token::RParen { Vec::new() } else { self.separated(item)? };
        self.expect_token(&Token::RParen).map(|()| items)
    }

    pub fn part(&mut self) -> Result<Part> {
        let part = match self.peek(0) {
            Token::Word(word) => {
                Part { text: word.value.clone(), is_quoted: word.quote_style.is_some() }
            }
            Token::SingleQuotedString(text) => Part { text: text.clone(), is_quoted: true },
            _ => return Err(self.expected("a name")),
        };
        self.skip(1);
        Ok(part)
    }

    pub fn identifier(&mut self) -> Result<String> {
        self.part().map(|part| part.text)
    }

    pub fn name(&mut self) -> Result<Name> {
        let mut parts = vec![self.part()?];
        while self.eat_token(&Token::Period) {
            parts.push(self.part()?);
        }
        Ok(Name(parts))
    }

    /// A column's or a property's name, with its dots.
    pub fn dotted(&mut self) -> Result<String> {
        self.name().map(|name| name.to_string())
    }

    pub fn number<T: std::str::FromStr>(&mut self) -> Result<T> {
        let number = match self.peek(0) {
            Token::Number(digits, _) => digits.parse().ok(),
            _ => None,
        };
        let number = number.ok_or_else(|| self.expected("a whole number of a fitting size"))?;
        self.skip(1);
        Ok(number)
    }

    /// Text, a number or a word.
    pub fn value(&mut self) -> Result<String> {
        let (value, length) = match (self.peek(0), self.peek(1)) {
            (Token::Minus, Token::Number(digits, _)) => (format!("-{digits}"), 2),
            (Token::Number(text, _) | Token::SingleQuotedString(text), _) => (text.clone(), 1),
            (Token::Word(word), _) => match self.word(0).as_deref() {
                Some(flag @ ("TRUE" | "FALSE")) => (flag.to_lowercase(), 1),
                Some("NULL") => return Err(self.expected("a value")),
                _ => (word.value.clone(), 1),
            },
            _ => return Err(self.expected("a value")),
        };
        self.skip(length);
        Ok(value)
    }

    /// `('key' = 'value', …)`, which the session may store.
    pub fn properties(&mut self) -> Result<Properties> {
        let mut properties = Properties::new();
        self.list(|cursor| {
            let key = cursor.dotted()?;
            cursor.eat_token(&Token::Eq);
            let mistake = match cursor.value()? {
                _ if key.trim().is_empty() => "is no property's name",
                value if value == "***" => {
                    "has the value that stands for a hidden one; give the real one"
                }
                value => match properties.insert(key.clone(), value) {
                    Some(_) => "is given twice",
                    None => return Ok(()),
                },
            };
            Err(Error::invalid(format!("`{key}` {mistake}")))
        })?;
        self.access.check_properties(&properties).map(|()| properties)
    }
}
