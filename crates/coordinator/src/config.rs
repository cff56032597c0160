//! The broker settings that govern groups.

use std::time::Duration;

/// Limits and timers for every group of a coordinator.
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
}

impl Default for GroupConfig {
    /// Kafka's defaults, apart from a shorter initial delay.
    fn default() -> Self {
        Self {
            min_session_timeout: Duration::from_secs(6),
            max_session_timeout: Duration::from_secs(30 * 60),
            initial_rebalance_delay: Duration::from_millis(50),
            max_size: i32::MAX as usize,
            offset_metadata_max_bytes: 4096,
            commit_max_bytes: 1_048_588,
        }
    }
}
