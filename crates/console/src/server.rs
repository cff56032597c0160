//! The HTTP port and its connections.
//!
//! With TLS, the port still takes connections without it, so that a probe needs no certificate.
//! `login` refuses them every other route.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::middleware::from_fn_with_state;
use axum::routing::get;
use axum::{Extension, Router};
use clattering_broker::{HttpClient, HttpSecurity};
use clattering_metadata::Address;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};
use tower_layer::Layer;

use crate::api::{self, Access, LongRequest, guard};

/// Further clients wait in the listen queue.
const MAX_CONNECTIONS: usize = 128;
const MAX_HEAD_BYTES: usize = 64 << 10;
/// This timeout applies to a TLS handshake and to a request's head, so it also closes an idle
/// connection.
const HEAD_TIMEOUT: Duration = Duration::from_secs(10);
/// Ends a connection whose client stalls in a body or reads no reply.
const MAX_CONNECTION_AGE: Duration = Duration::from_secs(60);
const ACCEPT_RETRY: Duration = Duration::from_millis(100);
/// The first byte that a TLS client sends. No HTTP request starts with it.
const TLS_HANDSHAKE: u8 = 0x16;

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

    /// Serves until the future is dropped, which closes the port and every connection.
    pub async fn serve(self, access: Access) {
        let (security, hosts) = (access.security.clone(), access.hosts.clone());
        let routes = api::routes(access).layer(from_fn_with_state(hosts, guard::check));
        self.accept(|socket| serve_connection(socket, security.clone(), routes.clone())).await;
    }

    /// Answers only `/health` and `/ready`, for a process that has no broker.
    pub async fn serve_probes(self) {
        let ok = get(async || "ok\n");
        let routes = Router::new().route("/health", ok.clone()).route("/ready", ok);
        self.accept(|socket| {
            let routes = routes.clone();
            async move {
                let client = HttpClient::without_tls(socket.peer_addr()?.ip());
                serve_requests(socket, client, routes).await;
                Ok(())
            }
        })
        .await;
    }

    async fn accept<F>(self, serve: impl Fn(TcpStream) -> F)
    where
        F: Future<Output = io::Result<()>> + Send + 'static,
    {
        let mut connections = JoinSet::new();
        loop {
            let accepted = tokio::select! {
                Some(_) = connections.join_next() => continue,
                accepted = self.listener.accept(), if connections.len() < MAX_CONNECTIONS => accepted,
            };
            match accepted {
                Ok((socket, _)) => _ = connections.spawn(serve(socket)),
                Err(_) => sleep(ACCEPT_RETRY).await,
            }
        }
    }
}

/// A failure ends the connection. After a failed handshake, TLS has told the client why.
async fn serve_connection(
    socket: TcpStream,
    security: Arc<HttpSecurity>,
    routes: Router,
) -> io::Result<()> {
    let mut first = [0];
    timeout(HEAD_TIMEOUT, socket.peek(&mut first)).await??;
    if first == [TLS_HANDSHAKE] {
        // The future is boxed, so that a connection without TLS does not carry its state.
        return Box::pin(async {
            let (stream, client) = timeout(HEAD_TIMEOUT, security.accept_tls(socket)).await??;
            serve_requests(stream, client, routes).await;
            Ok(())
        })
        .await;
    }
    let client = HttpClient::without_tls(socket.peer_addr()?.ip());
    serve_requests(socket, client, routes).await;
    Ok(())
}

async fn serve_requests(
    stream: impl AsyncRead + AsyncWrite + Unpin,
    client: HttpClient,
    routes: Router,
) {
    let long_request = LongRequest::default();
    let service = (Extension(client), Extension(long_request.clone())).layer(routes);
    let service = TowerToHyperService::new(service);
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(HEAD_TIMEOUT).max_buf_size(MAX_HEAD_BYTES);
    let connection = http.serve_connection(TokioIo::new(stream), service);
    tokio::pin!(connection);
    if timeout(MAX_CONNECTION_AGE, &mut connection).await.is_err() {
        connection.as_mut().graceful_shutdown();
        let grace = async {
            sleep(HEAD_TIMEOUT).await;
            // A browser sends a request again if its connection closes without a reply, and that
            // would move a group's offsets twice.
            if long_request.0.try_lock().is_err() {
                drop(long_request.0.lock().await);
                sleep(HEAD_TIMEOUT).await;
            }
        };
        tokio::select! {
            biased;
            _ = connection => {}
            () = grace => {}
        }
    }
}
