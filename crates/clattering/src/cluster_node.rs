//! Puts a broker and a node of a cluster together. Neither of their crates depends on the other.

use std::io;
use std::sync::Arc;

use clattering_broker::{Broker, Listeners, Options, listen_on_host, peer_tls};
use clattering_cluster::{NodeOptions, PeerOptions, PeerTls, StartingNode, Tcp};
use clattering_metadata::{Address, PeerSettings, SettingError, TlsSettings};

#[derive(Debug, thiserror::Error)]
pub enum StartError {
    #[error(transparent)]
    Node(#[from] clattering_cluster::StartError),
    #[error(transparent)]
    Broker(#[from] clattering_broker::StartError),
}

/// Loads the TLS for peers, and listens for them at `own`. `peers` are the addresses of all nodes.
pub async fn bind(
    own: &Address,
    peers: impl IntoIterator<Item = &Address>,
    settings: &PeerSettings,
) -> io::Result<Tcp> {
    let tls = load_tls(&settings.tls, own)?;
    Ok(Tcp::new(listen_on_host(&own.host, own.port).await?, peers, tls))
}

pub fn load_tls(
    settings: &Result<Option<TlsSettings>, SettingError>,
    own: &Address,
) -> io::Result<Option<PeerTls>> {
    let load = |tls: TlsSettings| {
        let current = Arc::new(peer_tls(&tls, &own.host)?);
        Ok(PeerTls { current, checks_hosts: tls.checks_peer_hosts })
    };
    settings.clone().map_err(io::Error::other)?.map(load).transpose()
}

/// Founds or joins the cluster, and returns once this node has caught up with it.
pub async fn start(
    listeners: Listeners,
    options: Options,
    peers: PeerOptions,
) -> Result<Broker, StartError> {
    let Options { settings, fs, data_dir, cluster_id, seed, .. } = options.clone();
    let node = NodeOptions { settings, fs, data_dir, cluster_id, seed };
    let node = StartingNode::new(node, peers).await?;
    let options = Options { cluster_id: Some(node.cluster_id().to_owned()), ..options };
    let start = |cluster| Broker::start(listeners, Options { cluster: Some(cluster), ..options });
    Ok(node.start_broker(start).await??)
}
