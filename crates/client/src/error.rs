//! The client's errors. Each is displayed as one line.

use std::io;

use clattering_protocol::{ErrorCode, Printable, StrBytes, error_name};

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot talk to the broker at {}: {cause}", Printable::of(address))]
    Connection { address: String, cause: io::Error },
    #[error("{}: {}", Printable::of(subject), Printable::of(message))]
    Refused { subject: String, code: ErrorCode, message: String },
    #[error("{}", Printable::of(.0))]
    Invalid(String),
    #[error("interrupted")]
    Interrupted,
}

impl Error {
    pub fn is(&self, wanted: ErrorCode) -> bool {
        matches!(self, Self::Refused { code, .. } if *code == wanted)
    }

    /// Kafka also counts an unknown topic as retriable, but that would keep a user waiting over a
    /// typing mistake.
    pub fn is_retriable(&self) -> bool {
        match self {
            Self::Connection { .. } => true,
            Self::Refused { code, .. } => {
                *code == ErrorCode::ConcurrentTransactions
                    || (code.is_retriable() && *code != ErrorCode::UnknownTopicOrPartition)
            }
            Self::Invalid(_) | Self::Interrupted => false,
        }
    }
}

/// Turns an error code about a `kind` of thing into a result.
pub(crate) fn check(code: i16, kind: &str, name: &str) -> Result<()> {
    check_with(code, &None, kind, name)
}

pub(crate) fn check_with(
    code: i16,
    message: &Option<StrBytes>,
    kind: &str,
    name: &str,
) -> Result<()> {
    let Some(error) = ErrorCode::try_from_code(code) else { return Ok(()) };
    let words = match (message.as_deref(), error) {
        (_, ErrorCode::UnknownTopicOrPartition | ErrorCode::GroupIdNotFound) => "it does not exist",
        (_, ErrorCode::TransactionalIdNotFound) => "it does not exist",
        (_, ErrorCode::GroupSubscribedToTopic) => "a member subscribes to it; stop that first",
        (_, ErrorCode::NonEmptyGroup) => "it has members; stop them first",
        (Some(message), _) if !message.is_empty() => message,
        _ => "the broker refused",
    };
    let message = format!("{words} ({})", error_name(code).unwrap_or(code.to_string()));
    Err(Error::Refused { subject: format!("{kind} \"{name}\""), code: error, message })
}

/// Takes the only result from the reply to a request that named one thing.
pub(crate) fn only<T>(results: Vec<T>) -> Result<T> {
    results.into_iter().next().ok_or(Error::Invalid("the broker's reply has no result".into()))
}
