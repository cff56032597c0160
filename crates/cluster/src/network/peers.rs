//! The other nodes, and a pool of connections to them.
//!
//! Each connection serves one caller at a time, so a heartbeat never waits behind records. A
//! connection outlives a caller that gives up. Otherwise a slow peer would be swamped with
//! handshakes, and would stay slow.

use std::collections::{BTreeMap, HashMap};
use std::io;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use bytes::Bytes;
use clattering_metadata::{Address, Settings};
use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use tokio::time::{Instant, timeout, timeout_at};

use super::handshake::Handshake;
use super::{Stream, Transport, receive, send};
use crate::error::Error;
use crate::format::{Envelope, Member, PeerRequest, decode, encode};

pub(crate) const HANDSHAKE_IN_LEASES: u32 = 4;
/// A message may be this much larger than the largest request of a client.
const SPARE_FRAME_BYTES: usize = 256 << 20;
const MAX_IDLE_CONNECTIONS: usize = 64;
/// The accepting end keeps an idle connection twice as long.
pub(crate) const MAX_IDLE: Duration = Duration::from_secs(30);
const WARNING_INTERVAL: Duration = Duration::from_secs(30);

pub(crate) struct Peers {
    pub own_id: i32,
    pub addresses: BTreeMap<i32, Address>,
    pub transport: Arc<dyn Transport>,
    pub lease: Duration,
    pub max_frame_bytes: usize,
    /// This is unknown while an empty node looks for its cluster.
    pub cluster_id: OnceLock<String>,
    pub handshake: Handshake,
    /// These are the idle connections to each node. The one that has been idle longest comes first.
    idle: Mutex<HashMap<i32, Vec<(Stream, Instant)>>>,
    /// A node's lock is held while a connection to it is made, so only one is made at a time.
    dialling: Mutex<HashMap<i32, Arc<tokio::sync::Mutex<()>>>>,
    last_warning: Mutex<Option<Instant>>,
}

impl Peers {
    pub fn new(
        settings: &Settings,
        addresses: BTreeMap<i32, Address>,
        transport: Arc<dyn Transport>,
    ) -> Self {
        Self {
            own_id: settings.node_id,
            addresses,
            transport,
            lease: settings.cluster_lease,
            max_frame_bytes: settings.socket_request_max_bytes + SPARE_FRAME_BYTES,
            cluster_id: OnceLock::new(),
            handshake: Handshake::new(&settings.peers),
            idle: Mutex::default(),
            dialling: Mutex::default(),
            last_warning: Mutex::default(),
        }
    }

    /// Returns the node with this id in `--peers`.
    pub fn member(&self, node: i32) -> Option<Member> {
        Some(Member { node, address: self.addresses.get(&node)?.to_string() })
    }

    pub fn others(&self) -> impl Iterator<Item = Member> {
        self.addresses
            .keys()
            .filter(|&&node| node != self.own_id)
            .filter_map(|&node| self.member(node))
    }

    /// Sends a request that has no tail, and returns the head of the response.
    pub async fn ask<T: DeserializeOwned>(
        self: &Arc<Self>,
        to: &Member,
        request: &PeerRequest,
        time_limit: Duration,
    ) -> Result<T, Error> {
        Ok(self.call(to, request, &[], time_limit).await?.0)
    }

    /// Sends a request with a tail, and returns the head and the tail of the response.
    pub async fn call<T: DeserializeOwned>(
        self: &Arc<Self>,
        to: &Member,
        request: &PeerRequest,
        tail: &[Bytes],
        time_limit: Duration,
    ) -> Result<(T, Bytes), Error> {
        let (deadline, node) = (Instant::now() + time_limit, to.node);
        let (peers, parts) = (self.clone(), self.parts(to, request, tail));
        let exchange = async {
            let mut stream = timeout_at(deadline, self.connection(to)).await??;
            let exchange = async move {
                send(&mut *stream, &(), &parts).await?;
                let frame = receive(&mut *stream, peers.max_frame_bytes).await?;
                peers.put_idle(node, stream);
                Ok(frame)
            };
            let mut exchange =
                Exchange(Some(Box::pin(async move { timeout_at(deadline, exchange).await? })));
            let mut frame = exchange.finish().await?;
            io::Result::Ok((decode::<Result<T, String>>(&mut frame)?, frame))
        };
        let (response, tail) = exchange.await.map_err(|cause| self.note_failure(node, cause))?;
        response.map(|response| (response, tail)).map_err(Error::Refused)
    }

    /// Returns the parts of a request's frame.
    pub(super) fn parts(&self, to: &Member, request: &PeerRequest, tail: &[Bytes]) -> Vec<Bytes> {
        let envelope = Envelope { cluster_id: self.cluster_id.get().cloned(), node: to.node };
        [&[encode(&(envelope, request)).into()], tail].concat()
    }

    pub(super) fn note_failure(&self, node: i32, cause: io::Error) -> Error {
        if cause.kind() != io::ErrorKind::TimedOut {
            // The other connections to that node are most likely dead too.
            self.idle.lock().remove(&node);
        }
        cause.into()
    }

    pub(super) async fn connection(self: &Arc<Self>, to: &Member) -> io::Result<Stream> {
        loop {
            if let Some(stream) = self.take_idle(to.node) {
                return Ok(stream);
            }
            let dialling = self.dialling.lock().entry(to.node).or_default().clone();
            let guard = dialling.lock_owned().await;
            if let Some(stream) = self.take_idle(to.node) {
                return Ok(stream);
            }
            let (peers, to) = (self.clone(), to.clone());
            let dial = async move {
                (peers.dial(&to).await.map(|it| peers.put_idle(to.node, it)), guard).0
            };
            tokio::spawn(dial).await??;
        }
    }

    fn take_idle(&self, node: i32) -> Option<Stream> {
        let idle = &mut *self.idle.lock();
        let idle = idle.get_mut(&node)?;
        idle.drain(..idle.partition_point(|(_, since)| since.elapsed() > MAX_IDLE));
        idle.pop().map(|(stream, _)| stream)
    }

    pub(super) fn put_idle(&self, node: i32, stream: Stream) {
        let idle = &mut *self.idle.lock();
        let idle = idle.entry(node).or_default();
        idle.extend((idle.len() < MAX_IDLE_CONNECTIONS).then(|| (stream, Instant::now())));
    }

    /// `--peers` overrules the address that a node had when it joined.
    async fn dial(&self, to: &Member) -> io::Result<Stream> {
        let address = self.addresses.get(&to.node).cloned().map_or_else(|| to.address.parse(), Ok);
        let dial = async {
            let mut stream = self.transport.connect(&address.map_err(io::Error::other)?).await?;
            self.handshake.initiate(&mut stream).await.map(|()| stream)
        };
        timeout(self.lease * HANDSHAKE_IN_LEASES, dial).await?
    }

    /// Logs at most one warning in each interval, as a peer that is refused tries again many times
    /// a second.
    pub fn warn_rate_limited(&self, message: std::fmt::Arguments<'_>) {
        let last = &mut *self.last_warning.lock();
        if last.is_none_or(|last| last.elapsed() >= WARNING_INTERVAL) {
            *last = Some(Instant::now());
            tracing::warn!("{message}");
        }
    }
}

/// An exchange of a request and its response, which goes on in the background if it is dropped
/// midway.
struct Exchange(Option<BoxFuture<'static, io::Result<Bytes>>>);

impl Exchange {
    async fn finish(&mut self) -> io::Result<Bytes> {
        let outcome = self.0.as_mut().expect("it is finished once").await;
        self.0 = None;
        outcome
    }
}

impl Drop for Exchange {
    fn drop(&mut self) {
        if let Some((rest, runtime)) = self.0.take().zip(tokio::runtime::Handle::try_current().ok())
        {
            runtime.spawn(rest);
        }
    }
}
