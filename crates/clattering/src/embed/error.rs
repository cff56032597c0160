//! The one error of the embedding API.

use std::fmt;

use clattering_broker::LocalError;
use clattering_metadata::Refusal;
use clattering_protocol::ErrorCode;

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
    /// A setting, a port or the data directory kept the broker from starting.
    Setup,
    /// The broker is stopped; [`Broker::restart`](crate::Broker::restart) it first.
    Stopped,
    /// There is no such topic, partition, group, member, node or fault.
    NotFound,
    /// The topic exists already.
    AlreadyExists,
    /// The disk failed, or data on it is damaged.
    Storage,
    /// The call asked for something that is not valid, or not possible now.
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

    pub(super) fn not_found(cause: impl fmt::Display) -> Self {
        Self::new(ErrorKind::NotFound, cause)
    }

    /// This is not a `From` impl, because that would make an internal type public.
    pub(super) fn of(refusal: Refusal) -> Self {
        let kind = match refusal.code {
            ErrorCode::UnknownTopicOrPartition => ErrorKind::NotFound,
            ErrorCode::TopicAlreadyExists => ErrorKind::AlreadyExists,
            ErrorCode::KafkaStorageError => ErrorKind::Storage,
            _ => ErrorKind::Refused,
        };
        Self::new(kind, refusal)
    }

    pub(super) fn of_node(error: LocalError) -> Self {
        use LocalError::*;
        let kind = match error {
            Refused(refusal) => return Self::of(refusal),
            NoMajority => {
                return Self::setup(
                    "no majority of the cluster runs; Cluster::start_stopped starts several together",
                );
            }
            Start(_) => ErrorKind::Setup,
            Stop(_) | Remove(_) => ErrorKind::Storage,
            Stopped | Closed | NodeStopped(_) => ErrorKind::Stopped,
            NoSuchNode(_) => ErrorKind::NotFound,
            Durable | PartOfCluster | TooFarAhead => ErrorKind::Refused,
            TimedOut(_) => ErrorKind::TimedOut,
        };
        Self::new(kind, error)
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

/// A failing test prints the `Debug` form, so that form is kept readable.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}: {}", self.kind, self.message)
    }
}

impl std::error::Error for Error {}
