//! Each node of a cluster registers its listeners and its rack.

use std::collections::BTreeMap;

use crate::Address;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Registration {
    /// This maps each listener's name to the address at which clients reach the node.
    pub listeners: BTreeMap<String, Address>,
    pub rack: Option<String>,
}
