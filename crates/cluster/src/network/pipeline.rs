//! Sends requests to one node without waiting for their responses, which come in the same order.
//!
//! A pipeline has a connection to itself, but only while a request is unanswered. After a failure
//! it must not be used again.

use std::collections::VecDeque;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use serde::de::DeserializeOwned;
use tokio::io::AsyncReadExt;
use tokio::time::{Instant, timeout, timeout_at};

use super::frame::receive_after;
use super::{Peers, Stream, send};
use crate::error::Error;
use crate::format::{Member, PeerRequest, decode};

/// A node works on at most this many requests of one connection.
pub(crate) const MAX_PIPELINED_REQUESTS: usize = 32;

pub(crate) struct Pipeline {
    peers: Arc<Peers>,
    to: Member,
    connection: Option<Stream>,
    /// These are the time limits of the unanswered requests, oldest first.
    time_limits: VecDeque<Duration>,
    /// The time of the oldest request counts from here, so that it excludes those before it.
    oldest_since: Instant,
}

/// Shows that a response has begun to arrive. It holds the first byte.
pub(crate) struct Arrival(u8);

impl Pipeline {
    pub fn new(peers: Arc<Peers>, to: Member) -> Self {
        let (time_limits, oldest_since) = (VecDeque::new(), Instant::now());
        Self { peers, to, connection: None, time_limits, oldest_since }
    }

    pub async fn send(
        &mut self,
        request: &PeerRequest,
        tail: &[Bytes],
        time_limit: Duration,
    ) -> Result<(), Error> {
        let Self { peers, to, connection, .. } = self;
        let send = async {
            let stream = match connection {
                Some(stream) => stream,
                None => connection.insert(peers.connection(to).await?),
            };
            send(&mut **stream, &(), &peers.parts(to, request, tail)).await
        };
        timeout(time_limit, send).await?.map_err(|cause| self.fail(cause))?;
        if self.time_limits.is_empty() {
            self.oldest_since = Instant::now();
        }
        self.time_limits.push_back(time_limit);
        Ok(())
    }

    /// Waits until the next response begins. Nothing is lost if this future is dropped.
    pub async fn arrival(&mut self) -> Result<Arrival, Error> {
        let (stream, deadline) = self.oldest();
        let first = timeout_at(deadline, stream.read_u8()).await?;
        first.map(Arrival).map_err(|cause| self.fail(cause))
    }

    /// Returns the head and the tail of the response.
    pub async fn receive<T: DeserializeOwned>(
        &mut self,
        Arrival(first): Arrival,
    ) -> Result<(T, Bytes), Error> {
        let max_bytes = self.peers.max_frame_bytes;
        let (stream, deadline) = self.oldest();
        let frame = timeout_at(deadline, receive_after(first, &mut **stream, max_bytes)).await?;
        let mut frame = frame.map_err(|cause| self.fail(cause))?;
        self.time_limits.pop_front();
        self.oldest_since = Instant::now();
        if let Some(stream) = self.connection.take_if(|_| self.time_limits.is_empty()) {
            self.peers.put_idle(self.to.node, stream);
        }
        let head = decode::<Result<T, String>>(&mut frame)?.map_err(Error::Refused)?;
        Ok((head, frame))
    }

    /// Returns the connection, and the deadline of the oldest request.
    fn oldest(&mut self) -> (&mut Stream, Instant) {
        let unanswered = self.connection.as_mut().zip(self.time_limits.front());
        let (stream, time_limit) = unanswered.expect("a request is unanswered");
        (stream, self.oldest_since + *time_limit)
    }

    fn fail(&self, cause: io::Error) -> Error {
        self.peers.note_failure(self.to.node, cause)
    }
}
