//! Runs a cluster on this machine, with a process for each node. A node that exits is started
//! again.

use std::io::{self, BufRead, BufReader, Write};
use std::net::TcpListener;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Sender};
use std::time::{Duration, Instant};
use std::{env, thread};

use anyhow::{Context, ensure};
use clattering_log::DiskFs;
use clattering_metadata::Address;

use crate::cli::http::{self, Http, Scheme};
use crate::cli::platform::stop_flag;
use crate::cli::serve_args::ServeArgs;

const DEFAULT_DATA_DIR: &str = "clattering-cluster";
const TEMP_DIR_VARIABLE: &str = if cfg!(windows) { "TMP" } else { "TMPDIR" };
/// The pause is long enough for a user to watch the other nodes take over.
const RESTART_PAUSE: Duration = Duration::from_secs(10);
const POLL: Duration = Duration::from_millis(50);

struct Node {
    id: u16,
    command: Command,
    /// The running process, or else the time at which it exited.
    child: Result<Child, Instant>,
}

pub fn run(count: u16, args: ServeArgs) -> anyhow::Result<()> {
    ensure!(
        args.peers.is_empty() && args.node_id.is_none(),
        "a local cluster chooses --node-id and --peers itself"
    );
    if !args.ephemeral {
        DiskFs::durable()?;
    }
    let settings = args.configuration()?.settings;
    ensure!(settings.listeners.len() == 1, "each node of a local cluster has one listener");
    let scratch =
        args.ephemeral.then(|| tempfile::TempDir::with_prefix("clattering-")).transpose()?;
    let root = settings.log_dir.as_deref().unwrap_or(Path::new(DEFAULT_DATA_DIR));
    let listener = &settings.listeners[0];
    let mut held = Vec::new();
    let mut nth = |Address { host, port }: &Address, id: u16| {
        if *port == 0 {
            let free = held.push_mut(TcpListener::bind("127.0.0.1:0")?).local_addr()?;
            return anyhow::Ok(Address { host: host.clone(), port: free.port() });
        }
        let port = port.checked_add(id - 1).context("the ports would go beyond 65535")?;
        Ok(Address { host: host.clone(), port })
    };
    let peers = (1..=count).map(|id| Ok(format!("{id}@{}", nth(&http::loopback(0), id)?)));
    let peers = peers.collect::<anyhow::Result<Vec<_>>>()?.join(",");
    let (mut nodes, secret) = (Vec::new(), clattering_cluster::new_secret()?);
    for id in 1..=count {
        let mut command = Command::new(env::current_exe().context("cannot find this program")?);
        args.pass_on(&mut command, &secret);
        command.args(["--supervised", "--node-id", &id.to_string(), "--peers", &peers]);
        command.args(["--listen", &nth(&listener.address, id)?.to_string()]);
        if let Some(advertised) = listener.advertised.as_ref().filter(|it| it.is_reachable()) {
            command.args(["--advertise", &nth(advertised, id)?.to_string()]);
        }
        for (flag, given) in [("--http", &args.http), ("--schema-registry", &args.schema_registry)]
        {
            match given {
                Some(Http::At(address, scheme)) => {
                    let scheme = if *scheme == Some(Scheme::Https) { "https://" } else { "" };
                    command.args([flag, &format!("{scheme}{}", nth(address, id)?)])
                }
                Some(Http::Off) => command.args([flag, "off"]),
                None if flag == "--http" && id > 1 => command.args([flag, "127.0.0.1:0"]),
                None => &mut command,
            };
        }
        match &scratch {
            Some(scratch) => command.arg("--ephemeral").env(TEMP_DIR_VARIABLE, scratch.path()),
            None => command.arg("--data-dir").arg(root.join(format!("node-{id}"))),
        };
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        nodes.push(Node { id, command, child: Err(Instant::now()) });
    }
    drop(held);
    let outcome = supervise(&mut nodes, &*stop_flag()?);
    let mut running = Vec::from_iter(nodes.into_iter().filter_map(|node| node.child.ok()));
    // A supervised node stops when its standard input closes.
    running.iter_mut().for_each(|child| child.stdin = None);
    running.iter_mut().for_each(|child| _ = child.wait());
    outcome
}

fn supervise(nodes: &mut [Node], stop: &AtomicBool) -> anyhow::Result<()> {
    let (announce, announced) = mpsc::channel();
    nodes.iter_mut().try_for_each(|node| node.start(announce.clone()))?;
    let mut lines = vec![None; nodes.len()];
    while !stop.load(Ordering::Relaxed) {
        let was_ready = lines.iter().all(Option::is_some);
        if let Ok((id, line)) = announced.recv_timeout(POLL) {
            lines[usize::from(id) - 1] = Some(line);
        }
        if !was_ready && lines.iter().all(Option::is_some) {
            let _ = writeln!(io::stdout(), "{}", ready_line(nodes, lines.iter().flatten()));
        }
        for node in nodes.iter_mut() {
            let status = node.child.as_mut().map_or(Ok(None), Child::try_wait)?;
            if let Some(status) = status.filter(|_| !stop.load(Ordering::Relaxed)) {
                node.child = Err(Instant::now());
                ensure!(was_ready, "node {} did not start ({status})", node.id);
                tell(
                    node.id,
                    &format!("has ended ({status}), and starts again in {RESTART_PAUSE:?}"),
                );
            } else if node.child.as_ref().is_err_and(|ended| ended.elapsed() >= RESTART_PAUSE) {
                node.start(announce.clone())?;
            }
        }
    }
    Ok(())
}

/// Returns the first node's ready line, extended by what the other nodes add.
fn ready_line<'a>(nodes: &[Node], lines: impl Iterator<Item = &'a String>) -> String {
    let lines = Vec::from_iter(lines);
    let address = |line: &&'a String| line.split(' ').find_map(|it| it.strip_prefix("bootstrap="));
    let pids = nodes.iter().filter_map(|node| Some(node.child.as_ref().ok()?.id().to_string()));
    let (brokers, pids) = (Vec::from_iter(lines.iter().filter_map(address)), Vec::from_iter(pids));
    format!("{} brokers={} pids={}", lines[0], brokers.join(","), pids.join(","))
}

impl Node {
    fn start(&mut self, announce: Sender<(u16, String)>) -> anyhow::Result<()> {
        let (id, mut child) = (self.id, self.command.spawn().context("cannot start a node")?);
        tell(id, &format!("is process {}", child.id()));
        if let Some((output, log)) = child.stdout.take().zip(child.stderr.take()) {
            thread::spawn(move || each_line(output, |line| _ = announce.send((id, line))));
            thread::spawn(move || each_line(log, |line| tell(id, &line)));
        }
        self.child = Ok(child);
        Ok(())
    }
}

fn each_line(pipe: impl io::Read, take: impl FnMut(String)) {
    BufReader::new(pipe).lines().map_while(Result::ok).for_each(take);
}

fn tell(id: u16, line: &str) {
    let _ = writeln!(io::stderr(), "node {id} {line}");
}
