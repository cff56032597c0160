//! Kafka Streams and Kafka Connect, unmodified.

mod connect;
mod streams;

use clattering_tests::{Broker, BrokerBuilder};

/// A durable broker that allows short sessions.
fn broker() -> BrokerBuilder {
    Broker::builder().durable().set("group.min.session.timeout.ms", "1000")
}
