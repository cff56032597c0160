//! Brokers in one thread, on a virtual clock, with simulated disks and a simulated network.
//!
//! `stories` injects random faults while clients work, and `replay` lets a seed decide all that
//! happens in a story. `CLUSTER_SEEDS=0..50` runs more seeds, and `CLUSTER_SEEDS=7..8` replays one.
//! `moves` does the same while replicas move, and `scale` counts a node's work in a large cluster.
//! The tests of single situations run on ordinary disk threads.

// These modules simulate a cluster and its clients.
mod client;
mod load;
mod network;
mod replay;
#[cfg(target_os = "linux")]
mod slow_syncs;
mod support;
mod world;

// These modules hold the tests.
mod fault;
mod growth;
mod history;
mod majority;
mod moves;
mod names;
mod returning;
mod scale;
#[cfg(target_os = "linux")]
mod speed;
mod stories;
mod votes;
mod wide_topics;

use clattering_test_support::requests;
