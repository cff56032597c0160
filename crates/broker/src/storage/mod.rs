//! The broker's view of its partitions, which `clattering-log` keeps on disk.

mod catalog;
mod disk_space;
mod error_codes;
mod replicas;
pub(crate) mod state_log;
mod topics;

pub(crate) use self::catalog::{Catalog, METADATA_ROLL};
pub(crate) use self::disk_space::{FreeSpaceCheck, measure_volume};
pub(crate) use self::error_codes::{read_error_code, rejection_code, write_error_code};
pub(crate) use self::topics::{
    HostedPartition, HostedTopic, STATE_SEGMENT_BYTES, TopicRef, Topics,
};
