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

use super::connection::{self, LOGIN_TIME};
use super::connection_limits::{ConnectionLimits, ConnectionSlot};
use super::ports::listen;
use crate::api::Client;
use crate::services::Services;
use crate::services::security::Login;
use crate::services::security::tls::Tls;

/// The listener pauses this long after a failed accept. Otherwise a lack of descriptors would make it
/// spin.
const ACCEPT_RETRY: Duration = Duration::from_millis(100);

/// These are the bound ports, in the order of the settings.
pub struct Listeners(Vec<Listener>);

/// A listener is one port, bound on each address of its host.
struct Listener {
    sockets: Vec<TcpListener>,
    /// This is the host as the settings give it.
    host: String,
    bound: SocketAddr,
    config: Arc<ListenerConfig>,
}

/// This is what a listener asks of its clients, and tells them.
struct ListenerConfig {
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

    /// Returns the first address that each listener is bound to.
    pub fn addresses(&self) -> Vec<SocketAddr> {
        self.0.iter().map(|listener| listener.bound).collect()
    }

    /// Returns where the other nodes of a cluster should send clients, by listener name. `own_host`
    /// stands in for an address that names every interface.
    pub(crate) fn advertised(&self, own_host: &str) -> BTreeMap<String, Address> {
        let advertised = |Listener { host, config, .. }: &Listener| {
            let port = config.advertised.port;
            let hosts =
                [&config.advertised.host, host].map(|it| Address { host: it.clone(), port });
            let address = hosts.into_iter().find(Address::is_reachable);
            (config.name.to_string(), address.unwrap_or(Address { host: own_host.into(), port }))
        };
        self.0.iter().map(advertised).collect()
    }

    /// Returns the address at which clients on this machine reach the first listener.
    pub(crate) fn first_advertised(&self) -> Option<Address> {
        self.advertised("localhost").remove(&*self.0.first()?.config.name)
    }

    /// Accepts connections until the broker stops.
    pub(crate) fn serve(self, services: &Arc<Services>, max_connections: usize) {
        let limits = Arc::new(ConnectionLimits::new(services, max_connections));
        for Listener { sockets, config, .. } in self.0 {
            for socket in sockets {
                services.env.tasks.spawn_background(accept(
                    services.clone(),
                    limits.clone(),
                    socket,
                    config.clone(),
                ));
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
        let config = ListenerConfig {
            name: name.as_str().into(),
            advertised: settings.advertised_at(bound.port()),
            tls,
            sasl: Arc::new(sasl.clone()),
        };
        Ok(Self { sockets, host: address.host.clone(), bound, config: Arc::new(config) })
    }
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

async fn accept(
    services: Arc<Services>,
    limits: Arc<ConnectionLimits>,
    listener: TcpListener,
    config: Arc<ListenerConfig>,
) {
    let mut failing = false;
    loop {
        match listener.accept().await {
            Ok((socket, peer)) => {
                failing = false;
                let address = peer.ip().to_canonical();
                let Some(slot) = limits.take(address) else { continue };
                if let Some(delay) = limits.delay_before_closing(address) {
                    services.env.tasks.spawn_background(async move {
                        tokio::time::sleep(delay).await;
                        drop((socket, slot));
                    });
                } else {
                    if let Some(delay) = limits.delay_before_serving() {
                        tokio::time::sleep(delay).await;
                    }
                    services.env.tasks.spawn(serve_socket(
                        services.clone(),
                        config.clone(),
                        socket,
                        peer,
                        slot,
                    ));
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
pub(crate) async fn serve_local(services: Arc<Services>, stream: DuplexStream) {
    let ListenerSettings { name, address, sasl, .. } = services.env.settings.listeners[0].clone();
    let (peer, login) = ((Ipv4Addr::LOCALHOST, 0).into(), Login::new(Arc::new(sasl), None));
    let client = Client::new(&services, peer, name.into(), address, login, false);
    let (reader, mut writer) = tokio::io::split(stream);
    connection::serve(&services, &client, reader, &mut writer).await;
}

async fn serve_socket(
    services: Arc<Services>,
    config: Arc<ListenerConfig>,
    mut socket: TcpStream,
    peer: SocketAddr,
    _slot: ConnectionSlot,
) {
    // These fail only if the client has already gone.
    let (Ok(reached), Ok(())) = (socket.local_addr(), socket.set_nodelay(true)) else { return };
    let reached = reached.ip().to_canonical();
    let client = |certified, tls_host: Option<&str>| {
        let mut address = config.advertised.clone();
        if address.host.is_empty() {
            address.host = tls_host.map_or_else(|| reached.to_string(), str::to_owned);
        }
        Client::new(
            &services,
            peer,
            config.name.clone(),
            address,
            Login::new(config.sasl.clone(), certified),
            config.tls.is_none(),
        )
    };
    let Some(tls) = &config.tls else {
        let (reader, writer) = socket.split();
        return connection::serve(&services, &client(None, None), reader, writer).await;
    };
    // This is boxed, so that a connection without TLS does not carry its state.
    Box::pin(async {
        let handshake = services
            .env
            .tasks
            .stopping
            .run_until_cancelled(timeout(LOGIN_TIME, tls.accept(socket)));
        match handshake.await.map(|outcome| outcome?) {
            Some(Ok((stream, certified))) => {
                let client = client(certified, tls.host_name(&stream, reached).as_deref());
                let (reader, mut writer) = tokio::io::split(stream);
                connection::serve(&services, &client, reader, &mut writer).await;
                // Try once to send TLS's close_notify, which tells the client that the end is intended.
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
