//! The connections between nodes, from the socket up to a request and its response.

mod frame;
mod handshake;
mod peers;
mod transport;

pub(crate) use self::frame::{Response, receive, response, response_with, send};
pub use self::handshake::new_secret;
pub(crate) use self::peers::{HANDSHAKE_IN_LEASES, MAX_IDLE, Peers};
pub use self::transport::{Duplex, PeerTls, Stream, Tcp, Transport};
