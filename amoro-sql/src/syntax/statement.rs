//! The first words of a statement, and the short statements.

use amoro_api::{Context, Error, Result};
use datafusion::sql::sqlparser::tokenizer::Token;

use super::cursor::Cursor;
use super::{Change, Name, Query, Read, Statement, tokens};
use crate::Access;

pub(super) const DATABASE: &[&str] = &["DATABASE", "SCHEMA", "NAMESPACE"];

/// On the context's threads, whose stacks have room for the parser.
pub(crate) async fn parse(text: String, access: Access, context: &Context) -> Result<Statement> {
    context.unless_cancelled(context.compute(move || from_text(&text, access))).await
}

fn from_text(text: &str, access: Access) -> Result<Statement> {
    let mut cursor = Cursor::new(tokens::of_statement(text)?, access);
    let statement = cursor.statement()?;
    cursor.expect_end().map(|()| statement)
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
            let if_exists = self.eat("IF EXISTS");
            let name = self.name()?;
            return Ok(Change::DropTable { name, if_exists, purge: self.eat("PURGE") });
        }
        if !self.eat_any(DATABASE) {
            return Err(self.other_object("DROP"));
        }
        let if_exists = self.eat("IF EXISTS");
        let name = self.name()?;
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

#[cfg(test)]
mod tests {
    use amoro_fuzz::{fuzz_text, refusal};

    use super::*;

    /// With a stack as large as those of a context's threads.
    fn on_a_worker(test: impl FnOnce() + Send + 'static) {
        std::thread::Builder::new().stack_size(8 << 20).spawn(test).unwrap().join().unwrap();
    }

    #[test]
    fn fuzz_definitions() {
        let statements = [
            "CREATE TABLE IF NOT EXISTS c.db.\"t 1\" (id BIGINT NOT NULL, m MAP<STRING, ARRAY<INT>>, \
             CONSTRAINT k PRIMARY KEY (id) NOT ENFORCED) USING mixed-iceberg PARTITIONED BY (bucket(4, id)) \
             SORTED BY (id DESC NULLS LAST) COMMENT 'é' TBLPROPERTIES ('a.b' = -1, c true);",
            "CREATE SCHEMA db COMMENT 'c' LOCATION '/lake' WITH DBPROPERTIES (a = b)",
            "ALTER TABLE t ADD COLUMNS (s.a DECIMAL(9, 2)), DROP COLUMN b, RENAME COLUMN c TO d, \
             ALTER e TYPE BIGINT, UNSET TBLPROPERTIES IF EXISTS ('k'), DROP TAG IF EXISTS v",
            "ALTER TABLE t CREATE BRANCH b AS OF TIMESTAMP '2024-05-01 12:00' RETAIN 7 DAYS \
             WITH SNAPSHOT RETENTION 2 SNAPSHOTS 36 HOURS",
            "CALL c.system.optimize(db.t, sort => ARRAY['a', 'b'], older_than := DATE '2024-05-01')",
            "DROP TABLE IF EXISTS `db`.t PURGE",
            "SHOW TABLES IN c.db LIKE 'a%'",
            "SHOW TBLPROPERTIES t ('k')",
        ];
        fuzz_text(&statements, |text| from_text(text, Access::Local));
    }

    #[test]
    fn fuzz_queries() {
        let queries = [
            "WITH RECURSIVE w AS (FROM range(3)) SELECT t.*, CAST(a AS STRUCT<b INT, c ARRAY<INT>>) x \
             FROM db.t FOR VERSION AS OF -7 t JOIN w USING (a) UNION ALL (SELECT 1, [2]) ORDER BY 1",
            "EXPLAIN ANALYZE SELECT CASE WHEN NOT (a IN (1, 2)) THEN floor(-b) END, sum(c) OVER () \
             FROM 't$files' TIMESTAMP AS OF now() - INTERVAL '1' DAY |> WHERE {'k': 1}.k > 0",
            "INSERT INTO t (a, b) VALUES (1e3, 'x'), (NULL, position('a' IN trim(b)))",
        ];
        on_a_worker(move || fuzz_text(&queries, |text| from_text(text, Access::Catalogs)));
    }

    #[test]
    fn what_would_exhaust_the_time_or_the_stack_is_refused() {
        let cast = |to: String| format!("CAST(1 AS {to}INT)");
        for (expression, limit) in [
            ("CAST(".repeat(32), "attempts"),
            ("NOT (".repeat(32), "attempts"),
            ("CASE - ".repeat(60), "attempts"),
            ("INTERVAL ".repeat(3_000), "types 32 deep"),
            (cast("ARRAY<".repeat(1_900)), "types 32 deep"),
            (cast("STRUCT<a INT, b ".repeat(20_000)), "types 32 deep"),
        ] {
            on_a_worker(move || {
                let query = format!("SELECT {expression}");
                let error = refusal(query.as_bytes(), |_| from_text(&query, Access::ReadOnly));
                assert!(error.to_string().contains(limit), "{}: {error}", &query[..40]);
            });
        }
    }

    #[test]
    fn sound_statements_that_are_deep_or_long_are_read() {
        for query in [
            format!("SELECT {}1{}", "CAST(".repeat(32), " AS INT)".repeat(32)),
            format!("SELECT {}1{}", "floor(coalesce(".repeat(16), ", 0))".repeat(16)),
            format!("SELECT CAST(a AS {}INT{})", "ARRAY<".repeat(32), ">".repeat(32)),
            format!("SELECT 1{}", ", CAST(a AS ARRAY<ARRAY<INT>>)".repeat(40)),
            format!("SELECT 1 IN (0{})", ", 1".repeat(30_000)),
        ] {
            on_a_worker(move || drop(from_text(&query, Access::ReadOnly).unwrap()));
        }
    }
}
