//! Builds a group's report by hand, so that a test can examine any moment of it at once.

use std::collections::BTreeMap;
use std::net::Ipv4Addr;
use std::sync::Arc;
use std::time::Duration;

use clattering_broker::{
    Backlog, DisconnectedMember, GroupReport, PartitionReport, ProgressReport, ProgressSample,
    ReadStart, View,
};
use clattering_coordinator::{
    Cause, CauseKind, Commit, Event, GroupHistory, GroupKind, GroupView, History, MemberIdentity,
    MemberView, NamedPartition, Progress, Timing,
};
use clattering_protocol::messages::GroupId;
use clattering_records::{Offset, Timestamp};

use crate::doctor::Diagnosis;
use crate::doctor::context::{Context, Records};

pub const WEEK: Duration = Duration::from_secs(7 * 24 * 3600);
const RECORD_BYTES: u64 = 100;
const COMMIT_INTERVAL: usize = 5;

/// The group has had its members since second 0.
pub struct Case {
    pub report: GroupReport,
    pub past: GroupHistory,
    pub vanished: Vec<DisconnectedMember>,
    pub progress: BTreeMap<i32, ProgressReport>,
}

pub fn at(second: i64) -> Timestamp {
    Timestamp(second * 1000)
}

pub fn key(index: i32) -> NamedPartition {
    ("t".into(), index)
}

pub fn identity(name: &str) -> MemberIdentity {
    MemberIdentity {
        member_id: format!("{name}-0000").into(),
        instance_id: None,
        client_id: name.to_owned().into(),
        client_host: "/127.0.0.1".into(),
    }
}

/// Every offset holds a record, and all records are older than the group.
struct OldRecords;

impl Records for OldRecords {
    fn next(&self, _: &NamedPartition, from: Offset) -> Option<Offset> {
        Some(from)
    }

    fn oldest_within(&self, _: &NamedPartition, _: Duration) -> Option<Duration> {
        None
    }
}

impl Case {
    pub fn new(now: i64, members: &[&str]) -> Self {
        let members = members.iter().map(|name| MemberView {
            identity: identity(name),
            topics: Arc::new(["t".into()].into()),
            partitions: Vec::new(),
            poll_interval: Duration::from_secs(300),
            must_revoke: false,
        });
        let view = GroupView {
            kind: GroupKind::Classic,
            state: "Stable".into(),
            generation: 1,
            assignor: None,
            members: members.collect(),
            awaited: Vec::new(),
            commits: BTreeMap::new(),
            pause: None,
            is_moving_offsets: false,
        };
        let non_empty_since = (!view.members.is_empty()).then_some(at(0));
        let mut case = Self {
            report: GroupReport { view, now: at(now), partitions: BTreeMap::new(), share: None },
            past: GroupHistory { non_empty_since, ..GroupHistory::default() },
            vanished: Vec::new(),
            progress: BTreeMap::new(),
        };
        case.rebalance(0, Some(0));
        case
    }

    /// Adds a rebalance, which is still open if it has no end.
    pub fn rebalance(&mut self, began: i64, ended: Option<i64>) {
        let event = Event {
            group_id: GroupId::default(),
            kind: GroupKind::Classic,
            generation: 1,
            progress: Progress::Began,
            cause: Cause {
                kind: CauseKind::Joined,
                member: Some(identity("new")),
                reason: None,
                inferred_from: None,
            },
            dropped: Vec::new(),
            timing: Timing::default(),
        };
        let mut history = History::default();
        history.record(at(began), &Default::default(), event, Vec::new);
        self.past.under_way = history.of(&GroupId::default()).under_way;
        if let Some(ended) = ended {
            let mut rebalance = self.past.under_way.take().unwrap();
            rebalance.event.progress = Progress::Stable { members: 1, took: at(ended) - at(began) };
            self.past.rebalances.push_back(rebalance);
        }
    }

    /// Adds a partition. The functions give its end, and how far its owner has read, at each second.
    /// The owner commits every 5 s.
    pub fn partition(
        mut self,
        owner: Option<usize>,
        end: impl Fn(i64) -> i64,
        read: impl Fn(i64) -> i64,
    ) -> Self {
        let (index, now) = (self.progress.len() as i32, self.report.now.0 / 1000);
        let mut samples: Vec<_> = (0..=now)
            .step_by(COMMIT_INTERVAL)
            .map(|it| ProgressSample {
                at: at(it),
                commit: Offset(read(it).min(end(it))),
                end: Offset(end(it)),
            })
            .collect();
        // As librdkafka does, the owner commits only when it has moved.
        samples.dedup_by_key(|it| it.commit);
        let commit = samples.last().map(|it| Commit { offset: it.commit, since: it.at }).unwrap();
        let age_of = |offset| (0..=now).find(|it| end(*it) > offset).map(|it| at(now) - at(it));
        let high_watermark = Offset(end(now));
        let report = PartitionReport {
            log: Some(View {
                log_start: Offset(0),
                high_watermark,
                last_stable: high_watermark,
                end_position: 0,
                stable_position: 0,
            }),
            commit: Some(commit),
            share: None,
            is_subscribed: owner.is_some(),
            is_paused: false,
            owner,
            backlog: age_of(commit.offset.0).map_or(Backlog::None, Backlog::Waiting),
            readable_for: age_of(commit.offset.0),
        };
        let progress = ProgressReport {
            samples,
            read_starts: Vec::new(),
            quiet_for: age_of(high_watermark.0 - 1),
            bytes: high_watermark.0 as u64 * RECORD_BYTES,
            retention_age: Some(WEEK),
            retention_bytes: None,
        };
        owner.inspect(|it| self.report.view.members[*it].partitions.push(key(index)));
        self.report.partitions.insert(key(index), report);
        self.progress.insert(index, progress);
        self
    }

    pub fn state(&mut self, index: i32) -> &mut PartitionReport {
        self.report.partitions.get_mut(&key(index)).unwrap()
    }

    pub fn log(&mut self, index: i32) -> &mut ProgressReport {
        self.progress.get_mut(&index).unwrap()
    }

    /// Has a client fetch a partition from where the group stands.
    pub fn fetch(&mut self, index: i32, client: &str, second: i64, is_repeat: bool) {
        let offset = self.state(index).commit.map_or(Offset(0), |it| it.offset);
        let (client_id, host) = (client.to_owned().into(), Ipv4Addr::LOCALHOST.into());
        let start = ReadStart { at: at(second), offset, client_id, host, is_repeat };
        self.log(index).read_starts.push(start);
    }

    /// Adds a member that fetched these partitions, and crashed a second later.
    pub fn crash(&mut self, indexes: &[i32], second: i64) {
        indexes.iter().for_each(|index| self.fetch(*index, "app", second, false));
        self.vanished.push(DisconnectedMember {
            member_id: format!("app-{second}").into(),
            client_id: "app".into(),
            peer: (Ipv4Addr::LOCALHOST, 1).into(),
            first_heard: at(second - 1),
            at: at(second + 1),
        });
    }

    pub fn examine(self) -> Diagnosis {
        let keys = self.report.partitions.keys();
        let context = Context {
            id: "g",
            report: &self.report,
            wall_time: self.report.now,
            past: self.past,
            vanished: self.vanished,
            progress: keys.zip(self.progress.into_values()).collect(),
            max_stall: Duration::from_secs(30),
            records: &OldRecords,
        };
        let mut diagnosis = Diagnosis::default();
        diagnosis.check(&context);
        diagnosis
    }
}
