//! The HTTP port and its connections.

use std::io;
use std::net::SocketAddr;
use std::time::Duration;

use axum::middleware::{AddExtension, from_fn_with_state};
use axum::{Extension, Router};
use clattering_metadata::Address;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::net::TcpListener;
use tokio::task::JoinSet;
use tower_layer::Layer;

use crate::login::Peer;
use crate::{Access, api, guard};

/// Further clients wait in the listen queue.
const MAX_CONNECTIONS: usize = 128;
const MAX_HEAD_BYTES: usize = 64 << 10;
/// For a request's head, and so also for an idle connection.
const HEAD_TIMEOUT: Duration = Duration::from_secs(10);
/// Ends a connection whose client stalls in a body or reads no reply.
const MAX_CONNECTION_AGE: Duration = Duration::from_secs(60);
const ACCEPT_RETRY: Duration = Duration::from_millis(100);

/// A bound HTTP port.
pub struct Console {
    listener: TcpListener,
    bound: SocketAddr,
}

impl Console {
    pub async fn bind(Address { host, port }: &Address) -> io::Result<Self> {
        let host = if host.is_empty() { "0.0.0.0" } else { host };
        let listener = clattering_broker::listen_on_host(host, *port).await?;
        Ok(Self { bound: listener.local_addr()?, listener })
    }

    pub fn address(&self) -> SocketAddr {
        self.bound
    }

    /// Never ends. Dropping it closes the port and every connection.
    pub async fn serve(self, access: Access) {
        let is_loopback = self.bound.ip().to_canonical().is_loopback();
        let routes = api::routes(access).layer(from_fn_with_state(is_loopback, guard::check));
        let mut connections = JoinSet::new();
        loop {
            let accepted = tokio::select! {
                Some(_) = connections.join_next() => continue,
                accepted = self.listener.accept(), if connections.len() < MAX_CONNECTIONS => accepted,
            };
            match accepted {
                Ok((socket, peer)) => {
                    let service = Extension(Peer(peer.ip())).layer(routes.clone());
                    connections.spawn(converse(socket, service));
                }
                Err(_) => tokio::time::sleep(ACCEPT_RETRY).await,
            }
        }
    }
}

async fn converse(socket: tokio::net::TcpStream, routes: AddExtension<Router, Peer>) {
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(HEAD_TIMEOUT).max_buf_size(MAX_HEAD_BYTES);
    let connection = http.serve_connection(TokioIo::new(socket), TowerToHyperService::new(routes));
    tokio::pin!(connection);
    if tokio::time::timeout(MAX_CONNECTION_AGE, &mut connection).await.is_err() {
        connection.as_mut().graceful_shutdown();
        // The client is at fault either way, and hyper has told it what it could.
        let _ = tokio::time::timeout(HEAD_TIMEOUT, connection).await;
    }
}
