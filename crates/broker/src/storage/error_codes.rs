//! Translates the errors of a partition into Kafka's error codes.

use clattering_log::{ReadError, Rejection, WriteError};
use clattering_protocol::ErrorCode;

/// Returns the code that a reader gets. A fault of the disk is logged as well.
pub(crate) fn read_error_code(error: ReadError) -> ErrorCode {
    match error {
        ReadError::OffsetOutOfRange(_) => ErrorCode::OffsetOutOfRange,
        ReadError::Deleted => ErrorCode::UnknownTopicOrPartition,
        ReadError::Storage(cause) => {
            tracing::error!("{cause}");
            ErrorCode::KafkaStorageError
        }
    }
}

pub(crate) fn rejection_code(rejection: &Rejection) -> ErrorCode {
    match rejection {
        Rejection::InvalidProducerEpoch { .. } => ErrorCode::InvalidProducerEpoch,
        Rejection::OutOfOrderSequence { .. } => ErrorCode::OutOfOrderSequenceNumber,
        Rejection::UnknownProducer(_) => ErrorCode::UnknownProducerId,
        Rejection::TransactionEnded(_) | Rejection::OutsideTransaction(_) => {
            ErrorCode::InvalidTxnState
        }
        Rejection::CoordinatorFenced { .. } => ErrorCode::TransactionCoordinatorFenced,
        Rejection::TooManyProducers(_) => ErrorCode::PolicyViolation,
        Rejection::EmptyBatch => ErrorCode::InvalidRecord,
        Rejection::Deleted => ErrorCode::UnknownTopicOrPartition,
        Rejection::Backlog => ErrorCode::RequestTimedOut,
        Rejection::NotLeader | Rejection::Closed | Rejection::UnexpectedOffset { .. } => {
            ErrorCode::NotLeaderOrFollower
        }
        Rejection::Storage(_) => ErrorCode::KafkaStorageError,
    }
}

pub(crate) fn write_error_code(error: &WriteError) -> ErrorCode {
    match error {
        WriteError::Deleted => ErrorCode::UnknownTopicOrPartition,
        WriteError::NotLeader => ErrorCode::NotLeaderOrFollower,
        WriteError::Storage(_) => ErrorCode::KafkaStorageError,
    }
}
