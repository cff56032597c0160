//! The HTTP ports and their connections.
//!
//! With TLS, a port still takes connections without it, so that a probe needs no certificate.
//! `login` refuses them every other route.
//!
//! A connection *retires* when it is old, or when the port is full. Its next reply then tells the
//! client to close it, so that a busy client never sends a request into a closing connection.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use axum::Router;
use axum::body::Body;
use axum::extract::Request;
use axum::http::HeaderValue;
use axum::http::header::CONNECTION;
use axum::middleware::from_fn_with_state;
use axum::response::Response;
use axum::routing::get;
use clattering_broker::{HttpClient, HttpSecurity};
use clattering_metadata::Address;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::oneshot;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

#[cfg(feature = "registry")]
use crate::api::registry::{Endpoint, is_for_registry};
use crate::api::{self, Access, LongRequest, guard};
use crate::dot_names;

/// A port takes this many connections, unless it is given a higher limit.
pub const MIN_CONNECTIONS: usize = 128;
const MAX_HEAD_BYTES: usize = 64 << 10;
/// This timeout applies to a TLS handshake and to a request's head, so it also closes an idle
/// connection.
const HEAD_TIMEOUT: Duration = Duration::from_secs(10);
/// Ends a connection whose client stalls in a body or reads no reply.
const MAX_CONNECTION_AGE: Duration = Duration::from_secs(60);
/// A connection that retires to make room is closed if it stays idle for this long.
const EVICTION_NOTICE: Duration = Duration::from_millis(250);
/// A request that is under way when its connection is closed has this long to finish.
const GRACE: Duration = Duration::from_secs(30);
const ACCEPT_RETRY: Duration = Duration::from_millis(100);
/// The first byte that a TLS client sends. No HTTP request starts with it.
const TLS_HANDSHAKE: u8 = 0x16;

/// A bound HTTP port.
pub struct Console {
    listener: TcpListener,
    bound: SocketAddr,
    max_connections: usize,
}

/// What a port serves.
enum Site {
    Routes(Router),
    #[cfg(feature = "registry")]
    Registry(Endpoint),
    #[cfg(feature = "registry")]
    Both(Router, Endpoint),
}

/// This completes when the port wants the connection's place back.
type Eviction = oneshot::Receiver<()>;

impl Console {
    pub async fn bind(Address { host, port }: &Address) -> io::Result<Self> {
        let host = if host.is_empty() { "0.0.0.0" } else { host };
        let listener = clattering_broker::listen_on_host(host, *port).await?;
        Ok(Self { bound: listener.local_addr()?, listener, max_connections: MIN_CONNECTIONS })
    }

    pub fn with_max_connections(self, max_connections: usize) -> Self {
        Self { max_connections, ..self }
    }

    pub fn address(&self) -> SocketAddr {
        self.bound
    }

    /// Serves until the future is dropped, which closes the port and every connection.
    pub async fn serve(self, access: Access) {
        let guard = from_fn_with_state(access.hosts.clone(), guard::check);
        let (security, routes) =
            (access.security.clone(), api::routes(access.clone()).layer(guard));
        #[cfg(feature = "registry")]
        let site = Site::Both(routes, Endpoint::new(access));
        #[cfg(not(feature = "registry"))]
        let site = Site::Routes(routes);
        self.accept(site, Some(security)).await;
    }

    /// Works like [`serve`](Self::serve), but serves only the schema registry.
    #[cfg(feature = "registry")]
    pub async fn serve_registry(self, access: Access) {
        let security = access.security.clone();
        self.accept(Site::Registry(Endpoint::new(access)), Some(security)).await;
    }

    /// Answers only `/health` and `/ready`, for a process that has no broker.
    pub async fn serve_probes(self) {
        let ok = get(async || "ok\n");
        let routes = Router::new().route("/health", ok.clone()).route("/ready", ok);
        self.accept(Site::Routes(routes), None).await;
    }

    /// While the port is full, further clients wait in the listen queue, and the oldest quarter of
    /// the connections retires. So clients that keep a connection open make room for others.
    async fn accept(self, site: Site, security: Option<Arc<HttpSecurity>>) {
        let (site, mut connections) = (Arc::new(site), JoinSet::new());
        // Dropping a sender evicts its connection. The keys count up, so the oldest comes first.
        let mut evictors = BTreeMap::new();
        for number in 0_u64.. {
            let is_full = connections.len() >= self.max_connections;
            let staying = self.max_connections - self.max_connections / 4;
            while is_full && evictors.len() > staying {
                evictors.pop_first();
            }
            let accepted = tokio::select! {
                Some(ended) = connections.join_next() => {
                    ended.ok().and_then(|number| evictors.remove(&number));
                    continue;
                }
                accepted = self.listener.accept(), if !is_full => accepted,
            };
            let Ok((socket, _)) = accepted else {
                sleep(ACCEPT_RETRY).await;
                continue;
            };
            let (evictor, eviction) = oneshot::channel();
            evictors.insert(number, evictor);
            let (security, site) = (security.clone(), site.clone());
            connections.spawn(async move {
                // A failure ends the connection. After a failed handshake, TLS has told the client why.
                _ = serve_connection(socket, security, &site, eviction).await;
                number
            });
        }
    }
}

impl Site {
    async fn answer(
        &self,
        client: &HttpClient,
        long: &LongRequest,
        mut request: Request,
    ) -> Response {
        if let Some(meant) = dot_names::restore(request.uri()) {
            *request.uri_mut() = meant;
        }
        let routes = match self {
            Self::Routes(routes) => routes,
            #[cfg(feature = "registry")]
            Self::Both(routes, _) if !is_for_registry(&request) => routes,
            #[cfg(feature = "registry")]
            Self::Both(_, registry) | Self::Registry(registry) => {
                return registry.serve(client, request).await;
            }
        };
        request.extensions_mut().insert(client.clone());
        request.extensions_mut().insert(long.clone());
        let Ok(response) = TowerToHyperService::new(routes.clone()).call(request).await;
        response
    }
}

async fn serve_connection(
    socket: TcpStream,
    security: Option<Arc<HttpSecurity>>,
    site: &Site,
    eviction: Eviction,
) -> io::Result<()> {
    let mut first = [0];
    timeout(HEAD_TIMEOUT, socket.peek(&mut first)).await??;
    if let Some(security) = security.filter(|_| first == [TLS_HANDSHAKE]) {
        // The future is boxed, so that a connection without TLS does not carry its state.
        return Box::pin(async {
            let (stream, client) = timeout(HEAD_TIMEOUT, security.accept_tls(socket)).await??;
            serve_requests(stream, client, site, eviction).await;
            Ok(())
        })
        .await;
    }
    let client = HttpClient::without_tls(socket.peer_addr()?.ip());
    serve_requests(socket, client, site, eviction).await;
    Ok(())
}

async fn serve_requests(
    stream: impl AsyncRead + AsyncWrite + Unpin,
    client: HttpClient,
    site: &Site,
    eviction: Eviction,
) {
    let (client, long_request, is_retiring) =
        (&client, &LongRequest::default(), &AtomicBool::new(false));
    let service = service_fn(|request: Request<_>| async move {
        let mut response = site.answer(client, long_request, request.map(Body::new)).await;
        if is_retiring.load(Relaxed) {
            response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
        }
        Ok::<_, Infallible>(response)
    });
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(HEAD_TIMEOUT).max_buf_size(MAX_HEAD_BYTES);
    let connection = http.serve_connection(TokioIo::new(stream), service);
    tokio::pin!(connection);
    let retire = async {
        let is_evicted = timeout(MAX_CONNECTION_AGE, eviction).await.is_ok();
        is_retiring.store(true, Relaxed);
        sleep(if is_evicted { EVICTION_NOTICE } else { HEAD_TIMEOUT }).await;
    };
    tokio::select! {
        biased;
        _ = &mut connection => return,
        () = retire => connection.as_mut().graceful_shutdown(),
    }
    let grace = async {
        sleep(GRACE).await;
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
