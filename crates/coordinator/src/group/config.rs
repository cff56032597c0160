//! These broker settings govern groups.

use std::sync::Arc;
use std::time::Duration;

use clattering_metadata::Settings;

use crate::{Assignor, Limit};

/// These limits and timeouts apply to every group of a coordinator.
#[derive(Clone, Debug)]
pub struct GroupConfig {
    /// `group.min.session.timeout.ms`
    pub min_session_timeout: Duration,
    /// `group.max.session.timeout.ms`
    pub max_session_timeout: Duration,
    /// `group.initial.rebalance.delay.ms`
    pub initial_rebalance_delay: Duration,
    /// `group.max.size`
    pub max_size: usize,
    /// `offset.metadata.max.bytes`. Despite the name, Kafka counts UTF-16 code units.
    pub offset_metadata_max_bytes: usize,
    /// `message.max.bytes`, which bounds the records of one OffsetCommit.
    pub commit_max_bytes: usize,
    /// `offsets.retention.minutes`
    pub offsets_retention: Duration,
    /// `group.consumer.session.timeout.ms`
    pub consumer_session_timeout: Duration,
    /// `group.consumer.heartbeat.interval.ms`. Without one, the interval follows the load.
    pub consumer_heartbeat_interval: Option<Duration>,
    /// `group.consumer.max.size`
    pub consumer_max_size: usize,
    /// `group.consumer.assignors`. The first is for groups whose members ask for none.
    pub assignors: Vec<Assignor>,
    /// `group.consumer.migration.policy`
    pub migration_policy: MigrationPolicy,
    /// Share groups take their `group.share.*` settings from here.
    pub settings: Arc<Settings>,
    /// `max.groups`
    pub max_groups: Arc<Limit>,
    /// `max.coordinator.bytes`
    pub max_bytes: Arc<Limit>,
}

/// The policy says whether a group may change its protocol while it has members.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MigrationPolicy {
    /// An upgrade goes from the classic protocol to the consumer protocol.
    pub upgrade: bool,
    pub downgrade: bool,
}

impl MigrationPolicy {
    pub(crate) const DISABLED: Self = Self { upgrade: false, downgrade: false };
}

impl Default for GroupConfig {
    /// Tests start from these values. They are Kafka's defaults, apart from the initial delay and
    /// the heartbeat interval.
    fn default() -> Self {
        Self {
            min_session_timeout: Duration::from_secs(6),
            max_session_timeout: Duration::from_secs(30 * 60),
            initial_rebalance_delay: Duration::from_millis(50),
            max_size: i32::MAX as usize,
            offset_metadata_max_bytes: 4096,
            commit_max_bytes: 1_048_588,
            offsets_retention: Duration::from_secs(7 * 24 * 60 * 60),
            consumer_session_timeout: Duration::from_secs(45),
            consumer_heartbeat_interval: None,
            consumer_max_size: i32::MAX as usize,
            assignors: vec![Assignor::Uniform, Assignor::Range],
            migration_policy: MigrationPolicy { upgrade: true, downgrade: true },
            settings: Arc::default(),
            max_groups: Limit::none(),
            max_bytes: Limit::none(),
        }
    }
}
