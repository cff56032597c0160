//! Consumer groups and their offsets, as state machines without I/O.
//!
//! A [`GroupCoordinator`] holds the groups of one partition of `__consumer_offsets`. Requests and
//! the time go in; records, replies, events and the next deadline come out.
//!
//! This crate is an implementation detail of `clattering`.

mod api;
mod assignor;
mod classic;
mod config;
mod consumer;
mod context;
mod coordinator;
mod event;
mod groups;
mod hash;
mod listing;
mod member;
mod offsets;
mod output;
mod partition;
mod record;
mod store;
mod tally;
mod timers;

pub use api::{Caller, Request, Response, Ticket};
pub use assignor::Assignor;
pub use config::{GroupConfig, MigrationPolicy};
pub use coordinator::GroupCoordinator;
pub use event::{Cause, CauseKind, Event, GroupKind, MemberIdentity, Progress};
pub use hash::partition_for;
pub use output::{BatchNumber, EncodedRecord, Output, Reply};
pub use record::RecordError;
pub use store::Store;
