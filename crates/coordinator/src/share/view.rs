//! What people and tools are shown of a share-partition. Times are the wall clock's, in milliseconds.

use serde::{Deserialize, Serialize};

use crate::record::GivenUpRange;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SharePartitionView {
    pub group: String,
    pub topic: String,
    pub topic_id: u128,
    pub partition: i32,
    pub leader_epoch: i32,
    /// Every record below this offset is finished, or has been deleted.
    pub start_offset: i64,
    /// No record from this offset on has been delivered.
    pub end_offset: i64,
    pub high_watermark: i64,
    /// This counts the offsets below the high watermark that are not finished. As in Kafka, it is
    /// negative if the start offset has been set beyond the high watermark.
    pub lag: i64,
    /// These are the oldest unfinished records below `end_offset`, in order.
    pub in_flight: Vec<InFlightRange>,
    /// This counts the records that are locked.
    pub acquired: i64,
    /// This is true if no new record is delivered until the oldest ones are finished.
    pub is_at_lock_limit: bool,
    /// These are the records that were given up last. The oldest come first.
    pub given_up: Vec<GivenUpRange>,
    pub counters: ShareCounters,
    /// A member last acquired or acknowledged a record at this time, if any has since the load.
    pub last_delivery_at_ms: Option<i64>,
}

/// These are neighbouring records in one state.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct InFlightRange {
    pub first_offset: i64,
    pub last_offset: i64,
    pub state: InFlightState,
    pub delivery_count: i16,
    /// This is the id of the member that holds them, or that held them last.
    pub holder: Option<String>,
    pub acquired_at_ms: Option<i64>,
    pub lock_expires_at_ms: Option<i64>,
    pub last_return: Option<ReturnReason>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum InFlightState {
    Available,
    Acquired,
    /// The records have been given up, and wait to be copied to the dead-letter topic.
    Archiving,
}

/// This says why a record became available again.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ReturnReason {
    Released,
    LockExpired,
    SessionClosed,
}

/// These count records, from the time when the leader loaded the share-partition.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ShareCounters {
    pub acquired: u64,
    pub redelivered: u64,
    pub accepted: u64,
    pub released: u64,
    pub rejected: u64,
    pub renewed: u64,
    pub lock_expired: u64,
    pub over_delivery_limit: u64,
    pub dead_lettered: u64,
}
