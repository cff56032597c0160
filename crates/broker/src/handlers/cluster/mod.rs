//! The APIs that describe the broker and its cluster.

mod alter_replica_log_dirs;
mod api_versions;
mod describe_cluster;
mod describe_log_dirs;
mod describe_quorum;

pub(crate) use self::api_versions::unsupported_version;
