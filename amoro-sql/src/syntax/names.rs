//! Names as they were typed, and how to type them.

use std::fmt;

use amoro_api::Result;
use datafusion::sql::sqlparser::tokenizer::Token;

use super::cursor::Cursor;
use super::tokens;
use crate::Access;

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Part {
    pub text: String,
    pub is_quoted: bool,
}

impl Part {
    /// Whether it can stand for `name`: in any case, unless it is quoted.
    pub fn matches(&self, name: &str) -> bool {
        self.text == name || (!self.is_quoted && self.text.to_lowercase() == name.to_lowercase())
    }
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(crate) struct Name(pub Vec<Part>);

impl Name {
    /// A name that is given as text, as to a procedure.
    pub fn from_text(text: &str) -> Result<Self> {
        let part = |is_quoted| move |text: &str| Part { text: text.into(), is_quoted };
        if text.contains('/') {
            return Ok(Self(vec![part(true)(text)]));
        }
        if !text.contains(['"', '`']) {
            return Ok(Self(text.trim().split('.').map(part(false)).collect()));
        }
        let mut cursor = Cursor::new(tokens::of_statement(text)?, Access::ReadOnly);
        cursor.name().and_then(|name| cursor.expect_end().map(|()| name))
    }

    /// The table's own name, and the branch that `$branch_NAME` at its end names.
    pub fn split_branch(&self) -> (Self, Option<&str>) {
        let Some((last, namespace)) = self.0.split_last() else { return (self.clone(), None) };
        let Some((table, branch)) = last.text.rsplit_once("$branch_") else {
            return (self.clone(), None);
        };
        // The quotes are there for the dollar sign, not for the case.
        let table = Part { text: table.into(), is_quoted: false };
        (Self([namespace, &[table]].concat()), Some(branch))
    }

    /// The path or URL that it is, if it is one.
    pub fn path(&self) -> Option<&str> {
        match &self.0[..] {
            [only] if only.text.contains('/') => Some(&only.text),
            _ => None,
        }
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.iter().map(|part| part.text.as_str()).collect::<Vec<_>>().join("."))
    }
}

/// A partition expression or a sort term, such as `bucket(16, id) DESC`. The format judges it.
pub(crate) struct Term {
    function: Option<String>,
    /// Columns and numbers.
    arguments: Vec<String>,
    direction: String,
}

impl Term {
    /// As formats take it, with each column as `spell` has it.
    pub fn text(&self, spell: impl Fn(&str) -> String) -> String {
        let arguments =
            self.arguments.iter().map(|name| spell(name)).collect::<Vec<_>>().join(", ");
        match &self.function {
            Some(function) => format!("{function}({arguments}){}", self.direction),
            None => arguments + &self.direction,
        }
    }
}

impl Cursor {
    pub fn partition_term(&mut self) -> Result<Term> {
        let first = self.dotted()?;
        let direction = String::new();
        if *self.peek(0) != Token::LParen {
            return Ok(Term { function: None, arguments: vec![first], direction });
        }
        let arguments = self.list(|cursor| match cursor.peek(0) {
            Token::Number(..) => cursor.value(),
            _ => cursor.dotted(),
        })?;
        Ok(Term { function: Some(first.to_lowercase()), arguments, direction })
    }

    pub fn sort_term(&mut self) -> Result<Term> {
        let mut term = self.partition_term()?;
        for choices in [["ASC", "DESC"], ["NULLS FIRST", "NULLS LAST"]] {
            let chosen = choices.into_iter().find(|choice| self.eat(choice));
            term.direction.extend(chosen.into_iter().flat_map(|choice| [" ", choice]));
        }
        Ok(term)
    }
}

pub(crate) fn quoted_text(text: &str) -> String {
    format!("'{}'", text.replace('\'', "''"))
}
