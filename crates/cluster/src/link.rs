//! Connections to the other nodes.
//!
//! Each carries one request at a time, so a heartbeat never waits behind records. Both ends begin by
//! proving that they know the secret. A caller that gives up costs no connection, or a slow peer would
//! be swamped with handshakes and stay slow.

use std::collections::{BTreeMap, HashMap};
use std::io;
use std::num::NonZeroU32;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use bytes::Bytes;
use clattering_metadata::{Address, Settings};
use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use ring::rand::SystemRandom;
use ring::{hmac, pbkdf2};
use serde::de::DeserializeOwned;
use tokio::time::{Instant, timeout, timeout_at};

use crate::Peering;
use crate::transport::{Stream, Transport};
use crate::types::{Member, decode, encode};
use crate::wire::{Envelope, Request, receive, send};

/// Names the version of the messages.
const GREETING: [u8; 8] = *b"CLTPEER1";
pub(crate) const GREETING_IN_LEASES: u32 = 4;
const MAX_GREETING_BYTES: usize = 256;
const PROOF_BYTES: usize = 32;
const KEY_ITERATIONS: NonZeroU32 = NonZeroU32::new(4096).unwrap();
/// A message's room beyond the largest request of a client.
const SPARE_FRAME_BYTES: usize = 256 << 20;
const MAX_IDLE_CONNECTIONS: usize = 64;
/// The answering end waits twice as long.
pub(crate) const MAX_IDLE: Duration = Duration::from_secs(30);
const WARNING_INTERVAL: Duration = Duration::from_secs(30);

type Nonce = [u8; 16];

pub(crate) struct Links {
    pub own: i32,
    pub peers: BTreeMap<i32, Address>,
    pub transport: Arc<dyn Transport>,
    pub lease: Duration,
    pub max_frame_bytes: usize,
    /// Unknown while an empty node looks for its cluster.
    pub cluster_id: OnceLock<String>,
    /// One for each secret, of which there are two during a rotation.
    keys: Vec<hmac::Key>,
    /// By node, the longest idle first.
    idle: Mutex<HashMap<i32, Vec<(Stream, Instant)>>>,
    /// By node. One connection to it is being made at a time.
    dialling: Mutex<HashMap<i32, Arc<tokio::sync::Mutex<()>>>>,
    last_warning: Mutex<Option<Instant>>,
}

impl Links {
    pub fn new(settings: &Settings, peering: &Peering) -> Self {
        let secrets = settings.peers.secret.iter().chain(&settings.peers.previous_secret);
        let mut keys = Vec::from_iter(secrets.map(|secret| derive_key(secret)));
        if keys.is_empty() {
            keys.push(hmac::Key::new(hmac::HMAC_SHA256, &[0; PROOF_BYTES]));
        }
        Self {
            own: settings.node_id,
            peers: peering.peers.clone(),
            transport: peering.transport.clone(),
            lease: settings.cluster_lease,
            max_frame_bytes: settings.socket_request_max_bytes + SPARE_FRAME_BYTES,
            cluster_id: OnceLock::new(),
            keys,
            idle: Mutex::default(),
            dialling: Mutex::default(),
            last_warning: Mutex::default(),
        }
    }

    /// One of `--peers`.
    pub fn member(&self, node: i32) -> Option<Member> {
        Some(Member { node, address: self.peers.get(&node)?.to_string() })
    }

    pub fn others(&self) -> impl Iterator<Item = Member> {
        self.peers.keys().filter(|&&node| node != self.own).filter_map(|&node| self.member(node))
    }

    pub async fn ask<T: DeserializeOwned>(
        self: &Arc<Self>,
        to: &Member,
        request: &Request,
        patience: Duration,
    ) -> Result<T, String> {
        Ok(self.call(to, request, &[], patience).await?.0)
    }

    /// Also gives the answer's tail.
    pub async fn call<T: DeserializeOwned>(
        self: &Arc<Self>,
        to: &Member,
        request: &Request,
        tail: &[Bytes],
        patience: Duration,
    ) -> Result<(T, Bytes), String> {
        let (deadline, node) = (Instant::now() + patience, to.node);
        let envelope = Envelope { cluster_id: self.cluster_id.get().cloned(), node };
        let (links, parts) =
            (self.clone(), [&[encode(&(envelope, request)).into()], tail].concat());
        let exchange = async {
            let mut stream = timeout_at(deadline, self.connection(to)).await??;
            let exchange = async move {
                send(&mut *stream, &(), &parts).await?;
                let frame = receive(&mut *stream, links.max_frame_bytes).await?;
                links.put_idle(node, stream);
                Ok(frame)
            };
            let mut exchange =
                Lingering(Some(Box::pin(async move { timeout_at(deadline, exchange).await? })));
            let mut frame = exchange.finish().await?;
            io::Result::Ok((decode::<Result<T, String>>(&mut frame)?, frame))
        };
        match exchange.await {
            Ok((answer, tail)) => answer.map(|answer| (answer, tail)),
            Err(cause) => {
                if cause.kind() != io::ErrorKind::TimedOut {
                    // The others are most likely dead too.
                    self.idle.lock().remove(&node);
                }
                Err(cause.to_string())
            }
        }
    }

    async fn connection(self: &Arc<Self>, to: &Member) -> io::Result<Stream> {
        loop {
            if let Some(stream) = self.take_idle(to.node) {
                return Ok(stream);
            }
            let dialling = self.dialling.lock().entry(to.node).or_default().clone();
            let turn = dialling.lock_owned().await;
            if let Some(stream) = self.take_idle(to.node) {
                return Ok(stream);
            }
            let (links, to) = (self.clone(), to.clone());
            let dial = async move {
                (links.dial(&to).await.map(|it| links.put_idle(to.node, it)), turn).0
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

    fn put_idle(&self, node: i32, stream: Stream) {
        let idle = &mut *self.idle.lock();
        let idle = idle.entry(node).or_default();
        idle.extend((idle.len() < MAX_IDLE_CONNECTIONS).then(|| (stream, Instant::now())));
    }

    /// `--peers` overrules the address that a node had when it joined.
    async fn dial(&self, to: &Member) -> io::Result<Stream> {
        let address = self.peers.get(&to.node).cloned().map_or_else(|| to.address.parse(), Ok);
        let dial = async {
            let mut stream = self.transport.connect(&address.map_err(io::Error::other)?).await?;
            let own = nonce()?;
            send(&mut *stream, &(GREETING, own), &[]).await?;
            let theirs: Nonce = hear(&mut stream).await?;
            // One proof for each secret, so that the other end needs to know only one of them.
            let proofs = self.keys.iter().map(|key| hmac::sign(key, &claim("dial", own, theirs)));
            let proofs = Vec::from_iter(proofs.flat_map(|proof| proof.as_ref().to_vec()));
            send(&mut *stream, &proofs, &[]).await?;
            self.verify(&claim("answer", own, theirs), hear(&mut stream).await?).map(|_| stream)
        };
        timeout(self.lease * GREETING_IN_LEASES, dial).await?
    }

    /// The answering end's part of [`dial`](Self::dial). It proves itself only to one who has.
    pub async fn greet(&self, stream: &mut Stream) -> io::Result<()> {
        let ((greeting, theirs), own): (([u8; 8], Nonce), _) = (hear(stream).await?, nonce()?);
        if greeting != GREETING {
            return Err(io::Error::other(
                "it is no Clattering node of a version that this one knows",
            ));
        }
        send(&mut **stream, &own, &[]).await?;
        let verdict = self.verify(&claim("dial", theirs, own), hear(stream).await?);
        let proof = verdict.as_ref().map(|key| hmac::sign(key, &claim("answer", theirs, own)));
        send(&mut **stream, &proof.as_ref().map_or(&[][..], AsRef::as_ref), &[]).await?;
        verdict.map(drop)
    }

    /// Finds the key with which one of `proofs` was made.
    fn verify(&self, claim: &[u8], proofs: Vec<u8>) -> io::Result<&hmac::Key> {
        let is_proved =
            |key| proofs.chunks(PROOF_BYTES).any(|proof| hmac::verify(key, claim, proof).is_ok());
        let key = self.keys.iter().find(|&key| is_proved(key));
        key.ok_or_else(|| io::Error::other("it has another cluster.secret"))
    }

    /// A peer that is refused tries again many times a second.
    pub fn warn_seldom(&self, message: std::fmt::Arguments<'_>) {
        let last = &mut *self.last_warning.lock();
        if last.is_none_or(|last| last.elapsed() >= WARNING_INTERVAL) {
            *last = Some(Instant::now());
            tracing::warn!("{message}");
        }
    }
}

/// An exchange that goes on in the background if it is dropped midway.
struct Lingering(Option<BoxFuture<'static, io::Result<Bytes>>>);

impl Lingering {
    async fn finish(&mut self) -> io::Result<Bytes> {
        let outcome = self.0.as_mut().expect("it is finished once").await;
        self.0 = None;
        outcome
    }
}

impl Drop for Lingering {
    fn drop(&mut self) {
        if let Some((rest, runtime)) = self.0.take().zip(tokio::runtime::Handle::try_current().ok())
        {
            runtime.spawn(rest);
        }
    }
}

async fn hear<T: DeserializeOwned>(stream: &mut Stream) -> io::Result<T> {
    decode(&mut receive(&mut **stream, MAX_GREETING_BYTES).await?)
}

fn derive_key(secret: &str) -> hmac::Key {
    let mut key = [0; PROOF_BYTES];
    pbkdf2::derive(
        pbkdf2::PBKDF2_HMAC_SHA256,
        KEY_ITERATIONS,
        &GREETING,
        secret.as_bytes(),
        &mut key,
    );
    hmac::Key::new(hmac::HMAC_SHA256, &key)
}

fn claim(role: &str, dialler: Nonce, answerer: Nonce) -> Vec<u8> {
    [role.as_bytes(), &dialler, &answerer].concat()
}

fn nonce() -> io::Result<Nonce> {
    let random = ring::rand::generate(&SystemRandom::new());
    Ok(random.map_err(|_| io::Error::other("the system gives no random bytes"))?.expose())
}

/// A `cluster.secret` for nodes that are started together.
pub fn new_secret() -> io::Result<String> {
    Ok(format!("{:032x}", u128::from_be_bytes(nonce()?)))
}
