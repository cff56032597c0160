//! A node of a cluster, as it has registered itself.

use std::collections::BTreeMap;

use crate::Address;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Registration {
    /// Where clients reach it, by the name of the listener.
    pub listeners: BTreeMap<String, Address>,
    pub rack: Option<String>,
}
