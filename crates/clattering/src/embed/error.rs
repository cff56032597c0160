//! The one error of the embedding API.

use std::fmt;

/// What went wrong, in one message that names the cause.
#[derive(Clone)]
pub struct Error {
    kind: ErrorKind,
    message: String,
}

/// The kind of an [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A setting, a port or the data directory kept the broker from starting or stopping cleanly.
    Setup,
    /// The broker is stopped; [`Broker::restart`](crate::Broker::restart) it first.
    Stopped,
    /// The call named something that does not exist, or asked for something that is not allowed.
    Refused,
    /// A wait ended without its condition.
    TimedOut,
}

impl Error {
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    pub(super) fn new(kind: ErrorKind, cause: impl fmt::Display) -> Self {
        Self { kind, message: cause.to_string() }
    }

    pub(super) fn setup(cause: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Setup, cause)
    }

    pub(super) fn refused(cause: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Refused, cause)
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

/// A failing test shows this form, so it is left readable.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}: {}", self.kind, self.message)
    }
}

impl std::error::Error for Error {}
