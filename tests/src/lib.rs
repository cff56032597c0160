//! Support for tests that drive the `clattering` binary with real Kafka clients.
//!
//! Each test starts a [`Broker`] of its own on a free loopback port. Whatever these helpers start
//! ends when its value is dropped. They panic on failure, and every wait has a limit.

mod admin;
mod binary;
mod broker;
mod cli;
mod cluster;
mod group_member;
mod http;
#[cfg(feature = "stock-tools")]
mod java_member;
mod member;
mod process;
mod producer;
mod record;
#[cfg(feature = "stock-tools")]
mod tool;
mod tunnel;
mod wait;

pub use admin::{Admin, GroupDescription, MemberDescription};
pub use binary::command as clattering;
pub use broker::{Broker, BrokerBuilder};
pub use cli::{Cli, Outcome};
pub use cluster::{Cluster, free_address, peer};
pub use group_member::{Callback, GroupMember, Partitions, partitions, wait_for_shares};
pub use http::Http;
#[cfg(feature = "stock-tools")]
pub use java_member::JavaMember;
pub use member::{Member, MemberBuilder};
pub use process::Process;
pub use producer::{Producer, delivered};
pub use record::{Record, numbered, values};
#[cfg(feature = "stock-tools")]
pub use tool::{Row, Tool, pytest, table};
pub use tunnel::Tunnel;
pub use wait::{TIMEOUT, wait_for, wait_until};

/// Client settings under librdkafka's names.
pub type Settings<'a> = &'a [(&'a str, &'a str)];
