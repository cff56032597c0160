//! Settings that make a client quick against an embedded broker.

use super::Broker;

const EVERY_CLIENT: [(&str, &str); 4] = [
    ("reconnect.backoff.ms", "10"),
    ("reconnect.backoff.max.ms", "100"),
    ("retry.backoff.ms", "10"),
    ("retry.backoff.max.ms", "100"),
];
const EVERY_CONSUMER: [(&str, &str); 4] = [
    ("auto.offset.reset", "earliest"),
    ("auto.commit.interval.ms", "100"),
    ("fetch.wait.max.ms", "100"),
    ("fetch.error.backoff.ms", "10"),
];
const CLASSIC: [(&str, &str); 3] = [
    ("group.protocol", "classic"),
    ("heartbeat.interval.ms", "100"),
    ("session.timeout.ms", "3000"),
];
/// Under KIP-848 the broker sets the timers, and a client refuses to start with its own.
const CONSUMER: [(&str, &str); 1] = [("group.protocol", "consumer")];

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
        owned(&[&[("bootstrap.servers", self.bootstrap())], &EVERY_CLIENT])
    }

    /// Returns the [`client_settings`](Self::client_settings) and those for a member of `group`,
    /// which starts at the earliest offset and has short timers.
    pub fn consumer_settings(&self, group: &str, protocol: GroupProtocol) -> Vec<(String, String)> {
        let timers: &[_] = match protocol {
            GroupProtocol::Classic => &CLASSIC,
            GroupProtocol::Consumer => &CONSUMER,
        };
        [self.client_settings(), owned(&[&[("group.id", group)], &EVERY_CONSUMER, timers])].concat()
    }
}

fn owned(lists: &[&[(&str, &str)]]) -> Vec<(String, String)> {
    lists.concat().into_iter().map(|(name, value)| (name.into(), value.into())).collect()
}
