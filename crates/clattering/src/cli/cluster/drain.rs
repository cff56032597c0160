//! `clattering cluster drain` starts to empty a node, and watches the cluster do it. The drain is in
//! the metadata, so it goes on without this command.

use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use clap::Args;
use clattering_protocol::Count;
use indicatif::DecimalBytes;
use serde_json::{Value, json};

use crate::cli::http::{HttpApi, HttpArg};
use crate::cli::output::{each, print, tell};
use crate::cli::server::Server;

const POLL: Duration = Duration::from_millis(500);
/// The progress is shown whenever the node has given up a partition, and at least this often.
const REPORT_INTERVAL: Duration = Duration::from_secs(10);

#[derive(Args)]
pub struct DrainArgs {
    /// The node's id
    id: i32,
    /// Let the node take replicas again
    #[arg(long, conflicts_with = "no_wait")]
    cancel: bool,
    /// Return once the drain has started
    #[arg(long)]
    no_wait: bool,
    #[command(flatten)]
    http: HttpArg,
    #[command(flatten)]
    server: Server,
}

pub fn run(DrainArgs { id, cancel, no_wait, http, server }: DrainArgs) -> anyhow::Result<()> {
    let (api, path) = (http.find(&server)?, format!("/api/nodes/{id}/drain"));
    if cancel {
        api.delete(&path)?;
        return print(format!("Node {id} takes replicas again.\n"));
    }
    api.post(&path, &json!({}), Duration::ZERO)?;
    if no_wait {
        return print(format!(
            "Node {id} is draining. `clattering cluster nodes` shows how far.\n"
        ));
    }
    wait(&api, id)?;
    print(format!("Node {id} is drained. Stop it, and run `clattering cluster remove {id}`.\n"))
}

fn wait(api: &HttpApi, id: i32) -> anyhow::Result<()> {
    let (mut copied_before, mut last_report) = (None, None::<(Value, Instant)>);
    loop {
        let reply =
            api.json("/api/nodes").context("the drain goes on; run this again to watch it")?;
        let node = each(&reply["nodes"]).find(|it| it["id"] == id);
        let node = node.with_context(|| format!("node {id} has been removed"))?;
        if node["drained"] == true {
            return Ok(());
        }
        ensure!(node["draining"] != false, "the drain of node {id} has been cancelled");
        let copied: u64 = each(&reply["nodes"]).filter_map(|it| it["copied_bytes"].as_u64()).sum();
        let copied = copied.saturating_sub(*copied_before.get_or_insert(copied));
        let held = &node["held_partition_count"];
        if last_report.as_ref().is_none_or(|it| it.0 != *held || it.1.elapsed() >= REPORT_INTERVAL)
        {
            tell(&progress(&reply, id, held, copied));
            last_report = Some((held.clone(), Instant::now()));
        }
        thread::sleep(POLL);
    }
}

/// Names the nodes that are away, because a drain waits while too few nodes can take its replicas.
fn progress(reply: &Value, id: i32, held: &Value, copied: u64) -> String {
    let Some(held) = held.as_u64() else {
        return format!("Waiting: {}.", reply["warning"].as_str().unwrap_or("nothing is known"));
    };
    let (held, copied) = (Count(held, "partition"), DecimalBytes(copied));
    let away = each(&reply["nodes"]).filter(|it| it["live"] == false);
    let away = String::from_iter(away.map(|it| format!(" Node {} is away.", it["id"])));
    format!("Node {id} still holds {held}. The cluster has copied {copied} meanwhile.{away}")
}
