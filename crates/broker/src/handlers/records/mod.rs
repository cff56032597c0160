//! The APIs that write, read and trim partitions.

mod delete_records;
mod describe_producers;
mod fetch;
mod list_offsets;
mod offset_for_leader_epoch;
mod produce;

/// These are the isolation levels of Fetch and ListOffsets.
const READ_UNCOMMITTED: i8 = 0;
const READ_COMMITTED: i8 = 1;
