//! The database's versions. A released step never changes: add another.

use amoro_api::{Error, Result};

use super::{Batch, Store};

const STEPS: &[&[&str]] = &[&[
    "CREATE TABLE amoro_documents (kind TEXT NOT NULL, name TEXT NOT NULL, body TEXT NOT NULL,
        PRIMARY KEY (kind, name))",
    "CREATE TABLE amoro_jobs (id BIGINT PRIMARY KEY, kind TEXT NOT NULL, state TEXT NOT NULL,
        target TEXT NOT NULL, changed_ms BIGINT NOT NULL, body TEXT NOT NULL)",
    "CREATE INDEX amoro_jobs_by_state ON amoro_jobs (state, id)",
    "CREATE INDEX amoro_jobs_by_target ON amoro_jobs (target, id)",
    "CREATE TABLE amoro_job_logs (job BIGINT NOT NULL, line BIGINT NOT NULL, body TEXT NOT NULL,
        PRIMARY KEY (job, line))",
    "CREATE TABLE amoro_loaded_files (job BIGINT NOT NULL, body TEXT NOT NULL)",
    "CREATE INDEX amoro_loaded_files_by_job ON amoro_loaded_files (job)",
    "CREATE TABLE amoro_events (id BIGINT PRIMARY KEY, target TEXT NOT NULL,
        timestamp_ms BIGINT NOT NULL, body TEXT NOT NULL)",
    "CREATE INDEX amoro_events_by_target ON amoro_events (target, id)",
]];

/// Takes the steps that the database lacks, each wholly or not at all.
pub(super) async fn migrate(store: &Store) -> Result<()> {
    let table = "CREATE TABLE IF NOT EXISTS amoro_migrations (version BIGINT PRIMARY KEY)";
    store.commit(Batch::new().with(table, [])).await?;
    let version =
        store.number("SELECT COALESCE(MAX(version), 0) FROM amoro_migrations", []).await?;
    if version > STEPS.len() as u64 {
        return Err(Error::unsupported(format!(
            "the service's database has version {version}, from a later release; upgrade amoro"
        )));
    }
    for (step, version) in STEPS.iter().zip(1u64..).skip(version as usize) {
        let batch = step.iter().fold(Batch::new(), |batch, statement| batch.with(statement, []));
        store
            .commit(batch.with("INSERT INTO amoro_migrations VALUES ($1)", [version.into()]))
            .await?;
    }
    Ok(())
}
