//! Kafka record batches: parser, builder and codecs.
//!
//! Only format v2 exists here. A client's bytes enter through [`admit`], stored bytes through
//! [`Batch::parse`] or [`split`], and the broker's own records through [`BatchBuilder`]. No count
//! or length in the input is trusted with an allocation.

mod admit;
mod batch;
mod builder;
mod codec;
mod error;
mod header;
mod ids;
mod isolation;
mod lz4;
mod marker;
mod partitioner;
mod record;
mod refusal;
mod scan;
mod snappy;

pub use admit::{Rules, admit};
pub use batch::{Batch, split};
pub use builder::{BatchBuilder, BatchRewriter};
pub use codec::Codec;
pub use error::BatchError;
pub use header::{BatchHeader, Producer, TimestampType};
pub use ids::{LeaderEpoch, Offset, ProducerEpoch, ProducerId, Timestamp, TopicId};
pub use isolation::Isolation;
pub use marker::Marker;
pub use partitioner::partition_for_key;
pub use record::{Header, Record, Records};
pub use refusal::{RecordError, Refusal, RefusalKind};
