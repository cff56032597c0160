//! One broker across its stops and restarts. It keeps its addresses, data, faults and clock.

use std::error::Error;
use std::io;
use std::net::SocketAddr;
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use clattering_log::Fs;
use clattering_metadata::{Address, Settings};
use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use tokio::net::TcpSocket;
use tokio::runtime::Handle;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use super::{LocalError, TIMEOUT};
use crate::broker::{Broker, Options};
use crate::control::{Control, Seed};
use crate::network::{Listeners, reachable, reusable_socket};
use crate::runtime::{Clock, blocking};
use crate::services::faults::Faults;

/// Connects a broker to its cluster. This crate does not depend on the one that replicates.
pub trait ClusterLink: Send + Sync {
    fn node_count(&self) -> usize;

    /// Founds or joins the cluster, and returns once the broker has caught up with it.
    fn start(
        &self,
        listeners: Listeners,
        options: Options,
    ) -> BoxFuture<'static, Result<Broker, Box<dyn Error + Send + Sync>>>;

    /// Turns the other nodes away, until the future is dropped.
    fn refuse_peers(&self) -> BoxFuture<'static, ()>;
}

/// A broker that may be running or stopped.
///
/// Starts and stops run as tasks on the node's runtime, so they finish even if the caller leaves.
pub struct LocalNode {
    id: i32,
    faults: Arc<Faults>,
    runtime: Handle,
    pub(super) has_temporary_data: bool,
    pub(super) clock_ahead_ms: Arc<AtomicU64>,
    pub(super) link: OnceLock<Arc<dyn ClusterLink>>,
    closing: CancellationToken,
    status: Mutex<Status>,
    /// A start or a stop holds this lock from beginning to end.
    lifecycle: tokio::sync::Mutex<Lifecycle>,
}

struct Status {
    options: Options,
    /// This is kept after a stop, since HTTP still needs the users and the ACLs.
    control: Option<Control>,
    is_running: bool,
    addresses: Vec<SocketAddr>,
}

#[derive(Default)]
struct Lifecycle {
    running: Option<Broker>,
    /// This is false until the first start, and again after a reset.
    has_started: bool,
    /// These sockets are bound but do not listen, so that a stopped broker keeps its ports and
    /// refuses clients.
    placeholders: Vec<TcpSocket>,
    /// The peer port stays open while the broker is stopped, and this task turns the other nodes away.
    refusing: JoinSet<()>,
}

impl LocalNode {
    /// Makes a node that has not started yet. Only a node with temporary data can be reset.
    pub fn new(options: Options, has_temporary_data: bool, runtime: Handle) -> Arc<Self> {
        Arc::new(Self {
            id: options.settings.node_id,
            faults: options.faults.clone(),
            runtime,
            has_temporary_data,
            clock_ahead_ms: Arc::default(),
            link: OnceLock::new(),
            closing: CancellationToken::new(),
            status: Mutex::new(Status {
                options,
                control: None,
                is_running: false,
                addresses: Vec::new(),
            }),
            lifecycle: Default::default(),
        })
    }

    /// Makes this a node of a cluster. Call it once, before the first start.
    pub fn join(&self, link: Arc<dyn ClusterLink>) {
        assert!(self.link.set(link).is_ok(), "a node joins only one cluster");
    }

    pub fn id(&self) -> i32 {
        self.id
    }

    pub fn faults(&self) -> &Arc<Faults> {
        &self.faults
    }

    pub fn settings(&self) -> Settings {
        self.status.lock().options.settings.clone()
    }

    /// Returns where each listener is bound. The list is empty before the first start.
    pub fn addresses(&self) -> Vec<SocketAddr> {
        self.status.lock().addresses.clone()
    }

    /// Returns the address for a client's `bootstrap.servers`.
    pub(super) fn bootstrap(&self) -> Option<String> {
        let status = self.status.lock();
        let advertised = status.options.settings.listeners[0].advertised.clone();
        match advertised.filter(Address::is_reachable) {
            Some(address) => Some(address.to_string()),
            None => status.addresses.first().map(|bound| reachable(*bound).to_string()),
        }
    }

    /// Returns `None` while the broker is stopped.
    pub fn control(&self) -> Option<Control> {
        let status = self.status.lock();
        status.control.clone().filter(|_| status.is_running)
    }

    /// Returns the control of the latest run, even if that run is over.
    pub(super) fn latest_control(&self) -> Option<Control> {
        self.status.lock().control.clone()
    }

    /// Starts `task` at once on the node's runtime.
    pub fn spawn<T: Send + 'static, F: Future<Output = T> + Send + 'static>(
        &self,
        task: F,
    ) -> impl Future<Output = Result<T, LocalError>> + use<T, F> {
        let task = self.runtime.spawn(task);
        async { task.await.map_err(|_| LocalError::Closed) }
    }

    /// Starts the broker unless it runs. A node of a cluster gives up if no majority forms.
    pub async fn start(self: Arc<Self>) -> Result<(), LocalError> {
        self.start_with(None, TIMEOUT).await
    }

    /// Starts the broker unless it runs. Only a broker that is in no cluster applies `seed`.
    pub(super) async fn start_with(
        self: Arc<Self>,
        seed: Option<Arc<Seed>>,
        patience: Duration,
    ) -> Result<(), LocalError> {
        let node = self.clone();
        let start = async move {
            let lifecycle = &mut *node.lifecycle.lock().await;
            if lifecycle.running.is_some() {
                return Ok(());
            }
            let outcome = node.boot(lifecycle, seed, patience).await;
            if outcome.is_err() {
                node.hold_ports(lifecycle);
            }
            outcome
        };
        self.spawn(start).await?
    }

    /// Closes every connection and refuses new ones. In a cluster, the broker first hands its
    /// partitions to other leaders.
    pub async fn stop(self: Arc<Self>) -> Result<(), LocalError> {
        let node = self.clone();
        let stop = async move {
            let lifecycle = &mut *node.lifecycle.lock().await;
            let Some(running) = lifecycle.running.take() else { return Ok(()) };
            node.status.lock().is_running = false;
            let outcome = running.stop().await;
            node.hold_ports(lifecycle);
            outcome.map_err(LocalError::Stop)
        };
        self.spawn(stop).await?
    }

    pub async fn restart(self: Arc<Self>) -> Result<(), LocalError> {
        self.clone().stop().await?;
        self.start().await
    }

    /// Stops the broker for good. This also ends a start that waits for a majority.
    pub(super) async fn close(self: Arc<Self>) -> Result<(), LocalError> {
        self.closing.cancel();
        self.stop().await
    }

    /// Removes all that the node has gathered since it was made. It must be stopped.
    pub(super) async fn wipe(self: Arc<Self>) -> Result<(), LocalError> {
        let lifecycle = &mut *self.lifecycle.lock().await;
        if lifecycle.running.is_some() || !self.has_temporary_data {
            return Err(LocalError::Durable);
        }
        lifecycle.has_started = false;
        self.faults.clear(None);
        self.clock_ahead_ms.store(0, Ordering::Relaxed);
        let Options { fs, data_dir, .. } = self.status.lock().options.clone();
        blocking(move || remove_contents(&*fs, &data_dir)).await.map_err(LocalError::Remove)
    }

    async fn boot(
        &self,
        lifecycle: &mut Lifecycle,
        seed: Option<Arc<Seed>>,
        patience: Duration,
    ) -> Result<(), LocalError> {
        if self.closing.is_cancelled() {
            return Err(LocalError::Closed);
        }
        let mut options = self.status.lock().options.for_another_run();
        // The clock is made here, because the runtime that made the options may have paused its own.
        let (system, ahead) = (Clock::system(), self.clock_ahead_ms.clone());
        options.clock = Clock::new(move || {
            system.wall() + Duration::from_millis(ahead.load(Ordering::Relaxed))
        });
        if lifecycle.has_started {
            // A restart must not bring back a topic that was deleted.
            options.topics.clear();
        }
        lifecycle.placeholders.clear();
        lifecycle.refusing.shutdown().await;
        let listeners = Listeners::bind(&options.settings).map_err(LocalError::start)?;
        let addresses = listeners.addresses();
        let running = match self.link.get() {
            None => {
                let started = Broker::start_seeded(listeners, options, seed.as_deref());
                started.await.map_err(LocalError::start)?
            }
            Some(link) => {
                let started = tokio::time::timeout(patience, link.start(listeners, options));
                let started = self.closing.run_until_cancelled(started).await;
                let started = started.ok_or(LocalError::Closed)?;
                started.map_err(|_| LocalError::NoMajority)?.map_err(LocalError::Start)?
            }
        };
        let (mut status, control) = (self.status.lock(), running.control());
        for (listener, bound) in status.options.settings.listeners.iter_mut().zip(&addresses) {
            listener.address.port = bound.port();
        }
        // Clients refuse a cluster whose id has changed, so a reset keeps it.
        status.options.cluster_id = Some(control.cluster_id().to_owned());
        (status.control, status.is_running, status.addresses) = (Some(control), true, addresses);
        (lifecycle.running, lifecycle.has_started) = (Some(running), true);
        Ok(())
    }

    fn hold_ports(&self, lifecycle: &mut Lifecycle) {
        lifecycle.placeholders = self.addresses().iter().filter_map(placeholder).collect();
        if let Some(link) = self.link.get() {
            lifecycle.refusing.spawn(link.refuse_peers());
        }
    }
}

/// Reserves a port. If that fails, the restart still works unless something else takes the port.
fn placeholder(address: &SocketAddr) -> Option<TcpSocket> {
    let socket = reusable_socket(*address).ok()?;
    socket.bind(*address).ok().map(|()| socket)
}

/// The directory itself stays, so that no other user can take its name.
fn remove_contents(fs: &dyn Fs, directory: &Path) -> io::Result<()> {
    let mut paths = fs.list(directory)?.into_iter().map(|name| directory.join(name));
    paths.try_for_each(|path| fs.remove_file(&path).or_else(|_| fs.remove_dir(&path)))
}
