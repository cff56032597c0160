//! What an observer is told of consumers' requests, and how it can answer.
//!
//! A request waits for the observer's decision, so the observer can act at an exact moment. Each
//! connection has at most one request waiting, which bounds the observer's queue.

use std::ops::Range;
use std::sync::Arc;

use clattering_coordinator::NamedPartition;
use clattering_protocol::ErrorCode;
use tokio::sync::oneshot;

/// A request, or its outcome, that waits for the observer. Dropping it lets the request go on.
pub struct Observation {
    /// The client connected to the listener of this name.
    pub listener: Arc<str>,
    pub activity: Activity,
    pub(crate) decision: oneshot::Sender<Decision>,
}

impl Observation {
    pub fn decide(self, decision: Decision) {
        // The request no longer waits if the broker is stopping.
        let _ = self.decision.send(decision);
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Decision {
    Proceed,
    /// The client gets this error in place of the reply.
    Refuse(ErrorCode),
    /// The connection closes with no reply.
    Disconnect,
}

/// A variant that ends in `ing` comes before its request takes effect. The others come after the
/// request has succeeded, and before its reply is sent.
#[derive(Clone, Debug)]
pub enum Activity {
    /// A client asks for the records from these offsets on.
    Fetching(Vec<(NamedPartition, i64)>),
    /// A fetch has found records in these partitions.
    Fetched(Vec<NamedPartition>),
    Producing {
        transactional_id: Option<String>,
    },
    /// A transaction gets another partition.
    ExtendingTransaction {
        transactional_id: String,
    },
    EndingTransaction {
        transactional_id: String,
        commits: bool,
    },
    EndedTransaction {
        transactional_id: String,
        commits: bool,
    },
    Committing(OffsetCommit),
    Committed(OffsetCommit),
    /// A member joins or rejoins. An eager member has given up all its partitions by now. The member
    /// id is empty until the member has one.
    Joining {
        group: String,
        member_id: String,
        is_eager: bool,
    },
    /// A KIP-848 member reports the partitions that it still has.
    Acknowledging {
        group: String,
    },
    Leaving {
        group: String,
    },
    /// A classic member is told to rejoin.
    ToldToRejoin {
        group: String,
    },
    /// The generation is the member's epoch under KIP-848.
    Assigned {
        group: String,
        member_id: String,
        generation: i32,
        partitions: Vec<NamedPartition>,
    },
    Share {
        group: String,
        member_id: String,
        activity: ShareActivity,
    },
}

pub type RecordRange = (NamedPartition, Range<i64>);

/// What a member of a share group does. One ShareFetch can both acknowledge and acquire records.
#[derive(Clone, Debug)]
pub enum ShareActivity {
    Joining,
    Assigned(Vec<NamedPartition>),
    Fetching,
    Acquired(Vec<RecordRange>),
    /// The member accepts or rejects records. Releases and renewals are not shown.
    Acknowledging,
    Acknowledged {
        accepted: Vec<RecordRange>,
        rejected: Vec<RecordRange>,
    },
}

#[derive(Clone, Debug)]
pub struct OffsetCommit {
    pub group: String,
    pub offsets: Vec<(NamedPartition, i64)>,
    /// If this is set, the offsets count only once that transaction commits.
    pub transactional_id: Option<String>,
}
