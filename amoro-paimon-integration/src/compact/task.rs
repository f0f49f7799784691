//! Rewrites the files of one bucket.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use amoro_api::{Context, Error, Location, Result, Task, TaskOutput};
use amoro_optimizer::{ColumnOrder, DataFile, Inherited, Written, rewrite};
use roaring::RoaringTreemap;
use serde::{Deserialize, Serialize};

use super::sections::{KeyedWork, Stretch};
use crate::commit::VectorFile;
use crate::contents::{Bucket, Place, Vector};
use crate::engine::{Combiner, Duty, Engine, Purpose, RunRole};
use crate::inputs::Reader;
use crate::manifest::{Entry, IndexEntry};
use crate::outputs::Destination;
use crate::settings::FileSettings;
use crate::table::PaimonTable;

#[derive(Serialize, Deserialize)]
pub(super) struct TaskSpec {
    pub table: String,
    pub schema_id: i64,
    pub place: Place,
    /// All of a keyed bucket's, and else those of the files to rewrite.
    pub vectors: BTreeMap<String, Vector>,
    pub settings: FileSettings,
    pub verify: bool,
    pub work: Work,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum Work {
    Keyed(KeyedWork),
    Appended { files: Vec<Arc<Entry>>, order: Option<ColumnOrder> },
}

impl Work {
    pub fn rewritten(&self) -> Vec<&Arc<Entry>> {
        match self {
            Self::Keyed(work) => work.stretches.iter().flat_map(|stretch| &stretch.files).collect(),
            Self::Appended { files, .. } => files.iter().collect(),
        }
    }

    /// Also those that only leave their level.
    pub fn removed(&self) -> Vec<&Arc<Entry>> {
        let moved = if let Self::Keyed(work) = self { &work.moved[..] } else { &[] };
        self.rewritten().into_iter().chain(moved).collect()
    }
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Made {
    pub files: Vec<Entry>,
    pub changelog: Vec<Entry>,
    /// The whole new vectors of files in higher levels. The commit copies them to their bucket's file.
    pub vectors: Option<IndexEntry>,
    /// Where all of these lie.
    pub stored: Vec<Location>,
}

struct Running<'a> {
    spec: &'a TaskSpec,
    reader: Reader,
    bucket: Bucket,
    context: &'a Context,
    made: Made,
    work: amoro_api::Work,
}

pub(crate) async fn execute(
    table: &PaimonTable,
    task: &Task,
    context: &Context,
) -> Result<TaskOutput> {
    let spec: TaskSpec = task.payload()?;
    if spec.table != table.identity {
        return Err(Error::invalid(format!(
            "the task is for the table {}, not for {}",
            spec.table, table.identity
        )));
    }
    let mut read = spec.work.rewritten();
    if let Work::Keyed(work) = &spec.work {
        read.extend(work.stretches.iter().flat_map(|stretch| &stretch.references));
    }
    let reader =
        Reader::new(table, table.schema(spec.schema_id, context).await?, read, context).await?;
    let bucket = Bucket { files: Vec::new(), vectors: spec.vectors.clone() };
    let mut running = Running {
        spec: &spec,
        reader,
        bucket,
        context,
        made: Made::default(),
        work: Default::default(),
    };
    let result = match &spec.work {
        Work::Keyed(work) => running.keyed(work).await,
        Work::Appended { files, order } => running.appended(files, order.as_ref()).await,
    };
    if result.is_err() {
        context.storage().discard(&running.made.stored).await;
    }
    result.and_then(|()| TaskOutput::new(task, running.work, &running.made))
}

impl Running<'_> {
    fn destination(&self, kind: &str, attempt: &str, sample: &Entry) -> Result<Arc<Destination>> {
        let fixed = Some((self.spec.place.clone(), sample.total_buckets));
        Destination::new(
            &self.reader.folder,
            &self.reader.schema,
            &self.spec.settings,
            kind,
            attempt,
            fixed,
        )
    }

    /// Returns the entries of each output.
    async fn describe(
        &mut self,
        written: &[Written],
        destination: &Destination,
        level: i32,
    ) -> Result<Vec<Vec<Entry>>> {
        self.made.stored.extend(
            written.iter().flat_map(|output| &output.files).map(|file| file.location.clone()),
        );
        let mut outputs = Vec::new();
        for output in written {
            self.work += output.work;
            let entries =
                output.files.iter().map(|file| destination.describe(file, level, self.context));
            outputs.push(futures::future::try_join_all(entries).await?);
        }
        Ok(outputs)
    }

    async fn appended(&mut self, files: &[Arc<Entry>], order: Option<&ColumnOrder>) -> Result<()> {
        let Some(first) = files.first() else { return Ok(()) };
        let attempt = uuid::Uuid::new_v4().to_string();
        let attempt = order.map_or(attempt.clone(), |order| order.mark(&attempt));
        let destination = self.destination("data", &attempt, first)?;
        let output = destination.output();
        let order = order.map(ColumnOrder::rows);
        let inputs = self.reader.inputs(&self.spec.place, files, &self.bucket, &output.schema)?;
        let written =
            rewrite(inputs, &output, order.as_ref(), self.spec.verify, self.context).await?;
        self.made.files = self.describe(&[written], &destination, 0).await?.concat();
        // With row tracking, the rows carry their own.
        let mut next = first.file.min_sequence;
        for Entry { file, .. } in
            self.made.files.iter_mut().filter(|_| !self.reader.schema.tracks_rows())
        {
            file.min_sequence = next;
            file.max_sequence = next + file.rows as i64 - 1;
            next += file.rows as i64;
        }
        Ok(())
    }

    async fn keyed(&mut self, work: &KeyedWork) -> Result<()> {
        let engine = Engine::new(&self.reader.schema)?;
        let mut superseded = BTreeMap::<String, RoaringTreemap>::new();
        for stretch in &work.stretches {
            for (name, positions) in self.merge(&engine, stretch, work).await? {
                *superseded.entry(name).or_default() |= positions;
            }
        }
        if superseded.is_empty() {
            return Ok(());
        }
        let folder = &self.reader.folder;
        let schema = self.reader.schema.as_ref();
        let earlier =
            superseded.keys().filter_map(|name| self.bucket.vectors.get(name).cloned()).collect();
        for (name, positions) in VectorFile::read(folder, schema, earlier, self.context).await? {
            *superseded.entry(name).or_default() |= positions;
        }
        let VectorFile { entry, bytes } =
            VectorFile::new(schema, self.spec.place.clone(), superseded)?;
        let location = folder.index_file(schema, &entry)?;
        self.made.stored.push(location.clone());
        self.made.vectors = Some(entry);
        self.context.storage().write(&location, bytes).await
    }

    /// Returns the rows that it superseded in higher levels, by file.
    async fn merge(
        &mut self,
        engine: &Engine,
        stretch: &Stretch,
        work: &KeyedWork,
    ) -> Result<Vec<(String, RoaringTreemap)>> {
        let Some(sample) = stretch.files.first() else { return Ok(Vec::new()) };
        let schema = self.reader.schema.clone();
        let own = schema.runs(&stretch.files)?;
        let higher = schema.runs(&stretch.references)?;
        let runs: Vec<_> = own
            .iter()
            .map(|run| (run, false))
            .chain(higher.iter().map(|run| (run, true)))
            .rev()
            .collect();
        let roles = runs
            .iter()
            .map(|(run, is_reference)| RunRole { level: run.level, is_reference: *is_reference })
            .collect();
        let combiner = Combiner::new(
            &schema,
            engine,
            roles,
            Purpose::Compact { duty: stretch.duty, drops_retractions: work.drops_retractions },
        );
        let mut inputs = Vec::new();
        let mut names = Vec::new();
        let mut passing = HashSet::new();
        for (run, is_reference) in &runs {
            let mut run_inputs = self.reader.inputs(
                &self.spec.place,
                &run.files,
                &self.bucket,
                &combiner.input(),
            )?;
            for (file, entry) in run_inputs.files.iter_mut().zip(&run.files) {
                file.inherited = vec![
                    (Combiner::FILE_ID, Inherited::Constant(names.len() as i64)),
                    (Combiner::POSITION_ID, Inherited::Counting(0)),
                ];
                names.push(&entry.file.name);
                let owes_nothing = match stretch.duty {
                    Duty::None => true,
                    Duty::Lookup => run.level > 0 && !is_reference,
                    Duty::Full(top) => run.level == top,
                };
                passing
                    .extend((owes_nothing && !entry.file.may_retract()).then(|| file.name.clone()));
            }
            inputs.push(run_inputs);
        }
        let attempt = uuid::Uuid::new_v4().to_string();
        let data = self.destination("data", &attempt, sample)?;
        let changelog = self.destination("changelog", &attempt, sample)?;
        let mut outputs = vec![data.output()];
        outputs.extend(combiner.has_changelog().then(|| changelog.output()));
        let may_pass = |file: &DataFile| passing.contains(&file.name);
        let mut written = combiner
            .merge()
            .rewrite(inputs, &outputs, &may_pass, self.spec.verify, self.context)
            .await?;
        if let Some(Written { work, .. }) = written.first_mut() {
            work.rows_read = stretch.files.iter().map(|entry| entry.file.rows).sum();
            work.rows_deleted = work.rows_read.saturating_sub(work.rows_written);
        }
        let mut entries = self.describe(&written, &data, work.level).await?.into_iter();
        self.made.files.extend(entries.next().into_iter().flatten());
        self.made.changelog.extend(entries.flatten());
        let superseded = std::mem::take(&mut *combiner.superseded.lock());
        Ok(superseded
            .into_iter()
            .map(|(file, positions)| (names[file as usize].clone(), positions))
            .collect())
    }
}
