//! Kafka record batches: parser, builder and codecs.

mod ids;

pub use ids::{LeaderEpoch, Offset, ProducerEpoch, ProducerId, Timestamp, TopicId};
