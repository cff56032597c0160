//! Listeners, connections and request handlers. An implementation detail of `clattering`.
//!
//! A request goes from `listener` through `connection` and `access` to its file in `api`, which
//! translates it for a partition, the `catalog` of topics, the `groups` or the `transactions`.
//! The catalog and the `driver` give the metadata and coordinator crates the time, and make
//! their records durable.

mod access;
mod admission;
mod api;
mod broker;
mod budget;
mod catalog;
mod client;
mod clock;
mod cluster;
mod connection;
mod control;
mod driver;
mod faults;
mod groups;
mod housekeeping;
mod inquiries;
mod listener;
mod login;
mod meters;
mod node;
mod ports;
mod presence;
mod producer_ids;
mod rebalances;
mod scan;
mod shape;
mod slow_syncs;
mod state_log;
mod topics;
mod transactions;

use api::Boxed;
pub use broker::{Broker, InitialTopic, Options, StartError};
pub use clattering_metadata::{Operation, Resource};
pub use clock::Clock;
pub use cluster::NoMajority;
use cluster::{Cluster, LeaderAndIsr, ShardLeaders};
pub use control::{
    Backlog, Control, GroupReport, HttpClient, HttpLoginError, HttpSecurity, HttpSecurityError,
    LogReport, NewRecord, NodeReport, PartitionReport, Relay, TopicReport,
};
pub use faults::{ErrorName, FaultError, FaultSpec, FaultStatus, Faults, When};
pub use listener::{BindError, Listeners, reachable};
pub use login::tls::peer_tls;
pub use ports::listen_on_host;
pub use presence::Vanished;
pub use state_log::LoadError;
