//! The host's side: it loads a library, and makes its functions look like any other format.

mod catalog;
mod format;
mod library;
mod services;
mod storage;
mod table;

use std::sync::Arc;

use tokio::runtime::Handle;

pub(crate) use format::load;
use services::{Call, local};

use super::abi::{Address, Answer, Peer, PluginFunction};
use super::blocking;
use super::message::Message;
use super::object::Remote;
use crate::table::unsupported;
use crate::{Context, Error, Report, Result};

/// A plugin, or one of its tables or catalogs.
#[derive(Debug, Clone)]
struct Callee {
    plugin: Peer,
    format: Arc<str>,
    has_views: bool,
    has_splits: bool,
    object: Option<Arc<Remote>>,
}

impl Callee {
    fn name(&self) -> String {
        format!("the format `{}`", self.format)
    }

    fn lacks(&self, function: PluginFunction) -> bool {
        !self.plugin.has(function)
    }

    fn need(&self, function: PluginFunction, what: &str) -> Result<()> {
        if self.lacks(function) { Err(unsupported(what)) } else { Ok(()) }
    }

    /// Calls `function` and reads its reply. A reply that cannot be read is a broken call.
    async fn try_call<T>(
        &self,
        function: PluginFunction,
        request: Message,
        context: &Context,
        read: impl FnOnce(Message) -> Result<T>,
    ) -> Answer<T> {
        let (callee, context) = (self.clone(), context.child());
        // Dropping this future stops the plugin's work, as it would a linked format's.
        let stop = context.cancellation().clone().drop_guard();
        let call = match runtime() {
            Ok(runtime) => local(Call::new(context, runtime, self.plugin)),
            Err(error) => return Ok(Err(error)),
        };
        let answer = blocking(move || {
            let this = callee.object.as_deref().map_or(Address::default(), Remote::address);
            callee.plugin.call(function, this, call.address(), request)
        });
        let answer = answer.await.flatten();
        stop.disarm();
        let answer = answer.and_then(|answer| match answer {
            Ok(reply) => read(reply).map(Ok),
            Err(refusal) => Ok(Err(refusal)),
        });
        answer.map_err(|e| e.context(self.name()))
    }

    async fn call<T>(
        &self,
        function: PluginFunction,
        request: Message,
        context: &Context,
        read: impl FnOnce(Message) -> Result<T>,
    ) -> Result<T> {
        self.try_call(function, request, context, read).await?
    }

    /// Calls a function that replies with a new object.
    async fn open(
        &self,
        function: PluginFunction,
        request: Message,
        context: &Context,
    ) -> Result<Self> {
        let object = self.call(function, request, context, Message::object).await?;
        Ok(Self { object: Some(Arc::new(object)), ..self.clone() })
    }

    /// Calls a function that commits. If it breaks off, the commit may have landed.
    async fn change(
        &self,
        function: PluginFunction,
        request: Message,
        dry_run: bool,
        context: &Context,
    ) -> Result<Report> {
        let answer = self.try_call(function, request, context, |reply| reply.report()).await;
        if dry_run {
            return answer?;
        }
        answer.unwrap_or_else(|broken| {
            let mut report = Report::default();
            report.record_commit(unknown(&broken), Default::default());
            Ok(report)
        })
    }
}

fn unknown(broken: &Error) -> crate::Commit {
    crate::Commit::Unknown(format!("the commit may or may not have landed: {broken}"))
}

fn runtime() -> Result<Handle> {
    Handle::try_current().map_err(|_| Error::invalid("a plugin must be called in a Tokio runtime"))
}
