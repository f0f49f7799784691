//! A Kafka or Pulsar topic whose messages are JSON objects.

use std::time::Duration;

use amoro_api::arrow_schema::SchemaRef;
use amoro_api::{Context, Error, ErrorKind, Result, Rows, async_trait};
use amoro_connectors::topic::{self, Offset, PATIENCE};
use arrow_array::RecordBatch;
use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use tokio::time::{Instant, timeout, timeout_at};

use super::fit::fit;
use super::{Done, IngestionSpec, Reading, Source, Step, json};
use crate::config::Section;

const STEP_BYTES: usize = 32 << 20;
/// A job that is not continuous has caught up once the topic is silent for this long.
const SILENCE: Duration = Duration::from_secs(5);
const MAX_NOTES: usize = 20;

#[derive(Clone)]
struct Message {
    partition: usize,
    /// The offset after it.
    end: Offset,
    body: Bytes,
}

pub(super) struct Topic {
    section: Section,
    spec: IngestionSpec,
    /// The last step's end, and its messages, so that they are fetched once.
    fetched: (String, Vec<Message>),
}

impl Topic {
    pub fn new(section: &Section, spec: &IngestionSpec) -> Self {
        Self { section: section.clone(), spec: spec.clone(), fetched: Default::default() }
    }

    /// Opened for each step, which also finds new partitions. With it, where each goes on.
    async fn open(
        &self,
        done: Done<'_>,
    ) -> Result<(std::sync::Arc<dyn topic::Topic>, Vec<Offset>)> {
        let address = self.section.required("address")?;
        let topic = topic::open(&self.section.kind, address, self.spec.from.trim(), None).await?;
        let mut offsets = done.position.map_or(Ok(Vec::new()), parse)?;
        for partition in offsets.len()..topic.partitions() {
            offsets.push(topic.start(partition).await?);
        }
        if offsets.len() > topic.partitions() {
            return Err(Error::invalid(
                "the topic has lost partitions, so it is another; wipe and restart the job",
            ));
        }
        Ok((topic, offsets))
    }

    async fn fetch_again(&self, done: Done<'_>, step: &Step) -> Result<Vec<Message>> {
        let (topic, offsets) = self.open(done).await?;
        let mut messages = Vec::new();
        for (partition, (mut offset, until)) in
            offsets.into_iter().zip(parse(&step.until)?).enumerate()
        {
            let mut lots = topic.read(partition, offset);
            while offset < until {
                let lot = timeout(PATIENCE, lots.try_next())
                    .await
                    .unwrap_or(Ok(None))?
                    .ok_or_else(|| {
                        Error::new(
                            ErrorKind::Storage,
                            "the topic does not give messages that it gave before",
                        )
                        .with_retryable(true)
                    })?;
                offset = lot.last().map_or(offset, |(end, _)| *end);
                let wanted = lot.into_iter().filter(|(end, _)| *end <= until);
                messages.extend(wanted.map(|(end, body)| Message { partition, end, body }));
            }
        }
        Ok(messages)
    }
}

fn parse(position: &str) -> Result<Vec<Offset>> {
    let offsets = position.split(',').map(str::parse).collect::<Result<_, _>>();
    offsets.map_err(|_| Error::invalid("the job's position is not a topic's; wipe and restart it"))
}

#[async_trait]
impl Source for Topic {
    async fn next(&mut self, done: Done<'_>, _: &Context) -> Result<Option<Step>> {
        let (topic, mut offsets) = self.open(done).await?;
        let read = |(partition, from): (usize, &Offset)| {
            topic.read(partition, *from).map_ok(move |lot| (partition, lot))
        };
        let mut lots = stream::select_all(offsets.iter().enumerate().map(read));
        let (mut messages, mut bytes) = (Vec::new(), 0);
        let mut end = None;
        while bytes < STEP_BYTES {
            let silence = Instant::now() + SILENCE;
            let limit = end
                .map_or(silence, |end| if self.spec.continuous { end } else { silence.min(end) });
            let Ok(Some(lot)) = timeout_at(limit, lots.next()).await else { break };
            let (partition, lot) = lot?;
            end = end.or(Some(Instant::now() + self.spec.interval()?));
            for (end, body) in lot {
                (offsets[partition], bytes) = (end, bytes + body.len() + size_of::<Message>());
                messages.push(Message { partition, end, body });
            }
        }
        if messages.is_empty() {
            return Ok(None);
        }
        let has_more = bytes >= STEP_BYTES || end.is_some_and(|end| end <= Instant::now());
        // In the order in which a repeat fetches them, so that both choose the same rows.
        messages.sort_by_key(|message| message.partition);
        let until = Vec::from_iter(offsets.iter().map(Offset::to_string)).join(",");
        self.fetched = (until.clone(), messages);
        Ok(Some(Step { until, has_more, files: Vec::new() }))
    }

    async fn read(
        &mut self,
        done: Done<'_>,
        step: &Step,
        columns: Option<SchemaRef>,
        context: &Context,
    ) -> Result<Reading> {
        let messages = match &self.fetched {
            (until, messages) if *until == step.until => messages.clone(),
            _ => self.fetch_again(done, step).await?,
        };
        let skips = self.spec.skip_bad_messages;
        context.compute(move || decode(&messages, columns, skips)).await
    }
}

fn decode(messages: &[Message], columns: Option<SchemaRef>, skips: bool) -> Result<Reading> {
    let Some(schema) = columns else {
        let guessed = json::guess(messages.iter().map(|message| &message.body[..]))?;
        return Ok(Reading::new(Rows::new(guessed.into(), stream::empty()), 0));
    };
    let (mut batches, mut notes, mut skipped) = (Vec::new(), Vec::new(), 0);
    let mut lots: Vec<_> = messages.chunks(json::rows_per_batch(&schema)).rev().collect();
    while let Some(lot) = lots.pop() {
        match (rows_of(lot, &schema), lot) {
            (Ok(batch), _) => batches.push(Ok(batch)),
            (Err(cause), [Message { partition, end, .. }]) => {
                let problem = format!(
                    "the message before offset {end} of partition {partition} does not fit: {cause}"
                );
                if !skips {
                    return Err(Error::invalid(format!(
                        "{problem}; change the table and restart the job, or restart it with `skip_bad_messages`"
                    )));
                }
                skipped += 1;
                notes.extend((notes.len() < MAX_NOTES).then_some(problem));
            }
            // Halving finds the bad ones.
            (Err(_), _) => lots.extend([&lot[lot.len() / 2..], &lot[..lot.len() / 2]]),
        }
    }
    let bytes = messages.iter().map(|message| message.body.len() as u64).sum();
    Ok(Reading {
        rows: Rows::new(schema, stream::iter(batches)),
        key: Vec::new(),
        bytes,
        skipped,
        notes,
    })
}

fn rows_of(messages: &[Message], schema: &SchemaRef) -> Result<RecordBatch> {
    let bodies = messages.iter().map(|message| &message.body[..]);
    fit(&json::read_messages(bodies, schema)?, &[], schema)
}
