//! A connection's requests from their start to their reply, and its replies until they are sent.

use std::collections::VecDeque;
use std::future::poll_fn;
use std::io::{self, ErrorKind, IoSlice};
use std::pin::Pin;
use std::task::{Poll, ready};
use std::time::Instant;

use bytes::Bytes;
use clattering_protocol::messages::ApiKey;
use tokio::io::AsyncWrite;

use super::Hangup;
use crate::api::{self, Boxed, Reply, Started, Submission};
use crate::meters::Meters;

const MAX_REQUESTS_IN_FLIGHT: usize = 1024;
const MAX_BYTES_IN_FLIGHT: usize = 4 << 20;
const MAX_REPLIES_PER_WRITE: usize = 64;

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
    pub async fn next_reply(&mut self, meters: &Meters) -> Result<Option<Bytes>, Hangup> {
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

/// Replies that the socket has not taken yet.
#[derive(Default)]
pub(super) struct Unsent {
    replies: VecDeque<Bytes>,
    /// How much of the first has gone. Its memory is held until all has.
    sent: usize,
    pub bytes: usize,
    /// TLS may keep the end of the last reply.
    needs_flush: bool,
}

impl Unsent {
    pub fn is_empty(&self) -> bool {
        self.bytes == 0 && !self.needs_flush
    }

    pub fn push(&mut self, reply: Bytes) {
        self.bytes += reply.len();
        self.replies.push_back(reply);
    }

    /// Returns how many bytes the socket took. Safe to cancel.
    pub async fn write(&mut self, socket: &mut (impl AsyncWrite + Unpin)) -> io::Result<usize> {
        poll_fn(|context| {
            let mut written = 0;
            if let Some(first) = self.replies.front() {
                let later =
                    self.replies.iter().take(MAX_REPLIES_PER_WRITE).skip(1).map(|it| &it[..]);
                let slices: Vec<_> =
                    [&first[self.sent..]].into_iter().chain(later).map(IoSlice::new).collect();
                written = ready!(Pin::new(&mut *socket).poll_write_vectored(context, &slices))?;
                if written == 0 {
                    return Poll::Ready(Err(ErrorKind::WriteZero.into()));
                }
                self.sent += written;
                while let Some(reply) = self.replies.pop_front_if(|it| it.len() <= self.sent) {
                    self.sent -= reply.len();
                    self.bytes -= reply.len();
                }
            }
            self.needs_flush =
                self.replies.is_empty() && Pin::new(&mut *socket).poll_flush(context)?.is_pending();
            if written == 0 && self.needs_flush { Poll::Pending } else { Poll::Ready(Ok(written)) }
        })
        .await
    }
}
