//! What happens when a follower has lost entries that it had acknowledged.
//!
//! Raft assumes that this never happens. It does after a loss of power with `log.flush.on.ack=false`,
//! on a disk that ignores syncs, and when a node is restored from a backup. The follower could then
//! help to elect a leader that lacks committed entries.
//!
//! So openraft's `allow_log_reversion` is off. The leader first tells the follower how far its log
//! had reached, and from then on the follower votes as if it still had that log. Only then does the
//! leader send the entries again.

use openraft::async_runtime::WatchReceiver;

use super::{Raft, Shard};
use crate::format::{LogId, LogPosition, RaftId, Vote};

/// Examines a follower's response that its log lacks the entry `previous`. If the follower had
/// acknowledged that entry to the leader with `vote`, this returns the last entry that it had.
pub(crate) fn detect(
    raft: &Raft,
    vote: Vote,
    follower: RaftId,
    previous: Option<LogId>,
) -> Option<LogPosition> {
    let metrics = raft.metrics();
    let metrics = metrics.borrow_watched();
    let acknowledged = (*metrics.replication.as_ref()?.get(&follower)?)?;
    (metrics.vote == vote && previous?.index <= acknowledged.index).then(|| acknowledged.into())
}

impl Shard {
    /// Records the leader's report that this node's log had reached `acknowledged`.
    pub fn note_lost_entries(&self, acknowledged: LogPosition) {
        let lost = &mut *self.lost_up_to.lock();
        if *lost < Some(acknowledged) {
            *lost = Some(acknowledged);
            tracing::error!(
                "this node has lost entries of shard {} that it had acknowledged, and fetches them \
                 again; with log.flush.on.ack=true, either its disk ignores syncs or its data was \
                 restored from a backup",
                self.number
            );
        }
    }

    /// Returns whether a candidate whose log ends at `last` has all that this node is known to have
    /// lost. The candidate may be this node.
    pub fn may_vote_for(&self, last: Option<LogPosition>) -> bool {
        last >= *self.lost_up_to.lock()
    }
}
