//! The APIs that describe the broker and its cluster.

mod add_raft_voter;
mod alter_replica_log_dirs;
mod api_versions;
mod describe_cluster;
mod describe_log_dirs;
mod describe_quorum;
mod features;
mod membership;
mod remove_raft_voter;
mod unregister_broker;
mod unregister_controller;
mod update_features;

pub(crate) use self::api_versions::unsupported_version;
