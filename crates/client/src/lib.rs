//! A small, blocking Kafka client. An implementation detail of `clattering`.
//!
//! It exists so that the command line and the demo need no C library. It speaks one version of
//! each API, which Kafka 4 also serves, and has one request in flight at a time.

mod client;
mod connection;
mod consumer;
mod error;
mod fetch;
mod groups;
mod login;
mod member;
mod offsets;
mod partitions;
mod producer;
mod tls;
mod topics;

pub use client::Client;
pub use connection::Credentials;
pub use consumer::{Consumer, Run, Source};
pub use error::{Error, Result};
pub use groups::{Group, GroupSummary, Member};
pub use login::Login;
pub use member::{Membership, Protocol};
pub use offsets::Position;
pub use partitions::{Offsets, Partition};
pub use producer::Producer;
pub use tls::Tls;
pub use topics::{Replicas, Topic};
