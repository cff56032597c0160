//! This module finds the cluster that Kafka's quorum settings describe.
//!
//! Brokers that were meant to be one cluster must never each start alone, because clients would
//! scatter their records over them. So settings that imply other brokers either name them all, or
//! name the controllers that know them, or stop the start.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use clattering_protocol::Quoted;

use super::{Address, ListenerSettings, SettingError, Settings, StaticConfig, listeners};

const VOTERS: &str = "controller.quorum.voters";
const BOOTSTRAP_SERVERS: &str = "controller.quorum.bootstrap.servers";
const REPLICATION_FACTORS: [&str; 3] = [
    "default.replication.factor",
    "offsets.topic.replication.factor",
    "transaction.state.log.replication.factor",
];
/// A broker with one of these numbers is unlikely to be the first of its cluster.
const LATER_NUMBERS: RangeInclusive<i32> = 2..=20;

/// A broker that registers with controllers listens for its peers this far above its inter-broker
/// listener. So 9092 gives 9593, and brokers that share a host get different ports.
const PEER_PORT_OFFSET: u16 = 501;

pub(super) fn is_only_controller(config: &StaticConfig) -> bool {
    config.text("process.roles") == Some("controller")
}

impl Settings {
    /// Returns the address to listen on, if this node is only a controller.
    pub fn controller_address(&self) -> Result<Option<Address>, SettingError> {
        if !is_only_controller(&self.static_config) {
            return Ok(None);
        }
        let first = listeners::controller_addresses(&self.static_config)?.into_iter().next();
        let problem = "process.roles is controller, so listeners must have a listener that \
            controller.listener.names names";
        first.map(Some).ok_or(SettingError::Invalid(problem.into()))
    }

    /// Returns the address to listen on for other brokers, if this broker is also the only
    /// controller. A single broker has the same settings, except that it has no use for
    /// `cluster.secret`.
    pub fn only_controller_listener(&self) -> Result<Option<Address>, SettingError> {
        let config = &self.static_config;
        let roles = items(config, "process.roles");
        let has_both_roles = roles.contains(&"broker") && roles.contains(&"controller");
        if !has_both_roles || self.peers.secret.is_none() || !self.described_peers()?.is_empty() {
            return Ok(None);
        }
        let is_reachable = self.controllers()?.values().any(Address::is_reachable);
        Ok(listeners::controller_addresses(config)?.into_iter().next().filter(|_| is_reachable))
    }

    /// Returns the controllers by id, if this node is only a broker.
    pub fn separate_controllers(&self) -> Result<BTreeMap<i32, Address>, SettingError> {
        match self.static_config.text("process.roles") {
            Some("broker") => self.controllers(),
            _ => Ok(BTreeMap::new()),
        }
    }

    /// Returns the controllers by id. Bootstrap servers have no ids, so they are numbered in sorted
    /// order, which is the same on every broker.
    pub fn controllers(&self) -> Result<BTreeMap<i32, Address>, SettingError> {
        let config = &self.static_config;
        let (voters, mut servers) = (voters(config)?, items(config, BOOTSTRAP_SERVERS));
        if !voters.is_empty() {
            return Ok(voters);
        }
        servers.sort_unstable();
        (1..).zip(servers).map(|(id, server)| Ok((id, bootstrap_server(server)?))).collect()
    }

    /// Returns the number of brokers that the replication factors in the settings need.
    pub fn least_brokers(&self) -> usize {
        let factors = REPLICATION_FACTORS.map(|name| self.static_config.number::<i32>(name));
        factors.into_iter().fold(1, i32::max) as usize
    }

    /// Returns the nodes of the cluster that Kafka's settings describe, or none for a broker that
    /// runs alone. A broker of separate controllers gets only itself. This call fails if the
    /// settings imply other brokers and give no way to find them.
    pub fn described_peers(&self) -> Result<BTreeMap<i32, Address>, SettingError> {
        if self.separate_controllers()?.is_empty() {
            return described_peers(self);
        }
        Ok([(self.node_id, self.peer_address()?)].into())
    }

    /// Returns the address that this broker registers with its controllers.
    pub fn peer_address(&self) -> Result<Address, SettingError> {
        let is_inter_broker = |listener: &&ListenerSettings| {
            self.peers.internal_listeners.iter().any(|it| it.name == listener.name)
        };
        let listener = (self.listeners.iter().find(is_inter_broker))
            .or(self.listeners.iter().find(|it| it.name == "PLAINTEXT"))
            .unwrap_or(&self.listeners[0]);
        let (name, port) = (&listener.name, listener.address.port);
        let port = port.checked_add(PEER_PORT_OFFSET).filter(|_| port != 0).unwrap_or(0);
        let mut own = Address { port, ..listener.advertised_at(port) };
        if own.host.is_empty() {
            own.host.clone_from(&listener.address.host);
        }
        if port == 0 || !own.is_reachable() {
            return Err(SettingError::Invalid(format!(
                "the other brokers cannot reach this one: give the listener {name} a fixed port up \
                 to {}, and a host in advertised.listeners",
                u16::MAX - PEER_PORT_OFFSET
            )));
        }
        Ok(own)
    }
}

/// Returns the nodes by id, or none for a broker that runs alone.
fn described_peers(settings: &Settings) -> Result<BTreeMap<i32, Address>, SettingError> {
    let (config, node_id) = (&settings.static_config, settings.node_id);
    let incomplete = |evidence: &str, remedy: &str| {
        Err(SettingError::Invalid(format!(
            "{evidence}, and no setting lists the brokers. To form a cluster, name them all in \
             --peers (CLATTERING_PEERS). To run one broker alone, {remedy}"
        )))
    };
    if config.text("process.roles") == Some("broker") {
        let evidence = format!("process.roles asks for separate controllers, {VOTERS} is empty");
        return incomplete(&evidence, "remove process.roles");
    }
    let voters = voters(config)?;
    if voters.is_empty() {
        if names_other_controllers(config)? {
            return incomplete(&format!("{BOOTSTRAP_SERVERS} names another node"), "remove it");
        }
        if let Some(evidence) = sign_of_other_zookeeper_brokers(settings) {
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

fn bootstrap_server(text: &str) -> Result<Address, SettingError> {
    text.parse().map_err(|cause| SettingError::Invalid(format!("{BOOTSTRAP_SERVERS}: {cause}")))
}

/// Kafka's stock file has one bootstrap server, which is the node's own controller listener.
fn names_other_controllers(config: &StaticConfig) -> Result<bool, SettingError> {
    let server: Address = match items(config, BOOTSTRAP_SERVERS)[..] {
        [] => return Ok(false),
        [server] => bootstrap_server(server)?,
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
fn sign_of_other_zookeeper_brokers(settings: &Settings) -> Option<String> {
    let config = &settings.static_config;
    let zookeeper = config.zookeeper_connect.as_deref()?;
    let is_replicated = |name: &&str| config.number::<i32>(name) > 1;
    let factor = REPLICATION_FACTORS.into_iter().find(is_replicated);
    let factor = factor.filter(|_| !config.flag("replication.factor.lenient"));
    // Clusters count up from an id such as 1, 101 or 1001. A lone broker may well be 999.
    let follows_another = LATER_NUMBERS.contains(&(settings.node_id % 100));
    let sign = match factor.or(follows_another.then_some("broker.id")) {
        Some(name) => format!("{name}={}", config.number::<i32>(name)),
        None => {
            let mut hosts = settings.listeners.iter().map(|it| it.advertised_at(0).host);
            format!("the host name {}", hosts.find(|it| names_later_broker(it, zookeeper))?)
        }
    };
    Some(format!("zookeeper.connect and {sign} imply several brokers on ZooKeeper"))
}

/// Returns true for a host such as `kafka2` or `broker-3`. If the first ZooKeeper server has the
/// same number, that number counts clusters instead, as in a set-up for mirroring.
fn names_later_broker(host: &str, zookeeper: &str) -> bool {
    let name = host.split('.').next().unwrap_or(host).to_ascii_lowercase().replace(['-', '_'], "");
    let digits = ["kafkabroker", "kafka", "broker"].iter().find_map(|it| name.strip_prefix(it));
    let Some(number) = digits.and_then(|it| it.parse().ok()) else { return false };
    let first_server = zookeeper.split(',').next().unwrap_or(zookeeper);
    let mut its_numbers = first_server.split(|it: char| !it.is_ascii_digit());
    LATER_NUMBERS.contains(&number) && !its_numbers.any(|it| it.parse() == Ok(number))
}

fn items<'a>(config: &'a StaticConfig, name: &str) -> Vec<&'a str> {
    config.text(name).unwrap_or_default().split_terminator(',').collect()
}
