use amoro_api::{Error, Properties, Result};
use datafusion::arrow::datatypes::Field;
use datafusion::sql::sqlparser::tokenizer::Token;

use super::cursor::Cursor;
use super::statement::DATABASE;
use super::{Change, CreateTable};

impl Cursor {
    pub fn create(&mut self) -> Result<Change> {
        if self.eat("TABLE") {
            self.create_table().map(Box::new).map(Change::CreateTable)
        } else if self.eat_any(DATABASE) {
            self.create_database()
        } else {
            Err(self.other_object("CREATE"))
        }
    }

    fn create_database(&mut self) -> Result<Change> {
        let if_not_exists = self.eat("IF NOT EXISTS");
        let name = self.name()?;
        let mut properties = Properties::new();
        loop {
            if self.eat("COMMENT") {
                properties.insert("comment".into(), self.value()?);
            } else if self.eat("LOCATION") {
                self.access.check_outside("LOCATION")?;
                properties.insert("location".into(), self.value()?);
            } else if self.eat_any(&["WITH DBPROPERTIES", "WITH PROPERTIES", "WITH"]) {
                properties.extend(self.properties()?);
            } else {
                return Ok(Change::CreateDatabase { name, if_not_exists, properties });
            }
        }
    }

    fn create_table(&mut self) -> Result<CreateTable> {
        let if_not_exists = self.eat("IF NOT EXISTS");
        let name = self.name()?;
        let mut table = CreateTable { name, if_not_exists, ..CreateTable::default() };
        if *self.peek(0) == Token::LParen {
            self.list(|cursor| cursor.table_element(&mut table))?;
        }
        loop {
            if table.format.is_none() && self.eat("USING") {
                table.format = Some(self.format_name()?);
            } else if self.eat("PRIMARY KEY") {
                let key = self.list(Self::dotted)?;
                self.set_key(&mut table, key)?;
            } else if table.partitioning.is_empty()
                && self.eat_any(&["PARTITIONED BY", "PARTITION BY"])
            {
                table.partitioning = self.list(Self::partition_term)?;
            } else if table.sort_order.is_empty() && self.eat("SORTED BY") {
                table.sort_order = self.list(Self::sort_term)?;
            } else if self.eat("COMMENT") {
                table.properties.insert("comment".into(), self.value()?);
            } else if self.eat_any(&["TBLPROPERTIES", "WITH"]) {
                table.properties.extend(self.properties()?);
            } else if self.meets("LOCATION") {
                let way_out = "a catalog places its tables; for one in no catalog, put its path in quotes as its name";
                return Err(self.access.no_such_reach("LOCATION", way_out));
            } else {
                break;
            }
        }
        table.query = self.eat("AS").then(|| self.query()).transpose()?;
        self.expect_end()?;
        match (table.columns.is_empty(), &table.query) {
            (true, None) => {
                Err(Error::invalid("give the table's columns in brackets, or AS SELECT …"))
            }
            _ => Ok(table),
        }
    }

    /// It may have hyphens, with or without quotes.
    fn format_name(&mut self) -> Result<String> {
        let mut name = self.identifier()?;
        while self.eat_token(&Token::Minus) {
            name = format!("{name}-{}", self.identifier()?);
        }
        Ok(name)
    }

    fn table_element(&mut self, table: &mut CreateTable) -> Result<()> {
        if self.meets("CONSTRAINT") {
            self.identifier()?;
        }
        if self.meets("PRIMARY KEY") {
            let key = self.list(Self::dotted)?;
            return self.set_key(table, key);
        }
        let is_rule =
            *self.peek(1) == Token::LParen && (self.meets("UNIQUE") || self.meets("CHECK"));
        if is_rule || self.meets("FOREIGN") {
            return Err(self
                .access
                .no_such_change("this constraint", "there are PRIMARY KEY and NOT NULL"));
        }
        let name = self.identifier()?;
        let mut column = self.column(&name)?;
        if self.eat("PRIMARY KEY") {
            self.set_key(table, vec![name])?;
            column.set_nullable(!self.meets("NOT NULL") && column.is_nullable());
        }
        table.columns.push(column);
        Ok(())
    }

    /// What follows a column's name.
    pub fn column(&mut self, name: &str) -> Result<Field> {
        let column = self.typed(name)?;
        match ["DEFAULT", "COMMENT", "UNIQUE", "CHECK", "REFERENCES"]
            .into_iter()
            .find(|word| self.meets(word))
        {
            Some(word) => {
                Err(self.access.no_such_change(&format!("a column's {word}"), "leave it out"))
            }
            None => Ok(column),
        }
    }

    fn set_key(&mut self, table: &mut CreateTable, key: Vec<String>) -> Result<()> {
        self.meets("NOT ENFORCED");
        if key.is_empty() || !std::mem::replace(&mut table.key, key).is_empty() {
            return Err(Error::invalid(
                "give one PRIMARY KEY, with all of its columns: PRIMARY KEY (a, b)",
            ));
        }
        Ok(())
    }
}
