//! What the broker reports about groups: why they rebalanced, what is wrong with them, and their
//! metrics.

mod doctor;
mod metrics;
mod progress;
mod why;

pub use why::RebalanceWatcher;
