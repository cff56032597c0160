//! A share-partition is one share group's progress through one partition (KIP-932): which records
//! are available, which are locked by a member, and which are finished.
//!
//! Every change but a lock is stored. So after a crash or a fail-over, finished records stay finished,
//! and the locked ones are available again.

mod acknowledgement;
mod coordinator;
mod partition;
mod replay;
mod view;

pub use self::acknowledgement::{AcknowledgementBatch, check_acknowledgements};
pub use self::coordinator::{DeadLetterRange, ShareCoordinator, ShareEvent};
pub use self::partition::{AcquireMode, AcquireRequest, AcquiredRange, LogBatch, NextRead};
pub use self::view::{
    InFlightRange, InFlightState, ReturnReason, ShareCounters, SharePartitionView,
};
