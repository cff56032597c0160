//! What one client may do, by the ACLs as they were when its request came.

use std::sync::Arc;

use clattering_metadata::{Operation, Resource, Subject};

use crate::api::Call;
use crate::node::Node;
use crate::topics::Topics;

pub(crate) struct Rights {
    node: Arc<Node>,
    pub(super) topics: Arc<Topics>,
    subject: Subject,
}

/// `None` if the client may do everything.
pub(crate) fn subject(call: &Call<'_>) -> Option<Subject> {
    let authorizer = call.node.settings.authorizer.as_ref()?;
    authorizer.subject(call.client.login.principal().as_str(), call.client.peer.ip())
}

impl Rights {
    /// `None` if the client may do everything.
    pub(crate) fn of(call: &Call<'_>) -> Option<Self> {
        let subject = subject(call)?;
        Some(Self { node: call.node.clone(), topics: call.node.catalog.topics(), subject })
    }

    /// For what the client has not asked for by name, so that a no is not logged.
    pub(super) fn may(&self, operation: Operation, resource: Resource<'_>) -> bool {
        self.topics.image.acls().allow(&self.subject, operation, resource)
    }

    pub(super) fn check(&self, operation: Operation, resource: Resource<'_>) -> bool {
        let may = self.may(operation, resource);
        if !may {
            self.note_denial(operation, resource);
        }
        may
    }

    pub(super) fn note_denial(&self, operation: Operation, resource: Resource<'_>) {
        self.node.denials.note(self.node.clock.steady(), &self.subject, operation, resource);
    }

    pub(super) fn sees_topic(&self, name: &str) -> bool {
        self.may(Operation::Describe, Resource::Topic(name))
    }

    pub(crate) fn may_create(&self, topic: &str) -> bool {
        self.may(Operation::Create, Resource::Cluster)
            || self.check(Operation::Create, Resource::Topic(topic))
    }

    pub(super) fn may_write_somewhere(&self) -> bool {
        self.topics.image.acls().allow_some_topic(&self.subject, Operation::Write)
    }

    pub(super) fn creates_on_demand(&self) -> bool {
        self.node.settings.auto_create_topics_enable
    }

    /// Clears those bits of an `authorized_operations` field that the client lacks, if it is set.
    pub(super) fn narrow(&self, bits: &mut i32, resource: Resource<'_>) {
        for operation in (0..31).filter_map(Operation::numbered) {
            let bit = 1 << operation as i8;
            if *bits & bit != 0 && !self.may(operation, resource) {
                *bits &= !bit;
            }
        }
    }

    /// The cluster's field shows nothing to one who may not describe it.
    pub(super) fn narrow_for_cluster(&self, bits: &mut i32) {
        if *bits > 0 && !self.may(Operation::Describe, Resource::Cluster) {
            *bits = 0;
        }
        self.narrow(bits, Resource::Cluster);
    }
}
