//! A Kafka client for tests and benchmarks. It sends exactly what it is given, and never retries.
//!
//! - [`requests`] builds plain requests, which a test then adjusts.
//! - [`Encoded`] is a request as bytes, and decodes the reply to it.
//! - [`Connection`] is a blocking TCP connection, with shortcuts for the common requests.
//! - [`AsyncConnection`] runs on any tokio stream, such as a simulated one.
//! - [`share_worker`] fetches and acknowledges records in a share session.
//! - [`expiry`] abandons producers and groups, for the tests that look for leaks.

mod async_connection;
mod connection;
mod encoded;
pub mod expiry;
pub mod requests;
pub mod share_requests;
pub mod share_worker;
mod wait;

pub use async_connection::AsyncConnection;
pub use connection::Connection;
pub use encoded::{Encoded, decode_response, encode_request};
pub use wait::eventually;
