//! Listening sockets, and the address that clients are told to use.

use std::io::{self, ErrorKind};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, ToSocketAddrs};
use std::sync::Arc;
use std::time::Duration;

use clattering_metadata::{Address, ListenerSettings, Settings};
use tokio::net::{TcpListener, TcpSocket, TcpStream};

use crate::client::Client;
use crate::connection;
use crate::node::Node;

/// Room for a whole fleet of clients that reconnect at once after a restart.
const BACKLOG: u32 = 4096;
/// The pause after a failed accept. Without it, a lack of descriptors would spin.
const ACCEPT_RETRY: Duration = Duration::from_millis(100);

/// The bound ports, in the order of the settings.
#[derive(Debug)]
pub struct Listeners(Vec<Listener>);

/// A bound port, on each address of its host.
#[derive(Debug)]
struct Listener {
    sockets: Vec<TcpListener>,
    bound: SocketAddr,
    advertised: Option<Address>,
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

    /// Accepts connections until the broker stops.
    pub(crate) fn serve(self, node: &Arc<Node>) {
        for Listener { sockets, advertised, .. } in self.0 {
            for socket in sockets {
                node.spawn_background(|node| accept(node, socket, advertised.clone()));
            }
        }
    }
}

impl Listener {
    fn bind(ListenerSettings { address, advertised }: &ListenerSettings) -> io::Result<Self> {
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
        Ok(Self { sockets, bound, advertised: advertised.clone() })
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

fn listen(address: SocketAddr, is_one_of_several: bool) -> io::Result<TcpListener> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    socket.set_reuseaddr(true)?;
    if address.is_ipv6() && is_one_of_several {
        rustix::net::sockopt::set_ipv6_v6only(&socket, true)?;
    }
    socket.bind(address)?;
    socket.listen(BACKLOG)
}

async fn accept(node: Arc<Node>, listener: TcpListener, advertised: Option<Address>) {
    let mut failing = false;
    loop {
        match listener.accept().await {
            Ok((socket, peer)) => {
                failing = false;
                node.spawn(welcome(node.clone(), socket, peer, advertised.clone()));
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

async fn welcome(
    node: Arc<Node>,
    socket: TcpStream,
    peer: SocketAddr,
    advertised: Option<Address>,
) {
    // These fail only if the client has already gone.
    let (Ok(reached), Ok(())) = (socket.local_addr(), socket.set_nodelay(true)) else { return };
    let mut broker_address =
        advertised.unwrap_or(Address { host: String::new(), port: reached.port() });
    if broker_address.host.is_empty() {
        broker_address.host = reached.ip().to_canonical().to_string();
    }
    let client = Client::new(peer, broker_address, node.stopping.child_token());
    connection::serve(&node, &client, socket).await;
    client.leaving.cancel();
    node.groups.presence.note_disconnect(&client, node.clock.steady());
}
