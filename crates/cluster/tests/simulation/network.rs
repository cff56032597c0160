//! The simulated connections between nodes. As under TCP, a cut holds bytes back, and they arrive
//! once it heals.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, ErrorKind};
use std::sync::atomic::{AtomicI64, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use clattering_cluster::{Stream, Transport};
use clattering_metadata::Address;
use fastrand::Rng;
use futures_util::future::BoxFuture;
use tokio::io::{AsyncReadExt, AsyncWriteExt, DuplexStream, ReadHalf, WriteHalf, duplex, split};
use tokio::sync::{mpsc, watch};
use tokio::time::{Instant, sleep_until};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

const BUFFER_BYTES: usize = 16 << 10;
/// One direction of a connection has at most this many packets on their way.
const MAX_PACKETS: usize = 64;

/// One direction between two nodes: the sender and the receiver.
type Direction = (i32, i32);

pub struct Network {
    /// This holds a count of the changes, and the directions that are cut.
    cuts: watch::Sender<(u64, BTreeSet<Direction>)>,
    listeners: Mutex<BTreeMap<i32, (mpsc::UnboundedSender<DuplexStream>, CancellationToken)>>,
    /// This counts the deliveries by their sender.
    deliveries: Mutex<BTreeMap<i32, i64>>,
    /// Each open connection has two directions.
    open_directions: AtomicI64,
    rng: Mutex<Rng>,
    /// Without this, each packet takes a random time of up to 3 ms.
    latency: Mutex<Option<Duration>>,
}

/// The transport of one node, until it goes down.
pub struct SimulatedTransport {
    network: Arc<Network>,
    node: i32,
    dead: CancellationToken,
    arrivals: tokio::sync::Mutex<mpsc::UnboundedReceiver<DuplexStream>>,
}

impl Network {
    pub fn new(seed: u64) -> Arc<Self> {
        let (cuts, listeners, deliveries, open_directions, latency) = Default::default();
        let rng = Mutex::new(Rng::with_seed(seed));
        Arc::new(Self { cuts, listeners, deliveries, open_directions, latency, rng })
    }

    pub fn transport(self: &Arc<Self>, node: i32, dead: CancellationToken) -> SimulatedTransport {
        let (listener, arrivals) = mpsc::unbounded_channel();
        self.listeners.lock().unwrap().insert(node, (listener, dead.clone()));
        SimulatedTransport { network: self.clone(), node, dead, arrivals: arrivals.into() }
    }

    /// Makes each packet take this long, which is half of a round trip.
    pub fn set_latency(&self, latency: Duration) {
        *self.latency.lock().unwrap() = Some(latency);
    }

    pub fn discard_node(&self, node: i32) {
        self.listeners.lock().unwrap().remove(&node);
    }

    pub fn connections(&self) -> i64 {
        self.open_directions.load(Ordering::Relaxed) / 2
    }

    pub fn deliveries_from(&self, node: i32) -> i64 {
        self.deliveries.lock().unwrap().get(&node).copied().unwrap_or(0)
    }

    /// Cuts these directions, and heals all others.
    pub fn cut(&self, directions: impl IntoIterator<Item = Direction>) {
        self.cuts.send_modify(|cuts| *cuts = (cuts.0 + 1, directions.into_iter().collect()));
    }

    /// While `node` can hear or reach no other node, returns a number that stays the same.
    pub fn isolation(&self, node: i32) -> Option<u64> {
        let (change, directions) = &*self.cuts.borrow();
        let listeners = self.listeners.lock().unwrap();
        let others = || listeners.keys().copied().filter(|&it| it != node);
        let is_mute = others().all(|it| directions.contains(&(node, it)));
        (is_mute || others().all(|it| directions.contains(&(it, node)))).then_some(*change)
    }

    async fn await_open(&self, direction: Direction) {
        self.cuts.subscribe().wait_for(|cuts| !cuts.1.contains(&direction)).await.unwrap();
    }

    /// Carries bytes in one direction. What was sent before the sender died still arrives.
    async fn carry(
        self: Arc<Self>,
        direction: Direction,
        dead: CancellationToken,
        mut from: ReadHalf<DuplexStream>,
        mut to: WriteHalf<DuplexStream>,
    ) {
        self.open_directions.fetch_add(1, Ordering::Relaxed);
        let (packets, mut on_their_way) = mpsc::channel(MAX_PACKETS);
        let network = self.clone();
        let send = async move {
            let mut bytes = Vec::with_capacity(BUFFER_BYTES);
            while let Some(Ok(1..)) = dead.run_until_cancelled(from.read_buf(&mut bytes)).await
                && !dead.is_cancelled()
            {
                let random = || Duration::from_millis(network.rng.lock().unwrap().u64(..4));
                let arrival =
                    Instant::now() + network.latency.lock().unwrap().unwrap_or_else(random);
                if packets.send((arrival, bytes.clone())).await.is_err() {
                    break;
                }
                bytes.clear();
            }
        };
        let _sending = AbortOnDropHandle::new(tokio::spawn(send));
        while let Some((arrival, bytes)) = on_their_way.recv().await {
            sleep_until(arrival).await;
            self.await_open(direction).await;
            tracing::debug!("{direction:?} delivers {} bytes", bytes.len());
            *self.deliveries.lock().unwrap().entry(direction.0).or_default() += 1;
            if to.write_all(&bytes).await.is_err() {
                break;
            }
        }
        self.await_open(direction).await;
        let _ = to.shutdown().await;
        self.open_directions.fetch_sub(1, Ordering::Relaxed);
    }
}

impl Transport for SimulatedTransport {
    fn connect<'a>(&'a self, address: &'a Address) -> BoxFuture<'a, io::Result<Stream>> {
        Box::pin(async move {
            let (network, own, other) = (&self.network, self.node, address.port.into());
            network.await_open((own, other)).await;
            let found = network.listeners.lock().unwrap().get(&other).cloned();
            let (listener, theirs) =
                found.filter(|it| !it.1.is_cancelled()).ok_or(ErrorKind::ConnectionRefused)?;
            let ((near, near_end), (far, far_end)) = (duplex(BUFFER_BYTES), duplex(BUFFER_BYTES));
            let ((near_out, near_in), (far_out, far_in)) = (split(near_end), split(far_end));
            tokio::spawn(network.clone().carry((own, other), self.dead.clone(), near_out, far_in));
            tokio::spawn(network.clone().carry((other, own), theirs, far_out, near_in));
            listener.send(far).map_err(|_| ErrorKind::ConnectionRefused)?;
            Ok(Box::new(near) as Stream)
        })
    }

    fn accept(
        &self,
    ) -> BoxFuture<'_, io::Result<(String, BoxFuture<'static, io::Result<Stream>>)>> {
        Box::pin(async move {
            let stream = self.arrivals.lock().await.recv().await.ok_or(ErrorKind::NotConnected)?;
            Ok((String::new(), Box::pin(async { Ok(Box::new(stream) as Stream) }) as _))
        })
    }
}
