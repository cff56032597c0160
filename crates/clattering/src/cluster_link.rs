//! Connects the brokers of this process to their cluster.

use std::collections::BTreeMap;
use std::error::Error;
use std::io;
use std::pin::Pin;
use std::sync::Arc;

use clattering_broker::{Broker, ClusterLink, Listeners, LocalNode, Options};
use clattering_cluster::PeerOptions;
use clattering_metadata::Address;

use crate::cluster_node::{bind, start};

type BoxFuture<T> = Pin<Box<dyn Future<Output = T> + Send>>;

/// Makes one cluster of nodes in this process, which reach one another on free loopback ports.
pub async fn connect(nodes: &[Arc<LocalNode>]) -> io::Result<()> {
    let loopback = |port| Address { host: "127.0.0.1".into(), port };
    let (mut peers, mut transports) = (BTreeMap::new(), Vec::new());
    for node in nodes {
        let (any_port, settings) = (loopback(0), node.settings().peers);
        let bound = node.spawn(async move { bind(&any_port, [&any_port], &settings).await });
        let transport = transports.push_mut(bound.await.map_err(io::Error::other)??);
        peers.insert(node.id(), loopback(transport.address()?.port()));
    }
    for (node, transport) in nodes.iter().zip(transports) {
        node.join(Arc::new(Link(PeerOptions::new(peers.clone(), transport))));
    }
    Ok(())
}

/// Connects a broker to these peers.
pub struct Link(pub PeerOptions);

impl ClusterLink for Link {
    fn node_count(&self) -> usize {
        self.0.peers.len() + self.0.controllers.as_ref().map_or(0, |it| it.addresses.len())
    }

    fn start(
        &self,
        listeners: Listeners,
        options: Options,
    ) -> BoxFuture<Result<Broker, Box<dyn Error + Send + Sync>>> {
        let peers = self.0.clone();
        Box::pin(async move { Ok(start(listeners, options, peers).await?) })
    }

    fn refuse_peers(&self) -> BoxFuture<()> {
        let transport = self.0.transport.clone();
        Box::pin(async move { while transport.accept().await.is_ok() {} })
    }
}
