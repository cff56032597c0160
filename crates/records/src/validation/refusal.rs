//! Why a producer's batch was refused, in the terms of Kafka's Produce response.

use crate::BatchError;

/// Kafka's name for the error.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RefusalKind {
    UnknownServerError,
    CorruptMessage,
    MessageTooLarge,
    RecordListTooLarge,
    InvalidTimestamp,
    UnsupportedCompressionType,
    InvalidRecord,
}

/// The error of one record in a refused batch (KIP-467).
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RecordError {
    pub batch_index: i32,
    pub message: String,
}

/// A batch that must not be stored. `Display` gives the cause, which Kafka usually does not send to
/// the client.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{cause}")]
pub struct Refusal {
    pub kind: RefusalKind,
    /// The response's `error_message`.
    pub error_message: Option<String>,
    /// The response's `record_errors`.
    pub record_errors: Vec<RecordError>,
    /// Whether the response has the partition's true `log_start_offset` instead of -1.
    pub shows_log_start: bool,
    cause: String,
}

impl Refusal {
    /// Returns a refusal that the client sees only as a code.
    pub(crate) fn new(kind: RefusalKind, cause: impl ToString) -> Self {
        let cause = cause.to_string();
        Self { kind, error_message: None, record_errors: Vec::new(), shows_log_start: false, cause }
    }

    /// Returns a refusal whose cause the client is told.
    pub(crate) fn explained(kind: RefusalKind, message: String) -> Self {
        Self { error_message: Some(message.clone()), ..Self::new(kind, message) }
    }

    pub(crate) fn invalid(cause: impl ToString) -> Self {
        Self::new(RefusalKind::InvalidRecord, cause).showing_log_start()
    }

    pub(crate) fn showing_log_start(self) -> Self {
        Self { shows_log_start: true, ..self }
    }
}

impl From<BatchError> for Refusal {
    fn from(error: BatchError) -> Self {
        use RefusalKind::{CorruptMessage, InvalidRecord, MessageTooLarge, UnknownServerError};
        match error {
            BatchError::Truncated | BatchError::Length(_) | BatchError::Checksum { .. } => {
                Self::new(CorruptMessage, error)
            }
            BatchError::Magic(_) => Self::new(InvalidRecord, error),
            BatchError::TooLarge(_) => Self::new(MessageTooLarge, error),
            BatchError::Record(_) => Self::invalid(error),
            BatchError::Codec(_) | BatchError::Decompression(_) => {
                Self::new(UnknownServerError, error).showing_log_start()
            }
        }
    }
}

/// The most records that one refusal lists. A small compressed batch can hold millions.
const MAX_RECORD_ERRORS: usize = 10_000;

/// The records of one batch that break the topic's rules.
#[derive(Default)]
pub(crate) struct RecordErrors {
    listed: Vec<RecordError>,
    total: usize,
    any_timestamp: bool,
}

impl RecordErrors {
    pub fn add(&mut self, kind: RefusalKind, batch_index: i32, message: impl FnOnce() -> String) {
        self.total += 1;
        self.any_timestamp |= kind == RefusalKind::InvalidTimestamp;
        if self.listed.len() < MAX_RECORD_ERRORS {
            self.listed.push(RecordError { batch_index, message: message() });
        }
    }

    pub fn into_result(self) -> Result<(), Refusal> {
        if self.total == 0 {
            return Ok(());
        }
        let (kind, reason) = if self.any_timestamp {
            (RefusalKind::InvalidTimestamp, "invalid timestamp".to_owned())
        } else {
            (RefusalKind::InvalidRecord, self.summary())
        };
        let message = format!("One or more records have been rejected due to {reason}");
        let refusal = Refusal::explained(kind, message).showing_log_start();
        Err(Refusal { record_errors: self.listed, ..refusal })
    }

    fn summary(&self) -> String {
        let show = |RecordError { batch_index, message }: &RecordError| {
            format!("RecordError(batchIndex={batch_index}, message='{message}')")
        };
        let first: Vec<String> = self.listed.iter().take(3).map(show).collect();
        format!(
            "{} record errors in total, and only showing the first three errors at most: [{}]",
            self.total,
            first.join(", ")
        )
    }
}
