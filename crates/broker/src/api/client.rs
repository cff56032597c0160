//! Who is at the other end of a connection.

use std::any::Any;
use std::net::SocketAddr;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use clattering_metadata::Address;
use clattering_protocol::StrBytes;
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::RefusedBatches;
use super::round_trip::RoundTrip;
use crate::services::Services;
use crate::services::groups::MemberKey;
use crate::services::memory_budget::Account;
use crate::services::security::Login;
use crate::services::share_partitions::SessionOwner;

pub(crate) struct Client {
    pub peer: SocketAddr,
    /// This is the name of the listener that the client connected to.
    pub listener: Arc<str>,
    /// The client is told to reach the broker at this host and port.
    pub broker_host: StrBytes,
    pub broker_port: i32,
    pub login: Login,
    pub account: Arc<Account>,
    /// This is cancelled when the client has left or the broker is stopping, which ends parked
    /// requests.
    pub closing: CancellationToken,
    /// This is true while so much has arrived behind the current request that the connection is no
    /// longer read. A disconnect would then go unnoticed.
    pub is_read_ahead_full: watch::Sender<bool>,
    /// This is the member of a group that was last heard here.
    pub member: Mutex<Option<MemberKey>>,
    /// This is true once the connection has sent a ConsumerGroupHeartbeat.
    pub has_sent_heartbeat: AtomicBool,
    pub round_trip: Mutex<RoundTrip>,
    pub refused_batches: Arc<Mutex<RefusedBatches>>,
    /// This is true without TLS, when records can be sent straight from their files.
    pub has_bare_socket: bool,
    /// The Fetch handler keeps its session here, in a type of its own.
    pub fetch_state: OnceLock<Box<dyn Any + Send + Sync>>,
    /// This is set once the connection has opened a share session, which then ends with it.
    pub share_sessions: OnceLock<SessionOwner>,
    /// This is set once a quota has applied to one of the connection's requests.
    pub mute: OnceLock<Arc<Mute>>,
}

/// A connection that is throttled starts no request until this time.
#[derive(Default)]
pub(crate) struct Mute(Mutex<Option<Instant>>);

impl Mute {
    pub(crate) fn extend(&self, throttle_time: Duration) {
        let until = &mut *self.0.lock();
        *until = (*until).max(Some(Instant::now() + throttle_time));
    }

    /// Returns the end of the throttle time, if it has not come yet.
    pub(crate) fn until(&self) -> Option<Instant> {
        self.0.lock().filter(|it| *it > Instant::now())
    }
}

impl Client {
    pub(crate) fn new(
        services: &Services,
        peer: SocketAddr,
        listener: Arc<str>,
        broker: Address,
        login: Login,
        has_bare_socket: bool,
    ) -> Self {
        Self {
            peer,
            listener,
            broker_host: broker.host.into(),
            broker_port: broker.port.into(),
            login,
            account: Account::new(&services.budget),
            closing: services.env.tasks.stopping.child_token(),
            is_read_ahead_full: watch::Sender::new(false),
            member: Mutex::default(),
            has_sent_heartbeat: AtomicBool::new(false),
            round_trip: Mutex::default(),
            refused_batches: Arc::default(),
            has_bare_socket,
            fetch_state: OnceLock::new(),
            share_sessions: OnceLock::new(),
            mute: OnceLock::new(),
        }
    }

    /// Completes when a waiting fetch should be answered early.
    pub(crate) async fn should_stop_waiting(&self) {
        let mut is_read_ahead_full = self.is_read_ahead_full.subscribe();
        self.closing
            .run_until_cancelled(
                is_read_ahead_full.wait_for(|is_read_ahead_full| *is_read_ahead_full),
            )
            .await;
    }
}
