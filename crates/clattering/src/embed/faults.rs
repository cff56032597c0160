//! Injects faults into an embedded broker.

use std::ops::RangeInclusive;
use std::time::Duration;

use clattering_broker::{ErrorName, FaultSpec, When};

use super::{Broker, Error};

/// A fault for [`Broker::inject`].
///
/// It applies to every request until it is cleared, unless its methods narrow it.
#[derive(Clone, Debug)]
#[must_use]
pub struct Fault(FaultSpec);

/// Names an injected [`Fault`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FaultId {
    node: i32,
    number: u64,
}

impl Fault {
    /// Answers with a Kafka error, such as `NOT_ENOUGH_REPLICAS`.
    pub fn error(name: impl Into<String>) -> Self {
        Self(FaultSpec { error: Some(ErrorName::Name(name.into())), ..FaultSpec::default() })
    }

    /// Closes the connection, with no reply.
    pub fn disconnect() -> Self {
        Self(FaultSpec { disconnect: true, ..FaultSpec::default() })
    }

    /// Delays the request, and with it the requests behind it on its connection.
    pub fn delay(delay: Duration) -> Self {
        Self(FaultSpec::default()).delayed(delay)
    }

    /// Advertises only these versions of `api` to clients that connect from now on. An empty range
    /// hides the API.
    pub fn versions(api: impl Into<String>, versions: RangeInclusive<i16>) -> Self {
        let (min_version, max_version) = (Some(*versions.start()), Some(*versions.end()));
        Self(FaultSpec { min_version, max_version, ..FaultSpec::default() }).api(api)
    }

    /// Limits the fault to requests of this API, such as `Produce`.
    pub fn api(self, name: impl Into<String>) -> Self {
        Self(FaultSpec { api: Some(name.into()), ..self.0 })
    }

    /// Limits the fault to requests that name this topic.
    pub fn topic(self, name: impl Into<String>) -> Self {
        Self(FaultSpec { topic: Some(name.into()), ..self.0 })
    }

    /// Limits the fault to this partition of the [`topic`](Self::topic).
    pub fn partition(self, partition: i32) -> Self {
        Self(FaultSpec { partition: Some(partition), ..self.0 })
    }

    /// Limits the fault to requests that name this group.
    pub fn group(self, id: impl Into<String>) -> Self {
        Self(FaultSpec { group: Some(id.into()), ..self.0 })
    }

    /// Limits the fault to requests from clients with this `client.id`.
    pub fn client_id(self, id: impl Into<String>) -> Self {
        Self(FaultSpec { client_id: Some(id.into()), ..self.0 })
    }

    /// Limits the fault to the next `count` requests that match.
    pub fn count(self, count: u64) -> Self {
        Self(FaultSpec { count: Some(count), ..self.0 })
    }

    /// Applies the fault after the request has taken effect, and not before.
    pub fn after_effect(self) -> Self {
        Self(FaultSpec { when: When::After, ..self.0 })
    }

    /// Waits for `delay` before the error or the disconnect.
    pub fn delayed(self, delay: Duration) -> Self {
        let delay_ms = Some(delay.as_millis().try_into().unwrap_or(u64::MAX));
        Self(FaultSpec { delay_ms, ..self.0 })
    }
}

impl Broker {
    /// Injects a fault. An unknown API or error name is refused, with a list of the valid names.
    pub fn inject(&self, fault: Fault) -> Result<FaultId, Error> {
        Ok(FaultId {
            node: self.id(),
            number: self.faults.add(fault.0).map_err(Error::refused)?.id,
        })
    }

    /// Returns how many requests the fault has applied to. The call fails for a fault that is
    /// cleared, or that belongs to another node.
    pub fn hits(&self, fault: FaultId) -> Result<u64, Error> {
        let found = self
            .faults
            .list()
            .into_iter()
            .find(|it| fault == FaultId { node: self.id(), number: it.id });
        found.map(|it| it.hits).ok_or_else(|| Error::not_found("this broker has no such fault"))
    }

    /// Clears a fault. The call does nothing if this broker has no such fault.
    pub fn clear_fault(&self, fault: FaultId) {
        if fault.node == self.id() {
            self.faults.clear(Some(fault.number));
        }
    }

    pub fn clear_faults(&self) {
        self.faults.clear(None);
    }

    /// Removes from `group` each member whose member id, instance id or client id is `member`.
    /// The member finds out at its next request.
    pub fn evict(&self, group: &str, member: &str) -> Result<(), Error> {
        let (group, member) = (group.to_owned(), member.to_owned());
        self.on_runtime(move |control| control.evict(&group, &member))?
            .map(drop)
            .map_err(Error::not_found)
    }

    /// Makes a classic group rejoin, or raises a KIP-848 group's epoch.
    pub fn force_rebalance(&self, group: &str) -> Result<(), Error> {
        let group = group.to_owned();
        self.on_runtime(move |control| control.force_rebalance(&group))?.map_err(Error::not_found)
    }
}
