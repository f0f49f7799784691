//! Runs the checks on a format.

use std::io::Write;
use std::panic::AssertUnwindSafe;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use amoro_api::{Error, Format, NewTable, Registry, Result};
use futures::FutureExt;
use serde::Serialize;

use crate::{Check, Stop};

const SEED_VARIABLE: &str = "AMORO_CONFORMANCE_SEED";
const PATIENCE: Duration = Duration::from_secs(600);

/// A format, and how to try it. [`conformance_tests!`](crate::conformance_tests) makes tests of it.
///
/// ```
/// use amoro_conformance::{Suite, built_plugin, conformance_tests};
///
/// conformance_tests!(
///     Suite::load(built_plugin("jsonlog"), "jsonlog")?
///         .with_seed(7)
///         .with_tables(|table, _| table.with_property("self-optimizing.target-size", "1mb"));
///     slow: #[ignore]
/// );
/// # fn main() {}
/// ```
#[derive(Clone)]
#[must_use]
pub struct Suite {
    pub(crate) format: Arc<dyn Format>,
    pub(crate) sample: Option<PathBuf>,
    pub(crate) seed: u64,
    pub(crate) max_tables: usize,
    pub(crate) customize: Arc<dyn Fn(NewTable, u64) -> NewTable + Send + Sync>,
}

/// How a check ended.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case", tag = "verdict", content = "reason")]
#[non_exhaustive]
pub enum Verdict {
    /// The rule held.
    Passed,
    /// The check did not run, for this reason.
    Skipped(String),
    /// The rule broke in this way.
    Failed(String),
}

impl std::fmt::Debug for Suite {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let mut suite = f.debug_struct("Suite");
        suite.field("format", &self.format.name()).field("seed", &self.seed).finish_non_exhaustive()
    }
}

#[doc(hidden)]
impl From<Arc<dyn Format>> for Suite {
    fn from(format: Arc<dyn Format>) -> Self {
        Self {
            format,
            sample: None,
            seed: 0,
            max_tables: usize::MAX,
            customize: Arc::new(|table, _| table),
        }
    }
}

impl Suite {
    /// For a linked format.
    pub fn new(format: impl Format + 'static) -> Self {
        Self::from(Arc::new(format) as Arc<dyn Format>)
    }

    /// For the format with this name in a plugin.
    pub fn load(plugin: impl AsRef<Path>, format: &str) -> Result<Self> {
        let mut registry = Registry::new();
        registry.load_plugin(plugin)?;
        registry.get(format).cloned().map(Self::from)
    }

    /// A local table with some rows, which is only read. A format that cannot write needs one.
    pub fn with_sample(self, table: impl Into<PathBuf>) -> Self {
        Self { sample: Some(table.into()), ..self }
    }

    /// Chooses other rows and steps than the default, 0, does.
    pub fn with_seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    /// Limits the checks `model` and `changes`, which try each shape of table in turn, to the first
    /// few. At least one is tried.
    #[doc(hidden)]
    pub fn with_max_tables(self, count: usize) -> Self {
        Self { max_tables: count.max(1), ..self }
    }

    /// Changes each table before it is created, such as by adding properties. The columns are `id`,
    /// `part` and `value`. The number differs between the tables of the model test.
    pub fn with_tables(
        self,
        customize: impl Fn(NewTable, u64) -> NewTable + Send + Sync + 'static,
    ) -> Self {
        Self { customize: Arc::new(customize), ..self }
    }

    /// Runs one of the [`CHECKS`](crate::CHECKS). It needs a Tokio runtime.
    #[doc(hidden)]
    pub async fn run(&self, check: &Check) -> Verdict {
        let run = AssertUnwindSafe((check.run)(self)).catch_unwind();
        match tokio::time::timeout(PATIENCE, run).await {
            Ok(Ok(Ok(()))) => Verdict::Passed,
            Ok(Ok(Err(Stop::Skipped(why)))) => Verdict::Skipped(why),
            Ok(Ok(Err(Stop::Broken(what)))) => Verdict::Failed(what),
            Ok(Err(_)) => Verdict::Failed("the format panicked".into()),
            Err(_) => Verdict::Failed(format!("it did not end within {PATIENCE:?}")),
        }
    }

    /// The body of each test of [`conformance_tests!`](crate::conformance_tests).
    #[doc(hidden)]
    pub fn test(mut self, module: &str, name: &str) -> Result<()> {
        if let Ok(seed) = std::env::var(SEED_VARIABLE) {
            self.seed = seed
                .trim()
                .parse()
                .map_err(|_| Error::invalid(format!("{SEED_VARIABLE} is no number")))?;
        }
        let check = Check::find(name)?;
        let runtime = tokio::runtime::Runtime::new();
        let runtime = runtime.map_err(|e| Error::internal("cannot start").with_source(e))?;
        let test = module.split("::").skip(1).chain([name]).collect::<Vec<_>>().join("::");
        match runtime.block_on(self.run(check)) {
            Verdict::Failed(what) => panic!(
                "\nThe rule: {}\nIt broke: {what}\nRepeat it: {SEED_VARIABLE}={} cargo test {test} -- --include-ignored\n",
                check.rule(),
                self.seed
            ),
            // Not `eprintln!`, whose output is hidden when a test passes.
            Verdict::Skipped(why) => _ = writeln!(std::io::stderr(), "skipped {test}: {why}"),
            Verdict::Passed => {}
        }
        Ok(())
    }
}

/// In a test, the plugin that cargo built from the library with this name. Its `crate-type` must
/// hold both `cdylib` and `rlib`.
pub fn built_plugin(library: &str) -> PathBuf {
    use std::env::consts::{DLL_PREFIX, DLL_SUFFIX};
    std::env::current_exe()
        .unwrap_or_default()
        .with_file_name(format!("{DLL_PREFIX}{library}{DLL_SUFFIX}"))
}
