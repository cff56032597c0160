//! Consumer groups, their offsets and transactions, as state machines without I/O.
//!
//! A [`GroupCoordinator`] holds the groups of one partition of `__consumer_offsets`, and a
//! [`TransactionCoordinator`] one of `__transaction_state`. Requests and the time go in;
//! records, replies, events and the next deadline come out.
//!
//! This crate is an implementation detail of `clattering`.

mod api;
mod assignor;
mod cause;
mod classic;
mod clock;
mod config;
mod consumer;
mod context;
mod coordinator;
mod event;
mod groups;
mod hash;
mod history;
mod inspection;
mod intervention;
mod limit;
mod listing;
mod member;
mod occupancy;
mod offsets;
mod output;
mod partition;
mod pattern;
mod record;
mod status;
mod store;
mod tally;
mod timers;
mod transaction;

pub use api::{Caller, Request, Response, Ticket};
pub use assignor::Assignor;
pub use cause::{Cause, CauseKind, MemberIdentity};
pub use clock::ClockOffset;
pub use config::{GroupConfig, MigrationPolicy};
pub use coordinator::GroupCoordinator;
pub use event::{Event, GroupKind, Progress, Timing};
pub use hash::partition_for;
pub use history::{Departure, History, Move, Past, Rebalance};
pub use inspection::{Commit, GroupView, MemberView, NamedPartition};
pub use intervention::InterventionError;
pub use limit::Limit;
pub use offsets::FIRST_TXN_COMMIT_WITH_TOPIC_IDS;
pub use output::{BatchNumber, EncodedRecord, Output, Reply, TransactionPart};
pub use record::RecordError;
pub use store::Store;
pub use transaction::{
    Ending, Incarnation, OpenTransaction, PartitionSet, TransactionConfig, TransactionCoordinator,
    TransactionEvent, TransactionRequest, TransactionResponse,
};
