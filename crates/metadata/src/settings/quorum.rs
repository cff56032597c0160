//! This module finds the cluster that Kafka's quorum settings describe.
//!
//! Brokers that were meant to be one cluster must never each start alone, because clients would
//! scatter their records over them. So settings that imply other brokers either name them all, or
//! stop the start.

use std::collections::BTreeMap;

use clattering_protocol::Quoted;

use super::{Address, SettingError, StaticConfig, listeners};

const VOTERS: &str = "controller.quorum.voters";
const BOOTSTRAP_SERVERS: &str = "controller.quorum.bootstrap.servers";
const REPLICATION_FACTORS: [&str; 3] = [
    "default.replication.factor",
    "offsets.topic.replication.factor",
    "transaction.state.log.replication.factor",
];

/// Refuses a node that is meant to be a controller and nothing else.
pub(super) fn check_roles(config: &StaticConfig) -> Result<(), SettingError> {
    if config.text("process.roles") == Some("controller") {
        return Err(SettingError::Invalid(
            "process.roles is controller, but every Clattering node is a broker: remove this node, \
             and name the brokers in --peers (CLATTERING_PEERS)"
                .into(),
        ));
    }
    Ok(())
}

/// Returns the nodes by id, or none for a broker that runs alone.
pub(super) fn described_peers(
    config: &StaticConfig,
    node_id: i32,
) -> Result<BTreeMap<i32, Address>, SettingError> {
    let incomplete = |evidence: &str, remedy: &str| {
        Err(SettingError::Invalid(format!(
            "{evidence}, and no setting lists the brokers. To form a cluster, name them all in \
             --peers (CLATTERING_PEERS). To run one broker alone, {remedy}"
        )))
    };
    if config.text("process.roles") == Some("broker") {
        let remedy = "remove process.roles and the controller.quorum settings";
        return incomplete("process.roles asks for separate controllers", remedy);
    }
    let voters = voters(config)?;
    if voters.is_empty() {
        if names_other_controllers(config)? {
            return incomplete(&format!("{BOOTSTRAP_SERVERS} names another node"), "remove it");
        }
        if let Some(evidence) = sign_of_other_zookeeper_brokers(config, node_id) {
            return incomplete(&evidence, "remove zookeeper.connect");
        }
        return Ok(voters);
    }
    if !voters.contains_key(&node_id) {
        return Err(SettingError::Invalid(format!(
            "{VOTERS} does not name this node, whose node.id is {node_id}. Name every broker in it"
        )));
    }
    if voters.len() == 1 {
        return Ok(BTreeMap::new());
    }
    match voters.values().find(|address| !address.is_reachable()) {
        Some(address) => {
            Err(SettingError::Invalid(format!("{VOTERS}: no node can connect to {address}")))
        }
        None => Ok(voters),
    }
}

fn voters(config: &StaticConfig) -> Result<BTreeMap<i32, Address>, SettingError> {
    let mut voters = BTreeMap::new();
    for item in items(config, VOTERS) {
        let voter = item.split_once('@').and_then(|(id, address)| {
            Some((id.trim().parse().ok().filter(|&id| id >= 0)?, address.parse().ok()?))
        });
        let problem = match voter {
            None => format!("{VOTERS}: {} is not ID@HOST:PORT", Quoted(item)),
            Some((id, _)) if voters.contains_key(&id) => format!("{VOTERS} names node {id} twice"),
            Some((_, address)) if voters.values().any(|it| *it == address) => {
                format!("{VOTERS} names {address} twice")
            }
            Some((id, address)) => {
                voters.insert(id, address);
                continue;
            }
        };
        return Err(SettingError::Invalid(problem));
    }
    Ok(voters)
}

/// Kafka's stock file has one bootstrap server, which is the node's own controller listener.
fn names_other_controllers(config: &StaticConfig) -> Result<bool, SettingError> {
    let server: Address = match items(config, BOOTSTRAP_SERVERS)[..] {
        [] => return Ok(false),
        [server] => server
            .parse()
            .map_err(|cause| SettingError::Invalid(format!("{BOOTSTRAP_SERVERS}: {cause}")))?,
        _ => return Ok(true),
    };
    let own = listeners::controller_addresses(config)?;
    let has_host = own.iter().any(Address::is_reachable);
    let is_server = |own: &Address| {
        let is_same_host = own.host.eq_ignore_ascii_case(&server.host)
            || server.is_loopback() && (own.is_loopback() || !own.is_reachable());
        own.port == server.port && (is_same_host || !has_host)
    };
    Ok(!own.is_empty() && !own.iter().any(is_server))
}

/// Brokers find one another through ZooKeeper, so their settings only hint that there are several.
fn sign_of_other_zookeeper_brokers(config: &StaticConfig, node_id: i32) -> Option<String> {
    config.ignored().iter().find(|name| *name == "zookeeper.connect")?;
    let is_replicated = |name: &&str| config.number::<i32>(name) > 1;
    let factor = REPLICATION_FACTORS.into_iter().find(is_replicated);
    let factor = factor.filter(|_| !config.flag("replication.factor.lenient"));
    // Clusters count up from an id such as 1, 101 or 1001. A lone broker may well be 999.
    let follows_another = (2..=20).contains(&(node_id % 100));
    let name = factor.or(follows_another.then_some("broker.id"))?;
    let value = config.number::<i32>(name);
    Some(format!("zookeeper.connect and {name}={value} imply several brokers on ZooKeeper"))
}

fn items<'a>(config: &'a StaticConfig, name: &str) -> Vec<&'a str> {
    config.text(name).unwrap_or_default().split_terminator(',').collect()
}
