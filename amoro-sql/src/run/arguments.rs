//! A procedure's arguments. Each is taken once, and one that is left over is a mistake.

use std::collections::BTreeMap;

use amoro_api::internal::did_you_mean;
use amoro_api::units::parse_size;
use amoro_api::{Error, Moment, Properties, Result};

use crate::syntax::{Argument, Name};

pub(super) struct Arguments {
    /// By their names as they were typed.
    given: BTreeMap<String, Argument>,
    asked: Vec<&'static str>,
}

impl Arguments {
    /// The first may go without its name, which is `table`.
    pub fn new(all: Vec<(Option<String>, Argument)>) -> Result<Self> {
        let mut given = BTreeMap::new();
        for (name, value) in all {
            let name =
                name.or_else(|| given.is_empty().then(|| "table".into())).ok_or_else(|| {
                    Error::invalid("name each argument after the table, like dry_run => true")
                })?;
            if given.insert(name.clone(), value).is_some() {
                return Err(Error::invalid(format!("`{name}` is given twice")));
            }
        }
        Ok(Self { given, asked: Vec::new() })
    }

    fn take(&mut self, name: &'static str) -> Option<Argument> {
        self.asked.push(name);
        let typed = self.given.keys().find(|typed| typed.eq_ignore_ascii_case(name))?.clone();
        self.given.remove(&typed)
    }

    pub fn table(&mut self) -> Result<Name> {
        match self.take("table") {
            Some(Argument::Name(name)) => Ok(name),
            Some(Argument::Value(text)) => Name::from_text(&text),
            _ => Err(Error::invalid("give one table first, like CALL optimize('db.orders')")),
        }
    }

    pub fn text(&mut self, name: &'static str) -> Result<Option<String>> {
        self.take(name).map(|value| single(name, value)).transpose()
    }

    pub fn parsed<T>(
        &mut self,
        name: &'static str,
        parse: impl FnOnce(&str) -> Result<T>,
    ) -> Result<Option<T>> {
        self.text(name)?.map(|text| parse(&text).map_err(|e| e.context(name))).transpose()
    }

    pub fn flag(&mut self, name: &'static str) -> Result<bool> {
        let parse = |text: &str| {
            let flag = text.to_lowercase().parse();
            flag.map_err(|_| Error::invalid(format!("`{text}` is neither true nor false")))
        };
        self.parsed(name, parse).map(Option::unwrap_or_default)
    }

    pub fn count(&mut self, name: &'static str) -> Result<Option<u64>> {
        self.parsed(name, |text| {
            text.parse().map_err(|_| Error::invalid(format!("`{text}` is not a count")))
        })
    }

    pub fn size(&mut self, name: &'static str) -> Result<Option<u64>> {
        self.parsed(name, parse_size)
    }

    pub fn moment(&mut self, name: &'static str) -> Result<Option<Moment>> {
        self.parsed(name, str::parse)
    }

    pub fn age_of_rows(&mut self, name: &'static str) -> Result<Option<Moment>> {
        self.parsed(name, Moment::parse_for_rows)
    }

    /// An array, or text with commas, of which those in brackets part nothing.
    pub fn list(&mut self, name: &'static str) -> Result<Option<Vec<String>>> {
        let items = match self.take(name) {
            None => return Ok(None),
            Some(Argument::List(items)) => items,
            Some(other) => {
                let mut depth = 0;
                let is_separator = |character| {
                    depth += i32::from(character == '(') - i32::from(character == ')');
                    character == ',' && depth == 0
                };
                single(name, other)?
                    .split(is_separator)
                    .map(|item| item.trim().to_owned())
                    .collect()
            }
        };
        // Taken for absent, it would widen what is deleted.
        if items.is_empty() || items.iter().any(String::is_empty) {
            return Err(Error::invalid(format!("`{name}` is empty, or has an empty item")));
        }
        Ok(Some(items))
    }

    /// Takes all that are left.
    pub fn rest(&mut self) -> Result<Properties> {
        let rest = std::mem::take(&mut self.given).into_iter();
        rest.map(|(name, value)| single(&name, value).map(|value| (name, value))).collect()
    }

    pub fn finish(&self) -> Result<()> {
        self.given.keys().next().map_or(Ok(()), |name| {
            let (known, hint) = (self.asked.join(", "), did_you_mean(name, &self.asked));
            Err(Error::invalid(format!("unknown argument `{name}` (it takes {known}){hint}")))
        })
    }
}

fn single(name: &str, value: Argument) -> Result<String> {
    match value {
        Argument::Value(text) => Ok(text),
        Argument::Name(words) => Ok(words.to_string()),
        Argument::List(_) => Err(Error::invalid(format!("`{name}` takes one value, not an array"))),
    }
}
