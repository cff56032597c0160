//! One client connection: requests in, replies out in the same order.
//!
//! As in Kafka, a request starts only once those before it have been answered. The exception is
//! a run of writes of one kind, which are submitted together so that they can share a sync.
//! What is read ahead, in flight and unsent is bounded and counts towards the broker's budget, so a
//! client that reads no replies is soon not read from either.

mod in_flight;
mod round_trip;
mod unsent;

use std::sync::Arc;
use std::time::Duration;
use std::{io, mem};

use clattering_protocol::messages::ApiKey;
use clattering_protocol::{DecodeError, EncodeError, Frame, FrameBuffer};
use futures_util::future::OptionFuture;
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::time::{Instant, sleep_until};

use self::in_flight::InFlight;
pub(crate) use self::round_trip::RoundTrip;
use self::unsent::Unsent;
pub(crate) use self::unsent::{Outgoing, Part, Sink};
use crate::api;
use crate::budget::{ALLOWANCE_BYTES, STALL};
use crate::client::Client;
use crate::login::{Expected, LoginError};
use crate::node::Node;

/// Reading goes on this far behind a waiting request, so that a disconnect is noticed.
const MAX_BYTES_READ_AHEAD: usize = 64 << 10;
const MAX_BYTES_UNSENT: usize = 64 << 10;
/// For the TLS handshake, and again for the SASL login.
pub(crate) const LOGIN_TIME: Duration = Duration::from_secs(30);

/// Why a connection is closed from our side.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Hangup {
    #[error(transparent)]
    Request(#[from] DecodeError),
    #[error(transparent)]
    Response(#[from] EncodeError),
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
    #[error("a produce with acks=0 failed with {0}, and there is no reply to say so")]
    UnacknowledgedFailure(clattering_protocol::ErrorCode),
    #[error("a fault was injected")]
    Injected,
    #[error(transparent)]
    Socket(#[from] io::Error),
}

/// Serves a connection until the client leaves, or the broker stops and owes it nothing.
pub(crate) async fn serve(
    node: &Arc<Node>,
    client: &Client,
    reader: impl AsyncRead + Unpin,
    writer: impl Sink,
) {
    let now = Instant::now();
    let mut connection = Connection {
        node,
        client,
        received: FrameBuffer::new(node.settings.socket_request_max_bytes),
        waiting: None,
        in_flight: InFlight::default(),
        unsent: Unsent::default(),
        has_answered: false,
        is_in_handshake: false,
        activity: Activity { opened: now, last: now, last_progress: now, moved: 0 },
    };
    match connection.run(reader, writer).await {
        Ok(()) => {}
        Err(cause @ (Hangup::Socket(_) | Hangup::Idle)) => {
            tracing::debug!("lost {}: {cause}", client.peer)
        }
        Err(cause) => tracing::warn!("closing the connection from {}: {cause}", client.peer),
    }
    client.leaving.cancel();
    node.groups.presence.note_disconnect(client, node.clock.steady());
}

struct Connection<'a> {
    node: &'a Arc<Node>,
    client: &'a Client,
    received: FrameBuffer,
    /// The next request, while it may not start yet.
    waiting: Option<Frame>,
    in_flight: InFlight<'a>,
    unsent: Unsent,
    /// Since it was last quiet. An overdraft lasts for one request.
    has_answered: bool,
    /// True if the last request was one whose reply a client waits for before it sends anything else.
    is_in_handshake: bool,
    activity: Activity,
}

impl Connection<'_> {
    async fn run(
        &mut self,
        mut reader: impl AsyncRead + Unpin,
        mut writer: impl Sink,
    ) -> Result<(), Hangup> {
        let (account, meters) = (&*self.client.account, &self.node.meters);
        let mut reading = true;
        // A refused request closes the connection, but only after the replies that are owed.
        let mut refusal = Ok(());
        let leaving = self.client.leaving.cancelled();
        let watchdog = sleep_until(self.deadline()?);
        let mut revocation = OptionFuture::from(self.client.login.revocation(self.node));
        tokio::pin!(leaving, watchdog);
        loop {
            if self.is_quiet() && mem::take(&mut self.has_answered) {
                account.end_overdraft();
            }
            if refusal.is_ok() {
                refusal = self.start_requests();
            }
            if refusal.is_err() {
                reading = false;
                self.client.leaving.cancel();
            }
            if !reading && self.is_quiet() {
                return refusal;
            }
            let is_charged = account.hold(self.held_bytes());
            let has_room = reading && self.make_room();
            let lacks = self.lacking_bytes(has_room);
            let is_crowded = reading && !has_room;
            self.client
                .crowded
                .send_if_modified(|crowded| mem::replace(crowded, is_crowded) != is_crowded);
            let may_stall =
                is_charged && !(self.in_flight.awaits_the_disk() && self.unsent.is_empty());
            tokio::select! {
                biased;
                Some(cause) = &mut revocation, if refusal.is_ok() => refusal = Err(cause.into()),
                reply = self.in_flight.next_reply(meters), if self.unsent.bytes < MAX_BYTES_UNSENT => {
                    match reply {
                        Ok(reply) => self.take_reply(reply),
                        Err(cause) => (refusal, self.in_flight) = (Err(cause), InFlight::default()),
                    }
                }
                written = self.unsent.write(&mut writer), if !self.unsent.is_empty() => {
                    meters.sent_bytes.inc_by(self.activity.note_bytes(written?));
                }
                () = &mut leaving, if reading => reading = false,
                read = async { reader.read_buf(self.received.room()).await }, if has_room => {
                    match read? {
                        0 => self.client.leaving.cancel(),
                        bytes => {
                            if self.is_quiet() && mem::take(&mut self.is_in_handshake) {
                                self.client.round_trip.lock().note_pause(self.activity.last.elapsed());
                            }
                            meters.received_bytes.inc_by(self.activity.note_bytes(bytes));
                        }
                    }
                }
                // These two are boxed to keep an ordinary connection small.
                () = async { Box::pin(account.room(lacks.unwrap_or(0))).await }, if lacks.is_some() => {
                    self.activity.note_progress();
                }
                () = async { Box::pin(account.outstayed(self.activity.last_progress)).await }, if may_stall => {
                    return Err(Hangup::Stalled(self.held_bytes()));
                }
                () = &mut watchdog => watchdog.as_mut().reset(self.deadline()?),
            }
        }
    }

    fn start_requests(&mut self) -> Result<(), Hangup> {
        let (node, client) = (self.node, self.client);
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
                            let started = api::start_bare_token(node, client, token);
                            self.in_flight.push(ApiKey::SaslAuthenticate, bytes, now, started);
                        }
                    }
                    Expected::Nothing => {}
                }
            }
            let may_start =
                self.waiting.as_ref().is_some_and(|frame| self.may_start(frame.api.key));
            let Some(frame) = self.waiting.take_if(|_| may_start) else { return Ok(()) };
            self.is_in_handshake = matches!(
                frame.api.key,
                ApiKey::ApiVersions | ApiKey::SaslHandshake | ApiKey::SaslAuthenticate
            );
            let now = Instant::now().into_std();
            self.in_flight.push(
                frame.api.key,
                frame.size(),
                now,
                api::start(node, client, &frame)?,
            );
        }
    }

    /// While the budget is spent, a connection has one request at a time, and one whose reply may be
    /// large needs the overdraft.
    fn may_start(&self, api: ApiKey) -> bool {
        let account = &self.client.account;
        self.in_flight.admits(api)
            && match account.is_overdrawn() {
                true => self.is_quiet(),
                false => !account.is_spent() || self.is_quiet() && api::is_frugal(api),
            }
    }

    /// Says whether the socket may be read.
    fn make_room(&mut self) -> bool {
        let account = &self.client.account;
        // Also while a token is checked, when nothing is taken from the buffer.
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

    /// What must be free in the budget for this connection to go on, if nothing else will wake it.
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
            self.unsent.push(reply);
        }
    }

    fn is_quiet(&self) -> bool {
        self.in_flight.is_empty() && self.unsent.is_empty()
    }

    fn held_bytes(&self) -> usize {
        let waiting = self.waiting.as_ref().map_or(0, Frame::size);
        self.received.held_bytes() + waiting + self.in_flight.bytes + self.unsent.bytes
    }

    /// When to look again whether the client has been idle, or slow to log in, for too long.
    fn deadline(&self) -> Result<Instant, Hangup> {
        const NEVER: Duration = Duration::from_secs(365 * 24 * 60 * 60);
        let now = Instant::now();
        let is_parked = !self.in_flight.is_empty() && self.unsent.is_empty();
        let idle = self.node.settings.connections_max_idle.map_or(NEVER, |idle| idle.min(NEVER));
        let idle_at = if is_parked { now } else { self.activity.last } + idle;
        match self.activity.opened + LOGIN_TIME {
            _ if idle_at <= now => Err(Hangup::Idle),
            _ if self.client.login.has_succeeded() => Ok(idle_at),
            due if due <= now => Err(Hangup::SlowLogin),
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
