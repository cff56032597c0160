//! This is the state that the records of a consumer group or a share group add up to.
//!
//! Each record sets or removes one entry, independently of the others. So the state loads correctly
//! whichever records compaction has removed. The counts are derived from the entries.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use clattering_protocol::StrBytes;

use crate::common::multiset::Multiset;
use crate::common::partition::{Partition, Partitions};
use crate::common::planted_bugs::plant_bug;
use crate::record::{
    ConsumerGroupRecord, ConsumerMember, GroupEpoch, MemberAssignment, MemberState, Subscription,
    TargetEpoch,
};

static NO_PARTITIONS: Partitions = Partitions::new();
static NO_ASSIGNMENT: MemberAssignment = MemberAssignment {
    epoch: 0,
    previous_epoch: 0,
    member_state: MemberState::Stable,
    assigned: BTreeMap::new(),
    revoking: BTreeMap::new(),
};

#[derive(Debug, Default, PartialEq, Eq)]
pub(crate) struct ConsumerGroupState {
    group_epoch: Option<GroupEpoch>,
    target_epoch: Option<TargetEpoch>,
    members: BTreeMap<StrBytes, Arc<ConsumerMember>>,
    target_assignments: HashMap<StrBytes, Partitions>,
    assignments: HashMap<StrBytes, MemberAssignment>,

    /// This maps each instance id to its member id.
    instances: HashMap<StrBytes, StrBytes>,
    pub subscriptions: Multiset<Arc<Subscription>>,
    pub assignor_votes: Multiset<StrBytes>,
    pub classic_protocols: Multiset<StrBytes>,
    pub classic_members: usize,
    held: Multiset<Partition>,
    /// This counts, for each epoch, the members that have their whole target assignment.
    stable_epochs: Multiset<i32>,
}

impl ConsumerGroupState {
    pub fn apply(&mut self, record: ConsumerGroupRecord) {
        match record {
            ConsumerGroupRecord::GroupEpoch(epoch) => self.group_epoch = epoch,
            ConsumerGroupRecord::TargetEpoch(epoch) => self.target_epoch = epoch,
            ConsumerGroupRecord::Member(id, member) => self.set_member(id, member),
            ConsumerGroupRecord::TargetAssignment(id, Some(target)) => {
                drop(self.target_assignments.insert(id, target))
            }
            ConsumerGroupRecord::TargetAssignment(id, None) => {
                drop(self.target_assignments.remove(&id))
            }
            ConsumerGroupRecord::MemberAssignment(id, assignment) => {
                self.set_assignment(id, assignment)
            }
        }
    }

    fn set_member(&mut self, id: StrBytes, member: Option<Arc<ConsumerMember>>) {
        if let Some(old) = self.members.remove(&id) {
            if let Some(instance_id) = &old.identity.instance_id
                && self.instances.get(instance_id) == Some(&id)
            {
                self.instances.remove(instance_id);
            }
            self.subscriptions.subtract(&old.subscription);
            old.assignor.iter().for_each(|name| self.assignor_votes.subtract(name));
            if let Some(classic) = &old.classic {
                classic.protocols.keys().for_each(|name| self.classic_protocols.subtract(name));
                self.classic_members -= 1;
            }
        }
        let Some(new) = member else { return };
        if let Some(instance_id) = &new.identity.instance_id {
            self.instances.insert(instance_id.clone(), id.clone());
        }
        self.subscriptions.add(&new.subscription);
        new.assignor.iter().for_each(|name| self.assignor_votes.add(name));
        if let Some(classic) = &new.classic {
            classic.protocols.keys().for_each(|name| self.classic_protocols.add(name));
            self.classic_members += 1;
        }
        self.members.insert(id, new);
    }

    fn set_assignment(&mut self, id: StrBytes, assignment: Option<MemberAssignment>) {
        if let Some(old) = self.assignments.remove(&id) {
            old.held().for_each(|partition| self.held.subtract(partition));
            if old.member_state == MemberState::Stable {
                self.stable_epochs.subtract(&old.epoch);
            }
        }
        let Some(new) = assignment else { return };
        new.held().for_each(|partition| self.held.add(partition));
        if new.member_state == MemberState::Stable {
            self.stable_epochs.add(&new.epoch);
        }
        plant_bug!("replay-depends-on-order", if !self.members.contains_key(&id), return);
        self.assignments.insert(id, new);
    }

    /// Returns true if every record has had its tombstone.
    pub fn is_gone(&self) -> bool {
        self.group_epoch.is_none()
            && self.target_epoch.is_none()
            && self.members.is_empty()
            && self.target_assignments.is_empty()
            && self.assignments.is_empty()
    }

    pub fn group_epoch(&self) -> GroupEpoch {
        self.group_epoch.unwrap_or_default()
    }

    pub fn target_epoch(&self) -> i32 {
        self.target_epoch.map_or(0, |target| target.epoch)
    }

    /// Returns true if the target assignment is up to date, and every member has all of its part.
    pub fn is_stable(&self) -> bool {
        let epoch = self.group_epoch().epoch;
        self.target_epoch() == epoch && self.stable_epochs.count(&epoch) == self.members.len()
    }

    /// Returns the members in the order of their ids.
    pub fn members(&self) -> impl ExactSizeIterator<Item = &Arc<ConsumerMember>> {
        self.members.values()
    }

    pub fn member(&self, id: &StrBytes) -> Option<&Arc<ConsumerMember>> {
        self.members.get(id)
    }

    pub fn by_instance(&self, instance_id: &StrBytes) -> Option<&Arc<ConsumerMember>> {
        self.member(self.instances.get(instance_id)?)
    }

    pub fn target_assignment(&self, id: &StrBytes) -> &Partitions {
        self.target_assignments.get(id).unwrap_or(&NO_PARTITIONS)
    }

    pub fn assignment(&self, id: &StrBytes) -> &MemberAssignment {
        self.assignments.get(id).unwrap_or(&NO_ASSIGNMENT)
    }

    pub fn is_held(&self, partition: &Partition) -> bool {
        self.held.count(partition) > 0
    }
}
