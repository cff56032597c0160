//! This crate holds the cluster's metadata: topics, settings, users, ACLs, quotas and producer ids.
//! It is an implementation detail of `clattering`.
//!
//! Nothing here does I/O. An admin function reads an [`Image`] and the [`Settings`], and returns
//! [`Change`]s with a response. The caller makes the changes durable, applies them, and then replies.
//!
//! Each module imports only from those below it.
//!
//! | Module | Job |
//! |---|---|
//! | `admin` | Decides the admin APIs, such as CreateTopics and AlterConfigs |
//! | `placement` | Decides which nodes hold each partition |
//! | `settings` | Reads and checks the broker's settings, and computes each topic's effective ones |
//! | `image` | Holds a snapshot of all metadata, and the records that change it |
//! | `acl` | Decides whether the ACLs allow an operation |
//! | `definitions` | Lists every setting with its type, default and range |
//! | `address`, `refusal` | Define `HOST:PORT`, and an error code with its message |

mod acl;
mod address;
mod admin;
mod definitions;
mod image;
pub mod placement;
mod refusal;
mod settings;

pub use acl::{Acl, AclSubject, Acls, Operation, Pattern, Permission, Resource, ResourceType};
pub use address::{Address, AddressError};
pub use admin::{
    alter_client_quotas, alter_configs, alter_credentials, alter_reassignments, check_replicas,
    create_acls, create_partitions, create_topics, delete_acls, delete_topics, describe_acls,
    describe_client_quotas, describe_configs, describe_credentials, incremental_alter_configs,
    list_config_resources, list_reassignments, plan_topic,
};
pub use image::Image;
pub use image::change::{Change, DecodeError};
pub use image::node::{FEATURE_LEVEL, Registration};
pub use image::overrides::{GroupSettings, Overrides};
pub use image::placement::{Freeze, Move, PartitionPlacement, Placement, unplaced_shard};
pub use image::quotas::{AppliedQuota, QuotaEntity, QuotaKind, QuotaRates, Quotas};
pub use image::shard::{METADATA_SHARD, Replica, Shard, ShardState};
pub use image::topic::{
    CLUSTER_METADATA, CONSUMER_OFFSETS, SHARE_GROUP_STATE, TRANSACTION_STATE, Topic,
    check_topic_name,
};
pub use image::users::Users;
pub use refusal::Refusal;
pub use settings::{
    AuthorizerSettings, Environment, KeySetLocation, KeySetSettings, KeySource, ListenerSettings,
    Mechanism, OAuthSettings, PeerSettings, PrincipalRules, PrincipalRulesError, SaslSettings,
    SettingError, Settings, ShareGroupSettings, ShareOffsetReset, Source, StorePassword,
    TlsPasswords, TlsSettings, TopicConfig, ignored_warning, is_stray_property,
};
