//! This crate implements Kafka's group and transaction coordinators, as state machines without I/O.
//! It is an implementation detail of `clattering`.
//!
//! A [`GroupCoordinator`] serves one partition of `__consumer_offsets`, and a
//! [`TransactionCoordinator`] serves one of `__transaction_state`. The broker's driver passes in
//! requests and the time, and takes out records, replies, events and the next deadline.
//!
//! Each module imports only from those below it.
//!
//! | Module | Job |
//! |---|---|
//! | `group_coordinator` | Loads the groups, and routes each request and timer |
//! | `control` | Pauses and resumes a running group, and moves its offsets |
//! | `offsets` | Commits, fetches, deletes and expires offsets |
//! | `history` | Remembers and stores recent rebalances and actions, and infers the causes of rebalances |
//! | `group` | Manages members and assignments, under the classic and the consumer protocol |
//! | `transaction` | Implements the transaction coordinator |
//! | `share` | Tracks which records of a partition each share group has locked and finished |
//! | `record` | Encodes and decodes the records of the internal topics |
//! | `common` | Has the clocks, timers, limits and output that both coordinators use |

mod common;
mod control;
mod group;
mod group_coordinator;
mod history;
mod offsets;
mod record;
mod share;
mod transaction;

pub use common::clock::ClockOffset;
pub use common::java_hash::partition_for;
pub use common::limit::Limit;
pub use common::member_identity::MemberIdentity;
pub use common::output::{BatchNumber, EncodedRecord, Ticket, TransactionPart};
pub use common::partition::{NamedPartition, PartitionSet};
pub use common::pause::Pause;
pub use common::producer::ProducerIdAndEpoch;
pub use common::scope::Scope;
pub use control::{Awaited, ControlError, GroupControl, PartitionChange};
pub use group::admin::inspection::{Commit, GroupView, MemberView};
pub use group::admin::intervention::InterventionError;
pub use group::api::{Caller, Request, Response, ShareTopicsAction};
pub use group::assignor::Assignor;
pub use group::config::{GroupConfig, MigrationPolicy};
pub use group::rebalance::action::{Action, ActionKind, OffsetMove};
pub use group::rebalance::awaited::{AwaitedMember, AwaitedStep};
pub use group::rebalance::cause::{Cause, CauseKind};
pub use group::rebalance::event::{Event, GroupKind, Progress, Timing};
pub use group::store::GroupStore;
pub use group::withholding::HoldId;
pub use group_coordinator::GroupCoordinator;
pub use history::{
    ActionTarget, Departure, GroupHistory, History, Leftovers, Move, PastAction, Rebalance,
    StoredHistory,
};
pub use offsets::FIRST_TXN_COMMIT_WITH_TOPIC_IDS;
pub use record::{DeadLetterPosition, GiveUpReason, GivenUpRange, ShareKey};
pub use record::{RecordError, ShareTopic, ShareTopics};
pub use share::{
    AcknowledgementBatch, AcquireMode, AcquireRequest, AcquiredRange, DeadLetterRange,
    InFlightRange, InFlightState, LogBatch, NextRead, ReturnReason, ShareCoordinator,
    ShareCounters, ShareEvent, SharePartitionView, check_acknowledgements,
};
pub use transaction::{
    OpenTransaction, PendingMarkers, TransactionConfig, TransactionCoordinator, TransactionEvent,
    TransactionRequest, TransactionResponse,
};

/// This is a coordinator's output. Without type arguments it is the group coordinator's.
pub type Output<R = Response, E = Event> = common::output::Output<R, E>;
/// This is one reply in an [`Output`].
pub type Reply<R = Response> = common::output::Reply<R>;
