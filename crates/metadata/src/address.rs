//! An address is a host and a port, as users write them.

use std::fmt;
use std::net::IpAddr;
use std::str::FromStr;

/// DNS allows no longer name.
const MAX_HOST_BYTES: usize = 253;

/// An address is written `HOST:PORT`. An empty host means every interface. `host` holds an IPv6
/// address without brackets.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Address {
    pub host: String,
    pub port: u16,
}

/// This error says that a text is not `HOST:PORT`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("expected HOST:PORT, with a port from 0 to 65535 and an IPv6 address in brackets")]
pub struct AddressError;

impl Address {
    /// Returns true if only the local host can reach the address. No name but `localhost` counts,
    /// whatever it resolves to.
    pub fn is_loopback(&self) -> bool {
        self.host.eq_ignore_ascii_case("localhost")
            || self.host.parse().is_ok_and(|ip: IpAddr| ip.to_canonical().is_loopback())
    }

    /// Returns true if a client that is given this address has somewhere to connect.
    pub fn is_reachable(&self) -> bool {
        let is_wildcard = self.host.parse().is_ok_and(|ip: IpAddr| ip.is_unspecified());
        !self.host.is_empty() && !is_wildcard && self.port != 0
    }
}

impl FromStr for Address {
    type Err = AddressError;

    fn from_str(text: &str) -> Result<Self, AddressError> {
        let (host, port) = text.trim().rsplit_once(':').ok_or(AddressError)?;
        let (host, marks) = match host.strip_prefix('[').and_then(|host| host.strip_suffix(']')) {
            Some(ipv6) => (ipv6, "-._:%"),
            None => (host, "-._"),
        };
        let is_legal = |it: char| it.is_ascii_alphanumeric() || marks.contains(it);
        if host.len() > MAX_HOST_BYTES || !host.chars().all(is_legal) {
            return Err(AddressError);
        }
        Ok(Self { host: host.to_owned(), port: port.parse().map_err(|_| AddressError)? })
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { host, port } = self;
        if host.contains(':') { write!(f, "[{host}]:{port}") } else { write!(f, "{host}:{port}") }
    }
}
