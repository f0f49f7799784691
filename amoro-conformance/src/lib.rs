//! The tests that any table format for amoro must pass, linked or loaded.
//!
//! ```
//! use amoro_conformance::{Suite, conformance_tests};
//!
//! conformance_tests!(Suite::new(amoro_jsonlog::JsonLog));
//! # fn main() {}
//! ```
//!
//! A format's [capabilities](amoro_api::Capabilities) choose the checks. Tables are kept in memory,
//! so the format must reach all of its files through the context's storage.
//!
//! A [`Suite`] says which format to try, and how. For tests of a format's own, a [`FaultyStore`]
//! fails the requests that they choose.

mod checks;
mod lab;
mod rows;
mod store;
mod subject;
mod suite;

pub use store::{Fault, FaultyStore, Verb};
pub use suite::{Suite, built_plugin};

// For the command `amoro conformance`. Any release may change them.
#[doc(hidden)]
pub use {
    checks::{CHECKS, Check},
    suite::Verdict,
};

/// Why a check ended early.
enum Stop {
    Broken(String),
    Skipped(String),
}

type Checked<T = ()> = Result<T, Stop>;

impl From<amoro_api::Error> for Stop {
    fn from(error: amoro_api::Error) -> Self {
        Self::Broken(format!("a call that should work failed: {error}"))
    }
}

/// Says where a check was when it broke.
fn during<T>(doing: impl std::fmt::Display, result: Checked<T>) -> Checked<T> {
    result.map_err(|stop| match stop {
        Stop::Broken(what) => Stop::Broken(format!("{doing}: {what}")),
        skipped => skipped,
    })
}

macro_rules! ensure {
    ($holds:expr, $($otherwise:tt)+) => {
        let holds: bool = $holds;
        if !holds {
            return Err($crate::Stop::Broken(format!($($otherwise)+)));
        }
    };
}
use ensure;
