//! A broker from the inside, without a connection: for the embedding API and for HTTP.

mod client_settings;
mod cluster;
mod disruptions;
mod group_actions;
mod groups;
mod http_security;
mod logs;
mod moves;
mod progress;
mod quotas;
mod records;
mod search;
mod seed;
mod share_groups;
mod state_topic;
mod topic_configs;
mod topics;
mod viewer;
mod wait;

use std::fmt::Display;
use std::sync::Arc;

use clattering_metadata::{AclSubject, Image, Refusal};
use clattering_protocol::{ErrorCode, Quoted};
use clattering_records::Timestamp;
use prometheus::proto::MetricFamily;

use crate::services::Services;
use crate::services::faults::Faults;
use crate::services::security::Principal;
use crate::storage::measure_volume;

pub use self::client_settings::{ClientLibrary, GroupMember, client_settings};
pub use self::cluster::{NodeReport, Relay};
pub use self::group_actions::{
    ActionError, ActionOptions, ActionReport, ResetTarget, Skip, SkippedRecord,
};
pub use self::groups::{Backlog, GroupReport, PartitionReport};
pub use self::http_security::{
    HttpClient, HttpLogin, HttpLoginError, HttpSecurity, HttpSecurityError,
};
pub use self::progress::ProgressReport;
pub use self::records::NewRecord;
pub use self::search::{Search, SearchCursor, SearchStep};
pub(crate) use self::seed::SeedMark;
pub use self::seed::{Seed, SeedEntry, SeedError};
pub use self::share_groups::{GivenUp, ShareReport};
pub use self::state_topic::{AppendError, StateTopic};
pub use self::topics::{LogReport, NewTopic, TopicReport};
pub use self::wait::{Goal, WaitTimedOut};

/// A `Control` is cheap to clone. Its async methods must run on the broker's runtime.
#[derive(Clone)]
pub struct Control {
    pub(crate) services: Arc<Services>,
    pub(crate) relay: Option<Relay>,
    /// This user's ACLs limit the topics, records and groups that are shown. With `None`, all are
    /// shown.
    pub(crate) viewer: Option<Arc<AclSubject>>,
    /// This user has logged in. Unlike `viewer`, it is also set if no ACLs apply.
    pub(crate) principal: Principal,
}

impl Control {
    pub(crate) fn new(services: Arc<Services>, relay: Option<Relay>) -> Self {
        Self { services, relay, viewer: None, principal: Principal::anonymous() }
    }

    pub fn cluster_id(&self) -> &str {
        &self.services.env.cluster_id
    }

    /// Returns the time to compare with records' timestamps.
    pub fn wall_time(&self) -> Timestamp {
        self.services.env.clock.wall()
    }

    /// Returns the metadata as this node has it now. No viewer's ACLs limit it.
    pub fn image(&self) -> Image {
        self.services.catalog.topics().image.clone()
    }

    pub fn faults(&self) -> &Faults {
        &self.services.faults
    }

    /// Returns how much of `queued.max.request.bytes` the connections hold.
    pub fn queued_bytes(&self) -> usize {
        self.services.budget.used()
    }

    pub fn metrics(&self) -> Vec<MetricFamily> {
        self.services.env.metrics.registry.gather()
    }

    /// Returns the free space of the data directory's volume. This call blocks.
    pub fn free_bytes(&self) -> Option<u64> {
        measure_volume(&self.services.env.data_dir).map(|[_, free]| free)
    }
}

fn failure(code: ErrorCode, topic: &str, cause: impl Display) -> Refusal {
    Refusal::new(code, format!("topic {}: {cause}", Quoted(topic)))
}
