//! The `amoro` command: arguments in, reports out.

mod arguments;
mod commands;
mod show;
mod types;

use std::ffi::OsString;

use amoro::{Amoro, Config, Context, ContextBuilder, Error, ErrorKind, Result};
use arguments::{Arguments, Command, Global};
use clap::Parser;
use show::Printer;
use tokio::signal::unix::{Signal, SignalKind, signal};
use tracing_subscriber::filter::filter_fn;
use tracing_subscriber::fmt;
use tracing_subscriber::prelude::*;

const DEFAULT_CONFIG: &str = "amoro.toml";
const FAILURE: u8 = 1;
const USAGE_ERROR: u8 = 2;
const SIGXFSZ: i32 = 25;

/// Runs the command, and returns its exit code. It takes over the process's log and signals, and may
/// end the process, so it is for a program's `main` alone.
pub fn main(arguments: impl IntoIterator<Item = OsString>) -> u8 {
    let Arguments { global, command } = Arguments::parse_from(arguments);
    let level = match command {
        _ if global.verbose => tracing::Level::DEBUG,
        // The kit provokes warnings by the dozen.
        #[cfg(feature = "plugins")]
        Command::Conformance(_) => tracing::Level::ERROR,
        #[cfg(feature = "service")]
        Command::Serve(_) => tracing::Level::INFO,
        _ => tracing::Level::WARN,
    };
    // Only our own events: a database driver's can quote its connection options.
    let is_ours =
        filter_fn(move |event| event.target().starts_with("amoro") && *event.level() <= level);
    let log = fmt::layer()
        .with_writer(std::io::stderr)
        .with_timer(fmt::time::uptime())
        .with_target(false);
    tracing_subscriber::registry().with(log.with_filter(is_ours)).init();
    // A panic in a decoder comes back as an error that names the file; its own report is noise.
    let report_panic = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        if level == tracing::Level::DEBUG || std::thread::current().name() == Some("main") {
            report_panic(panic);
        }
    }));

    let printer = Printer { json: global.json };
    let runtime =
        tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build();
    let runtime = runtime.map_err(|e| Error::internal("cannot start").with_source(e));
    match runtime.and_then(|runtime| runtime.block_on(run(&global, command, &printer))) {
        Ok(true) => 0,
        Ok(false) => FAILURE,
        Err(error) => {
            printer.error(&error);
            if error.kind() == ErrorKind::InvalidInput { USAGE_ERROR } else { FAILURE }
        }
    }
}

/// Returns whether the command succeeded.
async fn run(global: &Global, command: Command, printer: &Printer) -> Result<bool> {
    let mut config = config(global)?;
    let mut service = std::mem::take(&mut config.service);
    if let Some(path) = &global.config {
        service.entry("spark.config".into()).or_insert(path.display().to_string());
    }
    let amoro = match command {
        // The kit tries a plugin whether or not this build has a format of the same name.
        #[cfg(feature = "plugins")]
        Command::Conformance(_) => {
            let in_file = std::mem::take(&mut config.plugins);
            let plugins = if global.plugin.is_empty() { &in_file } else { &global.plugin };
            let amoro = Amoro::from_config(config, context(global)?)?;
            plugins.iter().try_fold(amoro.with_registry(Default::default()), Amoro::with_plugin)?
        }
        _ => {
            config.plugins.extend(global.plugin.iter().cloned());
            Amoro::from_config(config, context(global)?)?
        }
    };
    // Once it is listened for, a limit on file sizes fails a write instead of ending the process.
    drop(listen(SignalKind::from_raw(SIGXFSZ))?);
    match &command {
        // There, Ctrl-C stops one statement.
        #[cfg(feature = "sql")]
        Command::Sql(sql) if sql.is_shell() => {}
        _ => cancel_on_signal(amoro.context().clone())?,
    }
    commands::run(&amoro, global, command, service, printer).await
}

fn context(global: &Global) -> Result<ContextBuilder> {
    let mut builder = Context::builder();
    if let Some(threads) = global.threads {
        builder = builder.threads(threads);
    }
    if let Some(memory) = global.memory {
        builder = builder.memory(memory);
    }
    if let Some(folder) = &global.spill_dir {
        if !folder.is_dir() {
            return Err(Error::invalid(format!(
                "--spill-dir {} is not a folder",
                folder.display()
            )));
        }
        builder = builder.spill_dir(folder);
    }
    Ok(builder)
}

fn config(global: &Global) -> Result<Config> {
    match &global.config {
        Some(path) => Config::load(path),
        None if std::path::Path::new(DEFAULT_CONFIG).exists() => {
            let config = Config::load(DEFAULT_CONFIG)?;
            // Standing in a folder must never be enough to run the code in it.
            if !config.plugins.is_empty() {
                return Err(Error::invalid(format!(
                    "./{DEFAULT_CONFIG} names plugins, which are code; if you trust it, give --config {DEFAULT_CONFIG} or set AMORO_CONFIG"
                )));
            }
            Ok(config)
        }
        None => Ok(Config::default()),
    }
}

fn listen(kind: SignalKind) -> Result<Signal> {
    signal(kind).map_err(|e| Error::internal("cannot listen for signals").with_source(e))
}

/// The first Ctrl-C or termination request stops the work and removes its output. A second ends
/// the process at once, which is as safe for the table but leaves unused files.
fn cancel_on_signal(context: Context) -> Result<()> {
    let (mut interrupt, mut terminate) =
        (listen(SignalKind::interrupt())?, listen(SignalKind::terminate())?);
    tokio::spawn(async move {
        loop {
            tokio::select! { _ = interrupt.recv() => {}, _ = terminate.recv() => {} }
            if context.check_cancelled().is_err() {
                std::process::exit(1);
            }
            context.cancel();
            show::note("Stopping and cleaning up. Press Ctrl-C again to quit at once.");
        }
    });
    Ok(())
}
