//! One client connection: requests in, replies out in the same order.
//!
//! As in Kafka, a request starts only once those before it have been answered. The exception is
//! a run of writes of one kind, which are submitted together so that they can share a sync.
//! What is read ahead, in flight and unsent is bounded and counts towards the broker's budget, so a
//! client that reads no replies is soon not read from either.

use std::sync::Arc;
use std::time::Duration;
use std::{io, mem};

use clattering_protocol::messages::ApiKey;
use clattering_protocol::{DecodeError, Frame, FrameBuffer};
use futures_util::future::OptionFuture;
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::time::{Instant, sleep_until};

use super::in_flight::InFlight;
use super::send_queue::{SendQueue, Sink};
use crate::api::{Client, Outgoing, RequestError, Scheduling};
use crate::handlers::APIS;
use crate::pipeline;
use crate::services::Services;
use crate::services::memory_budget::{ALLOWANCE_BYTES, STALL};
use crate::services::security::{Expected, LoginError};

/// Reading goes on this far behind a waiting request, so that a disconnect is noticed.
const MAX_BYTES_READ_AHEAD: usize = 64 << 10;
const MAX_BYTES_UNSENT: usize = 64 << 10;
/// A client has this long for the TLS handshake, and as long again for the SASL login.
pub(crate) const LOGIN_TIME: Duration = Duration::from_secs(30);

/// This is why a connection is closed from our side.
#[derive(Debug, thiserror::Error)]
enum CloseReason {
    #[error(transparent)]
    Frame(#[from] DecodeError),
    #[error(transparent)]
    Request(#[from] RequestError),
    #[error(transparent)]
    Login(#[from] LoginError),
    #[error("it did not log in within {LOGIN_TIME:?}")]
    SlowLogin,
    #[error("it was idle for connections.max.idle.ms")]
    Idle,
    #[error(
        "it has held {0} bytes for {STALL:?} without progress, and queued.max.request.bytes is used up"
    )]
    Stalled(usize),
    #[error(transparent)]
    Socket(#[from] io::Error),
}

/// Serves a connection until the client leaves, or the broker stops and owes it nothing.
pub(super) async fn serve(
    services: &Arc<Services>,
    client: &Client,
    reader: impl AsyncRead + Unpin,
    writer: impl Sink,
) {
    let now = Instant::now();
    let mut connection = Connection {
        services,
        client,
        received: FrameBuffer::new(APIS, services.env.settings.socket_request_max_bytes),
        waiting: None,
        in_flight: InFlight::default(),
        send_queue: SendQueue::default(),
        has_answered: false,
        is_in_handshake: false,
        activity: Activity { opened: now, last: now, last_progress: now, moved: 0 },
    };
    match connection.run(reader, writer).await {
        Ok(()) => {}
        Err(cause @ (CloseReason::Socket(_) | CloseReason::Idle)) => {
            tracing::debug!("lost {}: {cause}", client.peer)
        }
        Err(cause) => tracing::warn!("closing the connection from {}: {cause}", client.peer),
    }
    client.closing.cancel();
    services
        .groups
        .member_connections
        .note_disconnect(&client.member, services.env.clock.monotonic());
}

struct Connection<'a> {
    services: &'a Arc<Services>,
    client: &'a Client,
    received: FrameBuffer,
    /// This holds the next request while it may not start yet.
    waiting: Option<Frame>,
    in_flight: InFlight<'a>,
    send_queue: SendQueue,
    /// This is true if a request has been answered since the connection was last quiet. An overdraft
    /// lasts for one request.
    has_answered: bool,
    /// This is true if the last request was one whose reply a client waits for before it sends anything
    /// else.
    is_in_handshake: bool,
    activity: Activity,
}

impl Connection<'_> {
    async fn run(
        &mut self,
        mut reader: impl AsyncRead + Unpin,
        mut writer: impl Sink,
    ) -> Result<(), CloseReason> {
        let (account, metrics) = (&*self.client.account, &self.services.env.metrics);
        let mut reading = true;
        // A refused request closes the connection, but only after the replies that are owed.
        let mut refusal = Ok(());
        let closing = self.client.closing.cancelled();
        let watchdog = sleep_until(self.deadline()?);
        let mut revocation =
            OptionFuture::from(self.client.login.revocation(&self.services.authenticator));
        tokio::pin!(closing, watchdog);
        loop {
            if self.is_quiet() && mem::take(&mut self.has_answered) {
                account.end_overdraft();
            }
            let mut muted_until = None;
            if refusal.is_ok() {
                refusal = self.start_requests().map(|until| muted_until = until);
            }
            if refusal.is_err() {
                reading = false;
                self.client.closing.cancel();
            }
            if !reading && self.is_quiet() {
                return refusal;
            }
            let is_charged = account.hold(self.held_bytes(), self.send_queue.bytes);
            let has_room = reading && self.make_room();
            let lacks = self.lacking_bytes(has_room).filter(|_| muted_until.is_none());
            let is_full = reading && !has_room;
            self.client
                .is_read_ahead_full
                .send_if_modified(|known| mem::replace(known, is_full) != is_full);
            let may_stall =
                is_charged && !(self.in_flight.awaits_the_disk() && self.send_queue.is_empty());
            tokio::select! {
                biased;
                Some(cause) = &mut revocation, if refusal.is_ok() => refusal = Err(cause.into()),
                reply = self.in_flight.next_reply(metrics), if self.send_queue.bytes < MAX_BYTES_UNSENT => {
                    match reply {
                        Ok(reply) => self.take_reply(reply),
                        Err(cause) => (refusal, self.in_flight) = (Err(cause.into()), InFlight::default()),
                    }
                }
                written = self.send_queue.write(&mut writer), if !self.send_queue.is_empty() => {
                    metrics.sent_bytes.inc_by(self.activity.note_bytes(written?));
                }
                () = &mut closing, if reading => reading = false,
                read = async { reader.read_buf(self.received.room()).await }, if has_room => {
                    match read? {
                        0 => self.client.closing.cancel(),
                        bytes => {
                            if self.is_quiet() && mem::take(&mut self.is_in_handshake) {
                                self.client.round_trip.lock().note_pause(self.activity.last.elapsed());
                            }
                            metrics.received_bytes.inc_by(self.activity.note_bytes(bytes));
                        }
                    }
                }
                // These three are boxed to keep an ordinary connection small.
                () = async { Box::pin(account.room(lacks.unwrap_or(0))).await }, if lacks.is_some() => {
                    self.activity.note_progress();
                }
                () = async { Box::pin(sleep_until(muted_until.unwrap_or_else(Instant::now))).await }, if muted_until.is_some() => {
                    self.activity.note_progress();
                }
                () = async { Box::pin(account.stalled(self.activity.last_progress)).await }, if may_stall => {
                    if !account.end_unused_overdraft() {
                        return Err(CloseReason::Stalled(self.held_bytes()));
                    }
                }
                () = &mut watchdog => watchdog.as_mut().reset(self.deadline()?),
            }
        }
    }

    /// Returns the time until which a quota holds the next request back, if one does.
    fn start_requests(&mut self) -> Result<Option<Instant>, CloseReason> {
        let (services, client) = (self.services, self.client);
        loop {
            if self.waiting.is_none() {
                match client.login.expects()? {
                    Expected::Anything => self.waiting = self.received.next_frame()?,
                    _ if !self.in_flight.is_empty() => {}
                    Expected::Request { max_bytes } => {
                        self.waiting = self.received.next_frame_within(max_bytes)?
                    }
                    Expected::BareToken { max_bytes } => {
                        if let Some(token) = self.received.next_token(max_bytes)? {
                            let (bytes, now) = (token.len(), Instant::now().into_std());
                            let started = pipeline::start_bare_token(services, client, token);
                            self.in_flight.push(ApiKey::SaslAuthenticate, bytes, now, started);
                        }
                    }
                    Expected::Nothing => {}
                }
            }
            // What a client has sent before it left is served at once, which frees its connection.
            if self.waiting.is_some()
                && let Some(until) = client.mute.get().and_then(|it| it.until())
                && !client.closing.is_cancelled()
            {
                return Ok(Some(until));
            }
            let may_start =
                self.waiting.as_ref().is_some_and(|frame| self.may_start(frame.api.key));
            let Some(frame) = self.waiting.take_if(|_| may_start) else { return Ok(None) };
            self.is_in_handshake = matches!(
                frame.api.key,
                ApiKey::ApiVersions | ApiKey::SaslHandshake | ApiKey::SaslAuthenticate
            );
            let now = Instant::now().into_std();
            self.in_flight.push(
                frame.api.key,
                frame.size(),
                now,
                pipeline::start(services, client, &frame)?,
            );
        }
    }

    /// While the budget is exhausted, a connection starts more requests only within its allowance.
    fn may_start(&self, api: ApiKey) -> bool {
        let account = &self.client.account;
        self.in_flight.admits(api)
            && match pipeline::scheduling(api) {
                _ if account.is_overdrawn() => self.is_quiet(),
                _ if !account.is_exhausted() => true,
                Scheduling::Serial => self.is_quiet() && account.has_room_for_replies(),
                Scheduling::SmallReply | Scheduling::Pipelined => {
                    self.in_flight.bytes + self.send_queue.bytes <= ALLOWANCE_BYTES
                }
            }
    }

    /// Says whether the socket may be read.
    fn make_room(&mut self) -> bool {
        let account = &self.client.account;
        // This also applies while a SASL token is being checked, when nothing is taken from the buffer.
        if !self.received.is_incomplete() && self.received.buffered_bytes() >= MAX_BYTES_READ_AHEAD
        {
            return false;
        }
        let growth = self.received.growth();
        if growth == 0 {
            return true;
        }
        let may_grow =
            (self.is_quiet() || !account.is_overdrawn()) && account.try_hold_more(growth);
        if may_grow {
            self.received.grow();
        }
        may_grow
    }

    /// Returns how much the budget must have free for this connection to go on, if nothing else will
    /// wake it.
    fn lacking_bytes(&self, has_room: bool) -> Option<usize> {
        match &self.waiting {
            _ if !self.is_quiet() => None,
            Some(_) => Some(0),
            None => (!has_room).then(|| self.received.growth()),
        }
    }

    fn take_reply(&mut self, reply: Option<Outgoing>) {
        self.client.account.release(reply.as_ref().map_or(0, Outgoing::size));
        self.has_answered = true;
        self.activity.note_progress();
        if let Some(reply) = reply {
            self.send_queue.push(reply);
        }
    }

    fn is_quiet(&self) -> bool {
        self.in_flight.is_empty() && self.send_queue.is_empty()
    }

    fn held_bytes(&self) -> usize {
        let waiting = self.waiting.as_ref().map_or(0, Frame::size);
        self.received.held_bytes() + waiting + self.in_flight.bytes + self.send_queue.bytes
    }

    /// Returns when to check again whether the client has been idle, or slow to log in, for too long.
    fn deadline(&self) -> Result<Instant, CloseReason> {
        const NEVER: Duration = Duration::from_secs(365 * 24 * 60 * 60);
        let now = Instant::now();
        let is_parked = !self.in_flight.is_empty() && self.send_queue.is_empty();
        let idle =
            self.services.env.settings.connections_max_idle.map_or(NEVER, |idle| idle.min(NEVER));
        let idle_at = if is_parked { now } else { self.activity.last } + idle;
        match self.activity.opened + LOGIN_TIME {
            _ if idle_at <= now => Err(CloseReason::Idle),
            _ if self.client.login.has_succeeded() => Ok(idle_at),
            due if due <= now => Err(CloseReason::SlowLogin),
            due => Ok(due.min(idle_at)),
        }
    }
}

struct Activity {
    opened: Instant,
    last: Instant,
    /// A trickle of bytes is activity, but no progress.
    last_progress: Instant,
    moved: usize,
}

impl Activity {
    fn note_bytes(&mut self, bytes: usize) -> u64 {
        self.last = Instant::now();
        self.moved += bytes;
        if self.moved >= ALLOWANCE_BYTES {
            (self.last_progress, self.moved) = (self.last, 0);
        }
        bytes as u64
    }

    fn note_progress(&mut self) {
        self.last = Instant::now();
        (self.last_progress, self.moved) = (self.last, 0);
    }
}
