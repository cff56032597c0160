//! Three brokers with three replicas. `scripts/stress` and the simulation put them through far more.

mod embedded;
mod failover;
mod majority;
mod members;
mod views;
#[cfg(feature = "stock-tools")]
mod walkthrough;
