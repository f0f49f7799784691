//! Names are the same in any case. DataFusion compares them exactly, so each gets one spelling.

use std::collections::{HashMap, HashSet};

use datafusion::arrow::datatypes::{DataType, Field, Fields};
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan};

#[derive(Default)]
pub(super) struct Spelling {
    /// By the name in lower case.
    chosen: HashMap<String, String>,
    /// These stay as they are: the columns, and the members of structs.
    exact: HashSet<String>,
}

impl Spelling {
    /// Learns a table's columns, and returns them as the query will know them. Two that differ
    /// only in case both keep their names.
    pub fn columns(&mut self, columns: &Fields) -> Fields {
        let mut counts = HashMap::<_, usize>::new();
        columns
            .iter()
            .for_each(|column| *counts.entry(column.name().to_lowercase()).or_default() += 1);
        let respelled = columns.iter().map(|column| {
            let (own, lower) = (column.name(), column.name().to_lowercase());
            let has_twin = counts[&lower] > 1;
            let chosen = self.chosen.entry(lower).or_insert_with(|| own.clone());
            let name = if has_twin { own.clone() } else { chosen.clone() };
            self.exact.insert(name.clone());
            column.as_ref().clone().with_name(name)
        });
        respelled.collect()
    }

    pub fn learn_members(&mut self, field: &Field) {
        match field.data_type() {
            DataType::Struct(members) => {
                for member in members {
                    self.spell(member.name());
                    self.exact.insert(member.name().clone());
                    self.learn_members(member);
                }
            }
            DataType::List(element) | DataType::LargeList(element) => self.learn_members(element),
            DataType::Map(entries, _) => {
                if let DataType::Struct(pair) = entries.data_type() {
                    pair.iter().for_each(|half| self.learn_members(half));
                }
            }
            _ => {}
        }
    }

    pub fn spell(&mut self, name: &str) -> String {
        if self.exact.contains(name) {
            return name.to_owned();
        }
        self.chosen.entry(name.to_lowercase()).or_insert_with(|| name.to_owned()).clone()
    }

    pub fn respell(&mut self, tokens: &mut [TokenWithSpan]) {
        // In a subquery too, an alias has the say before a function or a keyword of the same name.
        for pair in tokens.windows(2) {
            if let (Token::Word(before), Token::Word(alias)) = (&pair[0].token, &pair[1].token)
                && before.keyword == Keyword::AS
            {
                self.spell(&alias.value);
            }
        }
        for token in tokens {
            if let Token::Word(word) = &mut token.token {
                word.value = self.spell(&word.value);
            }
        }
    }
}
