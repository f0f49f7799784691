//! The database of a catalog: SQLite or PostgreSQL.

mod uri;

use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use amoro_api::{CatalogConfig, Error, ErrorKind, Result};
use parking_lot::Mutex;
use sqlx::any::{AnyArguments, AnyRow};
use sqlx::query::Query;
use sqlx::{Any, AnyConnection, Connection};

use uri::Database;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const QUERY_TIMEOUT: Duration = Duration::from_secs(60);
/// Connections that have read are kept for the next read, since a service asks many times a second.
const MAX_IDLE: usize = 4;
const REUSE_FOR: Duration = Duration::from_secs(10);

/// A query with its arguments.
pub type Statement<'q> = Query<'q, Any, AnyArguments<'q>>;

/// Its errors never repeat the address, and are retryable if the statement may have run.
#[derive(Debug, Clone)]
pub struct Client {
    /// Whose database it is, for messages.
    owner: String,
    database: Database,
    /// Each with when it was made.
    idle: Arc<Mutex<Vec<(Instant, AnyConnection)>>>,
}

impl Client {
    /// For the catalog's `uri`.
    pub fn new(config: &CatalogConfig) -> Result<Self> {
        sqlx::any::install_default_drivers();
        let owner = format!("the catalog `{}`", config.name);
        Ok(Self {
            database: Database::parse(config.required("uri")?)?,
            owner,
            idle: Arc::default(),
        })
    }

    /// For a database that is not a catalog's. Errors name it as that of `owner`.
    #[must_use]
    pub fn serving(self, owner: impl Into<String>) -> Self {
        Self { owner: owner.into(), ..self }
    }

    /// Whether it speaks SQLite's dialect, and not PostgreSQL's.
    pub fn is_sqlite(&self) -> bool {
        matches!(self.database, Database::Sqlite(_))
    }

    /// Whether it is a SQLite file that has not been made.
    fn is_absent(&self) -> bool {
        matches!(&self.database, Database::Sqlite(path) if !path.exists())
    }

    /// A connection for each change: hours can lie between a plan and its commit.
    pub async fn connect(&self, create: bool) -> Result<AnyConnection> {
        if !create && self.is_absent() {
            return Err(Error::not_found(format!(
                "cannot use {:?} of {}: there is no such file",
                self.database, self.owner
            )));
        }
        if let Database::Sqlite(path) = &self.database
            && let Some(folder) = path.parent().filter(|it| *it != Path::new("") && !it.exists())
        {
            return Err(Error::not_found(format!(
                "cannot make {:?} of {}: make the folder {} first",
                self.database,
                self.owner,
                folder.display()
            )));
        }
        self.within(CONNECT_TIMEOUT, AnyConnection::connect(&self.database.url(create))).await
    }

    /// Runs a step on a connection, within the time that a query may take.
    pub async fn run<T>(&self, step: impl Future<Output = sqlx::Result<T>>) -> Result<T> {
        self.within(QUERY_TIMEOUT, step).await
    }

    async fn within<T>(
        &self,
        limit: Duration,
        step: impl Future<Output = sqlx::Result<T>>,
    ) -> Result<T> {
        match tokio::time::timeout(limit, step).await {
            Ok(result) => result.map_err(|error| self.explain(error)),
            Err(_) => {
                let why = format!("no answer in {} seconds", limit.as_secs());
                Err(self.failure().with_source(why).with_retryable(true))
            }
        }
    }

    fn failure(&self) -> Error {
        Error::new(ErrorKind::Storage, format!("cannot use {:?} of {}", self.database, self.owner))
    }

    fn explain(&self, error: sqlx::Error) -> Error {
        let failed = self.failure();
        let error = match error {
            sqlx::Error::Database(error) => error,
            sqlx::Error::Configuration(_) => return failed.with_source("its uri is malformed"),
            other => return failed.with_source(other).with_retryable(true),
        };
        // PostgreSQL's codes have five characters, and the first two are a class.
        let code = error.code().filter(|code| code.len() == 5);
        match code.as_deref().and_then(|code| code.get(..2)) {
            Some("28") => Error::new(
                ErrorKind::Denied,
                format!("{failed}: it refused the credentials; check the user and the password"),
            ),
            // The database answered, so the statement did not run, unless the server was going down.
            class => failed
                .with_source(error.message().to_owned())
                .with_retryable(matches!(class, Some("08" | "53" | "57" | "58" | "XX"))),
        }
    }

    /// The rows of a query.
    pub async fn fetch(&self, statement: Statement<'_>) -> Result<Vec<AnyRow>> {
        let (made, mut connection) = match self.take_idle().await {
            Some(idle) => idle,
            None => (Instant::now(), self.connect(false).await?),
        };
        let rows = self.run(statement.fetch_all(&mut connection)).await?;
        let mut idle = self.idle.lock();
        if idle.len() < MAX_IDLE {
            idle.push((made, connection));
        }
        Ok(rows)
    }

    /// One that is young, and still answers.
    async fn take_idle(&self) -> Option<(Instant, AnyConnection)> {
        let (made, mut connection) = self.idle.lock().pop()?;
        if made.elapsed() > REUSE_FOR || self.is_absent() {
            // It is done with, whatever becomes of the goodbye.
            let _ = self.within(CONNECT_TIMEOUT, connection.close()).await;
            return None;
        }
        self.within(CONNECT_TIMEOUT, connection.ping()).await.ok().map(|()| (made, connection))
    }

    /// Whether the database has this table. The catalogs of several formats may share one.
    pub async fn has_table(&self, table: &str) -> Result<bool> {
        let sql = match self.is_sqlite() {
            true => "SELECT 1 FROM sqlite_master WHERE name = $1",
            false => "SELECT 1 WHERE to_regclass($1) IS NOT NULL",
        };
        Ok(!self.fetch(sqlx::query(sql).bind(table.to_owned())).await?.is_empty())
    }

    /// As [`fetch`](Self::fetch), with no rows if `table` has not been made yet.
    pub async fn fetch_from(&self, table: &str, statement: Statement<'_>) -> Result<Vec<AnyRow>> {
        match self.fetch(statement).await {
            Err(error)
                if !error.is_retryable() && matches!(self.has_table(table).await, Ok(false)) =>
            {
                Ok(Vec::new())
            }
            rows => rows,
        }
    }

    /// All of the statements take effect, or none.
    pub async fn execute(&self, statements: Vec<Statement<'_>>) -> Result<()> {
        let mut connection = self.connect(false).await?;
        let all = async {
            let mut transaction = connection.begin().await?;
            for statement in statements {
                statement.execute(&mut *transaction).await?;
            }
            transaction.commit().await
        };
        self.run(all).await
    }
}
