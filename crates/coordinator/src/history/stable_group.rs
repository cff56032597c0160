//! This module remembers a group as its last rebalance left it.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use clattering_metadata::Image;
use clattering_protocol::StrBytes;
use clattering_records::Timestamp;

use super::Move;
use crate::{MemberIdentity, MemberView, NamedPartition};

#[derive(Debug, Default)]
pub(super) struct StableGroup {
    /// The key is each member's `stable_id`.
    members: HashMap<StrBytes, KnownMember>,
    pub owners: BTreeMap<NamedPartition, Arc<MemberIdentity>>,
    /// In a share group, these members have a partition too, besides the one in `owners`.
    other_owners: BTreeMap<NamedPartition, Vec<Arc<MemberIdentity>>>,
    /// This image has the topics of that time.
    pub image: Image,
    /// That rebalance began at this time.
    pub since: Option<Timestamp>,
}

#[derive(Debug)]
pub(super) struct KnownMember {
    identity: Arc<MemberIdentity>,
    pub topics: Arc<BTreeSet<Arc<str>>>,
    pub poll_interval: Duration,
    must_revoke: bool,
    since: Timestamp,
}

/// A static member keeps this id through its restarts.
fn stable_id(member: &MemberIdentity) -> &StrBytes {
    member.instance_id.as_ref().unwrap_or(&member.member_id)
}

impl StableGroup {
    /// `began` is the start of the rebalance that has led to `members`.
    pub fn succeeded_by(&self, members: Vec<MemberView>, began: Timestamp, image: &Image) -> Self {
        if members.is_empty() {
            return Self::default();
        }
        let (mut known, mut owners) = (HashMap::new(), Vec::new());
        for MemberView { identity, topics, partitions, poll_interval, must_revoke } in members {
            let before = self.member(&identity);
            let since = before.map_or(began, |it| it.since);
            let shared = before.map(|it| it.identity.clone()).filter(|old| **old == identity);
            let identity = shared.unwrap_or_else(|| Arc::new(identity));
            owners.extend(partitions.into_iter().map(|partition| (partition, identity.clone())));
            known.insert(
                stable_id(&identity).clone(),
                KnownMember { identity, topics, poll_interval, must_revoke, since },
            );
        }
        owners.sort_by(|a, b| a.0.cmp(&b.0));
        let mut other_owners = BTreeMap::<_, Vec<_>>::new();
        owners.dedup_by(|(partition, owner), (earlier, _)| {
            let is_same = partition == earlier;
            if is_same {
                other_owners.entry(partition.clone()).or_default().push(owner.clone());
            }
            is_same
        });
        Self {
            members: known,
            other_owners,
            owners: owners.into_iter().collect(),
            image: image.clone(),
            since: Some(began),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.members.is_empty()
    }

    pub fn member(&self, identity: &MemberIdentity) -> Option<&KnownMember> {
        self.members.get(stable_id(identity))
    }

    /// Returns when a membership began, and makes the member's next one count from `now`.
    pub fn restart_membership(
        &mut self,
        identity: &MemberIdentity,
        now: Timestamp,
    ) -> Option<Timestamp> {
        Some(std::mem::replace(&mut self.members.get_mut(stable_id(identity))?.since, now))
    }

    /// Only a dynamic member is found, because a static one does not leave when it exceeds its
    /// interval.
    pub fn poll_interval_at_risk(&self, now: Timestamp, member_id: &StrBytes) -> Option<Duration> {
        let known = self.members.get(member_id)?;
        (now - known.since >= known.poll_interval).then_some(known.poll_interval)
    }

    /// Returns the members that `next` no longer has.
    pub fn leavers<'a>(&'a self, next: &'a Self) -> impl Iterator<Item = &'a MemberIdentity> {
        let all = self.members.values().map(|it| &it.identity);
        all.filter(|it| next.member(it).is_none_or(|now| now.identity != **it)).map(|it| &**it)
    }

    /// Returns the moves in the order of their partitions.
    pub fn moves_to(&self, next: &Self) -> Arc<[Move]> {
        let partitions: BTreeSet<_> = self.owners.keys().chain(next.owners.keys()).collect();
        // Each classic member brings its own copy of a topic's name. The moves keep only one.
        let mut name: Option<&Arc<str>> = None;
        let mut moves = Vec::new();
        for partition in partitions {
            name.take_if(|it| **it != partition.0);
            let topic = name.get_or_insert(&partition.0);
            let (mut from, mut to) =
                (self.owners_not_in(next, partition), next.owners_not_in(self, partition));
            while let (from, to) = (from.next().cloned(), to.next().cloned())
                && (from.is_some() || to.is_some())
            {
                moves.push(Move { partition: (Arc::clone(topic), partition.1), from, to });
            }
        }
        moves.into()
    }

    fn owners_of(&self, partition: &NamedPartition) -> impl Iterator<Item = &Arc<MemberIdentity>> {
        self.owners
            .get(partition)
            .into_iter()
            .chain(self.other_owners.get(partition).into_iter().flatten())
    }

    /// Returns the members that have a partition here, but not in `other`.
    fn owners_not_in<'a>(
        &'a self,
        other: &'a Self,
        partition: &'a NamedPartition,
    ) -> impl Iterator<Item = &'a Arc<MemberIdentity>> {
        self.owners_of(partition)
            .filter(|owner| other.owners_of(partition).all(|it| stable_id(it) != stable_id(owner)))
    }

    /// Returns true if `moves` took a subscribed partition from a member, and gave it to nobody.
    /// That member rejoins once it has revoked the partition (KIP-429). A pause also gives
    /// partitions to nobody, but no round follows if their owners have given them up already.
    pub fn awaits_second_round(&self, moves: &[Move]) -> bool {
        let released = moves.iter().filter(|it| {
            let owner = it.from.as_ref().and_then(|from| self.member(from));
            it.to.is_none() && owner.is_some_and(|owner| owner.must_revoke)
        });
        let topics: BTreeSet<_> = released.map(|it| &it.partition.0).collect();
        let mut existing = topics.into_iter().filter(|topic| self.image.topic(topic).is_some());
        existing.any(|topic| self.members.values().any(|member| member.topics.contains(topic)))
    }
}
