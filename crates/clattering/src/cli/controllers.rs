//! Connects the nodes of a cluster whose brokers register with controllers.

use std::collections::BTreeMap;
use std::io;
use std::net::SocketAddr;
use std::path::Path;
use std::sync::Arc;

use anyhow::Context;
use clattering_broker::{Options, listen_on_host};
use clattering_cluster::{Controller, Controllers, NodeOptions, PeerTls, Tcp};
use clattering_log::{DataDir, DataDirError, DiskFs, Mode};
use clattering_metadata::{Address, PeerSettings, SettingError, TlsSettings};

use super::serve_args::Configuration;
use crate::cluster_node::load_tls;

/// Lets other brokers join a broker that is also the only controller. That broker then runs a
/// controller, and registers with it as the others do. `data_dir` is `None` for temporary data.
pub fn add_own_controller(
    configuration: &mut Configuration,
    data_dir: Option<&Path>,
) -> anyhow::Result<()> {
    let settings = &configuration.settings;
    let Some(listener) = settings.only_controller_listener()? else { return Ok(()) };
    let mode = data_dir.map(stored_mode).transpose()?.flatten();
    if mode == Some(Mode::Single) {
        tracing::warn!(
            "this broker runs alone, because its data directory is that of a single broker; to let \
             other brokers join it, stop it and run `clattering cluster seed`"
        );
        return Ok(());
    }
    let own = match settings.peer_address() {
        // A single broker needs no fixed address, so these settings are most likely those of one.
        Err(cause) if mode.is_none() => {
            tracing::warn!("this broker runs alone, because {cause}");
            return Ok(());
        }
        own => own?,
    };
    configuration.peers = [(settings.node_id, own)].into();
    configuration.controllers = settings.controllers()?;
    configuration.controller_listener = Some(listener);
    Ok(())
}

/// Returns `None` for a directory that no broker has used yet.
fn stored_mode(data_dir: &Path) -> anyhow::Result<Option<Mode>> {
    match DataDir::open_existing(DiskFs::durable()?.into_fs(), data_dir) {
        Err(DataDirError::Unmarked(_)) => Ok(None),
        opened => Ok(Some(opened?.mode())),
    }
}

/// Starts a controller, and returns the address that it has bound.
pub async fn start(options: Options, address: &Address) -> anyhow::Result<SocketAddr> {
    let Options { settings, fs, data_dir, cluster_id, seed, .. } = options;
    settings.check_peers(&[(settings.node_id, address.clone())].into())?;
    let transport = bind(address, &settings.peers.controller_tls, &settings.peers).await;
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
pub async fn bind(
    own: &Address,
    tls: &Result<Option<TlsSettings>, SettingError>,
    settings: &PeerSettings,
) -> io::Result<Tcp> {
    let checks_hosts = settings.secret.is_none();
    let tls = load_tls(tls, own)?.map(|tls| PeerTls { checks_hosts, ..tls });
    let host = if own.host.is_empty() { "0.0.0.0" } else { &own.host };
    Ok(Tcp::new(listen_on_host(host, own.port).await?, [own], tls))
}
