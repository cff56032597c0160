//! One client connection: requests in, replies out in the same order.
//!
//! As in Kafka, a request starts only once those before it have been answered. The exception is
//! a run of writes of one kind, which are submitted together so that they can share a sync.
//! What is read ahead, in flight and unsent is bounded, so a client that reads no replies is
//! soon not read from either.

use std::collections::VecDeque;
use std::future::poll_fn;
use std::io::{self, IoSlice};
use std::mem;
use std::sync::Arc;
use std::task::Poll;
use std::time::Instant;

use bytes::{Buf, Bytes};
use clattering_protocol::messages::ApiKey;
use clattering_protocol::{DecodeError, EncodeError, Frame, FrameBuffer};
use tokio::io::{AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::api::{self, Boxed, Reply, Started, Submission};
use crate::client::Client;
use crate::meters::Meters;
use crate::node::Node;

const MAX_REQUESTS_IN_FLIGHT: usize = 1024;
const MAX_BYTES_IN_FLIGHT: usize = 4 << 20;
/// Reading goes on this far behind a waiting request, so that a disconnect is noticed.
const MAX_BYTES_READ_AHEAD: usize = 64 << 10;
const MAX_BYTES_UNSENT: usize = 64 << 10;
const MAX_REPLIES_PER_WRITE: usize = 64;

/// Why a connection is closed from our side.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Hangup {
    #[error(transparent)]
    Request(#[from] DecodeError),
    #[error(transparent)]
    Response(#[from] EncodeError),
    #[error("a produce with acks=0 failed with {0}, and there is no reply to say so")]
    UnacknowledgedFailure(clattering_protocol::ErrorCode),
    #[error("a fault was injected")]
    Injected,
    #[error(transparent)]
    Socket(#[from] io::Error),
}

/// Serves a connection until the client leaves, or the broker stops and owes it nothing.
pub(crate) async fn serve(node: &Arc<Node>, client: &Client, socket: TcpStream) {
    let mut connection = Connection {
        node,
        client,
        received: FrameBuffer::new(node.settings.socket_request_max_bytes),
        waiting: None,
        in_flight: InFlight::default(),
        unsent: Unsent::default(),
    };
    node.meters.connections.inc();
    let outcome = connection.run(socket).await;
    node.meters.connections.dec();
    match outcome {
        Ok(()) => {}
        Err(Hangup::Socket(cause)) => tracing::debug!("lost {}: {cause}", client.peer),
        Err(cause) => tracing::warn!("closing the connection from {}: {cause}", client.peer),
    }
}

struct Connection<'a> {
    node: &'a Arc<Node>,
    client: &'a Client,
    received: FrameBuffer,
    /// The next request, while it may not start yet.
    waiting: Option<Frame>,
    in_flight: InFlight<'a>,
    unsent: Unsent,
}

impl Connection<'_> {
    async fn run(&mut self, mut socket: TcpStream) -> Result<(), Hangup> {
        let (mut reader, mut writer) = socket.split();
        let mut reading = true;
        // A refused request closes the connection, but only after the replies that are owed.
        let mut refusal = Ok(());
        let leaving = self.client.leaving.cancelled();
        tokio::pin!(leaving);
        loop {
            if refusal.is_ok() {
                refusal = self.start_requests();
            }
            if refusal.is_err() {
                reading = false;
                self.client.leaving.cancel();
            }
            if !reading && self.in_flight.is_empty() && self.unsent.is_empty() {
                return refusal;
            }
            let has_room =
                self.waiting.is_none() || self.received.buffered_bytes() < MAX_BYTES_READ_AHEAD;
            self.client
                .crowded
                .send_if_modified(|crowded| mem::replace(crowded, !has_room) == has_room);
            tokio::select! {
                biased;
                reply = self.in_flight.next_reply(&self.node.meters), if self.unsent.bytes < MAX_BYTES_UNSENT => {
                    match reply {
                        Ok(reply) => self.unsent.extend(reply),
                        Err(cause) => (refusal, self.in_flight) = (Err(cause), InFlight::default()),
                    }
                }
                written = self.unsent.write(&mut writer), if !self.unsent.is_empty() => {
                    self.node.meters.sent_bytes.inc_by(written? as u64);
                }
                () = &mut leaving, if reading => reading = false,
                read = async { reader.read_buf(self.received.room()).await }, if reading && has_room => {
                    match read? {
                        0 => self.client.leaving.cancel(),
                        bytes => self.node.meters.received_bytes.inc_by(bytes as u64),
                    }
                }
            }
        }
    }

    fn start_requests(&mut self) -> Result<(), Hangup> {
        loop {
            if self.waiting.is_none() {
                self.waiting = self.received.next_frame()?;
            }
            let Some(frame) = self.waiting.take_if(|frame| self.in_flight.admits(frame)) else {
                return Ok(());
            };
            let entry =
                Entry { api: frame.api.key, bytes: frame.body_bytes(), started: Instant::now() };
            self.in_flight.push(entry, api::start(self.node, self.client, &frame)?);
        }
    }
}

#[derive(Clone, Copy)]
struct Entry {
    api: ApiKey,
    bytes: usize,
    started: Instant,
}

/// Started requests, oldest first. They are all of one API.
#[derive(Default)]
struct InFlight<'a> {
    replies: VecDeque<(Entry, Reply<'a>)>,
    /// The newest, until it has its place in the log.
    submitting: Option<(Entry, Boxed<'a, Submission>)>,
    api: Option<ApiKey>,
    bytes: usize,
}

impl<'a> InFlight<'a> {
    fn is_empty(&self) -> bool {
        self.replies.is_empty() && self.submitting.is_none()
    }

    fn admits(&self, frame: &Frame) -> bool {
        self.is_empty()
            || self.api == Some(frame.api.key)
                && api::is_pipelined(frame.api.key)
                && self.submitting.is_none()
                && self.replies.len() < MAX_REQUESTS_IN_FLIGHT
                && self.bytes < MAX_BYTES_IN_FLIGHT
    }

    fn push(&mut self, entry: Entry, started: Started<'a>) {
        self.api = Some(entry.api).filter(|_| !matches!(started, Started::Alone(_)));
        self.bytes += entry.bytes;
        match started {
            Started::Running(reply) | Started::Alone(reply) => {
                self.replies.push_back((entry, reply))
            }
            Started::Submitting(reply) => self.submitting = Some((entry, reply)),
        }
    }

    /// The outcome of the oldest request. It also ends, with no reply, when a request has been
    /// submitted, and never while there is none.
    async fn next_reply(&mut self, meters: &Meters) -> Result<Option<Bytes>, Hangup> {
        poll_fn(|context| {
            if let Some((entry, submitting)) = &mut self.submitting
                && let Poll::Ready(Submission(reply)) = submitting.as_mut().poll(context)
            {
                self.replies.push_back((*entry, reply));
                self.submitting = None;
                return Poll::Ready(Ok(None));
            }
            let Some((entry, reply)) = self.replies.front_mut() else { return Poll::Pending };
            let outcome = std::task::ready!(reply.as_mut().poll(context));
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
struct Unsent {
    replies: VecDeque<Bytes>,
    bytes: usize,
}

impl Unsent {
    fn is_empty(&self) -> bool {
        self.bytes == 0
    }

    fn extend(&mut self, reply: Option<Bytes>) {
        self.bytes += reply.as_ref().map_or(0, Bytes::len);
        self.replies.extend(reply);
    }

    async fn write(&mut self, socket: &mut (impl AsyncWrite + Unpin)) -> io::Result<usize> {
        let replies = self.replies.iter().take(MAX_REPLIES_PER_WRITE);
        let slices: Vec<_> = replies.map(|reply| IoSlice::new(reply)).collect();
        let total = socket.write_vectored(&slices).await?;
        let mut written = total;
        self.bytes -= written;
        while let Some(reply) = self.replies.pop_front_if(|reply| reply.len() <= written) {
            written -= reply.len();
        }
        if let Some(reply) = self.replies.front_mut() {
            reply.advance(written);
        }
        Ok(total)
    }
}
