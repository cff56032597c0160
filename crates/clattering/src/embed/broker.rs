//! The handle of an embedded broker, which starts, stops and restarts it.

use std::fmt;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use clattering_broker::{Control, Faults, LocalError, LocalNode, LocalNodes, Options, reachable};
use tempfile::TempDir;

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
    bootstrap: String,
    http_address: Option<SocketAddr>,
    #[cfg(feature = "registry")]
    schema_registry_url: Option<String>,
    /// This holds one node, even in a cluster.
    pub(super) nodes: LocalNodes,
    pub(super) faults: Arc<Faults>,
    pub(super) runtime: RuntimeThread,
    /// This field is last, so that the directory is removed once nothing writes to it.
    _scratch: Option<TempDir>,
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
        self.node().id()
    }

    /// Returns `HOST:PORT`, for a client's `bootstrap.servers`.
    pub fn bootstrap(&self) -> &str {
        &self.bootstrap
    }

    /// Returns the HTTP address, if the builder asked for HTTP.
    pub fn http_address(&self) -> Option<SocketAddr> {
        self.http_address
    }

    /// Returns the URL for a serializer's `schema.registry.url`, if the builder asked for
    /// [HTTP](Builder::http).
    #[cfg(feature = "registry")]
    pub fn schema_registry_url(&self) -> Option<&str> {
        self.schema_registry_url.as_deref()
    }

    /// Closes every connection and refuses new ones. The data and the faults are kept. In a
    /// cluster, the broker first hands its partitions to other leaders.
    pub fn stop(&self) -> Result<(), Error> {
        self.run(|nodes| async move { nodes.stop().await })
    }

    /// Stops the broker if it runs, and starts it again on the same address and data.
    pub fn restart(&self) -> Result<(), Error> {
        self.stop()?;
        self.run(|nodes| async move { nodes.start().await })
    }

    /// Puts the broker back in its starting state, on the same address. It has only the builder's
    /// topics, and no records, groups or faults. Its clock is the system's again.
    ///
    /// The call fails for a broker with a [`data_dir`](Builder::data_dir), and for one broker of a
    /// cluster.
    pub fn reset(&self) -> Result<(), Error> {
        self.run(|nodes| async move { nodes.reset().await })
    }

    /// Moves the broker's clock ahead. When the call returns, the retention, compaction, expiry of
    /// offsets and timeouts of transactions that have become due are done. Members of groups keep
    /// their sessions.
    ///
    /// The clients' clocks do not move, so the records that they write afterwards look old to the
    /// broker. The call fails where [`reset`](Self::reset) does.
    pub fn advance_clock(&self, by: Duration) -> Result<(), Error> {
        self.run(|nodes| async move { nodes.advance_clock(by).await })
    }

    /// Makes a broker that has not started yet.
    pub(super) fn new(
        mut options: Options,
        scratch: Option<TempDir>,
        runtime: RuntimeThread,
    ) -> Self {
        let alarm = runtime.alarm.clone();
        options.store.on_thread_start = Arc::new(move || alarm.watch_this_thread());
        let (faults, http_address) = (options.faults.clone(), options.http_address);
        let node = LocalNode::new(options, scratch.is_some(), runtime.handle().clone());
        let nodes = LocalNodes::new([node], None);
        Self {
            bootstrap: String::new(),
            http_address,
            #[cfg(feature = "registry")]
            schema_registry_url: None,
            nodes,
            faults,
            runtime,
            _scratch: scratch,
        }
    }

    /// Works like [`new`](Self::new), and serves HTTP.
    #[cfg(feature = "console")]
    pub(super) fn with_http(
        options: Options,
        scratch: Option<TempDir>,
        runtime: RuntimeThread,
    ) -> Result<Self, Error> {
        use clattering_console::{Access, AllowedHosts, Console};
        let security = clattering_broker::HttpSecurity::new(&options.settings, None);
        let security = security.map_err(Error::setup)?.into();
        let hosts = AllowedHosts::new(&options.settings, []).into();
        let loopback = clattering_metadata::Address { host: "127.0.0.1".into(), port: 0 };
        let console = runtime.run(async move { Console::bind(&loopback).await });
        let console = console.map_err(Error::setup)?;
        let options = Options { http_address: Some(console.address()), ..options };
        let broker = Self::new(options, scratch, runtime);
        let access = Access { nodes: broker.nodes.clone(), allows_faults: true, security, hosts };
        #[cfg(feature = "registry")]
        let broker = broker.with_schema_registry(console.address(), access.security.has_tls());
        broker.runtime.handle().spawn(console.serve(access));
        Ok(broker)
    }

    #[cfg(feature = "registry")]
    fn with_schema_registry(mut self, address: SocketAddr, has_tls: bool) -> Self {
        let scheme = if has_tls { "https" } else { "http" };
        self.schema_registry_url = Some(format!("{scheme}://{address}"));
        self
    }

    pub(super) fn launch(mut self) -> Result<Self, Error> {
        self.run(|nodes| async move { nodes.launch().await })?;
        self.note_bootstrap();
        Ok(self)
    }

    /// Call this after the first start, which chooses the port.
    pub(super) fn note_bootstrap(&mut self) {
        self.bootstrap = reachable(self.node().addresses()[0]).to_string();
    }

    pub(super) fn node(&self) -> &Arc<LocalNode> {
        &self.nodes.all()[0]
    }

    pub(super) fn control(&self) -> Result<Control, Error> {
        self.runtime.alarm.check();
        let control = self.node().control();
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

    fn run<F: Future<Output = Result<(), LocalError>> + Send + 'static>(
        &self,
        act: impl FnOnce(LocalNodes) -> F,
    ) -> Result<(), Error> {
        self.runtime.alarm.check();
        self.runtime.run(act(self.nodes.clone())).map_err(Error::of_node)
    }
}

impl Drop for Broker {
    fn drop(&mut self) {
        in_drop(|| {
            if let Err(cause) = self.run(|nodes| async move { nodes.close().await }) {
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
