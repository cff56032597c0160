//! What a consumer group's records add up to.
//!
//! Each record sets or removes one entry, whatever else is there, so the state loads however
//! compaction has thinned and regrouped the log. The tallies follow from the entries.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use clattering_protocol::StrBytes;

use crate::partition::{Partition, Partitions};
use crate::record::{
    ConsumerRecord, GroupEpoch, Holding, Phase, Profile, Subscription, TargetEpoch,
};
use crate::tally::Tally;

static NO_PARTITIONS: Partitions = Partitions::new();
static NO_HOLDING: Holding = Holding {
    epoch: 0,
    previous_epoch: 0,
    phase: Phase::Stable,
    assigned: BTreeMap::new(),
    revoking: BTreeMap::new(),
};

#[derive(Debug, Default, PartialEq, Eq)]
pub(crate) struct ConsumerState {
    group_epoch: Option<GroupEpoch>,
    target_epoch: Option<TargetEpoch>,
    profiles: BTreeMap<StrBytes, Arc<Profile>>,
    targets: HashMap<StrBytes, Partitions>,
    holdings: HashMap<StrBytes, Holding>,

    /// The member id behind each instance id.
    instances: HashMap<StrBytes, StrBytes>,
    pub subscriptions: Tally<Arc<Subscription>>,
    pub assignor_votes: Tally<StrBytes>,
    pub classic_protocols: Tally<StrBytes>,
    pub classic_members: usize,
    held: Tally<Partition>,
    /// The epochs of the members that have all of their target.
    stable_epochs: Tally<i32>,
}

impl ConsumerState {
    pub fn apply(&mut self, record: ConsumerRecord) {
        match record {
            ConsumerRecord::GroupEpoch(epoch) => self.group_epoch = epoch,
            ConsumerRecord::TargetEpoch(epoch) => self.target_epoch = epoch,
            ConsumerRecord::Profile(id, profile) => self.set_profile(id, profile),
            ConsumerRecord::Target(id, Some(target)) => drop(self.targets.insert(id, target)),
            ConsumerRecord::Target(id, None) => drop(self.targets.remove(&id)),
            ConsumerRecord::Holding(id, holding) => self.set_holding(id, holding),
        }
    }

    fn set_profile(&mut self, id: StrBytes, profile: Option<Arc<Profile>>) {
        if let Some(old) = self.profiles.remove(&id) {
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
        let Some(new) = profile else { return };
        if let Some(instance_id) = &new.identity.instance_id {
            self.instances.insert(instance_id.clone(), id.clone());
        }
        self.subscriptions.add(&new.subscription);
        new.assignor.iter().for_each(|name| self.assignor_votes.add(name));
        if let Some(classic) = &new.classic {
            classic.protocols.keys().for_each(|name| self.classic_protocols.add(name));
            self.classic_members += 1;
        }
        self.profiles.insert(id, new);
    }

    fn set_holding(&mut self, id: StrBytes, holding: Option<Holding>) {
        if let Some(old) = self.holdings.remove(&id) {
            old.held().for_each(|partition| self.held.subtract(partition));
            if old.phase == Phase::Stable {
                self.stable_epochs.subtract(&old.epoch);
            }
        }
        let Some(new) = holding else { return };
        new.held().for_each(|partition| self.held.add(partition));
        if new.phase == Phase::Stable {
            self.stable_epochs.add(&new.epoch);
        }
        self.holdings.insert(id, new);
    }

    /// Whether every record has had its tombstone.
    pub fn is_gone(&self) -> bool {
        self.group_epoch.is_none()
            && self.target_epoch.is_none()
            && self.profiles.is_empty()
            && self.targets.is_empty()
            && self.holdings.is_empty()
    }

    pub fn group_epoch(&self) -> GroupEpoch {
        self.group_epoch.unwrap_or_default()
    }

    pub fn target_epoch(&self) -> i32 {
        self.target_epoch.map_or(0, |target| target.epoch)
    }

    /// Whether every member has all of a target that is up to date.
    pub fn is_settled(&self) -> bool {
        let epoch = self.group_epoch().epoch;
        self.target_epoch() == epoch && self.stable_epochs.count(&epoch) == self.profiles.len()
    }

    /// In the order of their ids.
    pub fn members(&self) -> impl ExactSizeIterator<Item = &Arc<Profile>> {
        self.profiles.values()
    }

    pub fn member(&self, id: &StrBytes) -> Option<&Arc<Profile>> {
        self.profiles.get(id)
    }

    pub fn by_instance(&self, instance_id: &StrBytes) -> Option<&Arc<Profile>> {
        self.member(self.instances.get(instance_id)?)
    }

    pub fn target(&self, id: &StrBytes) -> &Partitions {
        self.targets.get(id).unwrap_or(&NO_PARTITIONS)
    }

    pub fn holding(&self, id: &StrBytes) -> &Holding {
        self.holdings.get(id).unwrap_or(&NO_HOLDING)
    }

    pub fn is_held(&self, partition: &Partition) -> bool {
        self.held.count(partition) > 0
    }
}
