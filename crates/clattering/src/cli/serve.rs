//! `clattering serve`: a broker, until Ctrl-C or SIGTERM.

use std::collections::BTreeMap;
use std::fs;
use std::io::{self, ErrorKind, IsTerminal, Write};
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, bail, ensure};
use clap::{ArgMatches, Args};
use clattering_broker::{
    HttpSecurity, HttpSecurityError, LocalNode, LocalNodes, Options, Seed, reachable,
};
use clattering_cluster::PeerOptions;
use clattering_console::{Access, AllowedHosts, Console, MIN_CONNECTIONS, answer_peer, parse_seed};
use clattering_log::{DiskFs, StoreOptions};
use clattering_metadata::{Address, Settings, ignored_warning};
use tempfile::TempDir;
use tokio::runtime::Handle;
use tokio::sync::oneshot;
use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use super::http::{self, Http, Scheme};
use super::serve_args::{Configuration, ServeArgs};
use super::{allocator, controllers, platform};
use crate::cluster_link::{self, Link};
use crate::cluster_node;

/// The broker plans with at most this many file descriptors, however many the system allows.
const MAX_DESCRIPTORS: u64 = 65_536;
const PLENTY_OF_SOCKETS: usize = 8192;
/// These descriptors are reserved for the files that threads are using.
const SPARE_DESCRIPTORS: usize = 96;
/// An HTTP port may have one connection for this many of the process's descriptors.
const DESCRIPTORS_PER_HTTP_CONNECTION: usize = 16;
/// These threads read and decompress. Further work waits for a free one.
const MAX_DISK_THREADS: usize = 16;
/// The container image serves the schema registry on this port.
const IMAGE_REGISTRY_PORT: u16 = 8081;
pub const DEFAULT_DATA_DIR: &str = "clattering-data";

#[derive(Args)]
pub struct ServeCommand {
    #[command(flatten)]
    args: ServeArgs,

    /// A file of JSON lines, with the topics and records that a new broker starts with
    #[arg(long, env = "CLATTERING_SEED", value_name = "FILE")]
    seed: Option<PathBuf>,
}

pub fn run(ServeCommand { args, seed }: ServeCommand, matches: &ArgMatches) -> anyhow::Result<()> {
    let args = args.choose_storage(matches)?;
    start_logging(&args);
    let mut configuration = args.configuration()?;
    if let Some(address) = configuration.settings.controller_address()? {
        return run_until_stopped(async |scratch| {
            serve_controller(&args, &configuration, &address, scratch).await
        });
    }
    if configuration.peers.is_empty() {
        configuration.peers = configuration.settings.described_peers()?;
        configuration.controllers = configuration.settings.separate_controllers()?;
        let data_dir = (!args.ephemeral).then(|| data_dir(&configuration.settings));
        controllers::add_own_controller(&mut configuration, data_dir.as_deref())?;
        configuration.settings.check_peers(&configuration.controllers)?;
    }
    configuration.settings.check_peers(&configuration.peers)?;
    if configuration.peers.is_empty()
        && configuration.ignored.iter().any(|it| it == "zookeeper.connect")
    {
        tracing::warn!(
            "this broker runs alone, because it does not look for others in ZooKeeper; to form a \
             cluster, name all brokers in --peers (CLATTERING_PEERS)"
        );
    }
    ensure!(
        seed.is_none() || configuration.peers.is_empty(),
        "--seed works only for one broker, or for the cluster of `clattering fixture --brokers`"
    );
    run_nodes(&args, seed.as_deref(), &[configuration])
}

pub fn start_logging(args: &ServeArgs) {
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
}

/// Runs a broker for each configuration. Several brokers form a cluster.
pub fn run_nodes(
    args: &ServeArgs,
    seed: Option<&Path>,
    configurations: &[Configuration],
) -> anyhow::Result<()> {
    let seed = seed.map(read_seed).transpose()?;
    run_until_stopped(async |scratch| serve(args, configurations, seed, scratch).await)
}

fn run_until_stopped(
    serve: impl AsyncFnOnce(&mut Vec<TempDir>) -> anyhow::Result<()>,
) -> anyhow::Result<()> {
    platform::raise_open_file_limit();
    // This is dropped after the runtime, so the directories are removed once nothing writes to them.
    let mut scratch = Vec::new();
    let mut runtime = tokio::runtime::Builder::new_multi_thread();
    runtime.on_thread_park(allocator::collect_if_due);
    let runtime = runtime.max_blocking_threads(MAX_DISK_THREADS).enable_all().build();
    let runtime = runtime.context("cannot start threads")?;
    runtime.spawn(allocator::return_freed_memory());
    runtime.block_on(serve(&mut scratch))
}

/// Runs a node that is only a controller. Its HTTP port answers nothing but probes.
async fn serve_controller(
    args: &ServeArgs,
    configuration: &Configuration,
    address: &Address,
    scratch: &mut Vec<TempDir>,
) -> anyhow::Result<()> {
    let told_to_stop = told_to_stop(args)?;
    let options = options(args, configuration, 1, scratch)?;
    let bound = reachable(controllers::start(options, address).await?);
    if let Some(console) = bind_http(args).await? {
        tokio::spawn(console.serve_probes());
    }
    tracing::info!("this node is only a controller, through which the brokers find one another");
    let _ = writeln!(io::stdout(), "ready controller={bound}");
    told_to_stop.await;
    Ok(())
}

fn told_to_stop(args: &ServeArgs) -> anyhow::Result<impl Future<Output = ()> + use<>> {
    let stop_signal = platform::stop_signal()?;
    let hang_up = args.supervised.then(platform::hang_up).transpose()?;
    Ok(async {
        let Some(hang_up) = hang_up else { return stop_signal.await };
        tokio::select! {
            () = stop_signal => {}
            () = hang_up => {}
            () = end_of_input() => {}
        }
    })
}

async fn serve(
    args: &ServeArgs,
    configurations: &[Configuration],
    seed: Option<Seed>,
    scratch: &mut Vec<TempDir>,
) -> anyhow::Result<()> {
    let Configuration { settings, peers, ignored, .. } = &configurations[0];
    let mut told_to_stop = std::pin::pin!(told_to_stop(args)?);

    // HTTP starts first, so that a probe can tell a long recovery from a dead process.
    let console = bind_http(args).await?;
    let registry = bind_registry(args, &configurations[0]).await?;
    let http_address = console.as_ref().map(Console::address);
    let (mut nodes, mut data_dirs) = (Vec::new(), Vec::new());
    for configuration in configurations {
        let options = options(args, configuration, configurations.len(), scratch)?;
        data_dirs.push(options.data_dir.clone());
        if let Some(address) = &configuration.controller_listener {
            controllers::start(options.clone(), address).await?;
        }
        let options = Options { http_address, ..options };
        nodes.push(LocalNode::new(options, args.ephemeral, Handle::current()));
    }
    match &nodes[..] {
        [node] if !peers.is_empty() => join_peers(node, &configurations[0]).await?,
        [_] => {}
        several => cluster_link::connect(several).await.context("cannot listen for peers")?,
    }
    let (nodes, mut page, mut registry_url) = (LocalNodes::new(nodes, seed), None, None);
    if console.is_some() || registry.is_some() {
        let access = http_access(args, settings, peers, nodes.clone())?;
        let scheme = if access.security.has_tls() { "https" } else { "http" };
        let url = |port: &Console| format!("{scheme}://{}", reachable(port.address()));
        page = console.as_ref().map(url);
        registry_url = registry.as_ref().or(console.as_ref()).map(url);
        if let Some(console) = console {
            tokio::spawn(console.with_max_connections(http_connections()).serve(access.clone()));
        }
        if let Some(registry) = registry {
            tokio::spawn(registry.with_max_connections(http_connections()).serve_registry(access));
        }
    }

    // The start may wait for other nodes for ever, so a signal must be able to end it.
    let started = tokio::select! {
        started = nodes.launch() => Some(started),
        () = &mut told_to_stop => None,
    };
    if let Some(Ok(())) = started {
        if let Some(warning) = ignored_warning(ignored) {
            tracing::warn!("{warning}");
        }
        for (node, data_dir) in nodes.all().iter().zip(data_dirs) {
            let bound = Vec::from_iter(node.addresses().iter().map(ToString::to_string));
            tracing::info!("serving on {}, with data in {data_dir:?}", bound.join(" and "));
        }
        if let Some(page) = page {
            tracing::info!("see the groups at {page}/");
        }
        // Whoever closed standard output does not need the line, and may still want the broker.
        let _ = writeln!(io::stdout(), "{}", ready_line(&nodes, http_address, registry_url));
        #[cfg(target_os = "linux")]
        platform::unmap_code_pages_soon();
        told_to_stop.await;
    }
    let stopped = nodes.close().await;
    started.transpose()?;
    stopped.context("the stop was not clean, so the next start will recover")?;
    tracing::info!("stopped");
    Ok(())
}

/// Makes the options for one of the `node_count` nodes of this process.
fn options(
    args: &ServeArgs,
    Configuration { settings, cluster_id, topics, .. }: &Configuration,
    node_count: usize,
    scratch: &mut Vec<TempDir>,
) -> anyhow::Result<Options> {
    let (fs, data_dir) = if args.ephemeral {
        let made = TempDir::with_prefix("clattering-");
        let made = made.context("cannot make a temporary directory")?;
        (DiskFs::NEVER_SYNCED, scratch.push_mut(made).path().to_owned())
    } else {
        (DiskFs::durable()?, data_dir(settings))
    };
    let http_ports = 1 + usize::from(matches!(args.schema_registry, Some(Http::At(..))));
    let spare = SPARE_DESCRIPTORS + (http_ports * http_connections()).div_ceil(node_count);
    let descriptors = descriptors() / node_count;
    // Connections get the descriptors first. Once they have plenty, the rest go mostly to
    // partitions, which are more numerous.
    let sockets = (descriptors * 3 / 4).min(PLENTY_OF_SOCKETS.max(descriptors * 2 / 5));
    Ok(Options {
        cluster_id: cluster_id.clone(),
        relay: Some(answer_peer),
        topics: topics.clone(),
        store: StoreOptions { max_open_files: descriptors - sockets, ..StoreOptions::default() },
        max_connections: sockets.saturating_sub(spare).max(descriptors / 8),
        ..Options::on_disk(settings.clone(), fs, data_dir)
    })
}

fn data_dir(settings: &Settings) -> PathBuf {
    settings.log_dir.clone().unwrap_or(DEFAULT_DATA_DIR.into())
}

/// Returns the number of file descriptors that this process plans with.
fn descriptors() -> usize {
    platform::open_file_limit().unwrap_or(u64::MAX).min(MAX_DESCRIPTORS) as usize
}

fn http_connections() -> usize {
    (descriptors() / DESCRIPTORS_PER_HTTP_CONNECTION).max(MIN_CONNECTIONS)
}

fn ready_line(
    nodes: &LocalNodes,
    http: Option<SocketAddr>,
    registry_url: Option<String>,
) -> String {
    let list = |addresses: Vec<SocketAddr>| {
        Vec::from_iter(addresses.into_iter().map(|it| reachable(it).to_string())).join(",")
    };
    let bootstrap = nodes.all().iter().map(|node| node.addresses()[0]).collect();
    let mut line = format!("ready bootstrap={}", list(bootstrap));
    if let Some(http) = http {
        line += &format!(" http={}", reachable(http));
    }
    let listeners = nodes.all()[0].addresses();
    if listeners.len() > 1 {
        line += &format!(" listeners={}", list(listeners));
    }
    if let Some(url) = registry_url {
        line += &format!(" schema-registry={url}");
    }
    line
}

fn read_seed(path: &Path) -> anyhow::Result<Seed> {
    let bytes = fs::read(path).with_context(|| format!("cannot read the seed file {path:?}"))?;
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
    if is_malformed {
        let index = text.lines().position(|line| line.contains(char::REPLACEMENT_CHARACTER));
        bail!("line {} of the seed file is not UTF-8", index.unwrap_or(0) + 1);
    }
    Ok(parse_seed(&text)?)
}

async fn join_peers(
    node: &LocalNode,
    Configuration { peers, controllers, settings, .. }: &Configuration,
) -> anyhow::Result<()> {
    let id = node.id();
    let own = peers
        .get(&id)
        .with_context(|| format!("--peers does not name this node, whose --node-id is {id}"))?;
    let (transport, controllers) = if controllers.is_empty() {
        (cluster_node::bind(own, peers.values(), &settings.peers).await, None)
    } else {
        let connected = controllers::connect(controllers.clone(), own, &settings.peers);
        let connected = connected.context("cannot load the TLS for the controllers")?;
        (controllers::bind(own, &settings.peers.tls, &settings.peers).await, Some(connected))
    };
    let transport = transport.with_context(|| format!("cannot listen for peers on {own}"))?;
    let options = PeerOptions { controllers, ..PeerOptions::new(peers.clone(), transport) };
    node.join(Arc::new(Link(options)));
    Ok(())
}

async fn end_of_input() {
    let (ended, end) = oneshot::channel::<()>();
    std::thread::spawn(move || (io::copy(&mut io::stdin(), &mut io::sink()), ended));
    let _ = end.await;
}

async fn bind_http(args: &ServeArgs) -> anyhow::Result<Option<Console>> {
    let address = match &args.http {
        Some(Http::Off) => return Ok(None),
        Some(Http::At(address, _)) => address,
        None => &http::loopback(http::DEFAULT_PORT),
    };
    // The image names the default port, which containers on the host's network cannot all have.
    let is_default = args.http.is_none() || (args.kafka_env && address.port == http::DEFAULT_PORT);
    let console = match Console::bind(address).await {
        Err(cause) if is_default && cause.kind() == ErrorKind::AddrInUse => {
            Console::bind(&Address { port: 0, ..address.clone() }).await
        }
        other => other,
    };
    Ok(Some(console.with_context(|| format!("cannot serve HTTP on {address}"))?))
}

async fn bind_registry(
    args: &ServeArgs,
    Configuration { settings, peers, .. }: &Configuration,
) -> anyhow::Result<Option<Console>> {
    let Some(Http::At(address, _)) = &args.schema_registry else { return Ok(None) };
    // The image names this port for everybody, so it must not keep a broker from starting. A
    // listener may need the port, and containers on the host's network cannot all have it.
    let is_preset = args.kafka_env && address.port == IMAGE_REGISTRY_PORT;
    let mut needed = settings.listeners.iter().map(|it| &it.address).chain(peers.values());
    let port = match is_preset && needed.any(|it| it.port == address.port) {
        true => Err(ErrorKind::AddrInUse.into()),
        false => Console::bind(address).await,
    };
    match port {
        Err(cause) if is_preset && cause.kind() == ErrorKind::AddrInUse => {
            tracing::warn!(
                "port {} is in use, so only HTTP serves the schema registry",
                address.port
            );
            Ok(None)
        }
        port => {
            port.map(Some).with_context(|| format!("cannot serve the schema registry on {address}"))
        }
    }
}

/// Decides who may use the HTTP ports, and under which host names.
fn http_access(
    args: &ServeArgs,
    settings: &Settings,
    peers: &BTreeMap<i32, Address>,
    nodes: LocalNodes,
) -> anyhow::Result<Access> {
    let security = match HttpSecurity::new(settings, args.http_listener.as_deref()) {
        // The stores are a listener's, so turning HTTP off would not help.
        Err(HttpSecurityError::Tls(cause)) => Err(cause).context("cannot load a listener's TLS"),
        other => other.context("cannot serve HTTP"),
    };
    let security = Arc::new(security?);
    // A node that listens on every interface advertises its host in `--peers`.
    let mut own = Vec::from_iter(peers.get(&settings.node_id));
    for (flag, given) in [("--http", &args.http), ("--schema-registry", &args.schema_registry)] {
        let Some(Http::At(address, scheme)) = given else { continue };
        let is_possible = *scheme != Some(Scheme::Https) || security.has_tls();
        ensure!(is_possible, "{flag}: HTTPS needs a listener with TLS, whose certificate it uses");
        own.push(address);
    }
    let listed = args.http_allowed_hosts.iter().flatten();
    let others = own.into_iter().map(|it| &it.host).chain(listed).map(String::as_str);
    let hosts = Arc::new(AllowedHosts::new(settings, others));
    Ok(Access { nodes, allows_faults: args.faults, security, hosts })
}
