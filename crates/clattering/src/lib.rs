//! A broker that speaks Kafka's wire protocol, to start inside a test.
//!
//! ```
//! use clattering::{Broker, Fault};
//!
//! let broker = Broker::builder().topic("orders", 3).start()?;
//! broker.produce("orders", [("alice", "tea"), ("bob", "jam")])?;
//! broker.inject(Fault::error("NOT_ENOUGH_REPLICAS").api("Produce").count(1))?;
//!
//! // Point any Kafka client at `broker.bootstrap()`.
//!
//! assert_eq!(broker.records("orders")?.len(), 2);
//! # Ok::<(), clattering::Error>(())
//! ```
//!
//! A [`Broker`] runs on threads of its own, so it needs no async runtime and works inside any.
//! It logs through `tracing`.

#[cfg(feature = "cluster")]
mod cluster_link;
#[cfg(feature = "cluster")]
mod cluster_node;
mod config_providers;
mod embed;

#[cfg(feature = "cluster")]
pub use embed::Cluster;
pub use embed::{
    ActionReport, Broker, Builder, Error, ErrorKind, Fault, FaultId, Group, GroupAction,
    GroupProtocol, Member, NewRecord, PartitionChange, Record, ResetTo, Until,
};
