//! Consumer groups and their offsets, as state machines without I/O.
//!
//! A [`GroupCoordinator`] holds the groups of one partition of `__consumer_offsets`. Requests and
//! the time go in; records, replies, events and the next deadline come out.
//!
//! This crate is an implementation detail of `clattering`.

mod api;
mod classic;
mod config;
mod context;
mod coordinator;
mod event;
mod hash;
mod listing;
mod offsets;
mod output;
mod record;
mod store;
mod timers;

pub use api::{Caller, Request, Response, Ticket};
pub use config::GroupConfig;
pub use coordinator::GroupCoordinator;
pub use event::{Cause, CauseKind, Event, MemberIdentity, Progress};
pub use hash::partition_for;
pub use output::{BatchNumber, EncodedRecord, Output, Reply};
pub use record::RecordError;
pub use store::Store;
