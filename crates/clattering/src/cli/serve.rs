//! `clattering serve`: one broker, until Ctrl-C or SIGTERM.

use std::io::{self, IsTerminal, Write};
use std::sync::Arc;

use anyhow::Context;
use clattering_broker::{Broker, Clock, Listener, Options};
use clattering_log::DiskFs;
use clattering_metadata::{Address, Settings};
use rustix::process::{Resource, getrlimit, setrlimit};
use tokio::signal::unix::{SignalKind, signal};

use super::ServeArgs;

/// The most that the broker plans with, however many the system allows.
const MAX_DESCRIPTORS: u64 = 65_536;
/// For reads and decompression. Further work waits its turn.
const MAX_DISK_THREADS: usize = 16;
const DEFAULT_DATA_DIR: &str = "clattering-data";

pub fn run(args: ServeArgs) -> anyhow::Result<()> {
    tracing_subscriber::fmt()
        .with_max_level(args.log)
        .with_writer(io::stderr)
        .with_ansi(io::stderr().is_terminal())
        .with_target(false)
        .log_internal_errors(false)
        .init();
    let settings = args.settings()?;
    raise_open_file_limit();
    let mut runtime = tokio::runtime::Builder::new_multi_thread();
    let runtime = runtime.max_blocking_threads(MAX_DISK_THREADS).enable_all().build();
    runtime.context("cannot start threads")?.block_on(serve(args, settings))
}

async fn serve(args: ServeArgs, settings: Settings) -> anyhow::Result<()> {
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;

    let default_address = || Address { host: "localhost".to_owned(), port: 9092 };
    let address = settings.listener.clone().unwrap_or_else(default_address);
    let listener = Listener::bind(&address, settings.advertised_listener.clone())
        .with_context(|| format!("cannot listen on {address}"))?;
    let bootstrap = listener.bootstrap();

    let scratch = args.ephemeral.then(|| tempfile::TempDir::with_prefix("clattering-"));
    let scratch = scratch.transpose().context("cannot make a temporary directory")?;
    let (fs, data_dir) = match &scratch {
        Some(scratch) => (DiskFs::NEVER_SYNCED, scratch.path().to_owned()),
        None => (DiskFs::DURABLE, settings.log_dir.clone().unwrap_or(DEFAULT_DATA_DIR.into())),
    };

    let ignored = settings.ignored().join(", ");
    let options = Options {
        settings,
        fs: Arc::new(fs),
        data_dir: data_dir.clone(),
        clock: Clock::system(),
        seed: fastrand::u64(..),
        topics: args.topics(),
        // Most descriptors are left for connections.
        max_open_files: getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX).min(MAX_DESCRIPTORS)
            as usize
            / 4,
    };
    let broker = Broker::start(listener, options).await?;
    if !ignored.is_empty() {
        tracing::warn!("these settings have no effect here: {}", ignored.escape_debug());
    }
    tracing::info!("serving on {bootstrap}, with data in {data_dir:?}");
    // Whoever closed standard output does not need the line, and may still want the broker.
    let _ = writeln!(io::stdout(), "ready bootstrap={bootstrap}");

    tokio::select! {
        _ = interrupt.recv() => {}
        _ = terminate.recv() => {}
    }
    broker.stop().await.context("the stop was not clean, so the next start will recover")?;
    tracing::info!("stopped");
    Ok(())
}

/// Takes what the system allows, as the JVM does. The broker also works within the lower limit.
fn raise_open_file_limit() {
    let mut limit = getrlimit(Resource::Nofile);
    // macOS refuses more than this where the hard limit is unlimited.
    limit.current = limit.current.max(limit.maximum.or(Some(10_240)));
    if let Err(cause) = setrlimit(Resource::Nofile, limit) {
        tracing::debug!("cannot raise the limit on open files: {cause}");
    }
}
