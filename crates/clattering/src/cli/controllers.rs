//! Connects the nodes of a cluster that has separate controllers.

use std::collections::BTreeMap;
use std::io;
use std::net::SocketAddr;
use std::sync::Arc;

use anyhow::Context;
use clattering_broker::{Options, listen_on_host};
use clattering_cluster::{Controller, Controllers, NodeOptions, PeerTls, Tcp};
use clattering_metadata::{Address, PeerSettings};

use crate::cluster_node::load_tls;

/// Starts a node that is only a controller, and returns the address that it has bound.
pub async fn start(options: Options, address: &Address) -> anyhow::Result<SocketAddr> {
    let Options { settings, fs, data_dir, cluster_id, seed, .. } = options;
    settings.check_peers(&[(settings.node_id, address.clone())].into())?;
    let transport = bind(address, &settings.peers).await;
    let transport = transport.with_context(|| format!("cannot listen for brokers on {address}"))?;
    let bound = transport.address()?;
    let options = NodeOptions { settings, fs, data_dir, cluster_id, seed };
    tokio::spawn(Controller::open(options, Arc::new(transport))?.serve());
    Ok(bound)
}

/// Loads the TLS with which the broker at `own` reaches its controllers.
pub fn connect(
    addresses: BTreeMap<i32, Address>,
    own: &Address,
    settings: &PeerSettings,
) -> io::Result<Controllers> {
    let transport = Arc::new(Tcp::outgoing(load_tls(&settings.controller_tls, own)?));
    Ok(Controllers { addresses, transport })
}

/// Listens for nodes whose hosts are unknown, because a broker may register at any time. So only
/// the secret tells a node's certificate from a client's.
pub async fn bind(own: &Address, settings: &PeerSettings) -> io::Result<Tcp> {
    let checks_hosts = settings.secret.is_none();
    let tls = load_tls(&settings.tls, own)?.map(|tls| PeerTls { checks_hosts, ..tls });
    let host = if own.host.is_empty() { "0.0.0.0" } else { &own.host };
    Ok(Tcp::new(listen_on_host(host, own.port).await?, [own], tls))
}
