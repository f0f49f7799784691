use amoro_api::Result;
use datafusion::sql::sqlparser::tokenizer::Token;

use super::Name;
use super::cursor::Cursor;

pub(crate) struct Call {
    pub procedure: Name,
    /// Those without a name have `None`.
    pub arguments: Vec<(Option<String>, Argument)>,
}

pub(crate) enum Argument {
    Value(String),
    List(Vec<String>),
    Name(Name),
}

impl Cursor {
    pub fn call(&mut self) -> Result<Call> {
        let procedure = self.name()?;
        let arguments = self.list(|cursor| {
            let is_named = matches!(cursor.peek(1), Token::RArrow | Token::Assignment | Token::Eq);
            let name = is_named.then(|| cursor.identifier()).transpose()?;
            if is_named {
                cursor.skip(1);
            }
            Ok((name, cursor.argument()?))
        })?;
        Ok(Call { procedure, arguments })
    }

    fn argument(&mut self) -> Result<Argument> {
        match (self.word(0).as_deref(), self.peek(1)) {
            (Some("ARRAY"), Token::LParen) => {
                self.skip(1);
                return self.list(Self::value).map(Argument::List);
            }
            (Some("ARRAY"), Token::LBracket)
            | (
                Some("TIMESTAMP" | "TIMESTAMPTZ" | "DATE" | "INTERVAL"),
                Token::SingleQuotedString(_),
            ) => self.skip(1),
            (Some("TRUE" | "FALSE" | "NULL"), _) => {}
            _ if matches!(self.peek(0), Token::Word(_)) => return self.name().map(Argument::Name),
            _ => {}
        }
        if !self.eat_token(&Token::LBracket) {
            return self.value().map(Argument::Value);
        }
        let values = self.separated(Self::value)?;
        self.expect_token(&Token::RBracket).map(|()| Argument::List(values))
    }
}
