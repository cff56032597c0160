//! Kafka Streams and Kafka Connect, unmodified.

mod connect;
mod streams;

use clattering_tests::{Broker, BrokerBuilder};

/// A durable broker that allows short sessions.
fn broker() -> BrokerBuilder {
    Broker::builder().durable().set("group.min.session.timeout.ms", "1000")
}

/// Checks that each command that acts on a running group refuses this one, and gives `reason`.
#[track_caller]
fn assert_control_is_refused(broker: &Broker, group: &str, topic: &str, reason: &str) {
    for command in [
        format!("groups pause {group}"),
        format!("groups reset-offsets {group} --topic {topic} --to-earliest --live --execute"),
        format!("groups skip {group} --topic {topic}:0 --execute"),
    ] {
        let message = broker.cli().refusal(&command, "");
        assert!(message.contains(reason), "{command}: {message}");
    }
}
