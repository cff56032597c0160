//! A connection's requests from their start to their reply.

use std::collections::VecDeque;
use std::future::poll_fn;
use std::task::{Poll, ready};
use std::time::Instant;

use clattering_protocol::messages::ApiKey;
use futures_util::future::BoxFuture;

use crate::api::{Outgoing, RequestError, Scheduling};
use crate::pipeline::{ReplyFuture, Started, Submitted, scheduling};
use crate::runtime::Metrics;

const MAX_REQUESTS_IN_FLIGHT: usize = 1024;
const MAX_BYTES_IN_FLIGHT: usize = 4 << 20;

#[derive(Clone, Copy)]
struct Entry {
    api: ApiKey,
    bytes: usize,
    started: Instant,
}

/// These are the requests that have started, oldest first. They are all of one API.
#[derive(Default)]
pub(super) struct InFlight<'a> {
    replies: VecDeque<(Entry, ReplyFuture<'a>)>,
    /// This holds the newest request until its writes have their place in the log.
    submitting: Option<(Entry, BoxFuture<'a, Submitted>)>,
    api: Option<ApiKey>,
    pub bytes: usize,
}

impl<'a> InFlight<'a> {
    pub fn is_empty(&self) -> bool {
        self.replies.is_empty() && self.submitting.is_none()
    }

    pub fn awaits_the_disk(&self) -> bool {
        !self.is_empty() && self.api.is_some_and(|api| scheduling(api) == Scheduling::Pipelined)
    }

    pub fn admits(&self, api: ApiKey) -> bool {
        self.is_empty()
            || self.api == Some(api)
                && scheduling(api) == Scheduling::Pipelined
                && self.submitting.is_none()
                && self.replies.len() < MAX_REQUESTS_IN_FLIGHT
                && self.bytes < MAX_BYTES_IN_FLIGHT
    }

    pub fn push(&mut self, api: ApiKey, bytes: usize, since: Instant, started: Started<'a>) {
        let entry = Entry { api, bytes, started: since };
        self.api = Some(api).filter(|_| !matches!(started, Started::Alone(_)));
        self.bytes += bytes;
        match started {
            Started::Running(reply) | Started::Alone(reply) => {
                self.replies.push_back((entry, reply))
            }
            Started::Submitting(reply) => self.submitting = Some((entry, reply)),
        }
    }

    /// Waits for the outcome of the oldest request. It also completes, with no reply, when a request
    /// has been submitted. It never completes while there is no request.
    pub async fn next_reply(
        &mut self,
        metrics: &Metrics,
    ) -> Result<Option<Outgoing>, RequestError> {
        poll_fn(|context| {
            if let Some((entry, submitting)) = &mut self.submitting
                && let Poll::Ready(Submitted(reply)) = submitting.as_mut().poll(context)
            {
                self.replies.push_back((*entry, reply));
                self.submitting = None;
                return Poll::Ready(Ok(None));
            }
            let Some((entry, reply)) = self.replies.front_mut() else { return Poll::Pending };
            let outcome = ready!(reply.as_mut().poll(context));
            metrics.count_request(entry.api, entry.started.elapsed());
            self.bytes -= entry.bytes;
            self.replies.pop_front();
            Poll::Ready(outcome)
        })
        .await
    }
}
