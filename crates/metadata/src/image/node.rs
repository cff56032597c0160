//! Each node of a cluster registers its listeners, its rack and what its version can do.

use std::collections::BTreeMap;

use crate::Address;

/// A cluster uses a record or a message only once all its nodes have registered a feature level that
/// includes it. Level 1 is release 0.1.0. Level 2 adds the placement, pauses and history, share groups
/// and client quotas.
pub const FEATURE_LEVEL: u32 = 2;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Registration {
    /// This maps each listener's name to the address at which clients reach the node.
    pub listeners: BTreeMap<String, Address>,
    pub rack: Option<String>,
    pub feature_level: u32,
    /// Each data directory draws this id at random. A node of level 1 does not register it.
    pub directory_id: u64,
}
