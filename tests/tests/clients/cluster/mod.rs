//! Three brokers with three replicas. `scripts/ordeals` and the simulation put them through far more.

mod embedded;
mod failover;
mod majority;
mod members;
mod views;
#[cfg(feature = "stock-tools")]
mod walkthrough;
