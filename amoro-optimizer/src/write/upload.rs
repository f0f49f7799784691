use std::sync::Arc;

use amoro_api::{Error, Location, Result, Storage};
use bytes::Bytes;
use object_store::{MultipartUpload, ObjectStoreExt, PutPayload};
use tokio::task::JoinSet;

use crate::job::Job;

/// S3's least. All parts but the last have exactly this size, which some stores require.
const PART_BYTES: usize = 5 << 20;

/// Sends a file to storage as it grows, without copying its bytes. A small file is one request.
pub(super) struct Upload {
    job: Arc<Job>,
    pub location: Location,
    pub position: u64,
    part: Vec<Bytes>,
    part_bytes: usize,
    multipart: Option<Box<dyn MultipartUpload>>,
    in_flight: JoinSet<object_store::Result<()>>,
}

impl Upload {
    pub fn new(job: &Arc<Job>, location: Location) -> Self {
        job.will_create(&location);
        Self {
            job: job.clone(),
            location,
            position: 0,
            part: Vec::new(),
            part_bytes: 0,
            multipart: None,
            in_flight: JoinSet::new(),
        }
    }

    pub async fn push(&mut self, mut bytes: Bytes) -> Result<()> {
        self.position += bytes.len() as u64;
        while !bytes.is_empty() {
            let taken = bytes.split_to(bytes.len().min(PART_BYTES - self.part_bytes));
            self.part_bytes += taken.len();
            self.part.push(taken);
            if self.part_bytes == PART_BYTES {
                self.send_part().await?;
            }
        }
        Ok(())
    }

    async fn send_part(&mut self) -> Result<()> {
        self.job.context.check_cancelled()?;
        self.wait_until((self.job.budget.upload as usize / PART_BYTES).saturating_sub(2)).await?;
        let payload = self.take_part();
        let multipart = match &mut self.multipart {
            Some(multipart) => multipart,
            none => {
                let (store, path) = self.job.context.storage().resolve(&self.location)?;
                none.insert(
                    store
                        .put_multipart(&path)
                        .await
                        .map_err(|e| Storage::error("write", &self.location, e))?,
                )
            }
        };
        self.in_flight.spawn(multipart.put_part(payload));
        Ok(())
    }

    fn take_part(&mut self) -> PutPayload {
        self.part_bytes = 0;
        self.part.drain(..).collect()
    }

    async fn wait_until(&mut self, in_flight: usize) -> Result<()> {
        while self.in_flight.len() > in_flight
            && let Some(sent) = self.in_flight.join_next().await
        {
            let sent = sent.map_err(|e| Error::internal("an upload stopped").with_source(e))?;
            sent.map_err(|e| Storage::error("write", &self.location, e))?;
        }
        Ok(())
    }

    pub async fn finish(&mut self) -> Result<()> {
        if self.multipart.is_none() {
            let payload = self.take_part();
            return self.job.context.storage().write(&self.location, payload).await;
        }
        if self.part_bytes > 0 {
            self.send_part().await?;
        }
        self.wait_until(0).await?;
        if let Some(multipart) = &mut self.multipart {
            multipart.complete().await.map_err(|e| Storage::error("write", &self.location, e))?;
        }
        self.multipart = None;
        Ok(())
    }

    /// Gives the parts back to the store, which would otherwise keep and bill them.
    pub async fn abort(&mut self) {
        while self.in_flight.join_next().await.is_some() {}
        if let Some(mut multipart) = self.multipart.take()
            && let Err(error) = multipart.abort().await
        {
            tracing::warn!("parts of {} stay behind: {error}", self.location);
        }
    }
}
