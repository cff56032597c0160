//! The choices that are made before a broker starts.

use std::path::PathBuf;

use clattering_broker::{InitialTopic, Options, TEST_SETTINGS};
use clattering_log::{DiskFs, StoreOptions};
use clattering_metadata::Settings;
use tempfile::TempDir;

use super::runtime_thread::RuntimeThread;
use super::{Broker, Error};
use crate::config_providers::{self, values_mut};

const ANY_PORT: (&str, &str) = ("listeners", "PLAINTEXT://127.0.0.1:0");
/// A hundred brokers may share one process's descriptors.
const MAX_OPEN_FILES: usize = 32;

/// Describes a [`Broker`]. Nothing is checked before [`start`](Self::start).
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Builder {
    topics: Vec<InitialTopic>,
    settings: Vec<(String, String)>,
    data_dir: Option<PathBuf>,
    port: Option<u16>,
    #[cfg(feature = "console")]
    has_http: bool,
}

impl Builder {
    /// Adds a topic that exists once the broker has started.
    pub fn topic(mut self, name: impl Into<String>, partitions: i32) -> Self {
        self.topics.push(InitialTopic::new(&name.into(), Some(partitions)));
        self
    }

    /// Sets a broker setting, under Kafka's name for it.
    pub fn set(mut self, name: impl Into<String>, value: impl ToString) -> Self {
        self.settings.push((name.into(), value.to_string()));
        self
    }

    /// Keeps the data in this directory, syncs it, and leaves it in place. By default the data is
    /// in a temporary directory that is never synced and is removed with the broker. On Windows
    /// only the default works.
    pub fn data_dir(mut self, path: impl Into<PathBuf>) -> Self {
        self.data_dir = Some(path.into());
        self
    }

    /// Listens on this port, and not on a free one.
    pub fn port(mut self, port: u16) -> Self {
        self.port = Some(port).filter(|&port| port != 0);
        self
    }

    /// Also serves HTTP, faults included, on a free loopback port: [`Broker::http_address`].
    /// With the feature `registry`, that port also serves the schema registry.
    #[cfg(feature = "console")]
    pub fn http(mut self) -> Self {
        self.has_http = true;
        self
    }

    /// Returns once the broker serves.
    pub fn start(self) -> Result<Broker, Error> {
        let broker = self.prepare()?;
        if !broker.node().settings().described_peers().map_err(Error::setup)?.is_empty() {
            let fault =
                "controller.quorum.voters names several nodes; start_cluster starts a cluster";
            return Err(Error::setup(fault));
        }
        broker.launch()
    }

    #[cfg(feature = "cluster")]
    pub(super) fn for_node(&self, id: i32) -> Result<Self, Error> {
        let data_dir = self.data_dir.as_ref().map(|root| root.join(format!("node-{id}")));
        let port = self.port.map(|first| u16::try_from(i32::from(first) + id - 1)).transpose();
        let port = port.map_err(|_| Error::setup("the ports would go beyond 65535"))?;
        Ok(Self { data_dir, port, ..self.clone() }.set("node.id", id))
    }

    pub(super) fn prepare(mut self) -> Result<Broker, Error> {
        config_providers::resolve(values_mut(&mut self.settings)).map_err(Error::setup)?;
        let given = self.settings.iter().map(|(name, value)| (name.as_str(), value.as_str()));
        let presets = [ANY_PORT].into_iter().chain(TEST_SETTINGS);
        let mut settings = Settings::new(presets.chain(given)).map_err(Error::setup)?;
        if let Some(port) = self.port {
            settings.listeners[0].address.port = port;
        }
        if let Some(warning) = clattering_metadata::ignored_warning(settings.ignored()) {
            tracing::warn!("{warning}");
        }
        let (scratch, options) = match self.data_dir.or(settings.log_dir.clone()) {
            Some(path) => {
                (None, Options::on_disk(settings, DiskFs::durable().map_err(Error::setup)?, path))
            }
            None => {
                let scratch = TempDir::with_prefix("clattering-").map_err(Error::setup)?;
                let path = scratch.path().to_owned();
                (Some(scratch), Options::on_disk(settings, DiskFs::NEVER_SYNCED, path))
            }
        };
        let store = StoreOptions { max_open_files: MAX_OPEN_FILES, ..StoreOptions::default() };
        let options = Options { topics: self.topics, store, ..options };
        #[cfg(feature = "console")]
        let options = Options { relay: Some(clattering_console::answer_peer), ..options };
        let runtime = RuntimeThread::start()
            .map_err(|cause| Error::setup(format!("cannot start: {cause}")))?;
        #[cfg(feature = "console")]
        if self.has_http {
            return Broker::with_http(options, scratch, runtime);
        }
        Ok(Broker::new(options, scratch, runtime))
    }
}
