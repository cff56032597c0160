//! The handle of an embedded broker, which starts, stops and restarts it.

use std::fmt;
use std::net::SocketAddr;
use std::sync::Arc;

use clattering_broker::{Clock, Control, Faults, Listeners, Options, reachable};
use parking_lot::Mutex;
use tempfile::TempDir;
use tokio::net::TcpSocket;
use tokio::sync::watch;

use super::panic_alarm::in_drop;
use super::runtime_thread::RuntimeThread;
use super::{Builder, Error, ErrorKind};

/// A broker in this process. Dropping it stops it, and frees its port, threads and files.
///
/// Its methods block until they are done. That takes milliseconds, except for [`wait`](Self::wait)
/// and for the methods that need a cluster's majority.
///
/// # Panics
///
/// A panic in one of the broker's threads or tasks is a bug in Clattering. The broker then closes
/// its connections and stops, and its methods and its drop panic with that message.
pub struct Broker {
    id: i32,
    bootstrap: String,
    http_address: Option<SocketAddr>,
    lifecycle: Mutex<Lifecycle>,
    pub(super) faults: Arc<Faults>,
    /// The value is `None` while the broker is stopped.
    pub(super) control: watch::Sender<Option<Control>>,
    pub(super) runtime: RuntimeThread,
    /// This field is last, so that the directory is removed once nothing writes to it.
    _scratch: Option<TempDir>,
}

struct Lifecycle {
    options: Options,
    running: Option<clattering_broker::Broker>,
    addresses: Vec<SocketAddr>,
    /// These sockets are bound but do not listen, so that a stopped broker keeps its ports and
    /// refuses clients.
    placeholders: Vec<TcpSocket>,
    /// The peer port stays open while the broker is stopped, and a task turns the other nodes away.
    #[cfg(feature = "cluster")]
    peering: Option<(clattering_cluster::PeerOptions, tokio::task::JoinSet<()>)>,
}

impl Broker {
    /// Starts a broker on a free loopback port, with temporary data.
    pub fn start() -> Result<Self, Error> {
        Self::builder().start()
    }

    pub fn builder() -> Builder {
        Builder::default()
    }

    /// Returns the broker's `node.id`.
    pub fn id(&self) -> i32 {
        self.id
    }

    /// Returns `HOST:PORT`, for a client's `bootstrap.servers`.
    pub fn bootstrap(&self) -> &str {
        &self.bootstrap
    }

    /// Returns the HTTP address, if the builder asked for HTTP.
    pub fn http_address(&self) -> Option<SocketAddr> {
        self.http_address
    }

    /// Closes every connection and refuses new ones. The data and the faults are kept. In a
    /// cluster, the broker first hands its partitions to other leaders.
    pub fn stop(&self) -> Result<(), Error> {
        self.halt(&mut self.lifecycle.lock())
    }

    /// Stops the broker if it runs, and starts it again on the same address and data.
    pub fn restart(&self) -> Result<(), Error> {
        let mut lifecycle = self.lifecycle.lock();
        self.halt(&mut lifecycle)?;
        self.boot(&mut lifecycle)
    }

    /// Makes a broker that has not started yet.
    pub(super) fn new(mut options: Options, scratch: Option<TempDir>) -> Result<Self, Error> {
        let runtime = RuntimeThread::start()
            .map_err(|cause| Error::setup(format!("cannot start: {cause}")))?;
        let alarm = runtime.alarm.clone();
        options.store.on_thread_start = Arc::new(move || alarm.watch_this_thread());
        let (addresses, placeholders) = Default::default();
        Ok(Self {
            id: options.settings.node_id,
            bootstrap: String::new(),
            http_address: None,
            faults: options.faults.clone(),
            lifecycle: Mutex::new(Lifecycle {
                options,
                running: None,
                addresses,
                placeholders,
                #[cfg(feature = "cluster")]
                peering: None,
            }),
            control: watch::Sender::new(None),
            runtime,
            _scratch: scratch,
        })
    }

    pub(super) fn launch(mut self) -> Result<Self, Error> {
        self.restart()?;
        self.bootstrap = reachable(self.lifecycle.get_mut().addresses[0]).to_string();
        Ok(self)
    }

    #[cfg(feature = "console")]
    pub(super) fn with_http(mut self) -> Result<Self, Error> {
        use clattering_console::{Access, AllowedHosts, Console};
        let settings = &self.lifecycle.get_mut().options.settings;
        let security = clattering_broker::HttpSecurity::new(settings, None);
        let access = Access {
            broker: self.control.subscribe(),
            allows_faults: true,
            security: security.map_err(Error::setup)?.into(),
            hosts: AllowedHosts::new(settings, []).into(),
        };
        let served = self.runtime.run(async {
            let loopback = clattering_metadata::Address { host: "127.0.0.1".into(), port: 0 };
            let console = Console::bind(&loopback).await.map_err(Error::setup)?;
            let address = console.address();
            tokio::spawn(console.serve(access));
            Ok(address)
        });
        self.http_address = Some(served?);
        self.lifecycle.get_mut().options.http_address = self.http_address;
        Ok(self)
    }

    pub(super) fn settings(&self) -> clattering_metadata::Settings {
        self.lifecycle.lock().options.settings.clone()
    }

    #[cfg(feature = "cluster")]
    pub(super) fn with_peers(mut self, peering: clattering_cluster::PeerOptions) -> Self {
        self.lifecycle.get_mut().peering = Some((peering, Default::default()));
        self
    }

    pub(super) fn control(&self) -> Result<Control, Error> {
        self.runtime.alarm.check();
        let control = self.control.borrow().clone();
        control.ok_or_else(|| Error::new(ErrorKind::Stopped, "the broker is stopped"))
    }

    /// Runs `act` on the broker's thread, which has the broker's clock.
    pub(super) fn on_runtime<T: Send + 'static>(
        &self,
        act: impl FnOnce(Control) -> T + Send + 'static,
    ) -> Result<T, Error> {
        let control = self.control()?;
        Ok(self.runtime.run(async { act(control) }))
    }

    fn boot(&self, lifecycle: &mut Lifecycle) -> Result<(), Error> {
        let options = lifecycle.options.for_another_run();
        lifecycle.placeholders.clear();
        #[cfg(feature = "cluster")]
        let peering = lifecycle.peering.as_mut().map(|(peering, refusing)| {
            *refusing = Default::default();
            peering.clone()
        });
        let (running, addresses) = self.runtime.run(async move {
            // The caller's runtime may have paused its clock.
            let options = Options { clock: Clock::system(), ..options };
            let listeners = Listeners::bind(&options.settings).map_err(Error::setup)?;
            let addresses = listeners.addresses();
            #[cfg(feature = "cluster")]
            if let Some(peering) = peering {
                return Ok((
                    super::cluster::start_node(listeners, options, peering).await?,
                    addresses,
                ));
            }
            let running = clattering_broker::Broker::start(listeners, options).await;
            Ok((running.map_err(Error::setup)?, addresses))
        })?;
        for (listener, bound) in lifecycle.options.settings.listeners.iter_mut().zip(&addresses) {
            listener.address.port = bound.port();
        }
        // A restart must not bring back a topic that was deleted.
        lifecycle.options.topics.clear();
        self.control.send_replace(Some(running.control()));
        (lifecycle.running, lifecycle.addresses) = (Some(running), addresses);
        Ok(())
    }

    fn halt(&self, lifecycle: &mut Lifecycle) -> Result<(), Error> {
        self.runtime.alarm.check();
        let Some(running) = lifecycle.running.take() else { return Ok(()) };
        self.control.send_replace(None);
        let outcome = self.runtime.run(running.stop());
        lifecycle.placeholders = lifecycle.addresses.iter().filter_map(placeholder).collect();
        #[cfg(feature = "cluster")]
        if let Some((peering, refusing)) = &mut lifecycle.peering {
            let transport = peering.transport.clone();
            refusing.spawn_on(
                async move { while transport.accept().await.is_ok() {} },
                self.runtime.handle(),
            );
        }
        outcome.map_err(|cause| Error::new(ErrorKind::Storage, cause))
    }
}

/// Reserves a port. If that fails, the restart still works unless something else takes the port.
fn placeholder(address: &SocketAddr) -> Option<TcpSocket> {
    let socket = clattering_broker::reusable_socket(*address).ok()?;
    socket.bind(*address).ok().map(|()| socket)
}

impl Drop for Broker {
    fn drop(&mut self) {
        in_drop(|| {
            if let Err(cause) = self.stop() {
                tracing::error!("the stop was not clean: {cause}");
            }
        });
    }
}

impl fmt::Debug for Broker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Broker").field("bootstrap", &self.bootstrap).finish_non_exhaustive()
    }
}
