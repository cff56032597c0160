//! A share session remembers the partitions that a member fetches from this node.
//!
//! Each request must carry the session's next epoch. The session ends when its member closes it, or when
//! the connection that opened it ends. The member's records are then delivered to others at once.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicI32, AtomicU64};

use clattering_protocol::ErrorCode;
use clattering_records::TopicId;
use indexmap::IndexMap;
use parking_lot::Mutex;

use super::SharePartitions;

pub(crate) const OPENING_EPOCH: i32 = 0;
pub(crate) const CLOSING_EPOCH: i32 = -1;

/// All sessions together may hold this many partitions.
const MAX_PARTITIONS: usize = 500_000;
/// A member id is at most as long as a UUID in its usual form. Kafka counts UTF-16 code units.
const MAX_MEMBER_ID_LENGTH: usize = 36;

pub(crate) fn is_valid_member_id(id: &str) -> bool {
    (1..=MAX_MEMBER_ID_LENGTH).contains(&id.encode_utf16().count())
}

pub(crate) type PartitionId = (TopicId, i32);

#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct SessionKey {
    pub group: Arc<str>,
    pub member: Arc<str>,
}

pub(crate) struct Sessions {
    max_sessions: usize,
    next_owner: AtomicU64,
    table: Mutex<Table>,
}

#[derive(Default)]
struct Table {
    sessions: HashMap<SessionKey, Session>,
    /// This counts the partitions of all the sessions.
    partitions: usize,
}

struct Session {
    /// The next request must have this epoch.
    epoch: Arc<AtomicI32>,
    owner: u64,
    /// The partition that has gone longest without giving records comes first.
    partitions: IndexMap<PartitionId, SessionPartition>,
}

#[derive(Clone, Copy)]
pub(crate) struct SessionPartition {
    /// This is true if its topic existed when the partition was added.
    pub was_known: bool,
    /// The next reply must name the partition, even if it has no records.
    pub needs_answer: bool,
}

/// This tells a fetch whether it is still its session's latest request.
#[derive(Clone)]
pub(crate) struct SessionEpoch {
    next: Arc<AtomicI32>,
    expected: i32,
}

/// A connection holds this. Dropping it ends the sessions that the connection has opened.
pub(crate) struct SessionOwner {
    share_partitions: Arc<SharePartitions>,
    id: u64,
}

impl Sessions {
    pub(super) fn new(max_sessions: usize) -> Self {
        Self { max_sessions, next_owner: AtomicU64::new(0), table: Mutex::default() }
    }

    /// Replaces the member's session with one that has no partitions. The member keeps its records.
    pub(crate) fn open(
        &self,
        key: &SessionKey,
        owner: &SessionOwner,
    ) -> Result<SessionEpoch, ErrorCode> {
        let mut table = self.table.lock();
        table.remove(key);
        if table.sessions.len() >= self.max_sessions {
            return Err(ErrorCode::ShareSessionLimitReached);
        }
        let epoch = Arc::new(AtomicI32::new(OPENING_EPOCH + 1));
        let session =
            Session { epoch: epoch.clone(), owner: owner.id, partitions: IndexMap::new() };
        table.sessions.insert(key.clone(), session);
        Ok(SessionEpoch { next: epoch, expected: OPENING_EPOCH + 1 })
    }

    /// Admits a request to an open session. Any session may be closed, whatever its epoch.
    pub(crate) fn admit(&self, key: &SessionKey, epoch: i32) -> Result<SessionEpoch, ErrorCode> {
        let table = self.table.lock();
        let next = table.sessions.get(key).ok_or(ErrorCode::ShareSessionNotFound)?.epoch.clone();
        if epoch != CLOSING_EPOCH {
            let after = epoch.checked_add(1).unwrap_or(OPENING_EPOCH + 1);
            next.compare_exchange(epoch, after, Relaxed, Relaxed)
                .map_err(|_| ErrorCode::InvalidShareSessionEpoch)?;
        }
        Ok(SessionEpoch { expected: next.load(Relaxed), next })
    }

    /// Adds and forgets partitions, and returns all that the session then has, in the order in which they
    /// are to be read. A session that would exceed the bound on partitions is removed.
    pub(crate) fn update(
        &self,
        key: &SessionKey,
        added: impl Iterator<Item = (PartitionId, SessionPartition)>,
        forgotten: impl Iterator<Item = PartitionId>,
    ) -> Result<Vec<(PartitionId, SessionPartition)>, ErrorCode> {
        let table = &mut *self.table.lock();
        let session = table.sessions.get_mut(key).ok_or(ErrorCode::ShareSessionNotFound)?;
        table.partitions -= session.partitions.len();
        for (id, partition) in added {
            session.partitions.entry(id).or_insert(partition).was_known |= partition.was_known;
        }
        let forgotten = std::collections::HashSet::<_>::from_iter(forgotten);
        if !forgotten.is_empty() {
            session.partitions.retain(|id, _| !forgotten.contains(id));
            session.partitions.shrink_to_fit();
        }
        table.partitions += session.partitions.len();
        if table.partitions > MAX_PARTITIONS {
            table.remove(key);
            return Err(ErrorCode::ShareSessionLimitReached);
        }
        Ok(session.partitions.iter().map(|(id, partition)| (*id, *partition)).collect())
    }

    pub(crate) fn partitions(&self, key: &SessionKey) -> Vec<PartitionId> {
        let table = self.table.lock();
        table.sessions.get(key).iter().flat_map(|it| it.partitions.keys().copied()).collect()
    }

    /// Notes what a reply says of each partition: whether it has records, and whether it has an error.
    pub(crate) fn note_reply(
        &self,
        key: &SessionKey,
        answers: impl Iterator<Item = (PartitionId, bool, bool)>,
    ) {
        let mut table = self.table.lock();
        let Some(Session { partitions, .. }) = table.sessions.get_mut(key) else { return };
        for (id, has_records, has_error) in answers {
            let Some((place, _, partition)) = partitions.get_full_mut(&id) else { continue };
            partition.needs_answer = has_error;
            if has_records {
                partitions.move_index(place, partitions.len() - 1);
            }
        }
    }

    pub(super) fn remove(&self, key: &SessionKey, epoch: &SessionEpoch) -> Vec<PartitionId> {
        let mut table = self.table.lock();
        let is_same = table.sessions.get(key).is_some_and(|it| Arc::ptr_eq(&it.epoch, &epoch.next));
        if is_same { table.remove(key) } else { Vec::new() }
    }
}

impl Table {
    /// Returns the session's partitions.
    fn remove(&mut self, key: &SessionKey) -> Vec<PartitionId> {
        let Some(session) = self.sessions.remove(key) else { return Vec::new() };
        session.epoch.store(CLOSING_EPOCH, Relaxed);
        self.partitions -= session.partitions.len();
        session.partitions.into_keys().collect()
    }
}

impl SessionEpoch {
    pub(crate) fn is_current(&self) -> bool {
        self.next.load(Relaxed) == self.expected
    }
}

impl SharePartitions {
    pub(crate) fn new_session_owner(self: &Arc<Self>) -> SessionOwner {
        SessionOwner {
            share_partitions: self.clone(),
            id: self.sessions.next_owner.fetch_add(1, Relaxed),
        }
    }
}

impl Drop for SessionOwner {
    fn drop(&mut self) {
        // The broker's own stop must not use up a record's last attempt.
        if self.share_partitions.env.tasks.stopping.is_cancelled() {
            return;
        }
        let mut table = self.share_partitions.sessions.table.lock();
        let own = table.sessions.iter().filter(|(_, session)| session.owner == self.id);
        let keys = Vec::from_iter(own.map(|(key, _)| key.clone()));
        let closed = Vec::from_iter(keys.iter().map(|key| (key, table.remove(key))));
        drop(table);
        for (key, partitions) in closed {
            self.share_partitions.release(key, partitions);
        }
    }
}
