//! A connection's requests from their start to their reply.

use std::collections::VecDeque;
use std::future::poll_fn;
use std::task::{Poll, ready};
use std::time::Instant;

use clattering_protocol::messages::ApiKey;

use super::{Hangup, Outgoing};
use crate::api::{self, Boxed, Reply, Started, Submission};
use crate::meters::Meters;

const MAX_REQUESTS_IN_FLIGHT: usize = 1024;
const MAX_BYTES_IN_FLIGHT: usize = 4 << 20;

#[derive(Clone, Copy)]
struct Entry {
    api: ApiKey,
    bytes: usize,
    started: Instant,
}

/// Started requests, oldest first. They are all of one API.
#[derive(Default)]
pub(super) struct InFlight<'a> {
    replies: VecDeque<(Entry, Reply<'a>)>,
    /// The newest, until it has its place in the log.
    submitting: Option<(Entry, Boxed<'a, Submission>)>,
    api: Option<ApiKey>,
    pub bytes: usize,
}

impl<'a> InFlight<'a> {
    pub fn is_empty(&self) -> bool {
        self.replies.is_empty() && self.submitting.is_none()
    }

    pub fn awaits_the_disk(&self) -> bool {
        !self.is_empty() && self.api.is_some_and(api::is_pipelined)
    }

    pub fn admits(&self, api: ApiKey) -> bool {
        self.is_empty()
            || self.api == Some(api)
                && api::is_pipelined(api)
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

    /// The outcome of the oldest request. It also ends, with no reply, when a request has been
    /// submitted, and never while there is none.
    pub async fn next_reply(&mut self, meters: &Meters) -> Result<Option<Outgoing>, Hangup> {
        poll_fn(|context| {
            if let Some((entry, submitting)) = &mut self.submitting
                && let Poll::Ready(Submission(reply)) = submitting.as_mut().poll(context)
            {
                self.replies.push_back((*entry, reply));
                self.submitting = None;
                return Poll::Ready(Ok(None));
            }
            let Some((entry, reply)) = self.replies.front_mut() else { return Poll::Pending };
            let outcome = ready!(reply.as_mut().poll(context));
            meters.count_request(entry.api, entry.started.elapsed());
            self.bytes -= entry.bytes;
            self.replies.pop_front();
            Poll::Ready(outcome)
        })
        .await
    }
}
