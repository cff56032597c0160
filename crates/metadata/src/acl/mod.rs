//! This module defines one ACL, and `set` decides what all ACLs together allow.
//!
//! The numbers of the enums are those on the wire and in the metadata log.

mod host;
mod set;

use std::sync::Arc;

pub(crate) use self::host::is_valid_host;
pub use self::set::{AclSubject, Acls};

/// As a literal name or as a host, the wildcard matches everything.
const WILDCARD: &str = "*";
pub(crate) const CLUSTER_NAME: &str = "kafka-cluster";

macro_rules! numbered {
    ($(#[$doc:meta])* $name:ident { $($variant:ident = $number:literal),+ }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub enum $name {
            $($variant = $number),+
        }

        impl $name {
            pub fn numbered(number: i8) -> Option<Self> {
                [$(Self::$variant),+].into_iter().find(|it| *it as i8 == number)
            }
        }
    };
}

numbered! {
    /// An operation is what a client does to a resource. `All` appears only in ACLs.
    Operation {
        All = 2, Read = 3, Write = 4, Create = 5, Delete = 6, Alter = 7, Describe = 8,
        ClusterAction = 9, DescribeConfigs = 10, AlterConfigs = 11, IdempotentWrite = 12,
        CreateTokens = 13, DescribeTokens = 14, TwoPhaseCommit = 15
    }
}
numbered! {
    ResourceType {
        Topic = 2, Group = 3, Cluster = 4, TransactionalId = 5, DelegationToken = 6, User = 7
    }
}
numbered!(Pattern { Literal = 3, Prefixed = 4 });
numbered!(Permission { Deny = 2, Allow = 3 });

/// A resource is something that ACLs protect.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Resource<'a> {
    Topic(&'a str),
    Group(&'a str),
    Cluster,
    TransactionalId(&'a str),
}

/// An ACL allows or denies one operation on the resources that it names.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Acl {
    pub resource_type: ResourceType,
    pub pattern: Pattern,
    pub name: Arc<str>,
    pub principal: Arc<str>,
    pub host: Arc<str>,
    pub operation: Operation,
    pub permission: Permission,
}

impl<'a> Resource<'a> {
    pub fn parts(self) -> (ResourceType, &'a str) {
        match self {
            Self::Topic(name) => (ResourceType::Topic, name),
            Self::Group(id) => (ResourceType::Group, id),
            Self::Cluster => (ResourceType::Cluster, CLUSTER_NAME),
            Self::TransactionalId(id) => (ResourceType::TransactionalId, id),
        }
    }
}

impl Acl {
    /// `numbers` are those of the resource type, the pattern, the operation and the permission.
    pub fn new(numbers: [i8; 4], name: &str, principal: &str, host: &str) -> Option<Self> {
        Some(Self {
            resource_type: ResourceType::numbered(numbers[0])?,
            pattern: Pattern::numbered(numbers[1])?,
            operation: Operation::numbered(numbers[2])?,
            permission: Permission::numbered(numbers[3])?,
            name: name.into(),
            principal: principal.into(),
            host: host.into(),
        })
    }

    pub(crate) fn numbers(&self) -> [i8; 4] {
        [self.resource_type as i8, self.pattern as i8, self.operation as i8, self.permission as i8]
    }

    pub fn applies_to(&self, name: &str) -> bool {
        match self.pattern {
            Pattern::Literal => *self.name == *name || *self.name == *WILDCARD,
            Pattern::Prefixed => name.starts_with(&*self.name),
        }
    }

    /// An ACL that allows the use of a resource also allows describing it. A denial implies no
    /// other denial.
    fn covers(&self, operation: Operation) -> bool {
        use Operation::*;
        let is_implied = matches!(
            (self.operation, operation),
            (Read | Write | Delete | Alter, Describe) | (AlterConfigs, DescribeConfigs)
        );
        self.operation == All
            || self.operation == operation
            || is_implied && self.permission == Permission::Allow
    }
}
