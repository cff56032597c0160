//! A small, blocking Kafka client. An implementation detail of `clattering`.
//!
//! It exists so that the command line and the demo need no C library. It speaks one version of each
//! API, which Kafka 4 also serves, and has one request in flight at a time.
//!
//! `connection` talks to one broker, with TLS and SASL. `client` routes and retries requests, and
//! has the calls for administration, offsets and fetches. `producer`, `consumer` and `share` build
//! on those.

mod client;
mod connection;
mod consumer;
mod error;
mod producer;
mod share;

pub use client::Client;
pub use client::commits::{Commit, Commits, commits_of, offsets_of};
pub use client::configs::{ConfigResource, Setting};
pub use client::groups::{Group, GroupSummary, Member};
pub use client::import::{ImportWrite, RawBatch};
pub use client::offsets::Position;
pub use client::partitions::{Offsets, Partition};
pub use client::quotas::QuotaEntity;
pub use client::topics::{Replicas, Topic};
pub use client::transactions::{OpenTransaction, Transaction};
pub use connection::Credentials;
pub use connection::login::Login;
pub use connection::tls::{StoreFile, Tls};
pub use consumer::membership::{Membership, Protocol};
pub use consumer::{Consumer, PartitionRecords, Source};
pub use error::{Error, Result};
pub use producer::{NewRecord, Producer};
pub use share::ShareConsumer;
pub use share::held::Acknowledgement;
