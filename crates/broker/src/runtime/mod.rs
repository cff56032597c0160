//! What every other layer takes from its surroundings: settings, time, chance, tasks and metrics.

mod clock;
mod metrics;
mod random;
mod slow_syncs;
mod tasks;
mod tls_transport;

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;

use clattering_metadata::{Address, Settings};
use clattering_protocol::StrBytes;
use clattering_protocol::messages::BrokerId;

pub use self::clock::Clock;
pub(crate) use self::metrics::Metrics;
pub(crate) use self::random::Random;
pub(crate) use self::slow_syncs::SlowSyncs;
pub(crate) use self::tasks::{Tasks, blocking};
pub use self::tls_transport::TlsTransport;

/// The identity and the surroundings of one broker. It holds no topics, groups or connections.
pub(crate) struct Environment {
    pub id: BrokerId,
    pub cluster_id: StrBytes,
    /// This is the address of the first listener. It is `None` only in a simulation.
    pub address: Option<Address>,
    pub rack: Option<StrBytes>,
    pub settings: Arc<Settings>,
    pub data_dir: PathBuf,
    pub http_address: Option<SocketAddr>,
    pub clock: Clock,
    pub random: Random,
    pub metrics: Metrics,
    pub slow_syncs: Arc<SlowSyncs>,
    pub tasks: Tasks,
}

impl Environment {
    /// The largest response is a fetch, whose first batch may come on top of its limit.
    pub(crate) fn max_response_bytes(&self) -> usize {
        self.settings.fetch_max_bytes.saturating_add(self.settings.socket_request_max_bytes)
    }
}
