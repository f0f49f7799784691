//! Local storage that fails where a test tells it to.

use std::sync::Arc;

use amoro::{Context, LocalStore};
pub use amoro_conformance::{Fault, FaultyStore, Verb};

pub struct Faulty(pub FaultyStore);

impl Faulty {
    pub fn new(rule: impl FnMut(Verb, &str) -> Option<Fault> + Send + 'static) -> Self {
        let store = FaultyStore::new(Arc::new(LocalStore::new()));
        store.set_rule(rule);
        Self(store)
    }

    /// Hits the first attempt at a commit.
    pub fn at_commit(fault: Fault) -> Self {
        let mut fault = Some(fault);
        Self::new(move |verb, path| fault.take_if(|_| is_commit(verb, path)))
    }

    pub fn context(&self) -> Context {
        Context::builder().store("file://", Arc::new(self.0.clone())).build().unwrap()
    }
}

pub fn is_commit(verb: Verb, path: &str) -> bool {
    verb == Verb::Put && path.ends_with(".metadata.json")
}
