use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use amoro_api::{Error, ErrorKind, async_trait};
use amoro_connectors::topic::{Messages, Offset, Topic};
use bytes::Bytes;
use fastrand::Rng;
use futures::channel::mpsc;
use futures::stream::{self, BoxStream, StreamExt};
use tokio::sync::watch;
use tokio::task::JoinHandle;

use super::*;

struct Broker {
    partitions: [watch::Sender<Vec<Bytes>>; 3],
    /// It stores this many more messages, and then fails.
    patience: AtomicUsize,
}

#[async_trait]
impl Topic for Broker {
    fn partitions(&self) -> usize {
        self.partitions.len()
    }

    async fn send(&self, partition: usize, messages: Vec<Vec<u8>>) -> Result<Offset> {
        for message in messages {
            let left = self.patience.fetch_update(Relaxed, Relaxed, |left| left.checked_sub(1));
            left.map_err(|_| Error::new(ErrorKind::Storage, "the broker is gone"))?;
            self.partitions[partition].send_modify(|all| all.push(message.into()));
        }
        Ok(self.partitions[partition].borrow().len() as Offset)
    }

    fn read(&self, partition: usize, from: Offset) -> BoxStream<'static, Result<Messages>> {
        let next = async |(mut log, from): (watch::Receiver<Vec<Bytes>>, usize)| {
            let all = log.wait_for(|all| all.len() > from).await.ok()?.clone();
            let lot =
                Vec::from_iter((from as Offset + 1..).zip(all[from..].iter().take(3).cloned()));
            let end = from + lot.len();
            Some((Ok(lot), (log, end)))
        };
        stream::unfold((self.partitions[partition].subscribe(), from as usize), next).boxed()
    }
}

struct Logged {
    lab: Lab,
    broker: Arc<Broker>,
}

/// A write whose rows are in the log, and that has not ended.
struct Open(mpsc::UnboundedSender<Result<RecordBatch>>, JoinHandle<Result<Report>>);

impl Open {
    async fn commit(self) -> Result<Report> {
        drop(self.0);
        self.1.await.unwrap()
    }

    async fn crash(self) {
        self.1.abort();
        drop(self.1.await);
    }
}

impl Logged {
    async fn new(key: &[&str], partitioning: &[&str]) -> Self {
        let mut new = definition(key, partitioning).with_property("log-store.enabled", "true");
        new =
            new.with_property("log-store.address", "memory").with_property("log-store.topic", "t");
        let broker = Broker { partitions: Default::default(), patience: usize::MAX.into() };
        Self { lab: Lab::new(Mixed::ICEBERG, &new).await, broker: broker.into() }
    }

    /// As in a process of its own.
    async fn handle(&self) -> Lab {
        let mut table = self.lab.open(&[]).await;
        table.log.topic = Some(self.broker.clone());
        self.lab.with(table)
    }

    fn count(&self, words: &str) -> usize {
        let has = |message: &&Bytes| String::from_utf8_lossy(message).contains(words);
        self.broker.partitions.iter().map(|all| all.borrow().iter().filter(has).count()).sum()
    }

    /// Each of the `lines` has the same value, which no other row has.
    async fn begin(&self, writer: &Lab, lines: &[String]) -> Open {
        let (sender, batches) = mpsc::unbounded();
        let writer = writer.clone();
        let rows = batch(lines);
        let schema = rows.schema();
        let value = format!("\"{}\"", lines[0].split('|').nth(2).unwrap());
        sender.unbounded_send(Ok(rows)).unwrap();
        let write = tokio::spawn(async move {
            writer.try_write(Rows::new(schema, batches), WriteMode::Changes).await
        });
        while self.count(&value) < lines.len() && !write.is_finished() {
            tokio::time::sleep(Duration::from_millis(1)).await;
        }
        Open(sender, write)
    }
}

#[derive(Clone, Default)]
struct Follower {
    position: Option<String>,
    rows: Vec<String>,
    notes: Vec<String>,
}

impl Follower {
    /// Returns the changes.
    async fn catch_up(&mut self, lab: &Lab) -> Vec<String> {
        let mut all = Vec::new();
        loop {
            let mut options = ChangeOptions::new().with_wait(Duration::from_millis(2));
            options.from.clone_from(&self.position);
            let changes = lab.table.changes(&options, &lab.context).await.unwrap();
            if self.position.replace(changes.position) == self.position {
                replay(&mut self.rows, all.clone(), !lab.table.key.is_empty());
                return all;
            }
            self.notes.extend(changes.notes);
            all.extend(lines(changes.rows).await);
        }
    }
}

#[tokio::test]
async fn a_reader_gets_the_files_and_then_each_row_once_before_its_commit() {
    let logged = Logged::new(&["id"], &[]).await;
    let writer = logged.handle().await;
    let reader = logged.handle().await;
    let mut follower = Follower::default();
    writer.upsert(&["1|0|a"]).await;
    let open = logged.begin(&writer, &["2|0|b|insert".into()]).await;
    logged.broker.send(1, vec![b"not ours".into(), b"net\x01zzzz".into()]).await.unwrap();
    assert_eq!(follower.catch_up(&reader).await, ["1|0|a|insert", "2|0|b|insert"]);
    assert_eq!(
        follower.notes,
        ["2 messages on the topic are not this table's, and were passed over"]
    );
    assert_eq!(reader.rows().await, ["1|0|a"]);

    let _ = open.commit().await.unwrap();
    writer.run(full()).await;
    writer.write(WriteMode::Delete, &["1||"]).await;
    assert_eq!(follower.catch_up(&logged.handle().await).await, ["1|||delete"]);
}

#[tokio::test]
async fn a_write_fails_with_its_broker_and_what_it_sent_is_retracted() {
    let logged = Logged::new(&["id"], &[]).await;
    let writer = logged.handle().await;
    let mut follower = Follower::default();
    writer.upsert(&["1|0|a", "2|0|a"]).await;
    follower.catch_up(&writer).await;
    logged.broker.patience.store(2, Relaxed);
    let error =
        writer.try_write(batch(&["1|0|b", "2|0|b", "3|0|b"]), WriteMode::Upsert).await.unwrap_err();
    assert!(error.to_string().contains("the broker is gone"), "{error}");
    assert_eq!(follower.catch_up(&writer).await.len(), 2);

    logged.broker.patience.store(usize::MAX, Relaxed);
    let _ = writer.try_write(batch::<&str>(&[]), WriteMode::Upsert).await.unwrap();
    follower.catch_up(&writer).await;
    assert_eq!([follower.rows, writer.rows().await], [["1|0|a", "2|0|a"]; 2]);
}

#[tokio::test]
async fn a_copy_of_the_table_leaves_the_originals_log_alone() {
    let logged = Logged::new(&["id"], &[]).await;
    let lab = logged.handle().await;
    let copy = logged.lab.location.parent().join("copy");
    lab.upsert(&["1|0|a"]).await;
    let storage = lab.context.storage();
    for file in storage.list_all(&lab.location).await.unwrap() {
        let target = copy.join(file.location.relative_to(&lab.location).unwrap());
        storage.write(&target, storage.read(&file.location).await.unwrap()).await.unwrap();
    }
    let mut table =
        folder::open(Mixed::ICEBERG, &copy, &OpenOptions::new().with_relocate(true), &lab.context)
            .await
            .unwrap();
    table.log.topic = Some(logged.broker.clone());
    let sent = logged.count("");
    let error = lab.with(table).try_write(batch(&["2|0|b"]), WriteMode::Upsert).await.unwrap_err();
    assert!(error.to_string().contains("copied from") && logged.count("") == sent, "{error}");
}

fn changes(random: &mut Rng, step: usize, is_keyed: bool) -> Vec<String> {
    let kinds = ["insert", "update-after", "delete"];
    let kinds = &kinds[..if is_keyed { 3 } else { 1 }];
    let change = |_| {
        format!(
            "{}|{}|v{step}|{}",
            random.u8(..8),
            random.u8(..2),
            kinds[random.usize(..kinds.len())]
        )
    };
    (0..1 + step % 4).map(change).collect()
}

#[tokio::test]
async fn whatever_befalls_the_writers_every_reader_ends_with_the_tables_rows() {
    for seed in 0..3 {
        let (key, partitioning): (&[_], &[_]) =
            [(&["id"][..], &[][..]), (&["id"], &["part"]), (&[], &[])][seed % 3];
        let logged = Logged::new(key, partitioning).await;
        let mut random = Rng::with_seed(seed as u64);
        let mut writer = logged.handle().await;
        let reader = logged.handle().await;
        let unlogged = logged.lab.with(logged.lab.open(&[("log-store.enabled", "false")]).await);
        let mut followers = vec![Follower::default()];
        for step in 0..24 {
            let [ours, others, more] =
                [0, 100, 200].map(|more| changes(&mut random, step + more, !key.is_empty()));
            let open = logged.begin(&writer, &ours).await;
            followers[0].catch_up(&reader).await;
            followers.push(followers[0].clone());
            let by_files = async || {
                drop(unlogged.try_write(batch(&others), WriteMode::Changes).await.unwrap())
            };
            match random.u8(..7) {
                0 => {
                    open.crash().await;
                    writer = logged.handle().await;
                }
                1 => {
                    // It dies again while it retracts.
                    open.crash().await;
                    logged.broker.patience.store(random.usize(..5), Relaxed);
                    drop(logged.handle().await.try_write(batch(&more), WriteMode::Changes).await);
                    logged.broker.patience.store(usize::MAX, Relaxed);
                    by_files().await;
                }
                2 => {
                    // A writer that was taken for dead goes on sending.
                    writer = logged.handle().await;
                    let _ = writer.try_write(batch(&others), WriteMode::Changes).await.unwrap();
                    open.0.unbounded_send(Ok(batch(&more))).unwrap();
                    assert_eq!(open.commit().await.unwrap_err().kind(), ErrorKind::Conflict);
                }
                3 => {
                    by_files().await;
                    let error = open.commit().await.err();
                    assert!(error.is_none_or(|error| error.kind() == ErrorKind::Conflict));
                }
                4 => {
                    open.0.unbounded_send(Err(Error::invalid("the source broke"))).unwrap();
                    open.commit().await.unwrap_err();
                    by_files().await;
                }
                _ => {
                    writer.run(Optimize::new()).await;
                    let _ = open.commit().await.unwrap();
                }
            }
        }
        writer.write(WriteMode::Changes, &["99|0|last|insert"]).await;
        for (at, follower) in followers.iter_mut().enumerate().step_by(5) {
            follower.catch_up(&reader).await;
            assert_eq!(follower.rows, writer.rows().await, "seed {seed}, from step {at}");
        }
    }
}
