//! The broker's only source of chance. It is seeded, so that a simulation can be replayed.

use clattering_records::{TopicId, partition_for_key};
use parking_lot::Mutex;

pub(crate) struct Random(Mutex<fastrand::Rng>);

impl Random {
    pub(crate) fn new(seed: u64) -> Self {
        Self(Mutex::new(fastrand::Rng::with_seed(seed)))
    }

    pub(crate) fn seed(&self) -> u64 {
        self.0.lock().u64(..)
    }

    /// Like Kafka's, these ids never start with a hyphen, which a tool would take for a flag.
    ///
    /// The last 32 bits, which choose a topic's shards, come from its name. So a topic that is created
    /// again never has lower leader epochs, which librdkafka would take for stale.
    pub(crate) fn topic_id(&self, name: &str) -> TopicId {
        let tail = partition_for_key(name.as_bytes(), i32::MAX) as u128;
        loop {
            let bytes = (self.0.lock().u128(..) << 32 | tail).to_be_bytes();
            let id = TopicId(uuid::Builder::from_random_bytes(bytes).into_uuid());
            if !id.to_string().starts_with('-') {
                return id;
            }
        }
    }
}
