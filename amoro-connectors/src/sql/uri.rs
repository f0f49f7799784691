//! Database addresses as SQLAlchemy (and so PyIceberg) and JDBC spell them.

use std::path::{Path, PathBuf};

use amoro_api::{Error, Result};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};

#[derive(Clone, PartialEq, Eq)]
pub(super) enum Database {
    Sqlite(PathBuf),
    /// A URL that can hold a password.
    Postgres(String),
}

impl Database {
    pub fn parse(uri: &str) -> Result<Self> {
        // The error never repeats the address, which can hold a password.
        let unsupported = || {
            Error::invalid(
                "`uri` must look like sqlite:////path/catalog.db or postgresql://user@host/database",
            )
        };
        let jdbc = uri.strip_prefix("jdbc:");
        let (scheme, rest) = jdbc.unwrap_or(uri).split_once(':').ok_or_else(unsupported)?;
        match scheme.split('+').next().unwrap_or_default().to_lowercase().as_str() {
            "sqlite" if cfg!(feature = "sqlite") => {
                let rest = rest.split('?').next().unwrap_or_default();
                let path = if jdbc.is_some() {
                    Some(rest.trim_start_matches("file:"))
                } else {
                    rest.strip_prefix("///")
                };
                let path = path.filter(|path| !path.is_empty() && *path != ":memory:");
                Ok(Self::Sqlite(as_meant(Path::new(path.ok_or_else(unsupported)?))))
            }
            "postgresql" | "postgres" if cfg!(feature = "postgres") => {
                Ok(Self::Postgres(format!("postgres:{rest}")))
            }
            _ => Err(unsupported()),
        }
    }

    /// A SQLite file is made only with `create`, so that a mistyped path leaves nothing behind.
    pub fn url(&self, create: bool) -> String {
        match self {
            Self::Sqlite(path) => {
                let path = path.to_string_lossy();
                format!(
                    "sqlite:{}?mode={}",
                    utf8_percent_encode(&path, NON_ALPHANUMERIC),
                    if create { "rwc" } else { "rw" }
                )
            }
            Self::Postgres(url) => url.clone(),
        }
    }
}

/// Three slashes make a relative path, but are often meant as an absolute one.
fn as_meant(path: &Path) -> PathBuf {
    let has_folder = |path: &Path| {
        path.parent().is_none_or(|folder| folder.as_os_str().is_empty() || folder.is_dir())
    };
    let from_root = Path::new("/").join(path);
    if !has_folder(path) && has_folder(&from_root) { from_root } else { path.into() }
}

impl std::fmt::Debug for Database {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Sqlite(path) => write!(f, "the SQLite database {}", path.display()),
            Self::Postgres(_) => f.write_str("the PostgreSQL database"),
        }
    }
}

#[cfg(all(test, feature = "sqlite", feature = "postgres"))]
mod tests {
    use super::*;

    #[test]
    fn fuzz_uris() {
        let samples = [
            "sqlite+pysqlite:////lake/é b.db?timeout=5",
            "jdbc:sqlite:file:c.db",
            "jdbc:postgresql://me:pw@[::1]:5432/x?sslmode=require",
        ];
        amoro_fuzz::fuzz_text(&samples, |uri| {
            Database::parse(uri).inspect(|database| {
                // No path can add an option, such as one that creates the file.
                let url = database.url(false);
                assert!(
                    url.starts_with("postgres:") || url.split_once('?').unwrap().1 == "mode=rw"
                );
            })
        });
    }

    #[test]
    fn both_spellings_are_understood() {
        let sqlite = |path: &str| Database::Sqlite(path.into());
        assert_eq!(Database::parse("sqlite:////lake/c.db").unwrap(), sqlite("/lake/c.db"));
        assert_eq!(Database::parse("sqlite:///c.db").unwrap(), sqlite("c.db"));
        assert_eq!(Database::parse("jdbc:sqlite:/lake/c.db").unwrap(), sqlite("/lake/c.db"));
        assert_eq!(
            Database::parse("postgresql+psycopg2://me:pw@db/x").unwrap().url(false),
            "postgres://me:pw@db/x"
        );
        assert!(
            !Database::parse("mysql://me:hunter2@db/x")
                .unwrap_err()
                .to_string()
                .contains("hunter2")
        );
    }
}
