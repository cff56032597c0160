//! The connections between nodes, from the socket up to a request and its response.

mod accept;
mod frame;
mod handshake;
mod peers;
mod pipeline;
mod transport;

pub(crate) use self::accept::accept_peers;
pub(crate) use self::frame::{Response, response, response_with};
use self::frame::{receive, send};
pub use self::handshake::new_secret;
pub(crate) use self::peers::Peers;
pub(crate) use self::pipeline::{Arrival, MAX_PIPELINED_REQUESTS, Pipeline};
pub use self::transport::{Duplex, PeerTls, Stream, Tcp, Transport};
