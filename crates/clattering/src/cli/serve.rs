//! `clattering serve`: one broker, until Ctrl-C or SIGTERM.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind, IsTerminal, Write};
use std::sync::Arc;

use anyhow::{Context, ensure};
use clattering_broker::{Broker, Control, HttpSecurity, Listeners, Options, reachable};
use clattering_cluster::PeerOptions;
use clattering_console::{Access, AllowedHosts, Console, answer_peer};
use clattering_log::{DiskFs, StoreOptions};
use clattering_metadata::{Address, Settings, ignored_warning};
use tokio::sync::{oneshot, watch};
use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use super::http::{self, Http, Scheme};
use super::platform;
use super::serve_args::{Configuration, ServeArgs};
use crate::cluster_node;

/// The broker plans with at most this many file descriptors, however many the system allows.
const MAX_DESCRIPTORS: u64 = 65_536;
const PLENTY_OF_SOCKETS: usize = 8192;
/// These descriptors are reserved for HTTP connections, and for the files that threads are using.
const SPARE_DESCRIPTORS: usize = 224;
/// These threads read and decompress. Further work waits for a free one.
const MAX_DISK_THREADS: usize = 16;
pub const DEFAULT_DATA_DIR: &str = "clattering-data";

pub fn run(args: ServeArgs) -> anyhow::Result<()> {
    // openraft logs an error for each message to a node that is down.
    let raft_level =
        if args.log_level >= LevelFilter::DEBUG { LevelFilter::INFO } else { LevelFilter::OFF };
    tracing_subscriber::fmt()
        .with_max_level(args.log_level)
        .with_writer(io::stderr)
        .with_ansi(io::stderr().is_terminal())
        .with_target(false)
        .log_internal_errors(false)
        .finish()
        .with(Targets::new().with_default(args.log_level).with_target("openraft", raft_level))
        .init();
    let mut configuration = args.configuration()?;
    if configuration.peers.is_empty() {
        configuration.peers = configuration.settings.described_peers()?;
    }
    configuration.settings.check_peers(&configuration.peers)?;
    platform::raise_open_file_limit();
    let mut runtime = tokio::runtime::Builder::new_multi_thread();
    let runtime = runtime.max_blocking_threads(MAX_DISK_THREADS).enable_all().build();
    runtime.context("cannot start threads")?.block_on(serve(args, configuration))
}

async fn serve(args: ServeArgs, configuration: Configuration) -> anyhow::Result<()> {
    let Configuration { settings, cluster_id, peers, ignored } = configuration;
    let fs = if args.ephemeral { DiskFs::NEVER_SYNCED } else { DiskFs::durable()? };
    let stop_signal = platform::stop_signal()?;
    let mut told_to_stop = std::pin::pin!(async {
        tokio::select! {
            () = stop_signal => {}
            () = end_of_input(), if args.supervised => {}
        }
    });

    let listeners = Listeners::bind(&settings)?;
    let addresses: Vec<_> =
        listeners.addresses().into_iter().map(|it| reachable(it).to_string()).collect();
    let bound: Vec<_> = listeners.addresses().iter().map(ToString::to_string).collect();
    let mut ready = format!("ready bootstrap={}", addresses[0]);
    // HTTP starts first, so that a probe can tell a long recovery from a dead process.
    let control = watch::Sender::new(None);
    let console = bind_http(args.http.as_ref()).await?;
    let http_address = console.as_ref().map(Console::address);
    let mut page = None;
    if let Some(console) = console {
        let access = http_access(&args, &settings, &peers, control.subscribe())?;
        let scheme = if access.security.has_tls() { "https" } else { "http" };
        page = Some(format!("{scheme}://{}/", reachable(console.address())));
        ready += &format!(" http={}", reachable(console.address()));
        tokio::spawn(console.serve(access));
    }
    if addresses.len() > 1 {
        ready += &format!(" listeners={}", addresses.join(","));
    }

    let scratch = args.ephemeral.then(|| tempfile::TempDir::with_prefix("clattering-"));
    let scratch = scratch.transpose().context("cannot make a temporary directory")?;
    let data_dir = match &scratch {
        Some(scratch) => scratch.path().to_owned(),
        None => settings.log_dir.clone().unwrap_or(DEFAULT_DATA_DIR.into()),
    };
    let descriptors = platform::open_file_limit().unwrap_or(u64::MAX);
    let descriptors = descriptors.min(MAX_DESCRIPTORS) as usize;
    // Connections get the descriptors first. Once they have plenty, the rest go mostly to
    // partitions, which are more numerous.
    let sockets = (descriptors * 3 / 4).min(PLENTY_OF_SOCKETS.max(descriptors * 2 / 5));
    let options = Options {
        cluster_id,
        http_address,
        relay: Some(answer_peer),
        topics: args.topics(),
        store: StoreOptions { max_open_files: descriptors - sockets, ..StoreOptions::default() },
        max_connections: sockets.saturating_sub(SPARE_DESCRIPTORS).max(descriptors / 8),
        ..Options::on_disk(settings, fs, data_dir.clone())
    };
    let broker = if peers.is_empty() {
        Broker::start(listeners, options).await?
    } else {
        // The start may wait for the other nodes for ever, so a signal must be able to end it.
        tokio::select! {
            started = Box::pin(start_node(listeners, options, peers)) => started?,
            () = &mut told_to_stop => return Ok(()),
        }
    };
    control.send_replace(Some(broker.control()));
    if let Some(warning) = ignored_warning(&ignored) {
        tracing::warn!("{warning}");
    }
    tracing::info!("serving on {}, with data in {data_dir:?}", bound.join(" and "));
    if let Some(page) = page {
        tracing::info!("see the groups at {page}");
    }
    // Whoever closed standard output does not need the line, and may still want the broker.
    let _ = writeln!(io::stdout(), "{ready}");

    told_to_stop.await;
    control.send_replace(None);
    broker.stop().await.context("the stop was not clean, so the next start will recover")?;
    tracing::info!("stopped");
    Ok(())
}

async fn start_node(
    listeners: Listeners,
    options: Options,
    peers: BTreeMap<i32, Address>,
) -> anyhow::Result<Broker> {
    let id = options.settings.node_id;
    let own = peers
        .get(&id)
        .with_context(|| format!("--peers does not name this node, whose --node-id is {id}"))?;
    let transport = cluster_node::bind(own, peers.values(), &options.settings.peers).await;
    let transport = transport.with_context(|| format!("cannot listen for peers on {own}"))?;
    Ok(cluster_node::start(listeners, options, PeerOptions::new(peers, transport)).await?)
}

async fn end_of_input() {
    let (ended, end) = oneshot::channel::<()>();
    std::thread::spawn(move || (io::copy(&mut io::stdin(), &mut io::sink()), ended));
    let _ = end.await;
}

async fn bind_http(choice: Option<&Http>) -> anyhow::Result<Option<Console>> {
    let address = match choice {
        Some(Http::Off) => return Ok(None),
        Some(Http::At(address, _)) => address,
        None => &http::loopback(http::DEFAULT_PORT),
    };
    let console = match Console::bind(address).await {
        Err(cause) if choice.is_none() && cause.kind() == ErrorKind::AddrInUse => {
            Console::bind(&http::loopback(0)).await
        }
        other => other,
    };
    Ok(Some(console.with_context(|| format!("cannot serve HTTP on {address}"))?))
}

/// Decides who may use the HTTP port, and under which host names.
fn http_access(
    args: &ServeArgs,
    settings: &Settings,
    peers: &BTreeMap<i32, Address>,
    broker: watch::Receiver<Option<Control>>,
) -> anyhow::Result<Access> {
    let security = HttpSecurity::new(settings, args.http_listener.as_deref());
    let security = Arc::new(security.context("cannot serve HTTP")?);
    // A node that listens on every interface advertises its host in `--peers`.
    let mut own = Vec::from_iter(peers.get(&settings.node_id));
    if let Some(Http::At(address, scheme)) = &args.http {
        let is_possible = *scheme != Some(Scheme::Https) || security.has_tls();
        ensure!(is_possible, "--http: HTTPS needs a listener with TLS, whose certificate it uses");
        own.push(address);
    }
    let listed = args.http_allowed_hosts.iter().flatten();
    let others = own.into_iter().map(|it| &it.host).chain(listed).map(String::as_str);
    let hosts = Arc::new(AllowedHosts::new(settings, others));
    Ok(Access { broker, allows_faults: args.faults, security, hosts })
}
