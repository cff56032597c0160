//! A broker from the inside, without a connection: for the embedding API and for HTTP.

mod groups;
mod records;
mod topics;

use std::fmt::Display;
use std::net::IpAddr;
use std::sync::Arc;

use clattering_metadata::{Operation, Refusal, Resource, Users};
use clattering_protocol::{ErrorCode, Quoted};
use clattering_records::Timestamp;
use prometheus::proto::MetricFamily;

use crate::login::check_password;
use crate::node::Node;
use crate::{Faults, Principal};

pub use self::groups::{Backlog, GroupReport, PartitionReport};
pub use self::records::NewRecord;
pub use self::topics::TopicReport;

/// Cheap to clone. Its async methods must run on the broker's runtime.
#[derive(Clone)]
pub struct Control {
    pub(crate) node: Arc<Node>,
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

    /// Who `user` is, if that is the password.
    pub async fn log_in(&self, user: &str, password: &str) -> Option<Principal> {
        check_password(&self.node, &Users::default(), user, password)
            .await
            .then(|| Principal::user(user))
    }

    /// What the ACLs say. Without an authorizer, everyone may do everything.
    pub fn may(
        &self,
        principal: &Principal,
        host: IpAddr,
        operation: Operation,
        resource: Resource<'_>,
    ) -> bool {
        let authorizer = self.node.settings.authorizer.as_ref();
        let subject = authorizer.and_then(|it| it.subject(principal.as_str(), host));
        subject.is_none_or(|who| {
            self.node.catalog.topics().image.acls().allow(&who, operation, resource)
        })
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
        let volume = rustix::fs::statvfs(&self.node.data_dir).ok()?;
        Some(volume.f_bavail.saturating_mul(volume.f_frsize))
    }
}

fn failure(code: ErrorCode, topic: &str, cause: impl Display) -> Refusal {
    Refusal::new(code, format!("topic {}: {cause}", Quoted(topic)))
}
