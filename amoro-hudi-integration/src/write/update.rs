//! Writes the changes to one file group.

use std::time::Instant;

use amoro_api::{Result, Work};
use amoro_optimizer::avro::encode_rows;
use amoro_optimizer::overlay::{self, Destination, Overlay, Routed};
use arrow_array::cast::AsArray;
use futures::{StreamExt, TryStreamExt, stream};

use super::records::{removals, stamp};
use crate::base_file::{self, Target, stat_of};
use crate::commit::files::mark;
use crate::log;
use crate::reader::Reader;
use crate::schema::{KEY, with_meta_columns};
use crate::timeline::records::WriteStat;
use crate::view::{Group, GroupId};

/// A log file is held in memory, so another starts at about this size.
const LOG_BYTES: usize = 32 << 20;

pub(super) struct Update {
    pub id: GroupId,
    pub group: Group,
    /// Upserts and removals.
    pub parts: Vec<Routed>,
}

/// A log file that is being put together.
#[derive(Default)]
struct Log {
    bytes: Vec<u8>,
    upserts: usize,
    deletes: usize,
}

impl Update {
    /// `task` tells its records' numbers from those of the write's other groups.
    pub async fn write(
        self,
        reader: &Reader,
        time: &str,
        task: usize,
    ) -> Result<(Vec<WriteStat>, Work)> {
        match reader.state.config.is_merge_on_read {
            true => self.append(reader, time, task).await,
            false => self.rewrite(reader, time, task).await,
        }
    }

    async fn rewrite(
        self,
        reader: &Reader,
        time: &str,
        task: usize,
    ) -> Result<(Vec<WriteStat>, Work)> {
        let slice = self.group.current();
        let ranking = reader.ranking()?;
        let start = Instant::now();
        let opened = reader.open(&slice).await?;
        let change_bytes = self.parts.iter().map(|part| part.bytes).sum();
        let changes = |part: Routed| match part.destination {
            Destination::Removal(_) => part.rows.map_ok(|batch| removals(&batch)).boxed(),
            _ => {
                let ranking = ranking.clone();
                stamp(part.rows, time, task, None, &reader.context)
                    .map(move |batch| ranking.upserts(batch?))
                    .boxed()
            }
        };
        let changes =
            stream::iter(Vec::from_iter(self.parts.into_iter().map(changes))).flatten().boxed();
        let output = base_file::output(reader, time, Target::Version(self.id), opened.codec, None)?;
        let overlay = Overlay::new(reader.schema.file.clone(), ranking);
        let input = overlay::Slice { base: opened.base, changes, change_bytes };
        let (written, tally) =
            overlay.rewrite(vec![input], &output, None, false, &reader.context).await?;
        let mut stats = Vec::from_iter(
            written.files.iter().map(|file| stat_of(file, &reader.state.config.root)),
        );
        stats
            .iter_mut()
            .for_each(|stat| stat.follow(&slice, &tally, start.elapsed().as_millis() as i64));
        Ok((stats, written.work))
    }

    async fn append(
        mut self,
        reader: &Reader,
        time: &str,
        task: usize,
    ) -> Result<(Vec<WriteStat>, Work)> {
        let schema = std::sync::Arc::new(with_meta_columns(&reader.schema.avro));
        let context = &reader.context;
        let mut stats = Vec::new();
        let mut file = Log::default();
        for part in std::mem::take(&mut self.parts) {
            let is_removal = matches!(part.destination, Destination::Removal(_));
            let mut rows = if is_removal {
                part.rows
            } else {
                stamp(part.rows, time, task, Some(&self.id.1), context)
            };
            while let Some(batch) = rows.try_next().await? {
                *(if is_removal { &mut file.deletes } else { &mut file.upserts }) +=
                    batch.num_rows();
                let schema = schema.clone();
                let instant = time.to_owned();
                let partition = self.id.0.clone();
                let encode = move || match is_removal {
                    true => Ok(log::delete_block(
                        &instant,
                        &schema.to_string(),
                        &partition,
                        batch.column(KEY).as_string::<i32>().iter().flatten(),
                    )),
                    false => Ok(log::avro_block(
                        &instant,
                        &schema.to_string(),
                        &encode_rows(&schema, &batch)?,
                    )),
                };
                file.bytes.extend(context.compute(encode).await?);
                if file.bytes.len() >= LOG_BYTES {
                    stats.push(
                        self.store(std::mem::take(&mut file), reader, time, stats.len()).await?,
                    );
                }
            }
        }
        if !file.bytes.is_empty() {
            stats.push(self.store(file, reader, time, stats.len()).await?);
        }
        let mut work = Work::default();
        work.bytes_written = stats.iter().map(|stat| stat.file_size_in_bytes as u64).sum();
        Ok((stats, work))
    }

    async fn store(
        &mut self,
        file: Log,
        reader: &Reader,
        time: &str,
        earlier: usize,
    ) -> Result<WriteStat> {
        let config = &reader.state.config;
        let context = &reader.context;
        let mut stat = WriteStat::of_log(
            config,
            &self.id,
            self.group.newest(),
            time,
            earlier as u32,
            file.bytes.len() as u64,
        );
        stat.num_writes = file.upserts as i64;
        stat.num_update_writes = file.upserts as i64;
        stat.num_deletes = file.deletes as i64;
        let location = config.data_file(&self.id.0, stat.name())?;
        // From version 8, a log is one instant's own, and is rolled back as any new file.
        mark(
            config,
            time,
            &location,
            if config.has_completion_times() { "CREATE" } else { "APPEND" },
            context,
        )
        .await?;
        context.storage().write(&location, file.bytes).await.map(|()| stat)
    }
}
