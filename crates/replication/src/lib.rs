//! The interface between a broker and its cluster. An implementation detail of `clattering`.
//!
//! A broker sees replication only as a [`Cluster`], and a cluster sees its broker only as a
//! [`LocalBroker`]. Neither of their crates depends on the other.

mod cluster;
mod local_broker;
mod shards;

pub use clattering_metadata::METADATA_SHARD;
pub use cluster::{Cluster, ClusterError, ReplicaLag};
pub use local_broker::{BrokerCallbacks, LocalBroker};
pub use shards::{HeldShard, HeldShards, LeaderAndIsr, METADATA_TOPIC_ID, ShardLeaders};
