//! Who is at the other end of a connection.

use std::net::SocketAddr;

use clattering_metadata::Address;
use clattering_protocol::StrBytes;
use tokio_util::sync::CancellationToken;

pub(crate) struct Client {
    pub peer: SocketAddr,
    /// Where this client can reach the broker.
    pub broker_host: StrBytes,
    pub broker_port: i32,
    /// Ends parked requests: the client has left, or the broker is stopping.
    pub leaving: CancellationToken,
}

impl Client {
    pub(crate) fn new(peer: SocketAddr, broker: Address, leaving: CancellationToken) -> Self {
        Self { peer, broker_host: broker.host.into(), broker_port: broker.port.into(), leaving }
    }
}
