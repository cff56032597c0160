//! What the broker reports about groups: why they rebalanced, what is wrong with them, and their
//! metrics.

mod doctor;
mod metrics;
#[cfg(feature = "stock-tools")]
mod monitoring;
mod progress;
mod share_groups;
mod share_worker;
mod why;

pub use share_groups::{await_dead_letter, troubled_group};
pub use why::RebalanceWatcher;
