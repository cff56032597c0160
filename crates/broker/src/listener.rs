//! Listening sockets, and the address that clients are told to use.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, ToSocketAddrs};
use std::sync::Arc;
use std::time::Duration;

use clattering_metadata::{Address, ListenerSettings, SaslSettings, Settings};
use tokio::io::{AsyncWriteExt, DuplexStream};
use tokio::net::{TcpListener, TcpStream};
use tokio::time::timeout;

use crate::admission::Seat;
use crate::client::Client;
use crate::connection::{self, LOGIN_TIME};
use crate::login::Login;
use crate::login::tls::Tls;
use crate::node::Node;
use crate::ports::listen;

/// The pause after a failed accept. Without it, a lack of descriptors would spin.
const ACCEPT_RETRY: Duration = Duration::from_millis(100);

/// The bound ports, in the order of the settings.
pub struct Listeners(Vec<Listener>);

/// A bound port, on each address of its host.
struct Listener {
    sockets: Vec<TcpListener>,
    /// As it was given.
    host: String,
    bound: SocketAddr,
    terms: Arc<Terms>,
}

/// What a listener asks of its clients, and tells them.
struct Terms {
    name: Arc<str>,
    /// If its host is empty, each client is told the host that it connected to.
    advertised: Address,
    tls: Option<Tls>,
    sasl: Arc<SaslSettings>,
}

#[derive(Debug, thiserror::Error)]
#[error("cannot listen on {address}: {cause}")]
pub struct BindError {
    address: Address,
    cause: io::Error,
}

impl Listeners {
    pub fn bind(settings: &Settings) -> Result<Self, BindError> {
        let bound = settings.listeners.iter().map(|it| {
            Listener::bind(it).map_err(|cause| BindError { address: it.address.clone(), cause })
        });
        Ok(Self(bound.collect::<Result<_, _>>()?))
    }

    /// For each, the first address that it is bound to.
    pub fn addresses(&self) -> Vec<SocketAddr> {
        self.0.iter().map(|listener| listener.bound).collect()
    }

    /// Where the other nodes of a cluster send clients, by the names of the listeners. `own_host`
    /// stands in for an address that names every interface.
    pub(crate) fn advertised(&self, own_host: &str) -> BTreeMap<String, Address> {
        let advertised = |Listener { host, terms, .. }: &Listener| {
            let port = terms.advertised.port;
            let hosts = [&terms.advertised.host, host].map(|it| Address { host: it.clone(), port });
            let address = hosts.into_iter().find(Address::is_reachable);
            (terms.name.to_string(), address.unwrap_or(Address { host: own_host.into(), port }))
        };
        self.0.iter().map(advertised).collect()
    }

    /// Accepts connections until the broker stops.
    pub(crate) fn serve(self, node: &Arc<Node>) {
        for Listener { sockets, terms, .. } in self.0 {
            for socket in sockets {
                node.spawn_background(|node| accept(node, socket, terms.clone()));
            }
        }
    }
}

impl Listener {
    fn bind(settings: &ListenerSettings) -> io::Result<Self> {
        let ListenerSettings { name, address, tls, sasl, .. } = settings;
        let tls = tls.as_ref().map(Tls::new).transpose()?;
        let mut port = address.port;
        let mut sockets = Vec::new();
        let mut failure = io::Error::from(ErrorKind::AddrNotAvailable);
        let ips = resolve(&address.host)?;
        for &ip in &ips {
            match listen(SocketAddr::new(ip, port), ips.len() > 1) {
                Ok(socket) => {
                    port = socket.local_addr()?.port();
                    sockets.push(socket);
                }
                Err(cause) if cause.kind() == ErrorKind::AddrInUse => return Err(cause),
                // A machine may lack one of its name's addresses, most often the IPv6 one.
                Err(cause) => failure = cause,
            }
        }
        let bound = sockets.first().ok_or(failure)?.local_addr()?;
        if !settings.requires_login() && ips.iter().any(|ip| !ip.to_canonical().is_loopback()) {
            tracing::warn!(
                "{bound} is open beyond this machine and asks for no login; --user requires one"
            );
        }
        let terms = Terms {
            name: name.as_str().into(),
            advertised: settings.advertised_at(bound.port()),
            tls,
            sasl: Arc::new(sasl.clone()),
        };
        Ok(Self { sockets, host: address.host.clone(), bound, terms: Arc::new(terms) })
    }
}

/// Where a client on this machine finds a socket that is bound to `bound`.
pub fn reachable(bound: SocketAddr) -> SocketAddr {
    let ip = match bound.ip() {
        IpAddr::V4(Ipv4Addr::UNSPECIFIED) => Ipv4Addr::LOCALHOST.into(),
        IpAddr::V6(Ipv6Addr::UNSPECIFIED) => Ipv6Addr::LOCALHOST.into(),
        ip => ip,
    };
    SocketAddr::new(ip, bound.port())
}

fn resolve(host: &str) -> io::Result<Vec<IpAddr>> {
    // Clients resolve `localhost` to either loopback, whatever this machine's hosts file says.
    if host.eq_ignore_ascii_case("localhost") {
        return Ok(vec![Ipv4Addr::LOCALHOST.into(), Ipv6Addr::LOCALHOST.into()]);
    }
    if host.is_empty() {
        return Ok(vec![Ipv4Addr::UNSPECIFIED.into(), Ipv6Addr::UNSPECIFIED.into()]);
    }
    let mut ips: Vec<_> = (host, 0).to_socket_addrs()?.map(|address| address.ip()).collect();
    ips.sort();
    ips.dedup();
    Ok(ips)
}

async fn accept(node: Arc<Node>, listener: TcpListener, terms: Arc<Terms>) {
    let mut failing = false;
    loop {
        match listener.accept().await {
            Ok((socket, peer)) => {
                failing = false;
                if let Some(seat) = Seat::take(&node, peer.ip().to_canonical()) {
                    node.spawn(welcome(node.clone(), terms.clone(), socket, peer, seat));
                }
            }
            Err(cause) => {
                if !std::mem::replace(&mut failing, true) {
                    tracing::warn!("cannot accept connections for now: {cause}");
                }
                tokio::time::sleep(ACCEPT_RETRY).await;
            }
        }
    }
}

/// Serves a client in this process, as if it had reached the first listener without TLS.
pub(crate) async fn welcome_local(node: Arc<Node>, stream: DuplexStream) {
    let ListenerSettings { name, address, sasl, .. } = node.settings.listeners[0].clone();
    let (peer, login) = ((Ipv4Addr::LOCALHOST, 0).into(), Login::new(Arc::new(sasl), None));
    let client = Client::new(&node, peer, name.into(), address, login, false);
    let (reader, mut writer) = tokio::io::split(stream);
    connection::serve(&node, &client, reader, &mut writer).await;
}

async fn welcome(
    node: Arc<Node>,
    terms: Arc<Terms>,
    mut socket: TcpStream,
    peer: SocketAddr,
    _seat: Seat,
) {
    // These fail only if the client has already gone.
    let (Ok(reached), Ok(())) = (socket.local_addr(), socket.set_nodelay(true)) else { return };
    let reached = reached.ip().to_canonical();
    let client = |certified, tls_host: Option<&str>| {
        let mut address = terms.advertised.clone();
        if address.host.is_empty() {
            address.host = tls_host.map_or_else(|| reached.to_string(), str::to_owned);
        }
        Client::new(
            &node,
            peer,
            terms.name.clone(),
            address,
            Login::new(terms.sasl.clone(), certified),
            terms.tls.is_none(),
        )
    };
    let Some(tls) = &terms.tls else {
        let (reader, writer) = socket.split();
        return connection::serve(&node, &client(None, None), reader, writer).await;
    };
    // Boxed, so that a connection without TLS does not carry its state.
    Box::pin(async {
        let handshake = node.stopping.run_until_cancelled(timeout(LOGIN_TIME, tls.accept(socket)));
        match handshake.await.map(|outcome| outcome?) {
            Some(Ok((stream, certified))) => {
                let client = client(certified, tls.host_name(&stream, reached));
                let (reader, mut writer) = tokio::io::split(stream);
                connection::serve(&node, &client, reader, &mut writer).await;
                // One try at saying that the end is meant.
                let _ = timeout(Duration::ZERO, writer.shutdown()).await;
            }
            Some(Err(cause)) if cause.kind() != ErrorKind::UnexpectedEof => {
                tracing::warn!(
                    "closing the connection from {peer}: its TLS handshake failed: {cause}"
                );
            }
            _ => {}
        }
    })
    .await;
}
