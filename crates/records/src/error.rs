//! The error for bytes that are not a readable batch.

use std::io;

/// An error in a batch's bytes. Reading them again gives the same error.
#[derive(Debug, thiserror::Error)]
pub enum BatchError {
    #[error("the batch is cut short")]
    Truncated,
    #[error("the batch has the impossible length {0}")]
    Length(i32),
    #[error("the batch has magic {0}, and only 2 is supported")]
    Magic(i8),
    #[error("the batch names the unknown compression codec {0}")]
    Codec(i16),
    #[error("the batch's checksum is {stored}, but its bytes give {computed}")]
    Checksum { stored: u32, computed: u32 },
    #[error("the batch does not decompress: {0}")]
    Decompression(#[source] io::Error),
    #[error("the batch's records take more than {0} bytes when decompressed")]
    TooLarge(usize),
    #[error("a record is invalid: {0}")]
    Record(&'static str),
}

/// Unwraps the [`BatchError`] inside a decompressor's error, or else reports a failed
/// decompression.
pub(crate) fn decompression_error(error: io::Error) -> BatchError {
    error.downcast().unwrap_or_else(BatchError::Decompression)
}
