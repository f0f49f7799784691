//! The list of checks, and what several of them share.

mod changes;
mod checkpoints;
mod commits;
mod definition;
mod faults;
mod model;
mod reading;
mod retention;
mod versions;

use amoro_api::internal::did_you_mean;
use amoro_api::{
    Action, Error, ErrorKind, ExpireSnapshots, Moment, Optimize, RemoveDanglingDeletes,
    RemoveOrphans, Result, RewriteManifests,
};
use futures::future::LocalBoxFuture;

use crate::lab::Lab;
use crate::{Checked, Stop, Suite};

/// One rule of the contract, and its test.
pub struct Check {
    name: &'static str,
    rule: &'static str,
    pub(crate) run: for<'a> fn(&'a Suite) -> LocalBoxFuture<'a, Checked>,
}

impl Check {
    /// The check with this name.
    pub fn find(name: &str) -> Result<&'static Self> {
        let found = CHECKS.iter().find(|check| check.name == name.trim().replace('-', "_"));
        found.ok_or_else(|| {
            let names: Vec<_> = CHECKS.iter().map(|check| check.name).collect();
            let hint = did_you_mean(name, &names);
            Error::invalid(format!(
                "there is no check `{name}` (known: {}){hint}",
                names.join(", ")
            ))
        })
    }

    /// The name of its test.
    pub fn name(&self) -> &'static str {
        self.name
    }

    /// What must hold.
    pub fn rule(&self) -> &'static str {
        self.rule
    }
}

// `$d` is a dollar sign, for the macro that this one defines.
macro_rules! checks {
    (
        $d:tt $($module:ident::$name:ident $rule:literal)*
        ; slow: $($slow_module:ident::$slow_name:ident $slow_rule:literal)*
    ) => {
        /// The whole contract.
        pub const CHECKS: &[Check] = &[
            $(Check { name: stringify!($name), rule: $rule, run: |suite| Box::pin($module::$name(suite)) },)*
            $(Check { name: stringify!($slow_name), rule: $slow_rule, run: |suite| Box::pin($slow_module::$slow_name(suite)) },)*
        ];

        /// Defines a test for each check of the contract, on the [`Suite`] that the expression makes.
        /// The expression may use `?`. A later release may add checks.
        ///
        /// A check that the format's capabilities do not call for passes, and says on standard error
        /// that it was skipped. `AMORO_CONFORMANCE_SEED` sets the seed. Attributes after the
        /// expression go on each test, as in `conformance_tests!(suite, #[ignore])`. With
        /// `conformance_tests!(suite; slow: #[ignore])`, one goes only on the checks that repeat a
        /// job for each of its requests or on many tables.
        #[macro_export]
        macro_rules! conformance_tests {
            ($d suite:expr $d(, #[$d attribute:meta])* $d(; slow: #[$d slow:meta])?) => {
                $(
                    #[test]
                    $d(#[$d attribute])*
                    fn $name() -> ::std::result::Result<(), ::std::boxed::Box<dyn ::std::error::Error>> {
                        Ok($d crate::Suite::test($d suite, ::std::module_path!(), stringify!($name))?)
                    }
                )*
                $(
                    #[test]
                    $d(#[$d attribute])*
                    $d(#[$d slow])?
                    fn $slow_name() -> ::std::result::Result<(), ::std::boxed::Box<dyn ::std::error::Error>> {
                        Ok($d crate::Suite::test($d suite, ::std::module_path!(), stringify!($slow_name))?)
                    }
                )*
            };
        }
    };
}

checks! { $
    definition::claims "What a format does not claim answers Unsupported, and it detects only its own tables."
    definition::creation "A new table is empty and has the columns asked for, and a second one in its place is refused."
    definition::catalogs "A catalog lists and opens the tables that were created in it, and no others."
    reading::reading "The description, the snapshots, the files and the scans agree, and reading changes nothing."
    reading::failed_reads "A read that fails is an error, never fewer rows, files or snapshots."
    model::convergence "A compaction makes fewer files, and a second run of any action commits nothing."
    commits::dry_runs "A dry run writes nothing, and a task changes nothing that is in the table."
    commits::conflicts "A commit is validated against all that landed since its plan, and lands once."
    retention::expiry "Expiry keeps the snapshots that it was told to, and those of tags, with all of their files."
    retention::orphans "Orphan removal deletes only old files that nothing reaches by the time of its commit."
    retention::unattended "With no retention set, a table's schedule deletes nothing."
    checkpoints::checkpoints "A checkpoint is committed once, in a race and after any maintenance too."
    versions::versions "The version changes with each commit, ref, definition and new table, and at no other time."
    ; slow:
    model::model "After any writes and maintenance, each snapshot holds the rows that were written."
    changes::changes "Replayed from any position, the changes rebuild the rows, across compactions."
    commits::racing_writers "Of racing writers and compactions, none loses or doubles a row."
    commits::cancellation "Cancelled work commits nothing, or says that it had committed."
    faults::failed_requests "Whichever request fails, the outcome is true, the table is whole, and a rerun finishes."
    faults::lost_answers "When a write lands late or its answer is lost, no file of a commit is deleted and no commit lands twice."
    faults::death "Killed at any request, a job leaves a whole table, and a rerun finishes."
}

fn all_but(count: u64) -> ExpireSnapshots {
    ExpireSnapshots::new().with_retain_last(count)
}

fn orphans_of_any_age() -> RemoveOrphans {
    // A moment ahead, since the clock may not have moved since the last write.
    RemoveOrphans::new()
        .with_older_than(Moment::At(Moment::NOW.timestamp_ms() + 1000))
        .with_force(true)
}

/// The claimed actions that must leave the current rows as they are.
fn harmless_actions(lab: &Lab) -> Vec<Action> {
    let all = [
        Optimize::new().into(),
        RewriteManifests::new().into(),
        RemoveDanglingDeletes::new().into(),
        all_but(2).into(),
        orphans_of_any_age().into(),
    ];
    all.into_iter().filter(|action: &Action| lab.has(action.name())).collect()
}

/// Fails unless `result` is an error of one of these kinds.
fn refused<T>(result: Result<T>, kinds: &[ErrorKind], what: &str) -> Checked {
    let instead = match result {
        Err(error) if kinds.contains(&error.kind()) => return Ok(()),
        Err(error) => format!("failed as {error:?}"),
        Ok(_) => "succeeded".into(),
    };
    Err(Stop::Broken(format!("{what} must fail as {:?}, and {instead}", kinds[0])))
}
