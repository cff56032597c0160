//! Replies that wait until the records which they show are durable.

use clattering_log::Receipt;
use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;

#[derive(Clone)]
pub(crate) enum WriteStatus {
    Durable,
    Submitted(Receipt),
    Rejected,
}

impl WriteStatus {
    pub(crate) async fn succeeds(&self) -> bool {
        match self {
            Self::Durable => true,
            Self::Submitted(receipt) => receipt.durable().await.is_ok(),
            Self::Rejected => false,
        }
    }
}

/// This is a reply that the state machine has given, or will give.
pub(crate) enum PendingReply<R> {
    Given(R, WriteStatus),
    Parked(oneshot::Receiver<(R, WriteStatus)>),
}

impl<R> PendingReply<R> {
    pub(crate) fn ready(response: R) -> Self {
        Self::Given(response, WriteStatus::Durable)
    }

    /// Waits for the reply, which is an `Err` if the records that it shows were lost. Returns `None` if
    /// the request is parked and `closing` is cancelled.
    pub(crate) async fn get(self, closing: &CancellationToken) -> Option<Result<R, R>> {
        let (response, write) = match self {
            Self::Given(response, write) => (response, write),
            Self::Parked(reply) => tokio::select! {
                biased;
                Ok(reply) = reply => reply,
                () = closing.cancelled() => return None,
            },
        };
        Some(if write.succeeds().await { Ok(response) } else { Err(response) })
    }
}
