//! What one client may do, by the ACLs as they were when its request came.

use std::sync::Arc;

use clattering_metadata::{AclSubject, Operation, Resource};

use super::Call;
use crate::services::Services;
use crate::storage::Topics;

pub(crate) struct Rights {
    services: Arc<Services>,
    pub(crate) topics: Arc<Topics>,
    subject: AclSubject,
}

impl Rights {
    /// Returns `None` if the client may do everything.
    pub(crate) fn of(call: &Call<'_>) -> Option<Self> {
        let subject = call.subject()?;
        Some(Self { services: call.services.clone(), topics: call.topics(), subject })
    }

    /// Asks the ACLs without logging a denial. Use it for what the client has not asked for by name.
    pub(crate) fn allows(&self, operation: Operation, resource: Resource<'_>) -> bool {
        self.topics.image.acls().allow(&self.subject, operation, resource)
    }

    pub(crate) fn allows_or_logs(&self, operation: Operation, resource: Resource<'_>) -> bool {
        let may = self.allows(operation, resource);
        if !may {
            self.note_denial(operation, resource);
        }
        may
    }

    pub(crate) fn note_denial(&self, operation: Operation, resource: Resource<'_>) {
        self.services.denials.note(
            self.services.env.clock.monotonic(),
            &self.subject,
            operation,
            resource,
        );
    }

    pub(crate) fn sees_topic(&self, name: &str) -> bool {
        self.allows(Operation::Describe, Resource::Topic(name))
    }

    pub(crate) fn may_create(&self, topic: &str) -> bool {
        self.allows(Operation::Create, Resource::Cluster)
            || self.allows_or_logs(Operation::Create, Resource::Topic(topic))
    }

    pub(crate) fn may_write_somewhere(&self) -> bool {
        self.topics.image.acls().allow_some_topic(&self.subject, Operation::Write)
    }

    pub(crate) fn creates_on_demand(&self) -> bool {
        self.services.env.settings.auto_create_topics_enable
    }

    /// Clears those bits of an `authorized_operations` field that the client lacks, if it is set.
    pub(crate) fn narrow(&self, bits: &mut i32, resource: Resource<'_>) {
        for operation in (0..31).filter_map(Operation::numbered) {
            let bit = 1 << operation as i8;
            if *bits & bit != 0 && !self.allows(operation, resource) {
                *bits &= !bit;
            }
        }
    }

    /// A client that may not describe the cluster is shown none of its operations.
    pub(crate) fn narrow_for_cluster(&self, bits: &mut i32) {
        if *bits > 0 && !self.allows(Operation::Describe, Resource::Cluster) {
            *bits = 0;
        }
        self.narrow(bits, Resource::Cluster);
    }
}
