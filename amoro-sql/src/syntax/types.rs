//! Column types, read and written.

use amoro_api::internal::did_you_mean;
use amoro_api::internal::spelling::as_uuid;
use amoro_api::{Error, Result};
use datafusion::arrow::datatypes::{DataType, Field, TimeUnit};
use datafusion::sql::sqlparser::tokenizer::Token;

use super::cursor::Cursor;
use super::tokens::MAX_NESTING;

const KNOWN: &str = "BOOLEAN, TINYINT, SMALLINT, INT, BIGINT, FLOAT, DOUBLE, DECIMAL, STRING, VARCHAR, \
    BINARY, FIXED, UUID, DATE, TIME, TIMESTAMP, TIMESTAMPTZ, ARRAY, MAP, STRUCT";

impl Cursor {
    /// A type and its `NOT NULL`, as the field `name`.
    pub fn typed(&mut self, name: &str) -> Result<Field> {
        TypeReader { cursor: self, is_half_closed: false }.field(name, 0)
    }
}

struct TypeReader<'a> {
    cursor: &'a mut Cursor,
    /// The next token is `>>`, of which one `>` was read.
    is_half_closed: bool,
}

impl TypeReader<'_> {
    fn field(&mut self, name: &str, depth: usize) -> Result<Field> {
        let mut field = self.nullable(name, depth)?;
        // `[]` puts all that came before it one level deeper.
        for depth in depth + levels_below(&field).. {
            if !self.cursor.eat_token(&Token::LBracket) {
                break;
            }
            check_depth(depth + 1)?;
            self.cursor.expect_token(&Token::RBracket)?;
            field = Field::new_list(name, field.with_name("element"), true);
        }
        if depth == 0 && self.is_half_closed {
            return Err(self.cursor.expected("`>`"));
        }
        let is_required = self.cursor.eat("NOT NULL");
        if !is_required {
            self.cursor.meets("NULL");
        }
        Ok(field.with_nullable(!is_required))
    }

    fn nullable(&mut self, name: &str, depth: usize) -> Result<Field> {
        check_depth(depth)?;
        let word = self.cursor.word(0).ok_or_else(|| self.cursor.expected("a type"))?;
        self.cursor.skip(1);
        let field = match word.as_str() {
            "ARRAY" | "LIST" => self.within(|reader| {
                Ok(Field::new_list(name, reader.field("element", depth + 1)?, true))
            })?,
            "MAP" => self.within(|reader| {
                let key = reader.field("key", depth + 1)?.with_nullable(false);
                reader.cursor.expect_token(&Token::Comma)?;
                let value = reader.field("value", depth + 1)?;
                Ok(Field::new_map(name, "key_value", key, value, false, true))
            })?,
            "STRUCT" | "ROW" => self.within(|reader| {
                let mut members = Vec::new();
                while members.is_empty() || reader.cursor.eat_token(&Token::Comma) {
                    let member = reader.cursor.identifier()?;
                    reader.cursor.eat_token(&Token::Colon);
                    members.push(reader.field(&member, depth + 1)?);
                }
                Ok(Field::new_struct(name, members, true))
            })?,
            "UUID" => as_uuid(Field::new(name, DataType::FixedSizeBinary(16), true)),
            _ => Field::new(name, self.plain(&word)?, true),
        };
        Ok(field)
    }

    /// In angle brackets or round ones.
    fn within(&mut self, inner: impl FnOnce(&mut Self) -> Result<Field>) -> Result<Field> {
        let is_round = self.cursor.eat_token(&Token::LParen);
        if !is_round {
            self.cursor.expect_token(&Token::Lt)?;
        }
        let field = inner(self)?;
        if !is_round && *self.cursor.peek(0) == Token::ShiftRight {
            self.cursor.skip(usize::from(self.is_half_closed));
            self.is_half_closed = !self.is_half_closed;
        } else {
            self.cursor.expect_token(if is_round { &Token::RParen } else { &Token::Gt })?;
        }
        Ok(field)
    }

    fn plain(&mut self, word: &str) -> Result<DataType> {
        use DataType::*;
        let cursor = &mut *self.cursor;
        if word == "DOUBLE" {
            cursor.meets("PRECISION");
        }
        let has_sizes = *cursor.peek(0) == Token::LParen;
        let sizes: Vec<i32> = if has_sizes { cursor.list(Cursor::number)? } else { Vec::new() };
        let mut zone = |is_zoned: bool| {
            let says_so = cursor.meets("WITH TIME ZONE") || cursor.meets("WITH LOCAL TIME ZONE");
            cursor.meets("WITHOUT TIME ZONE");
            (is_zoned || says_so).then(|| "UTC".into())
        };
        Ok(match (word, &sizes[..]) {
            ("BOOLEAN" | "BOOL", []) => Boolean,
            ("TINYINT", []) => Int8,
            ("SMALLINT", []) => Int16,
            ("INT" | "INTEGER", []) => Int32,
            ("BIGINT" | "LONG", []) => Int64,
            ("FLOAT" | "REAL", []) => Float32,
            ("DOUBLE", []) => Float64,
            ("DECIMAL" | "NUMERIC", [precision @ 1..=38]) => Decimal128(*precision as u8, 0),
            ("DECIMAL" | "NUMERIC", [precision @ 1..=38, scale]) if scale <= precision => {
                Decimal128(*precision as u8, *scale as i8)
            }
            ("DECIMAL" | "NUMERIC", _) => {
                return Err(Error::invalid(
                    "write DECIMAL(precision, scale), with a precision from 1 to 38 and a scale that is no greater",
                ));
            }
            ("STRING" | "TEXT" | "VARCHAR" | "CHAR", [] | [_]) => Utf8,
            ("BINARY" | "VARBINARY" | "BYTES" | "BYTEA", []) => Binary,
            ("FIXED" | "BINARY", [length @ 1..=65_536]) => FixedSizeBinary(*length),
            ("DATE", []) => Date32,
            ("TIME", [0..=3]) => Time32(TimeUnit::Millisecond),
            ("TIME", [] | [4..=6]) => Time64(TimeUnit::Microsecond),
            ("TIMESTAMP" | "TIMESTAMP_NTZ" | "TIMESTAMPTZ" | "TIMESTAMP_LTZ", [] | [0..=9]) => {
                let unit = match sizes[..] {
                    [0..=3] => TimeUnit::Millisecond,
                    [7..=9] => TimeUnit::Nanosecond,
                    _ => TimeUnit::Microsecond,
                };
                Timestamp(unit, zone(matches!(word, "TIMESTAMPTZ" | "TIMESTAMP_LTZ")))
            }
            ("UNKNOWN", []) => Null,
            _ if has_sizes && KNOWN.split(", ").any(|known| known == word) => {
                return Err(Error::invalid(format!("{word} does not take the size {sizes:?}")));
            }
            _ => {
                let hint = did_you_mean(word, KNOWN.split(", "));
                return Err(Error::invalid(format!(
                    "`{word}` is not a type (known: {KNOWN}){hint}"
                )));
            }
        })
    }
}

fn levels_below(field: &Field) -> usize {
    match field.data_type() {
        DataType::List(element) => 1 + levels_below(element),
        DataType::Map(entries, _) => levels_below(entries),
        DataType::Struct(members) => {
            1 + members.iter().map(|it| levels_below(it)).max().unwrap_or(0)
        }
        _ => 0,
    }
}

fn check_depth(depth: usize) -> Result<()> {
    match depth < MAX_NESTING {
        true => Ok(()),
        false => Err(Error::invalid(format!("a type is over the limit of {MAX_NESTING} levels"))),
    }
}

#[cfg(test)]
mod tests {
    use amoro_api::internal::spelling::type_name;

    use super::*;
    use crate::Access;
    use crate::syntax::tokens;

    fn parse(text: &str) -> Result<Field> {
        let mut cursor = Cursor::new(tokens::of_statement(text)?, Access::Local);
        let field = cursor.typed("column")?;
        cursor.expect_end().map(|()| field)
    }

    #[test]
    fn fuzz_a_type_is_written_as_it_is_read() {
        let types = [
            "STRUCT<a: DECIMAL(38, 2) NOT NULL, \"b c\" MAP<STRING, ARRAY<ARRAY<UUID>>>, d TIME(3)[]>",
            "ROW(a DOUBLE PRECISION NULL, `é` LIST(FIXED(16)), c VARCHAR(10), d UNKNOWN) NOT NULL",
            "MAP(DATE, TIMESTAMP(9) WITH TIME ZONE)[][]",
        ];
        amoro_fuzz::fuzz_text(&types, |text| {
            parse(text).inspect(|field| {
                assert_eq!(parse(&type_name(field)).unwrap().data_type(), field.data_type());
            })
        });
    }

    #[test]
    fn both_ways_to_write_an_array_count_towards_one_limit() {
        let nested = |arrays, brackets| {
            format!("{}INT{}{}", "ARRAY<".repeat(arrays), ">".repeat(arrays), "[]".repeat(brackets))
        };
        for (arrays, brackets) in [(31, 0), (16, 15), (0, 31)] {
            assert_eq!(type_name(&parse(&nested(arrays, brackets)).unwrap()), nested(31, 0));
            let deeper = nested(arrays, brackets + 1);
            let error = amoro_fuzz::refusal(deeper.as_bytes(), |_| parse(&deeper));
            assert!(error.to_string().contains("32 levels"), "{error}");
        }
    }
}
