//! Settings that make a client quick against an embedded broker.

use clattering_broker::{ClientLibrary, GroupMember, client_settings};

use super::Broker;

/// A group's protocol, as in a client's `group.protocol`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum GroupProtocol {
    Classic,
    /// The consumer protocol of KIP-848.
    Consumer,
}

impl Broker {
    /// Returns the address and short retry delays, under librdkafka's names. They can be collected
    /// into rdkafka's `ClientConfig`.
    pub fn client_settings(&self) -> Vec<(String, String)> {
        client_settings(self.bootstrap(), ClientLibrary::Librdkafka, None)
    }

    /// Returns the [`client_settings`](Self::client_settings) and those for a member of `group`,
    /// which starts at the earliest offset and has short timers.
    pub fn consumer_settings(&self, group: &str, protocol: GroupProtocol) -> Vec<(String, String)> {
        let is_classic = protocol == GroupProtocol::Classic;
        let min_session_timeout = self.node().settings().group_min_session_timeout;
        let member = GroupMember { group, is_classic, min_session_timeout };
        client_settings(self.bootstrap(), ClientLibrary::Librdkafka, Some(member))
    }
}
