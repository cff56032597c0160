//! Reads a topic, alone or in a group.
//!
//! In a group, a record counts as read once the caller polls again or closes, unless the caller has
//! put it back. So a record may come twice, but none is skipped.

pub(crate) mod membership;

use std::collections::BTreeSet;
use std::thread;
use std::time::{Duration, Instant};

use clattering_protocol::ErrorCode;
use clattering_records::{Offset, Record, Timestamp};

use self::membership::Change;
use crate::client::fetch::{FetchLimits, Fetched, PARTITION_BYTES};
use crate::client::now;
use crate::{Client, Membership, Offsets, Partition, Position, Result, commits_of};

/// The longest that a poll waits for records.
const MAX_WAIT: Duration = Duration::from_millis(250);
/// The consumer looks for new partitions this often.
pub(crate) const TOPIC_CHECK_INTERVAL: Duration = Duration::from_secs(2);
/// The consumer gives up a commit that gets one of these errors. Its next heartbeat then learns of
/// the rebalance.
const REBALANCE_ERRORS: [ErrorCode; 4] = [
    ErrorCode::RebalanceInProgress,
    ErrorCode::UnknownMemberId,
    ErrorCode::IllegalGeneration,
    ErrorCode::StaleMemberEpoch,
];

/// Which partitions of the topic to read.
pub enum Source {
    All,
    Partition(i32),
    Group(Membership),
}

/// One or more records of one partition, in order.
pub struct PartitionRecords {
    pub partition: Partition,
    pub records: Vec<Record>,
}

/// This says where a consumer stops reading.
enum End {
    Never,
    /// The offsets for this time are not known until it has come.
    Time(Timestamp),
    /// A partition that is missing here was added later, and is not read.
    Offsets(Offsets),
}

pub struct Consumer {
    client: Client,
    topic: String,
    source: Source,
    /// The consumer starts here in a partition that has no committed offset.
    start: Position,
    end: End,
    is_read_committed: bool,
    positions: Offsets,
    committed: Offsets,
    next_check: Instant,
    /// Warnings for the user, which the caller takes out and shows.
    pub warnings: Vec<String>,
}

impl Consumer {
    /// Fails if the topic does not exist.
    pub fn new(
        mut client: Client,
        topic: &str,
        source: Source,
        start: Position,
        is_read_committed: bool,
    ) -> Result<Self> {
        let all = client.topic(topic)?.all_partitions().collect();
        let partitions = match source {
            Source::All => all,
            Source::Partition(index) => vec![(topic.to_owned(), index)],
            Source::Group(_) => Vec::new(),
        };
        let positions = client.offsets(&partitions, start)?;
        let (topic, committed, next_check) = (topic.to_owned(), Offsets::new(), Instant::now());
        Ok(Self {
            client,
            topic,
            source,
            start,
            end: End::Never,
            is_read_committed,
            positions,
            committed,
            next_check,
            warnings: Vec::new(),
        })
    }

    /// Makes the consumer stop at each partition's first record since `time`, or else at its present end.
    pub fn stop_at(&mut self, time: Option<Timestamp>) -> Result<()> {
        self.end = match time {
            Some(time) if time > now() => End::Time(time),
            _ => {
                let all = Vec::from_iter(self.client.topic(&self.topic)?.all_partitions());
                End::Offsets(self.client.end_offsets(&all, time, self.is_read_committed)?)
            }
        };
        Ok(())
    }

    /// Returns whether the consumer has partitions, and has read each up to where it is to stop.
    pub fn has_ended(&self) -> bool {
        self.has_partitions() && self.unfinished().is_empty()
    }

    fn end_of(&self, partition: &Partition) -> Offset {
        match &self.end {
            End::Offsets(ends) => ends.get(partition).copied().unwrap_or(Offset(0)),
            End::Never | End::Time(_) => Offset(i64::MAX),
        }
    }

    fn unfinished(&self) -> Offsets {
        let mut positions = self.positions.clone();
        positions.retain(|partition, position| *position < self.end_of(partition));
        positions
    }

    /// Returns the next records, and waits briefly if there are none.
    pub fn poll(&mut self) -> Result<Vec<PartitionRecords>> {
        if Instant::now() >= self.next_check {
            let interval = self.check_partitions()?;
            self.next_check = Instant::now() + interval;
        }
        let wait = self.next_check.saturating_duration_since(Instant::now()).min(MAX_WAIT);
        if self.positions.is_empty() {
            thread::sleep(wait);
        }
        let is_read_committed = self.is_read_committed;
        let limits = FetchLimits { wait, partition_bytes: PARTITION_BYTES, is_read_committed };
        let (mut polled, mut moved) = (Vec::new(), Offsets::new());
        let fetched = self.client.fetch(&self.unfinished(), limits)?;
        if let End::Time(time) = self.end {
            self.stop_at(Some(time))?;
        }
        for (partition, fetched) in fetched {
            match fetched {
                Fetched::Records { mut records, next } => {
                    let end = self.end_of(&partition).max(self.positions[&partition]);
                    records.retain(|it| it.offset < end);
                    moved.insert(partition.clone(), next.min(end));
                    polled.extend(
                        (!records.is_empty()).then_some(PartitionRecords { partition, records }),
                    );
                }
                Fetched::OutOfRange => {
                    let lost = self.positions[&partition];
                    let nearest = self.client.nearest([(partition.clone(), lost)].into())?;
                    let (topic, index) = partition;
                    self.warnings.extend(nearest.values().map(|next| {
                        format!("{topic}-{index} has no offset {lost}; going on at {next}")
                    }));
                    moved.extend(nearest);
                }
            }
        }
        self.positions.extend(moved);
        Ok(polled)
    }

    /// Says that the last poll's records from `offset` on were not handled.
    pub fn put_back(&mut self, partition: &Partition, offset: Offset) {
        self.positions.insert(partition.clone(), offset);
    }

    /// Keeps the group session alive while the caller is still busy with the last poll's records.
    pub fn keep_alive(&mut self) {
        if let Source::Group(membership) = &mut self.source {
            membership.keep_alive(&mut self.client);
        }
    }

    pub fn has_partitions(&self) -> bool {
        !self.positions.is_empty()
    }

    /// Commits and leaves the group.
    pub fn close(mut self) -> Result<()> {
        let committed = self.commit();
        let left = match &self.source {
            Source::Group(membership) => membership.leave(&mut self.client),
            Source::All | Source::Partition(_) => Ok(()),
        };
        committed.and(left)
    }

    /// Commits, updates the partitions to read, and returns the time until the next check.
    fn check_partitions(&mut self) -> Result<Duration> {
        // Nothing is read between this commit and the loss of a partition.
        match self.commit() {
            Err(failure) if REBALANCE_ERRORS.iter().any(|code| failure.is(*code)) => {
                self.warnings
                    .push(format!("a commit was refused, so records may come again: {failure}"));
            }
            outcome => outcome?,
        }
        let membership = match &mut self.source {
            Source::Partition(_) => return Ok(TOPIC_CHECK_INTERVAL),
            Source::All => {
                for partition in self.client.topic(&self.topic)?.all_partitions() {
                    self.positions.entry(partition).or_insert(Offset(0));
                }
                return Ok(TOPIC_CHECK_INTERVAL);
            }
            Source::Group(membership) => membership,
        };
        let owned: BTreeSet<_> = self.positions.keys().cloned().collect();
        let (change, interval) =
            membership.join_or_heartbeat(&mut self.client, &self.topic, &owned)?;
        let assigned = match change {
            Change::None => return Ok(interval),
            Change::Adjusted(assigned) => assigned,
            Change::Replaced(assigned) => {
                self.positions.clear();
                assigned
            }
        };
        self.positions.retain(|partition, _| assigned.contains(partition));
        self.committed = self.client.committed(membership.group(), true)?;
        let gained = assigned.into_iter().filter(|it| !self.positions.contains_key(it));
        let (resumed, fresh): (Vec<_>, Vec<_>) =
            gained.partition(|it| self.committed.contains_key(it));
        self.positions.extend(resumed.into_iter().map(|it| (it.clone(), self.committed[&it])));
        self.positions.extend(self.client.offsets(&fresh, self.start)?);
        Ok(Duration::ZERO)
    }

    fn commit(&mut self) -> Result<()> {
        let Source::Group(membership) = &self.source else { return Ok(()) };
        let mut changed = self.positions.clone();
        changed.retain(|partition, offset| self.committed.get(partition) != Some(offset));
        if changed.is_empty() {
            return Ok(());
        }
        self.client.commit(
            membership.group(),
            membership.commit_identity(),
            &commits_of(&changed),
        )?;
        self.committed.extend(changed);
        Ok(())
    }
}
