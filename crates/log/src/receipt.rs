//! How a writer learns that its command is durable.

use std::sync::{Arc, OnceLock};

use clattering_records::{Offset, Timestamp};
use tokio::sync::Notify;

use crate::WriteError;

/// The outcome of one round of writing, shared by all commands in that round.
#[derive(Debug, Default)]
pub(crate) struct Completion {
    outcome: OnceLock<Result<(), WriteError>>,
    signal: Notify,
}

impl Completion {
    /// The first outcome stands.
    pub fn complete(&self, outcome: Result<(), WriteError>) {
        if self.outcome.set(outcome).is_ok() {
            self.signal.notify_waiters();
        }
    }
}

/// An applied command. Its fields are a promise only once it resolves to `Ok`.
///
/// A partition's receipts resolve in order, and after the view shows the write. Dropping one
/// cancels nothing.
#[derive(Clone, Debug)]
pub struct Receipt {
    pub base_offset: Offset,
    /// The offset after the batch's last record.
    pub next_offset: Offset,
    /// For the Produce response: -1 on a `CreateTime` topic, except that Kafka answers a repeated
    /// batch with the original's max timestamp.
    pub log_append_time: Timestamp,
    pub log_start: Offset,
    /// `None` for a repeat of a batch that is already published.
    pub(crate) completion: Option<Arc<Completion>>,
}

impl Receipt {
    /// The outcome, if there is one yet.
    pub fn outcome(&self) -> Option<Result<(), WriteError>> {
        self.completion.as_ref().map_or(Some(Ok(())), |done| done.outcome.get().cloned())
    }

    /// Waits for the outcome. Safe to cancel.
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

    /// Blocks this thread until there is an outcome.
    pub fn wait(&self) -> Result<(), WriteError> {
        self.completion.as_ref().map_or(Ok(()), |done| done.outcome.wait().clone())
    }
}
