//! Who is at the other end of a connection.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use clattering_metadata::Address;
use clattering_protocol::StrBytes;
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use crate::api::{Session, StandingFetch};
use crate::budget::Account;
use crate::connection::RoundTrip;
use crate::login::Login;
use crate::node::Node;
use crate::presence::MemberKey;

pub(crate) struct Client {
    pub peer: SocketAddr,
    /// The name of the one that it came in on.
    pub listener: Arc<str>,
    /// Where this client can reach the broker.
    pub broker_host: StrBytes,
    pub broker_port: i32,
    pub login: Login,
    pub account: Arc<Account>,
    /// Ends parked requests: the client has left, or the broker is stopping.
    pub leaving: CancellationToken,
    /// So much has come in behind the current request that the connection is no longer read, and
    /// a disconnect would go unnoticed.
    pub crowded: watch::Sender<bool>,
    /// The member of a group that was last heard here.
    pub member: Mutex<Option<MemberKey>>,
    /// True once this connection has sent a ConsumerGroupHeartbeat.
    pub has_sent_heartbeat: AtomicBool,
    pub round_trip: Mutex<RoundTrip>,
    /// Whether records can be sent from their files.
    pub has_bare_socket: bool,
    pub fetch_session: Mutex<Option<Box<Session>>>,
    pub last_fetch: Mutex<Option<Box<StandingFetch>>>,
}

impl Client {
    pub(crate) fn new(
        node: &Node,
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
            account: Account::new(&node.budget),
            leaving: node.stopping.child_token(),
            crowded: watch::Sender::new(false),
            member: Mutex::default(),
            has_sent_heartbeat: AtomicBool::new(false),
            round_trip: Mutex::default(),
            has_bare_socket,
            fetch_session: Mutex::default(),
            last_fetch: Mutex::default(),
        }
    }

    /// Ends when a request that may stop waiting at any time should do so.
    pub(crate) async fn impatience(&self) {
        let mut crowded = self.crowded.subscribe();
        self.leaving.run_until_cancelled(crowded.wait_for(|crowded| *crowded)).await;
    }
}
