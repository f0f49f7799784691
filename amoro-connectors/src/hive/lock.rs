//! The metastore's locks on tables.

use std::time::{Duration, Instant};

use amoro_api::{Error, ErrorKind, Result};

use super::thrift::{Struct, Value};
use super::{Metastore, fields, user};

const LOCK_TIMEOUT: Duration = Duration::from_secs(180);

/// A lock's type, its level and its states, as the metastore numbers them.
const EXCLUSIVE: i32 = 3;
const TABLE: i32 = 2;
const ACQUIRED: i64 = 1;
const WAITING: i64 = 2;

/// An exclusive lock on a table, which the metastore drops after some minutes without a heartbeat.
#[derive(Debug)]
#[must_use]
pub struct Lock(i64);

impl Metastore {
    /// Waits up to three minutes for the lock that Iceberg's and Paimon's writers take.
    pub async fn lock(&mut self, database: &str, name: &str) -> Result<Lock> {
        let component = Struct::of(1, EXCLUSIVE).with(2, TABLE).with(3, database).with(4, name);
        let agent = format!("amoro-rs-{:032x}", fastrand::u128(..));
        let host = std::env::var("HOSTNAME").unwrap_or("unknown".into());
        let request = Struct::of(1, vec![component])
            .with(3, user().as_str())
            .with(4, host.as_str())
            .with(5, agent.as_str());
        let answer = match self.call("lock", Struct::of(1, request), &[]).await {
            Ok(answer) => fields(answer),
            Err(error) => {
                if let Err(error) = self.release_unanswered(database, name, &agent).await {
                    tracing::warn!(
                        "a lock on {database}.{name} may stay until it times out: {error}"
                    );
                }
                return Err(error);
            }
        };
        let lock = Lock(answer.get(1, Value::integer));
        let mut state = Ok(answer.get(2, Value::integer));
        let start = Instant::now();
        let mut wait = Duration::from_millis(20);
        while matches!(state, Ok(WAITING)) && start.elapsed() < LOCK_TIMEOUT {
            tokio::time::sleep(wait.mul_f64(0.5 + fastrand::f64())).await;
            // Those behind us wait for as long as we do not notice our turn.
            wait = (wait * 3 / 2).min(Duration::from_secs(1));
            state = self
                .about(&lock, "check_lock")
                .await
                .map(|answer| fields(answer).get(2, Value::integer));
        }
        if let Ok(ACQUIRED) = state {
            return Ok(lock);
        }
        self.unlock(lock).await;
        Err(state.err().unwrap_or_else(|| {
            Error::new(
                ErrorKind::Storage,
                format!("another writer holds the metastore's lock on {database}.{name}"),
            )
        }))
    }

    /// A request whose answer was lost may still have been granted.
    async fn release_unanswered(&self, database: &str, name: &str, agent: &str) -> Result<()> {
        let mut fresh = self.reconnect().await?;
        let request = Struct::of(1, Struct::of(1, database).with(2, name));
        let locks = fields(fresh.call("show_locks", request, &[]).await?);
        for lock in locks.get(1, Value::structs) {
            if lock.get(13, Value::text) == agent {
                fresh.unlock(Lock(lock.get(1, Value::integer))).await;
            }
        }
        Ok(())
    }

    /// Fails if the lock was lost.
    pub async fn heartbeat(&mut self, lock: &Lock) -> Result<()> {
        self.about(lock, "heartbeat").await.map(drop)
    }

    /// A lock that stays would hold other writers up, so a broken connection is replaced for this.
    pub async fn unlock(&mut self, lock: Lock) {
        if self.about(&lock, "unlock").await.is_err()
            && let Err(error) = async { self.reconnect().await?.about(&lock, "unlock").await }.await
        {
            tracing::warn!("the metastore's lock {} may stay until it times out: {error}", lock.0);
        }
    }

    async fn about(&mut self, lock: &Lock, method: &str) -> Result<Option<Value>> {
        self.call(method, Struct::of(1, Struct::of(1, lock.0)), &[]).await
    }
}
