//! Which process may use a database.

use std::fs::{File, TryLockError};
use std::path::Path;

use amoro_api::{CatalogConfig, Error, ErrorKind, Result};
use amoro_connectors::sql::Client;
use sqlx::{AnyConnection, Executor, Row};

use crate::config::Config;

/// "amoro" in ASCII.
const ADVISORY_LOCK: &str = "SELECT pg_try_advisory_lock(418464101999)";
/// So that the server frees the lock of a leader that hangs or is cut off. It needs PostgreSQL 14.
const SILENCE_LIMITS: [&str; 2] =
    ["SET idle_in_transaction_session_timeout = '20s'", "SET idle_session_timeout = '20s'"];

/// The right to use the database, which ends when this is dropped.
///
/// PostgreSQL's lock belongs to the one connection that all statements take. So a process that has
/// lost the lock can store nothing more, whether it knows or not.
pub(super) struct Lead {
    pub connection: AnyConnection,
    _folder_lock: Option<File>,
}

pub(super) fn client(config: &Config) -> Result<Client> {
    let file = || {
        let path = std::path::absolute(config.state.join("amoro.db"));
        let path = path.map_err(|e| Error::invalid("`state` is not a folder").with_source(e))?;
        Ok::<_, Error>(format!("jdbc:sqlite:{}", path.display()))
    };
    let uri = config.database.clone().map_or_else(file, Ok)?;
    let client = Client::new(&CatalogConfig::new("", "", "").with_option("uri", uri)).ok();
    let client = client.filter(|client| client.is_sqlite() == config.database.is_none());
    client.map(|client| client.serving("the service")).ok_or_else(|| {
        Error::invalid("`database` must look like postgresql://user@host/name; for SQLite, give the folder `state`")
    })
}

/// `None` while another process leads.
pub(super) async fn take(client: &Client, config: &Config) -> Result<Option<Lead>> {
    let folder_lock = client.is_sqlite().then(|| lock_folder(&config.state)).transpose()?;
    let mut connection = client.connect(true).await?;
    if client.is_sqlite() {
        client
            .run(connection.execute("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL"))
            .await?;
    } else {
        let answer = client.run(connection.fetch_one(ADVISORY_LOCK)).await?;
        if !answer.try_get(0).unwrap_or(false) {
            return Ok(None);
        }
        for limit in SILENCE_LIMITS {
            if let Err(error) = client.run(connection.execute(limit)).await {
                tracing::warn!("a standby will not take over from a leader that hangs: {error}");
            }
        }
    }
    Ok(Some(Lead { connection, _folder_lock: folder_lock }))
}

fn lock_folder(folder: &Path) -> Result<File> {
    let unusable = |cause: std::io::Error| {
        Error::new(ErrorKind::Storage, format!("cannot keep state in {}", folder.display()))
            .with_source(cause)
    };
    std::fs::create_dir_all(folder).map_err(unusable)?;
    let file = File::create(folder.join("lock")).map_err(unusable)?;
    match file.try_lock() {
        Ok(()) => Ok(file),
        Err(TryLockError::WouldBlock) => Err(Error::conflict(format!(
            "another service keeps its state in {}; stop it, or give both a PostgreSQL `database` for a standby",
            folder.display()
        ))),
        Err(TryLockError::Error(cause)) => Err(unusable(cause)),
    }
}
