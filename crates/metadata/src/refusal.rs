//! A refusal tells a client why its request failed.

use std::fmt;

use clattering_protocol::{ErrorCode, Printable};

/// Messages quote the client's text, and must still fit a 16-bit string on the wire.
const MAX_MESSAGE_BYTES: usize = 4096;

/// A refusal is an error code with its message. `Display` escapes control characters, and `message`
/// is for the wire.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub struct Refusal {
    pub code: ErrorCode,
    pub message: String,
}

impl Refusal {
    pub fn new(code: ErrorCode, message: impl Into<String>) -> Self {
        let mut message = message.into();
        message.truncate(message.floor_char_boundary(MAX_MESSAGE_BYTES));
        Self { code, message }
    }

    pub(crate) fn invalid_request(message: impl fmt::Display) -> Self {
        Self::new(ErrorCode::InvalidRequest, message.to_string())
    }

    pub(crate) fn invalid_config(message: impl fmt::Display) -> Self {
        Self::new(ErrorCode::InvalidConfig, message.to_string())
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Printable::of(&self.message).fmt(f)
    }
}
