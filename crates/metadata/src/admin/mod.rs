//! The decisions behind the admin APIs, one file each.
//!
//! Checks run in Kafka's order, so a request with several faults gets Kafka's answer. Every
//! response encodes at every version of its API.

mod create_topics;
mod delete_topics;
mod describe_configs;
mod plan;

pub use create_topics::create_topics;
pub use delete_topics::delete_topics;
pub use describe_configs::describe_configs;
pub use plan::plan_topic;

use std::hash::Hash;

use indexmap::IndexMap;

/// Where a value comes from. The numbers are those of the wire.
#[derive(Clone, Copy)]
enum Source {
    Topic = 1,
    ClusterDefault = 3,
    Static = 4,
    Default = 5,
}

/// Kafka records this one setting as a default of the whole cluster, set or not (KIP-966).
const CLUSTER_WIDE: &str = "min.insync.replicas";

/// The first item of each key, in order, with whether the key came again.
fn distinct<T, K: Hash + Eq>(
    items: impl IntoIterator<Item = T>,
    key: impl Fn(&T) -> K,
) -> impl Iterator<Item = (T, bool)> {
    let mut seen = IndexMap::new();
    for item in items {
        seen.entry(key(&item))
            .and_modify(|(_, repeated)| *repeated = true)
            .or_insert((item, false));
    }
    seen.into_values()
}
