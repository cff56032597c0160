//! Three brokers with three replicas. `scripts/stress` and the simulation inject many more faults.

mod controllers;
mod embedded;
mod failover;
mod majority;
mod members;
mod moves;
mod racks;
mod remote_partitions;
mod share_admin;
mod share_state;
mod views;
#[cfg(feature = "stock-tools")]
mod walkthrough;
