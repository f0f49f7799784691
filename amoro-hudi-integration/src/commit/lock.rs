//! The two of Hudi's locks that live in the table's own storage.

use std::time::{Duration, Instant};

use amoro_api::internal::unless_missing;
use amoro_api::object_store::{ObjectStoreExt, PutMode, UpdateVersion};
use amoro_api::{Context, Error, ErrorKind, Location, Result, Settings, Storage};
use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::config::Config;
use crate::now_ms;
use crate::presence::{self, Presence};
use crate::settings::{LOCK, LOCK_EXPIRY, LOCK_FOLDER, LOCK_WAIT};

/// How long a lock of ours outlives a process that dies with it.
const LEASE_MS: i64 = 120_000;
/// Java allows for this much drift of clocks.
const DRIFT_MS: i64 = 500;
const MAX_FAILURES: u32 = 3;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Provider {
    None,
    FileSystem,
    Storage,
}

impl Provider {
    /// Also whether it was named, which is the user's word that the table's writers take it too.
    pub fn of(config: &Config, settings: &Settings) -> Result<(Self, bool)> {
        let is_file_system = ["file:", "hdfs:", "viewfs:"]
            .iter()
            .any(|scheme| config.root.root().starts_with(scheme));
        let usual = if is_file_system { Self::FileSystem } else { Self::Storage };
        settings.get(&LOCK).parse(|text| {
            match text.trim().rsplit('.').next().unwrap_or_default().to_lowercase().as_str() {
                "filesystem" | "file-system" | "filesystembasedlockprovider" if is_file_system => {
                    Ok((Self::FileSystem, true))
                }
                "filesystem" | "file-system" | "filesystembasedlockprovider" => {
                    Err(Error::invalid(
                        "Hudi's file-system lock does not hold on an object store; use storage",
                    ))
                }
                "storage" | "storagebasedlockprovider" if !is_file_system => {
                    Ok((Self::Storage, true))
                }
                "storage" | "storagebasedlockprovider" => {
                    Err(Error::invalid("Hudi's storage lock needs an object store; use filesystem"))
                }
                "none" => Ok((Self::None, false)),
                // The others cannot be joined through storage.
                other if other == "auto" || other.ends_with("lockprovider") => Ok((usual, false)),
                _ => Err(Error::invalid(format!(
                    "`{text}` is not one of auto, filesystem, storage, none"
                ))),
            }
        })
    }
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Lease {
    expired: bool,
    valid_until: i64,
    owner: String,
}

struct Found {
    content: Bytes,
    modified_ms: i64,
    version: UpdateVersion,
}

pub(crate) struct Lock {
    provider: Provider,
    location: Location,
    owner: Presence,
    /// After which another writer's file-system lock is stale; 0 is never.
    expiry_ms: i64,
    renewed: Instant,
    storage: Storage,
}

impl Lock {
    pub async fn take(config: &Config, settings: &Settings, context: &Context) -> Result<Self> {
        let (provider, _) = Provider::of(config, settings)?;
        let location = match (provider, settings.get(&LOCK_FOLDER).value.trim()) {
            (Provider::Storage, _) => config.meta(".locks/table_lock.json"),
            (_, "") => config.meta("lock"),
            (_, folder) => Location::parse(folder)?.join("lock"),
        };
        let owner = Presence::new();
        let expiry_ms = (settings.count(&LOCK_EXPIRY)? as i64).saturating_mul(60_000);
        let patience = Duration::from_millis(settings.count(&LOCK_WAIT)?);
        let start = Instant::now();

        let mut lock = Self {
            provider,
            location,
            owner,
            expiry_ms,
            renewed: start,
            storage: context.storage().clone(),
        };
        let (mut failures, mut pause_ms) = (0, 4);
        loop {
            context.check_cancelled()?;
            lock.renewed = Instant::now();
            match lock.try_take().await {
                Ok(true) => return Ok(lock),
                Err(error) if error.is_retryable() && failures < MAX_FAILURES => failures += 1,
                Err(error) if error.kind() != ErrorKind::AlreadyExists => return Err(error),
                _ => {}
            }
            if start.elapsed() > patience {
                return Err(Error::conflict(format!(
                    "another writer has held {} for all of {}; run again, or delete it if that writer is dead",
                    lock.location,
                    LOCK_WAIT.key()
                )));
            }
            tokio::time::sleep(Duration::from_millis(fastrand::u64(pause_ms / 2..pause_ms))).await;
            pause_ms = (pause_ms * 2).min(250);
        }
    }

    async fn read(&self) -> Result<Option<Found>> {
        let (store, path) = self.storage.resolve(&self.location)?;
        let read = async {
            let file = store.get(&path).await?;
            let modified_ms = file.meta.last_modified.timestamp_millis();
            let version = UpdateVersion {
                e_tag: file.meta.e_tag.clone(),
                version: file.meta.version.clone(),
            };
            Ok(Found { content: file.bytes().await?, modified_ms, version })
        };
        unless_missing(read.await.map_err(|e| Storage::error("read", &self.location, e)))
    }

    async fn write(&self, over: Option<Found>, expired: bool) -> Result<()> {
        let (content, mode) = match (self.provider, over) {
            (Provider::Storage, over) => {
                let lease = Lease {
                    expired,
                    valid_until: now_ms() + LEASE_MS,
                    owner: self.owner.mark.clone(),
                };
                (
                    serde_json::json!(lease).to_string(),
                    over.map_or(PutMode::Create, |found| PutMode::Update(found.version)),
                )
            }
            (_, over) => {
                (self.owner.mark.clone(), over.map_or(PutMode::Create, |_| PutMode::Overwrite))
            }
        };
        let (store, path) = self.storage.resolve(&self.location)?;
        store
            .put_opts(&path, content.into(), mode.into())
            .await
            .map(drop)
            .map_err(|e| Storage::error("write", &self.location, e))
    }

    /// Its owner, unless it is free.
    fn holder(&self, found: &Found) -> Result<Option<String>> {
        let (owner, is_over) = if self.provider == Provider::Storage {
            let lease: Lease = serde_json::from_slice(&found.content).map_err(|e| {
                Error::corrupt(format!(
                    "the lock {} is damaged; delete it while no writer runs",
                    self.location
                ))
                .with_source(e)
            })?;
            (lease.owner, lease.expired || lease.valid_until.saturating_add(DRIFT_MS) < now_ms())
        } else {
            let owner = String::from_utf8_lossy(&found.content).into_owned();
            let life = if presence::is_mark(&owner) { LEASE_MS } else { self.expiry_ms };
            (owner, life > 0 && now_ms() - found.modified_ms > life)
        };
        Ok((!is_over && !presence::has_ended(&owner, &self.location)).then_some(owner))
    }

    async fn try_take(&self) -> Result<bool> {
        if self.provider == Provider::None {
            return Ok(true);
        }
        let mut found = self.read().await?;
        if let Some(holder) = found.as_ref().map(|found| self.holder(found)).transpose()?.flatten()
        {
            // It is ours if the answer to an earlier try was lost.
            return Ok(holder == self.owner.mark);
        }
        if let Some(stale) = found.take_if(|_| self.provider == Provider::FileSystem) {
            // Its holder may have released it since, and another have taken it.
            if self.read().await?.is_none_or(|now| {
                (now.content, now.modified_ms) != (stale.content, stale.modified_ms)
            }) {
                return Ok(false);
            }
            self.storage.delete(&self.location).await?;
        }
        self.write(found, false).await.map(|()| true)
    }

    async fn read_own(&self) -> Result<Found> {
        let is_ours =
            |found: &Found| String::from_utf8_lossy(&found.content).contains(&self.owner.mark);
        let found = self.read().await?.filter(is_ours);
        found.ok_or_else(|| {
            Error::conflict(format!(
                "another writer has taken {} from us; run again",
                self.location
            ))
        })
    }

    /// Call it before each step that only the holder may take.
    pub async fn confirm(&mut self) -> Result<()> {
        // Java deletes a file-system lock without asking whose it is.
        let is_due = self.renewed.elapsed().as_millis() as i64 > LEASE_MS / 8;
        if self.provider == Provider::None || (self.provider == Provider::Storage && !is_due) {
            return Ok(());
        }
        let found = self.read_own().await?;
        if is_due {
            self.renewed = Instant::now();
            self.write(Some(found), false).await.map_err(|e| e.with_retryable(false))?;
        }
        Ok(())
    }

    pub async fn release(self) {
        let release = async {
            match self.provider {
                Provider::None => Ok(()),
                Provider::FileSystem => {
                    self.read_own().await?;
                    self.storage.delete(&self.location).await
                }
                Provider::Storage => self.write(Some(self.read_own().await?), true).await,
            }
        };
        if let Err(error) = release.await {
            tracing::warn!("the lock stays until it expires: {error}");
        }
    }
}
