//! The first words of a statement, and the short statements.

use amoro_api::{Context, Error, Result};
use datafusion::sql::sqlparser::tokenizer::Token;

use super::cursor::Cursor;
use super::{Change, Name, Query, Read, Statement, tokens};
use crate::Access;

pub(super) const DATABASE: &[&str] = &["DATABASE", "SCHEMA", "NAMESPACE"];

/// On the context's threads, whose stacks have room for the parser.
pub(crate) async fn parse(text: String, access: Access, context: &Context) -> Result<Statement> {
    let parse = context.compute(move || {
        let mut cursor = Cursor::new(tokens::of_statement(&text)?, access);
        let statement = cursor.statement()?;
        cursor.expect_end().map(|()| statement)
    });
    context.unless_cancelled(parse).await
}

impl Cursor {
    fn statement(&mut self) -> Result<Statement> {
        self.refuse_by_name()?;
        if self.starts_query(0) {
            return self.query().map(Read::Query).map(Statement::Read);
        }
        self.also_expect("SELECT");
        let verb = self.word(0).unwrap_or_default();
        let change = if self.eat("INSERT") {
            self.insert()?
        } else if self.eat("CREATE") {
            self.create()?
        } else if self.eat("ALTER") {
            self.alter()?
        } else if self.eat("DROP") {
            self.drop_statement()?
        } else if self.eat("CALL") {
            Change::Call(self.call()?)
        } else {
            return self.read().map(Statement::Read);
        };
        Ok(Statement::Change(verb, change))
    }

    fn read(&mut self) -> Result<Read> {
        if self.eat("SHOW") {
            self.show()
        } else if self.eat_any(&["DESCRIBE", "DESC"]) {
            self.meets("TABLE");
            self.name().map(Read::Describe)
        } else if self.eat("USE") {
            if self.word(1).is_some() {
                let _ = self.eat_any(DATABASE) || self.eat("CATALOG");
            }
            self.name().map(Read::Use)
        } else if self.eat("EXPLAIN") {
            let (analyze, verbose) = (self.eat("ANALYZE"), self.eat("VERBOSE"));
            self.refuse_by_name()?;
            match self.word(0) {
                _ if self.starts_query(0) => {
                    Ok(Read::Explain { query: self.query()?, analyze, verbose })
                }
                Some(verb)
                    if ["INSERT", "CREATE", "ALTER", "DROP", "CALL"].contains(&verb.as_str()) =>
                {
                    let way_out = "a dry run shows what a change would do";
                    Err(self.access.no_such_change(&format!("EXPLAIN {verb}"), way_out))
                }
                _ => Err(self.expected("a query")),
            }
        } else {
            Err(self.unexpected())
        }
    }

    fn refuse_by_name(&self) -> Result<()> {
        let (verb, access) = (self.word(0).unwrap_or_default(), self.access);
        Err(match verb.as_str() {
            "UPDATE" | "MERGE" | "UPSERT" | "REPLACE" => {
                access.no_such_change(&verb, "in a table with a key, INSERT replaces rows")
            }
            "DELETE" | "TRUNCATE" => access.no_such_change(
                &verb,
                "`amoro write --delete` removes keys, and CALL expire_data removes old rows",
            ),
            "OPTIMIZE" | "VACUUM" => access
                .no_such_change(&verb, "use CALL optimize, expire_snapshots or remove_orphans"),
            "BEGIN" | "START" | "COMMIT" | "ROLLBACK" => access
                .no_such_change(&verb, "each statement is a commit, which CALL rollback undoes"),
            "GRANT" | "REVOKE" => access.no_such_change(&verb, "rights are the catalog's business"),
            "COPY" | "LOAD" | "UNLOAD" => access
                .no_such_reach(&verb, "`amoro write` and `amoro scan --output` move Parquet files"),
            "ATTACH" | "INSTALL" => {
                access.no_such_reach(&verb, "name catalogs and plugins in amoro.toml")
            }
            "SET" | "RESET" => access
                .no_such_reach(&verb, "use ALTER TABLE … SET TBLPROPERTIES, or the option --set"),
            _ => return Ok(()),
        })
    }

    pub fn starts_query(&self, ahead: usize) -> bool {
        *self.peek(ahead) == Token::LParen
            || matches!(self.word(ahead).as_deref(), Some("SELECT" | "WITH" | "VALUES" | "FROM"))
    }

    pub fn query(&mut self) -> Result<Query> {
        Query::new(self.rest(), self.access)
    }

    fn insert(&mut self) -> Result<Change> {
        if self.meets("OVERWRITE") {
            let way_out = "in a table with a key, INSERT INTO replaces rows";
            return Err(self.access.no_such_change("INSERT OVERWRITE", way_out));
        }
        self.expect("INTO")?;
        self.meets("TABLE");
        let name = self.name()?;
        let is_column =
            !self.starts_query(1) || matches!(self.peek(2), Token::Comma | Token::RParen);
        let has_columns = *self.peek(0) == Token::LParen && is_column;
        let columns = if has_columns { self.list(Self::identifier)? } else { Vec::new() };
        if !self.starts_query(0) {
            return Err(self.expected("VALUES or a query"));
        }
        Ok(Change::Insert { name, columns, query: self.query()? })
    }

    fn drop_statement(&mut self) -> Result<Change> {
        if self.eat("TABLE") {
            let (if_exists, name) = (self.eat("IF EXISTS"), self.name()?);
            return Ok(Change::DropTable { name, if_exists, purge: self.eat("PURGE") });
        }
        if !self.eat_any(DATABASE) {
            return Err(self.other_object("DROP"));
        }
        let (if_exists, name) = (self.eat("IF EXISTS"), self.name()?);
        if self.meets("CASCADE") {
            return Err(self.access.no_such_change("CASCADE", "drop the tables one by one first"));
        }
        self.meets("RESTRICT");
        Ok(Change::DropDatabase { name, if_exists })
    }

    /// The error for what is neither a table nor a database.
    pub fn other_object(&mut self, verb: &str) -> Error {
        let object = self.word(0).unwrap_or_default();
        let (what, access) = (format!("{verb} {object}"), self.access);
        match object.as_str() {
            "EXTERNAL" | "UNBOUNDED" | "FUNCTION" | "CATALOG" => access.no_such_reach(
                &what,
                "name a catalog in amoro.toml, or a table by its path in quotes",
            ),
            "OR" => access.no_such_change(&format!("{what} REPLACE"), "drop the table first"),
            "VIEW" | "MATERIALIZED" | "TEMP" | "TEMPORARY" | "INDEX" | "UNIQUE" => {
                access.no_such_change(&what, "there are only databases and tables")
            }
            "BRANCH" | "TAG" => Error::invalid(format!("write ALTER TABLE table {what} name")),
            _ => self.unexpected(),
        }
    }

    fn show(&mut self) -> Result<Read> {
        Ok(if self.eat("CATALOGS") {
            Read::ShowCatalogs(self.pattern()?)
        } else if self.eat_any(&["DATABASES", "SCHEMAS", "NAMESPACES"]) {
            Read::ShowDatabases(self.scope()?, self.pattern()?)
        } else if self.eat("TABLES") {
            Read::ShowTables(self.scope()?, self.pattern()?)
        } else if self.eat("TBLPROPERTIES") {
            let name = self.name()?;
            let has_key = self.eat_token(&Token::LParen);
            let key = has_key.then(|| self.dotted()).transpose()?;
            has_key.then(|| self.expect_token(&Token::RParen)).transpose()?;
            Read::ShowProperties(name, key)
        } else if self.eat("CREATE TABLE") {
            Read::ShowCreateTable(self.name()?)
        } else if self.eat_any(&["COLUMNS FROM", "COLUMNS IN"]) {
            Read::Describe(self.name()?)
        } else {
            return Err(self.unexpected());
        })
    }

    fn scope(&mut self) -> Result<Option<Name>> {
        self.eat_any(&["IN", "FROM"]).then(|| self.name()).transpose()
    }

    fn pattern(&mut self) -> Result<Option<String>> {
        self.eat("LIKE").then(|| self.value()).transpose()
    }
}
