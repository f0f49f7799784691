//! Hudi tables. The general contract is in the integration's conformance tests.

mod corpus;
mod hazards;
mod rivals;
mod services;
mod writes;

use std::fs;
use std::io::ErrorKind::PermissionDenied;
use std::path::PathBuf;

use amoro::{NewTable, Report, WriteMode};

use crate::support::faults::{Fault, Faulty, Verb};
use crate::support::{Fixture, rows};

const VERSIONS: [&str; 3] = ["6", "8", "9"];
const SCHEDULE: (&str, &str) = ("hudi.optimize.step", "schedule");
const EXECUTE: (&str, &str) = ("hudi.optimize.step", "execute");

/// Merge-on-read, with the columns `id`, `part` and `value`.
fn definition(version: &str) -> NewTable {
    let new = NewTable::new("hudi", rows([], 0, "").schema()).with_key(["id", "part"]);
    new.with_partitioning(["part"]).with_property("hoodie.table.version", version)
}

/// One file group of the ids 0 to 9, with a log that changes id 1.
async fn with_a_log(version: &str) -> Fixture {
    let table = Fixture::create(definition(version)).await;
    table.upsert(0..10, 0, "old").await;
    table.upsert([1], 0, "new").await;
    table
}

fn completes_a_write(verb: Verb, path: &str) -> bool {
    verb == Verb::Put && path.ends_with(".deltacommit")
}

fn refusal(result: amoro::Result<Report>) -> String {
    result.and_then(Report::into_result).unwrap_err().to_string()
}

impl Fixture {
    /// The files of the active timeline, oldest first, each with its instant.
    fn timeline(&self) -> Vec<(String, PathBuf)> {
        let is_active = |path: &PathBuf| {
            [".hoodie", ".hoodie/timeline"]
                .iter()
                .any(|folder| path.parent() == Some(&self.path.join(folder)))
        };
        let timed = |path: PathBuf| {
            let time =
                path.file_name()?.to_str()?.get(..17).filter(|time| time.parse::<u64>().is_ok())?;
            Some((time.to_owned(), path))
        };
        self.on_disk().into_keys().filter(is_active).filter_map(timed).collect()
    }

    /// Takes the instants before `time` off the active timeline, as Java's archiver does.
    fn archive(&self, time: &str) {
        self.timeline()
            .iter()
            .filter(|(at, _)| at.as_str() < time)
            .for_each(|(_, path)| fs::remove_file(path).unwrap());
    }

    fn heartbeat(&self, time: &str) -> PathBuf {
        self.path.join(".hoodie/.heartbeat").join(time)
    }

    /// An upsert that dies with all of its files written. Returns its instant.
    async fn die_writing(&self, ids: impl IntoIterator<Item = i64>, part: i64) -> String {
        let mut is_dead = false;
        let store = Faulty::new(move |verb, path| {
            is_dead |= completes_a_write(verb, path);
            is_dead.then_some(Fault::Fail(PermissionDenied))
        });
        let dying = self.open(store.context(), &[]).await;
        refusal(dying.write(rows(ids, part, "dead"), WriteMode::Upsert).await);
        self.timeline().pop().unwrap().0
    }

    /// Adds lines to `hoodie.properties`, which win over earlier ones.
    fn declare(&self, lines: &str) {
        let file = self.path.join(".hoodie/hoodie.properties");
        fs::write(&file, fs::read_to_string(&file).unwrap() + lines + "\n").unwrap();
    }
}
