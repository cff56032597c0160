//! The embedding API. Each file adds the methods of [`Broker`] that go with its types.

mod actions;
mod broker;
mod builder;
mod clients;
#[cfg(feature = "cluster")]
mod cluster;
mod error;
mod faults;
mod groups;
mod panic_alarm;
#[cfg(test)]
mod panic_tests;
mod records;
mod runtime_thread;
mod wait;

pub use actions::{ActionReport, GroupAction, PartitionChange, ResetTo};
pub use broker::Broker;
pub use builder::Builder;
pub use clients::GroupProtocol;
#[cfg(feature = "cluster")]
pub use cluster::Cluster;
pub use error::{Error, ErrorKind};
pub use faults::{Fault, FaultId};
pub use groups::{Group, Member};
pub use records::{NewRecord, Record};
pub use wait::Until;
