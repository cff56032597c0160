//! The brokers that run in this process, and what a test can do to them: stop and restart them,
//! reset them, move their clock, and move their leaders.
//!
//! The binary, the HTTP routes and the embedding API all use these types, so they behave alike.

mod clock;
mod leaders;
mod node;
mod nodes;

use std::error::Error;
use std::io;
use std::time::Duration;

use clattering_log::StorageError;
use clattering_metadata::Refusal;

pub use self::leaders::Role;
pub use self::node::{ClusterLink, LocalNode};
pub use self::nodes::LocalNodes;

/// A test's broker has these settings, whose minimums let clients use short timers.
pub const TEST_SETTINGS: [(&str, &str); 3] = [
    ("group.min.session.timeout.ms", "100"),
    ("group.consumer.min.session.timeout.ms", "100"),
    ("group.consumer.min.heartbeat.interval.ms", "10"),
];
/// A call waits this long for a majority to form, for a leader to move, or for a replica.
const TIMEOUT: Duration = Duration::from_secs(60);
const PAUSE: Duration = Duration::from_millis(5);

#[derive(Debug, thiserror::Error)]
pub enum LocalError {
    #[error(transparent)]
    Start(Box<dyn Error + Send + Sync>),
    #[error("no majority of the cluster runs; start the stopped nodes together")]
    NoMajority,
    #[error(transparent)]
    Stop(StorageError),
    #[error("cannot remove the data: {0}")]
    Remove(io::Error),
    #[error("every broker is stopped")]
    Stopped,
    #[error("the broker has stopped for good")]
    Closed,
    #[error("there is no node {0}")]
    NoSuchNode(i32),
    #[error("node {0} is stopped")]
    NodeStopped(i32),
    #[error("this destroys data, so it works only on a broker whose data is temporary")]
    Durable,
    #[error("this works only on a whole cluster that runs in one process, and not on one node")]
    PartOfCluster,
    #[error("the clock can be at most {} years ahead", clock::MAX_YEARS_AHEAD)]
    TooFarAhead,
    #[error("waited {TIMEOUT:?} for {0}")]
    TimedOut(String),
    #[error(transparent)]
    Refused(#[from] Refusal),
}

impl LocalError {
    fn start(cause: impl Error + Send + Sync + 'static) -> Self {
        Self::Start(Box::new(cause))
    }
}

/// Calls `check` until it returns a value. `awaited` names that value in the error.
async fn poll<T>(
    awaited: &str,
    mut check: impl FnMut() -> Result<Option<T>, LocalError>,
) -> Result<T, LocalError> {
    let deadline = tokio::time::Instant::now() + TIMEOUT;
    loop {
        match check()? {
            Some(value) => return Ok(value),
            None if tokio::time::Instant::now() < deadline => tokio::time::sleep(PAUSE).await,
            None => return Err(LocalError::TimedOut(awaited.to_owned())),
        }
    }
}
