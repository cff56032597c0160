//! A librdkafka producer for synchronous tests.

use std::ops::Range;

use rdkafka::producer::future_producer::Delivery;
use rdkafka::producer::{DeliveryFuture, FutureProducer, FutureRecord, Producer as _};

use crate::broker::client_config;
use crate::{Broker, Settings, TIMEOUT, numbered};

pub struct Producer(FutureProducer);

impl Producer {
    pub fn new(broker: &Broker) -> Self {
        Self::with(broker, &[])
    }

    pub fn with(broker: &Broker, settings: Settings) -> Self {
        Self::at(broker.address(), settings)
    }

    pub fn at(address: &str, settings: Settings) -> Self {
        let mut config = client_config(address, settings);
        config.set("message.timeout.ms", TIMEOUT.as_millis().to_string());
        Self(config.create().expect("the producer's settings are valid"))
    }

    /// Makes a producer that has fenced any earlier one with this id, and has no open transaction.
    #[track_caller]
    pub fn transactional(broker: &Broker, id: &str) -> Self {
        let settings = [
            ("transactional.id", id),
            ("transaction.timeout.ms", "600000"),
            // Once it has bootstrapped again, librdkafka waits on the group coordinator's old
            // handle, and never sends TxnOffsetCommit.
            ("metadata.recovery.strategy", "none"),
        ];
        let producer = Self::with(broker, &settings);
        producer.0.init_transactions(TIMEOUT).expect("the producer gets an id");
        producer
    }

    /// Returns the client itself, for calls that need no helper.
    pub fn client(&self) -> &FutureProducer {
        &self.0
    }

    /// Queues a record. [`delivered`] waits for its acknowledgement.
    pub fn queue(&self, record: FutureRecord<'_, str, str>) -> DeliveryFuture {
        self.0.send_result(record).map_err(|(error, _)| error).expect("the record can be queued")
    }

    /// Sends a record in a batch of its own, and waits for its acknowledgement.
    #[track_caller]
    pub fn send(&self, record: FutureRecord<'_, str, str>) -> Delivery {
        delivered(self.queue(record))
    }

    /// Sends `values` to one partition, and returns their acknowledged offsets.
    pub fn send_values(&self, topic: &str, partition: i32, values: &[String]) -> Vec<i64> {
        let record = |value| FutureRecord::to(topic).partition(partition).payload(value);
        let pending: Vec<_> =
            values.iter().map(|value| self.queue(record(value.as_str()))).collect();
        pending.into_iter().map(|future| delivered(future).offset).collect()
    }

    /// Sends [`numbered`] values, and checks that each lands at the offset that it names.
    #[track_caller]
    pub fn fill(&self, topic: &str, partition: i32, offsets: Range<i64>) {
        let landed =
            self.send_values(topic, partition, &numbered(topic, partition, offsets.clone()));
        assert_eq!(landed, Vec::from_iter(offsets), "offsets in {topic}-{partition}");
    }
}

/// Waits for a queued record's acknowledgement.
#[track_caller]
pub fn delivered(future: DeliveryFuture) -> Delivery {
    let outcome = pollster::block_on(future).expect("the producer is still open");
    outcome.map_err(|(error, _)| error).expect("the record is acknowledged")
}
