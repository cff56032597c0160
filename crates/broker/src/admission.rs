//! How many connections there may be, in all and from one address.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::node::Node;

/// A flood of refusals must not flood the log.
const WARNING_INTERVAL: Duration = Duration::from_secs(10);

pub(crate) struct Admission {
    /// What the limit on open files leaves for connections.
    capacity: usize,
    open: Mutex<Open>,
}

#[derive(Default)]
struct Open {
    total: usize,
    by_address: HashMap<IpAddr, usize>,
    warned: Option<Instant>,
}

impl Admission {
    pub(crate) fn new(capacity: usize) -> Self {
        Self { capacity, open: Mutex::default() }
    }
}

/// A connection's place, until it is dropped.
pub(crate) struct Seat {
    node: Arc<Node>,
    address: IpAddr,
}

impl Seat {
    /// The log says why there is none.
    pub(crate) fn take(node: &Arc<Node>, address: IpAddr) -> Option<Self> {
        let (in_all, per_address) = node.settings.max_connections(&node.catalog.topics().image);
        let open = &mut *node.admission.open.lock();
        let from_there = open.by_address.get(&address).copied().unwrap_or(0);
        let limits = [
            (open.total, in_all, "max.connections"),
            (open.total, node.admission.capacity, "the limit on open files"),
            (from_there, per_address, "max.connections.per.ip"),
        ];
        if let Some((_, limit, name)) = limits.iter().find(|(count, limit, _)| count >= limit) {
            if open.warned.is_none_or(|at| at.elapsed() >= WARNING_INTERVAL) {
                open.warned = Some(Instant::now());
                tracing::warn!("refusing connections, as from {address}: {name} allows {limit}");
            }
            return None;
        }
        open.total += 1;
        open.by_address.insert(address, from_there + 1);
        node.meters.connections.inc();
        Some(Self { node: node.clone(), address })
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        let open = &mut *self.node.admission.open.lock();
        open.total -= 1;
        if let Entry::Occupied(mut count) = open.by_address.entry(self.address) {
            *count.get_mut() -= 1;
            if *count.get() == 0 {
                count.remove();
            }
        }
        self.node.meters.connections.dec();
    }
}
