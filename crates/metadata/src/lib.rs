//! Topics, settings, users, ACLs and producer ids. An implementation detail of `clattering`.
//!
//! Everything here is pure. A decision reads an [`Image`] and the [`Settings`] and yields
//! [`Change`]s; the caller makes those durable, applies them, and only then replies.

mod acl;
mod admin;
mod change;
mod image;
mod node;
mod overrides;
mod refusal;
mod settings;
mod table;
mod topic;
mod users;

pub use acl::{Acl, Acls, Operation, Pattern, Permission, Resource, ResourceType, Subject};
pub use admin::{
    alter_configs, alter_credentials, create_acls, create_partitions, create_topics, delete_acls,
    delete_topics, describe_acls, describe_configs, describe_credentials,
    incremental_alter_configs, list_config_resources, plan_topic,
};
pub use change::{Change, DecodeError};
pub use image::Image;
pub use node::Registration;
pub use overrides::Overrides;
pub use refusal::Refusal;
pub use settings::{
    Address, AddressError, AuthorizerSettings, Environment, GroupSettings, ListenerSettings,
    Mechanism, PeerSettings, Pem, PrincipalRules, SaslSettings, SettingError, Settings,
    TlsSettings, TopicConfig, ignored_warning,
};
pub use topic::{CLUSTER_METADATA, CONSUMER_OFFSETS, TRANSACTION_STATE, Topic, check_topic_name};
pub use users::Users;
