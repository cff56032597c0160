//! This module holds the members of a classic group. It keeps counts, so that a request need not
//! visit every member.
//!
//! A member's identity, join parameters and parked JoinGroup change only through this module. The
//! order of the members depends only on the order of the calls.

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashMap, HashSet};
use std::time::Duration;

use bytes::Bytes;
use clattering_protocol::messages::sync_group_request::SyncGroupRequestAssignment;
use clattering_protocol::{ErrorCode, StrBytes};
use indexmap::IndexMap;

use super::member::{Member, ParkedJoin};
use crate::common::java_hash::hash_map_position;
use crate::common::multiset::Multiset;
use crate::group::member::JoinParams;
use crate::{MemberIdentity, NamedPartition, Ticket};

#[derive(Debug, Default)]
pub(super) struct Members {
    by_id: IndexMap<StrBytes, Member>,
    /// These clients were given a member id, and have yet to join with it (KIP-394).
    pub pending: HashMap<StrBytes, MemberIdentity>,
    /// These members have yet to send a SyncGroup in this generation.
    pub unsynced: HashSet<StrBytes>,
    /// This maps each instance id to its member id.
    instances: HashMap<StrBytes, StrBytes>,
    /// This counts the members that support each protocol.
    supporters: Multiset<StrBytes>,
    /// This counts the members that have a JoinGroup parked.
    joined: usize,
}

impl Members {
    pub fn len(&self) -> usize {
        self.by_id.len()
    }

    pub fn is_empty(&self) -> bool {
        self.by_id.is_empty()
    }

    pub fn joined(&self) -> usize {
        self.joined
    }

    /// Returns true if a round has nobody left to wait for.
    pub fn all_joined(&self) -> bool {
        self.joined == self.by_id.len() && self.pending.is_empty()
    }

    pub fn get(&self, member_id: &StrBytes) -> Option<&Member> {
        self.by_id.get(member_id)
    }

    pub fn by_instance(&self, instance_id: &StrBytes) -> Option<&Member> {
        self.get(self.instances.get(instance_id)?)
    }

    /// Returns the member that sent a request. An instance id fences all but its latest holder
    /// (KIP-345).
    pub fn identify(
        &self,
        member_id: &StrBytes,
        instance_id: Option<&StrBytes>,
    ) -> Result<&Member, ErrorCode> {
        let found = match instance_id {
            Some(instance_id) => self.by_instance(instance_id),
            None => self.get(member_id),
        };
        match found {
            Some(member) if member.id() == member_id => Ok(member),
            Some(_) => Err(ErrorCode::FencedInstanceId),
            None => Err(ErrorCode::UnknownMemberId),
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = &Member> {
        self.by_id.values()
    }

    pub fn into_members(self) -> impl Iterator<Item = Member> {
        self.by_id.into_values()
    }

    /// Returns the ids of the members that pass `test`.
    pub fn ids_where(&self, test: impl Fn(&Member) -> bool) -> Vec<StrBytes> {
        self.iter().filter(|member| test(member)).map(|member| member.id().clone()).collect()
    }

    /// Adds a member with nothing parked, under an id that is not in use.
    pub fn insert(&mut self, member: Member) {
        self.pending.remove(member.id());
        if let Some(instance_id) = &member.identity.instance_id {
            self.instances.insert(instance_id.clone(), member.id().clone());
        }
        member.params.protocols.keys().for_each(|name| self.supporters.add(name));
        self.by_id.insert(member.id().clone(), member);
    }

    pub fn remove(&mut self, member_id: &StrBytes) -> Option<Member> {
        let member = self.by_id.swap_remove(member_id)?;
        if let Some(instance_id) = &member.identity.instance_id {
            self.instances.remove(instance_id);
        }
        self.unsynced.remove(member_id);
        member.params.protocols.keys().for_each(|name| self.supporters.subtract(name));
        self.joined -= usize::from(member.parked_join.is_some());
        Some(member)
    }

    pub fn set_params(&mut self, member_id: &StrBytes, params: JoinParams) {
        let Some(member) = self.by_id.get_mut(member_id) else { return };
        member.params.protocols.keys().for_each(|name| self.supporters.subtract(name));
        params.protocols.keys().for_each(|name| self.supporters.add(name));
        member.params = params;
    }

    /// Parks a member's JoinGroup, and returns the one that it displaces.
    pub fn park_join(&mut self, member_id: &StrBytes, join: ParkedJoin) -> Option<ParkedJoin> {
        let displaced = self.by_id.get_mut(member_id)?.parked_join.replace(join);
        self.joined += usize::from(displaced.is_none());
        displaced
    }

    /// Parks a member's SyncGroup, and returns the one that it displaces.
    pub fn park_sync(&mut self, member_id: &StrBytes, ticket: Ticket) -> Option<Ticket> {
        self.by_id.get_mut(member_id)?.parked_sync.replace(ticket)
    }

    /// Makes everyone a member of a new generation, and returns the parked JoinGroup requests.
    pub fn start_generation(&mut self) -> Vec<(StrBytes, ParkedJoin)> {
        self.joined = 0;
        self.unsynced = self.by_id.keys().cloned().collect();
        let joins = self.by_id.iter_mut().filter_map(|(member_id, member)| {
            member.is_new = false;
            member.parked_join.take().map(|join| (member_id.clone(), join))
        });
        joins.collect()
    }

    pub fn take_parked_syncs(&mut self) -> Vec<(StrBytes, Ticket)> {
        let syncs = self.by_id.iter_mut().filter_map(|(member_id, member)| {
            member.parked_sync.take().map(|ticket| (member_id.clone(), ticket))
        });
        syncs.collect()
    }

    /// Replaces every assignment. A member that is left out gets an empty one.
    pub fn assign(&mut self, assignments: &[SyncGroupRequestAssignment]) {
        self.by_id.values_mut().for_each(|member| member.assignment = Bytes::new());
        for assigned in assignments {
            if let Some(member) = self.by_id.get_mut(&assigned.member_id) {
                member.assignment = Bytes::copy_from_slice(&assigned.assignment);
            }
        }
    }

    /// Returns each member's assignment and the partitions that it is giving up.
    pub fn assignments_mut(
        &mut self,
    ) -> impl Iterator<Item = (&mut Bytes, &mut BTreeSet<NamedPartition>)> {
        self.by_id.values_mut().map(|member| (&mut member.assignment, &mut member.revoking))
    }

    /// Returns the assignment to send to a member, which thereby learns what it has lost.
    pub fn deliver_assignment(&mut self, member_id: &StrBytes) -> Option<Bytes> {
        let member = self.by_id.get_mut(member_id)?;
        member.revoking.clear();
        Some(member.assignment.clone())
    }

    /// The group's rebalance timeout is the longest of its members' timeouts.
    pub fn rebalance_timeout(&self) -> Duration {
        self.iter().map(|member| member.params.rebalance_timeout).max().unwrap_or_default()
    }

    pub fn any_supports(&self, protocol: &StrBytes) -> bool {
        self.supporters.count(protocol) > 0
    }

    pub fn all_support(&self, protocol: &StrBytes) -> bool {
        self.supporters.count(protocol) == self.by_id.len()
    }

    /// Each member votes for the protocol that it prefers among those that all members support.
    pub fn vote(&self) -> Option<StrBytes> {
        let mut votes = IndexMap::<&StrBytes, usize>::new();
        for member in self.iter() {
            if let Some(name) = member.params.protocols.keys().find(|name| self.all_support(name)) {
                *votes.entry(name).or_default() += 1;
            }
        }
        // Kafka gives a tie to the first name in its hash map, whichever member came first.
        let winner = votes
            .into_iter()
            .min_by_key(|(name, votes)| (Reverse(*votes), hash_map_position(name)));
        winner.map(|(name, _)| name.clone())
    }
}
