//! Sends a plugin's `tracing` events and panics to the host's log.

use std::fmt::{Debug, Write};

use tracing::field::Field;
use tracing::span::{Attributes, Id, Record};
use tracing::{Event, Level, Metadata, Subscriber};

use crate::plugin::abi::{Address, HostFunction, Peer};
use crate::plugin::message::Message;

pub(super) fn forward_to(host: Peer, module: &'static str) {
    let own_crate = module.split("::").next().unwrap_or(module);
    // A plugin that has set a subscriber of its own keeps it.
    drop(tracing::subscriber::set_global_default(Forwarder { host, own_crate }));
    // The panic itself comes back as an error.
    std::panic::set_hook(Box::new(move |panic| send(host, Level::DEBUG, &panic.to_string())));
}

fn send(host: Peer, level: Level, message: &str) {
    let request =
        Message::new().with("level", &level.as_str().to_lowercase()).with("message", message);
    drop(host.call(HostFunction::Log, Address::default(), Address::default(), request));
}

struct Forwarder {
    host: Peer,
    own_crate: &'static str,
}

impl Subscriber for Forwarder {
    // Not other crates' events: a database driver's can quote its connection options.
    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        let is_ours =
            ["amoro", self.own_crate].iter().any(|name| metadata.target().starts_with(name));
        is_ours && metadata.is_event() && *metadata.level() <= Level::DEBUG
    }

    fn event(&self, event: &Event<'_>) {
        let mut text = String::new();
        event.record(&mut |field: &Field, value: &dyn Debug| {
            _ = match field.name() {
                "message" => write!(text, "{value:?} "),
                name => write!(text, "{name}={value:?} "),
            }
        });
        send(self.host, *event.metadata().level(), text.trim_end());
    }

    fn new_span(&self, _: &Attributes<'_>) -> Id {
        Id::from_u64(1)
    }

    fn record(&self, _: &Id, _: &Record<'_>) {}

    fn record_follows_from(&self, _: &Id, _: &Id) {}

    fn enter(&self, _: &Id) {}

    fn exit(&self, _: &Id) {}
}
