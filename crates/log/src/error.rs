//! The crate's errors, grouped by what the caller can do about them.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use clattering_records::{Offset, ProducerEpoch, ProducerId};

use crate::View;

/// The disk failed, or holds something unexpected. Clients get `KAFKA_STORAGE_ERROR`.
#[derive(Clone, Debug, thiserror::Error)]
pub enum StorageError {
    /// The failure may pass by itself, as when a full disk gets room.
    #[error("cannot {action} {path:?}: {cause}")]
    Io { action: &'static str, path: PathBuf, cause: Arc<io::Error> },
    /// An operator must repair the files.
    #[error("{path:?} is damaged: {detail}")]
    Damaged { path: PathBuf, detail: String },
}

impl StorageError {
    pub fn damaged(path: &Path, detail: impl ToString) -> Self {
        Self::Damaged { path: path.to_owned(), detail: detail.to_string() }
    }
}

/// Names the operation and the file of an I/O failure.
pub trait During<T> {
    fn during(self, action: &'static str, path: &Path) -> Result<T, StorageError>;
}

impl<T> During<T> for io::Result<T> {
    fn during(self, action: &'static str, path: &Path) -> Result<T, StorageError> {
        self.map_err(|cause| StorageError::Io { action, path: path.into(), cause: Arc::new(cause) })
    }
}

/// Says why an append was not queued. Its batch will never be stored.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Rejection {
    /// Clients get `INVALID_PRODUCER_EPOCH`, with no message.
    #[error("producer {producer} sent epoch {sent}, but has reached epoch {current}")]
    InvalidProducerEpoch { producer: ProducerId, sent: ProducerEpoch, current: ProducerEpoch },
    /// Clients get `OUT_OF_ORDER_SEQUENCE_NUMBER`, with no message.
    #[error("producer {producer} sent sequence {sent}, but {expected} is next")]
    OutOfOrderSequence { producer: ProducerId, sent: i32, expected: i32 },
    /// Clients get `UNKNOWN_PRODUCER_ID`, and start again at sequence 0.
    #[error("this cluster has not given out the producer id {0}")]
    UnknownProducer(ProducerId),
    /// Clients get `INVALID_TXN_STATE`.
    #[error("the transaction of producer {0} has ended")]
    TransactionEnded(ProducerId),
    /// Clients get `INVALID_TXN_STATE`.
    #[error("producer {0} wrote outside its open transaction")]
    OutsideTransaction(ProducerId),
    /// The coordinator gets `TRANSACTION_COORDINATOR_FENCED`.
    #[error("the marker has coordinator epoch {sent}, but {current} has been seen")]
    CoordinatorFenced { sent: i32, current: i32 },
    /// An earlier write was lost. Replay the partition before writing again.
    #[error("the log ends at offset {actual}, not at {expected}")]
    UnexpectedOffset { expected: Offset, actual: Offset },
    /// Clients get `POLICY_VIOLATION`.
    #[error("the broker remembers max.producers={0} producers already")]
    TooManyProducers(usize),
    #[error("the batch has no records")]
    EmptyBatch,
    /// A retry can succeed once the disk has caught up.
    #[error("too many bytes are waiting for the disk")]
    Backlog,
    #[error("the topic was deleted")]
    Deleted,
    #[error("this node does not lead the partition")]
    NotLeader,
    #[error("the store is closed")]
    Closed,
    #[error(transparent)]
    Storage(#[from] StorageError),
}

/// Says why a queued append did not become durable.
#[derive(Clone, Debug, thiserror::Error)]
pub enum WriteError {
    #[error("the topic was deleted")]
    Deleted,
    /// The next leader may or may not have the write.
    #[error("this node has ceased to lead the partition")]
    NotLeader,
    /// The partition is back at its published state, and the write may be tried again.
    #[error(transparent)]
    Storage(#[from] StorageError),
}

/// Why a read failed.
#[derive(Clone, Debug, thiserror::Error)]
pub enum ReadError {
    #[error("the offset is outside {} to {}", .0.log_start, .0.high_watermark)]
    OffsetOutOfRange(View),
    #[error("the topic was deleted")]
    Deleted,
    #[error(transparent)]
    Storage(#[from] StorageError),
}
