//! A broker from the inside, without a connection: for the embedding API and for HTTP.

mod cluster;
mod groups;
mod http_security;
mod records;
mod topics;
mod viewer;

use std::fmt::Display;
use std::sync::Arc;

use clattering_metadata::{Refusal, Subject};
use clattering_protocol::{ErrorCode, Quoted};
use clattering_records::Timestamp;
use prometheus::proto::MetricFamily;

use crate::Faults;
use crate::node::{Node, measure_volume};

pub use self::cluster::{NodeReport, Relay};
pub use self::groups::{Backlog, GroupReport, PartitionReport};
pub use self::http_security::{HttpClient, HttpLoginError, HttpSecurity, HttpSecurityError};
pub use self::records::NewRecord;
pub use self::topics::{LogReport, TopicReport};

/// Cheap to clone. Its async methods must run on the broker's runtime.
#[derive(Clone)]
pub struct Control {
    pub(crate) node: Arc<Node>,
    /// Whose ACLs bound the topics, records and groups that it shows. `None` sees all.
    pub(crate) viewer: Option<Arc<Subject>>,
}

impl Control {
    pub fn cluster_id(&self) -> &str {
        &self.node.cluster_id
    }

    /// The time to compare with records' timestamps.
    pub fn wall_time(&self) -> Timestamp {
        self.node.clock.wall()
    }

    pub fn faults(&self) -> &Faults {
        &self.node.faults
    }

    /// What connections hold of `queued.max.request.bytes`.
    pub fn queued_bytes(&self) -> usize {
        self.node.budget.used()
    }

    pub fn meters(&self) -> Vec<MetricFamily> {
        self.node.meters.registry.gather()
    }

    /// What the data directory's volume has left. Blocks.
    pub fn free_bytes(&self) -> Option<u64> {
        measure_volume(&self.node.data_dir).map(|[_, free]| free)
    }
}

fn failure(code: ErrorCode, topic: &str, cause: impl Display) -> Refusal {
    Refusal::new(code, format!("topic {}: {cause}", Quoted(topic)))
}
