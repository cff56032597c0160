//! Sockets: listening, and reading requests and writing replies on each connection.

mod connection;
mod connection_limits;
mod in_flight;
mod listener;
mod peer_requests;
mod ports;
mod send_queue;

pub(crate) use self::listener::serve_local;
pub use self::listener::{BindError, Listeners};
pub(crate) use self::peer_requests::PeerRequestHandler;
pub use self::ports::{listen_on_host, reachable, reusable_socket};
