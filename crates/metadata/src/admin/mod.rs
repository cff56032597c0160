//! These functions decide the admin APIs. Each API, or family of APIs, has one file.
//!
//! Checks run in Kafka's order, so a request with several mistakes gets Kafka's answer. Every
//! response encodes at every version of its API.

mod acls;
mod alter_configs;
mod client_quotas;
mod config_resource;
mod create_partitions;
mod create_topics;
mod delete_topics;
mod describe_configs;
mod list_config_resources;
mod new_topic;
mod reassignments;
mod scram_credentials;

pub use acls::{create_acls, delete_acls, describe_acls};
pub use alter_configs::{alter_configs, incremental_alter_configs};
pub use client_quotas::{alter_client_quotas, describe_client_quotas};
pub use create_partitions::create_partitions;
pub use create_topics::create_topics;
pub use delete_topics::delete_topics;
pub use describe_configs::describe_configs;
pub use list_config_resources::list_config_resources;
pub use new_topic::{check_replicas, plan_topic};
pub use reassignments::{alter_reassignments, list_reassignments};
pub use scram_credentials::{alter_credentials, describe_credentials};

use std::hash::Hash;

use indexmap::IndexMap;

/// Returns the first item of each key, in order, and whether that key was repeated.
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
