//! How many connections there may be, in all and from one address, and how fast they may come.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::services::Services;

/// A flood of refusals must not flood the log.
const WARNING_INTERVAL: Duration = Duration::from_secs(10);

pub(super) struct ConnectionLimits {
    services: Arc<Services>,
    /// The limit on open files leaves room for this many connections.
    capacity: usize,
    open: Mutex<Open>,
}

#[derive(Default)]
struct Open {
    total: usize,
    by_address: HashMap<IpAddr, usize>,
    warned: Option<Instant>,
}

/// A slot counts one connection until it is dropped.
pub(super) struct ConnectionSlot {
    limits: Arc<ConnectionLimits>,
    address: IpAddr,
}

impl ConnectionLimits {
    pub(super) fn new(services: &Arc<Services>, capacity: usize) -> Self {
        Self { services: services.clone(), capacity, open: Mutex::default() }
    }

    /// Counts a new connection against `max.connection.creation.rate`. Returns how long it must wait.
    pub(super) fn delay_before_serving(&self) -> Option<Duration> {
        let Services { env, catalog, quotas, .. } = &*self.services;
        let rate = env.settings.max_connection_creation_rate(&catalog.topics().image)?;
        let limit = quotas.of_connections(None, rate.into());
        Some(limit.record(1.0))
            .filter(|it| !it.is_zero())
            .inspect(|it| limit.note_throttle_time(*it))
    }

    /// Counts a new connection against its address's quota. As in Kafka, one that is over the quota is closed
    /// unread after the returned time, and does not count.
    pub(super) fn delay_before_closing(&self, address: IpAddr) -> Option<Duration> {
        let quota = self.services.catalog.topics().image.quotas().of_address(address)?;
        let limit = self.services.quotas.of_connections(Some(address), quota);
        let delay = Some(limit.record(1.0)).filter(|it| !it.is_zero())?;
        limit.record(-1.0);
        limit.note_throttle_time(delay);
        Some(delay)
    }

    /// Takes a slot for a new connection. If there is none, it logs why.
    pub(super) fn take(self: &Arc<Self>, address: IpAddr) -> Option<ConnectionSlot> {
        let Services { env, catalog, .. } = &*self.services;
        let (in_all, per_address) = env.settings.max_connections(&catalog.topics().image);
        let open = &mut *self.open.lock();
        let from_there = open.by_address.get(&address).copied().unwrap_or(0);
        let limits = [
            (open.total, in_all, "max.connections"),
            (open.total, self.capacity, "the limit on open files"),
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
        env.metrics.connections.inc();
        Some(ConnectionSlot { limits: self.clone(), address })
    }
}

impl Drop for ConnectionSlot {
    fn drop(&mut self) {
        let open = &mut *self.limits.open.lock();
        open.total -= 1;
        if let Entry::Occupied(mut count) = open.by_address.entry(self.address) {
            *count.get_mut() -= 1;
            if *count.get() == 0 {
                count.remove();
            }
        }
        self.limits.services.env.metrics.connections.dec();
    }
}
