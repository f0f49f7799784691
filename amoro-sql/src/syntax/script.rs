//! Where the statements of a script end.

use amoro_api::Result;
use datafusion::sql::sqlparser::tokenizer::{Location, Token};

use super::tokens::{tokenize, without_mark};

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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fuzz_a_statement_of_a_script_is_a_script_of_itself() {
        let scripts = [
            "\u{feff}SELECT ';', \"a;é\", `b;`; -- no; end\r\n/* a; /* b; */ */ USE 数据;;\nSELECT 1.5e3",
            "SELECT E'\\';', $$;$$, $t$ ; $t$, x'1f', t$files |> WHERE a >= -1;\tSHOW TABLES;\r",
        ];
        amoro_fuzz::fuzz_text(&scripts, |script| {
            split_script(script).inspect(|statements| {
                for statement in statements.iter().filter(|it| !it.starts_with('\u{feff}')) {
                    assert_eq!(split_script(statement).unwrap(), [statement.as_str()]);
                }
            })
        });
    }
}
