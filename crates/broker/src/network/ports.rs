//! Binds ports without taking the clients of a program that listens already.
//!
//! A restart needs `SO_REUSEADDR` while the old connections are in TIME_WAIT. On macOS and the BSDs,
//! that option also lets `127.0.0.1:9092` be bound beside another program's `*:9092`, and the other way
//! round. So on those systems a connection is tried first, and a port that accepts it counts as in use.
//! Windows allows that overlap without the option, and is probed in the same way.

use std::io::{self, ErrorKind};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, TcpStream, UdpSocket};
use std::time::Duration;

use rustix::net::sockopt::{ipv6_v6only, set_ipv6_v6only};
use tokio::net::{TcpListener, TcpSocket, lookup_host};

/// This leaves room for a whole fleet of clients that reconnect at once after a restart.
const BACKLOG: u32 = 4096;
const KERNEL_ALLOWS_OVERLAP: bool = !cfg!(target_os = "linux");
/// A port on this machine answers at once, unless it is bound and not listening.
const PROBE_TIMEOUT: Duration = Duration::from_millis(100);

/// Returns where a client on this machine finds a socket that is bound to `bound`.
pub fn reachable(bound: SocketAddr) -> SocketAddr {
    let ip = match bound.ip() {
        IpAddr::V4(Ipv4Addr::UNSPECIFIED) => Ipv4Addr::LOCALHOST.into(),
        IpAddr::V6(Ipv6Addr::UNSPECIFIED) => Ipv6Addr::LOCALHOST.into(),
        ip => ip,
    };
    SocketAddr::new(ip, bound.port())
}

/// Listens on the first address of `host` that this machine has.
pub async fn listen_on_host(host: &str, port: u16) -> io::Result<TcpListener> {
    let mut failure = io::Error::from(ErrorKind::AddrNotAvailable);
    for address in lookup_host((host, port)).await? {
        match listen(address, false) {
            Err(cause) if cause.kind() != ErrorKind::AddrInUse => failure = cause,
            outcome => return outcome,
        }
    }
    Err(failure)
}

/// An IPv6 address that `is_one_of_several` leaves IPv4 to the others.
pub(crate) fn listen(address: SocketAddr, is_one_of_several: bool) -> io::Result<TcpListener> {
    let socket = reusable_socket(address)?;
    if address.is_ipv6() {
        // Systems differ in their default.
        set_ipv6_v6only(&socket, is_one_of_several)?;
    }
    listen_with(socket, address, KERNEL_ALLOWS_OVERLAP)
}

/// Returns a socket that can be bound to `address` while old connections are in TIME_WAIT.
pub fn reusable_socket(address: SocketAddr) -> io::Result<TcpSocket> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    // Windows needs no option for that. There it would let the socket take a port that is in use.
    socket.set_reuseaddr(cfg!(unix))?;
    Ok(socket)
}

fn listen_with(socket: TcpSocket, address: SocketAddr, probes: bool) -> io::Result<TcpListener> {
    if probes && address.port() != 0 {
        let is_dual_stack =
            address.is_ipv6() && address.ip().is_unspecified() && !ipv6_v6only(&socket)?;
        if is_served(reachable(address))
            || (is_dual_stack && is_served((Ipv4Addr::LOCALHOST, address.port()).into()))
        {
            return Err(rustix::io::Errno::ADDRINUSE.into());
        }
    }
    socket.bind(address)?;
    socket.listen(BACKLOG)
}

/// Says whether a program on this machine accepts connections at `address`.
fn is_served(address: SocketAddr) -> bool {
    let is_local = UdpSocket::bind((address.ip(), 0)).is_ok();
    is_local && TcpStream::connect_timeout(&address, PROBE_TIMEOUT).is_ok()
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;

    /// With `SO_REUSEPORT`, Linux too lets two listeners overlap.
    fn listen_as_on_macos(address: SocketAddr) -> io::Result<TcpListener> {
        let socket = TcpSocket::new_v4()?;
        socket.set_reuseaddr(true)?;
        socket.set_reuseport(true)?;
        listen_with(socket, address, true)
    }

    #[tokio::test]
    async fn a_port_is_in_use_while_another_listener_serves_it() {
        let other = listen_as_on_macos((Ipv4Addr::LOCALHOST, 0).into()).unwrap();
        let address = other.local_addr().unwrap();
        assert_eq!(listen_as_on_macos(address).unwrap_err().kind(), ErrorKind::AddrInUse);

        // A connection that outlasts its listener does not keep a restart from the port.
        let _client = TcpStream::connect(address).unwrap();
        let _accepted = [other.accept().await.unwrap(), other.accept().await.unwrap()];
        drop(other);
        assert_eq!(listen_as_on_macos(address).unwrap().local_addr().unwrap(), address);
    }
}
