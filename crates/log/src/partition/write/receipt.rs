//! Tells the caller of an append when its batch is durable.

use std::sync::{Arc, OnceLock};

use clattering_records::{Offset, Timestamp};
use tokio::sync::Notify;

use crate::WriteError;

/// The outcome of one write, which all the appends in that write share.
#[derive(Debug, Default)]
pub(crate) struct Completion {
    outcome: OnceLock<Result<(), WriteError>>,
    signal: Notify,
}

impl Completion {
    /// Sets the outcome, unless it is set already.
    pub fn complete(&self, outcome: Result<(), WriteError>) {
        if self.outcome.set(outcome).is_ok() {
            self.signal.notify_waiters();
        }
    }
}

/// The receipt for a queued append. Its fields hold only once it resolves to `Ok`.
///
/// A partition's receipts resolve in order, and after the view shows the write. Dropping one
/// cancels nothing.
#[derive(Clone, Debug)]
pub struct Receipt {
    pub base_offset: Offset,
    /// The offset after the batch's last record.
    pub next_offset: Offset,
    /// The timestamp for the Produce response. It is -1 on a `CreateTime` topic, except that Kafka
    /// answers a repeated batch with the original's max timestamp.
    pub log_append_time: Timestamp,
    pub log_start: Offset,
    /// This is `None` for a duplicate of a batch that is already published.
    pub(crate) completion: Option<Arc<Completion>>,
}

impl Receipt {
    /// Says whether the batch was dropped, because its sequence numbers are those of a published one.
    pub fn repeats_a_published_batch(&self) -> bool {
        self.completion.is_none()
    }

    /// Returns the outcome, if there is one yet.
    pub fn outcome(&self) -> Option<Result<(), WriteError>> {
        self.completion.as_ref().map_or(Some(Ok(())), |done| done.outcome.get().cloned())
    }

    /// Waits for the outcome. The future is safe to cancel.
    pub async fn durable(&self) -> Result<(), WriteError> {
        let Some(completion) = &self.completion else { return Ok(()) };
        loop {
            let signal = completion.signal.notified();
            match completion.outcome.get() {
                Some(outcome) => return outcome.clone(),
                None => signal.await,
            }
        }
    }

    /// Waits on this thread until there is an outcome.
    pub fn wait(&self) -> Result<(), WriteError> {
        self.completion.as_ref().map_or(Ok(()), |done| done.outcome.wait().clone())
    }
}
