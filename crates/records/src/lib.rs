//! Kafka record batches: parser, builder and codecs.
//!
//! Only format v2 exists here. A client's bytes enter through [`admit`], stored bytes through
//! [`Batch::parse`] or [`split`], and the broker's own records through [`BatchBuilder`]. No count
//! or length in the input is trusted with an allocation.
//!
//! | Module | Its job |
//! |---|---|
//! | `batch` | Parses and builds batches, their records and transaction markers. |
//! | `compression` | Reads and writes Kafka's four codecs. |
//! | `validation` | Decides whether a producer's batch may be stored. |
//! | `read_committed` | Hides the records of aborted transactions from a reader. |
//! | `filter` | Chooses the records that a search is for. |
//! | `partitioner` | Chooses the partition for a key. |
//! | `ids`, `error` | Define offsets, epochs, ids and times, and the parser's error. |

mod batch;
mod compression;
mod error;
mod filter;
mod ids;
mod partitioner;
mod read_committed;
mod validation;

pub use batch::builder::{BatchBuilder, BatchRewriter};
pub use batch::header::{BatchHeader, Producer, TimestampType};
pub use batch::marker::Marker;
pub use batch::record::{Header, Record, Records};
pub use batch::{Batch, split};
pub use compression::Codec;
pub use error::BatchError;
pub use filter::Filter;
pub use ids::{LeaderEpoch, Offset, ProducerEpoch, ProducerId, Timestamp, TopicId};
pub use partitioner::partition_for_key;
pub use read_committed::ReadCommittedFilter;
pub use validation::refusal::{RecordError, Refusal, RefusalKind};
pub use validation::{Rules, admit};
