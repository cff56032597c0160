//! Reads a topic as a member of a share group (KIP-932).
//!
//! The broker locks the records of each poll for this member. The caller acknowledges them one by
//! one. Those that it has not acknowledged by the next commit, poll or close are released. So a
//! record may come twice, but none is skipped.

pub(crate) mod held;
mod membership;
mod session;

use std::collections::BTreeMap;
use std::time::{Duration, Instant};
use std::{mem, thread};

use clattering_protocol::ErrorCode;
use clattering_protocol::messages::ShareFetchResponse;
use clattering_records::{Offset, TopicId};
use uuid::Uuid;

use self::held::{Acknowledgement, Held};
use self::membership::Membership;
use self::session::{Identity, Session};
use crate::client::partitions::check_partition;
use crate::{Client, Error, Partition, PartitionRecords, Position, Result};

/// The longest that a poll waits for records.
const MAX_WAIT: Duration = Duration::from_millis(250);

pub struct ShareConsumer {
    client: Client,
    member: Identity,
    membership: Membership,
    fetcher: Fetcher,
    /// Warnings for the user, which the caller takes out and shows.
    pub warnings: Vec<String>,
}

/// A poll takes records from only one broker, so all held records belong to one session.
#[derive(Default)]
struct Fetcher {
    sessions: BTreeMap<i32, Session>,
    /// The last records came from this broker.
    source: i32,
    held: Held,
    lock_duration: Duration,
    locked_at: Option<Instant>,
}

impl ShareConsumer {
    /// Fails if the topic does not exist. The member joins at its first poll.
    pub fn new(mut client: Client, topic: &str, group: &str) -> Result<Self> {
        let member = Identity {
            group: group.to_owned(),
            member_id: TopicId(Uuid::from_u128(fastrand::u128(..))).to_string().into(),
            topic: topic.to_owned(),
            topic_id: client.topic(topic)?.id.0,
        };
        let (membership, fetcher) = (Membership::new(), Fetcher::default());
        Ok(Self { client, member, membership, fetcher, warnings: Vec::new() })
    }

    /// Makes the group start at the first record of each partition in which it has not started yet.
    pub fn start_at_beginning(&mut self) -> Result<()> {
        let fresh = self.unstarted_partitions()?;
        if fresh.is_empty() {
            return Ok(());
        }
        let offsets = self.client.offsets(&fresh, Position::Earliest)?;
        match self.client.set_start_offsets(&self.member.group, &offsets) {
            // A member that started at the same time may have set the same offsets, and joined.
            Err(failure) if failure.is(ErrorCode::NonEmptyGroup) => {
                if !self.unstarted_partitions()?.is_empty() {
                    let warning = "the group has members, so it starts where its setting \
                                   share.auto.offset.reset says";
                    self.warnings.push(warning.into());
                }
                Ok(())
            }
            outcome => outcome,
        }
    }

    fn unstarted_partitions(&mut self) -> Result<Vec<Partition>> {
        let mut all = Vec::from_iter(self.client.topic(&self.member.topic)?.all_partitions());
        let started = self.client.start_offsets(&self.member.group, &all)?;
        all.retain(|it| !started.contains_key(it));
        Ok(all)
    }

    /// Commits, and returns up to `max_records` more records. It waits briefly if there are none.
    pub fn poll(&mut self, max_records: u16) -> Result<Vec<PartitionRecords>> {
        match self.commit() {
            Err(failure) if failure.is_retriable() || failure.is(ErrorCode::InvalidRecordState) => {
                self.warnings.push(format!(
                    "an acknowledgement failed, so records may come again: {failure}"
                ));
            }
            outcome => outcome?,
        }
        let Self { client, member, membership, fetcher, .. } = self;
        client.retry(|client| {
            membership.heartbeat(client, member)?;
            let wait =
                membership.next_heartbeat.saturating_duration_since(Instant::now()).min(MAX_WAIT);
            if membership.partitions.is_empty() {
                thread::sleep(wait);
            }
            fetcher.fetch(client, member, &membership.partitions, max_records, wait)
        })
    }

    /// Says what became of a record of the last poll. The broker learns of it at the next commit.
    pub fn acknowledge(&mut self, partition: &Partition, offset: Offset, outcome: Acknowledgement) {
        self.fetcher.held.set(partition.1, offset, outcome);
    }

    /// Sends the acknowledgements of the last poll's records. It cannot retry, because a member that
    /// has lost its session has also lost its records.
    pub fn commit(&mut self) -> Result<()> {
        let held = mem::take(&mut self.fetcher.held);
        let session = self.fetcher.sessions.get_mut(&self.fetcher.source);
        let Some(session) = session.filter(|_| !held.is_empty()) else { return Ok(()) };
        session.acknowledge(&mut self.client, &self.member, &held, false)
    }

    /// Keeps the membership and the locks while the caller is still busy with the last poll's
    /// records. The next commit or poll reports any failure that lasts.
    pub fn keep_alive(&mut self) {
        let Self { client, member, membership, fetcher, .. } = self;
        let _ = membership.heartbeat(client, member);
        if fetcher.locked_at.is_some_and(|at| at.elapsed() > fetcher.lock_duration / 3)
            && !fetcher.held.is_empty()
            && let Some(session) = fetcher.sessions.get_mut(&fetcher.source)
            && session.is_open()
        {
            fetcher.locked_at = Some(Instant::now());
            let _ = session.acknowledge(client, member, &fetcher.held, true);
        }
    }

    pub fn has_partitions(&self) -> bool {
        !self.membership.partitions.is_empty()
    }

    /// Commits, closes the sessions and leaves the group.
    pub fn close(mut self) -> Result<()> {
        let committed = self.commit();
        for session in self.fetcher.sessions.values() {
            session.close(&mut self.client, &self.member);
        }
        committed.and(self.client.retry(|client| self.membership.leave(client, &self.member)))
    }
}

impl Fetcher {
    /// Asks the leaders in turn until one has records. The last poll's source comes last.
    fn fetch(
        &mut self,
        client: &mut Client,
        member: &Identity,
        partitions: &[Partition],
        max_records: u16,
        wait: Duration,
    ) -> Result<Vec<PartitionRecords>> {
        let mut leaders = Vec::from_iter(client.by_leader(partitions)?);
        if client.known_topics.get(&member.topic).is_some_and(|it| it.id.0 != member.topic_id) {
            return Err(Error::Invalid(format!("topic \"{}\" has been deleted", member.topic)));
        }
        leaders.sort_by_key(|(leader, _)| *leader <= self.source);
        let wait = wait / leaders.len().max(1) as u32;
        for (leader, partitions) in leaders {
            let session = self.sessions.entry(leader).or_insert_with(|| Session::new(leader));
            let indexes = partitions.iter().map(|it| it.1).collect();
            let reply = session.fetch(client, member, indexes, max_records.into(), wait)?;
            let polled = self.unpack(&member.topic, &reply)?;
            if !self.held.is_empty() {
                self.source = leader;
                self.locked_at = Some(Instant::now());
                self.lock_duration =
                    Duration::from_millis(reply.acquisition_lock_timeout_ms.max(0) as u64);
                return Ok(polled);
            }
        }
        Ok(Vec::new())
    }

    /// A partition's error is reported only if no other partition has given records. It will come
    /// again, but the records would not.
    fn unpack(&mut self, topic: &str, reply: &ShareFetchResponse) -> Result<Vec<PartitionRecords>> {
        let (mut polled, mut failure) = (Vec::new(), None);
        for data in reply.responses.iter().flat_map(|topic| &topic.partitions) {
            let index = data.partition_index;
            match check_partition(data.error_code, topic, index) {
                Err(cause) => failure = Some(cause),
                Ok(partition) => {
                    let damaged =
                        |cause| Error::Invalid(format!("{topic}-{index} is damaged: {cause}"));
                    let records = self.held.acquire(data).map_err(damaged)?;
                    polled.extend(
                        (!records.is_empty()).then_some(PartitionRecords { partition, records }),
                    );
                }
            }
        }
        failure.filter(|_| self.held.is_empty()).map_or(Ok(polled), Err)
    }
}
