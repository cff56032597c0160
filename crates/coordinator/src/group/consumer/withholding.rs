//! A consumer group leaves withheld partitions out of its target assignment. The members then give
//! them up as they would in any rebalance.

use std::collections::BTreeSet;

use clattering_metadata::Image;
use clattering_protocol::StrBytes;

use super::{ConsumerGroup, STATIC_LEAVE_EPOCH};
use crate::common::partition::{Partition, Partitions};
use crate::group::context::Context;
use crate::group::member::STREAMS_ASSIGNOR;
use crate::group::timer::TimerKind;
use crate::{Cause, MemberIdentity, NamedPartition};

impl ConsumerGroup {
    pub fn runs_streams(&self, context: &Context) -> bool {
        self.state(context).classic_protocols.count(&STREAMS_ASSIGNOR.into()) > 0
    }

    /// Removes the withheld partitions from the assignor's result, and returns them. The assignor
    /// still divides all partitions, so that a pause moves no other partition.
    pub(super) fn withhold(
        &self,
        context: &Context,
        image: &Image,
        targets: &mut [Partitions],
    ) -> BTreeSet<NamedPartition> {
        let mut withheld = BTreeSet::new();
        for target in targets.iter_mut().filter(|_| !context.withholding(&self.id).is_empty()) {
            let taken = target.extract_if(.., |it| self.is_withheld(context, image, it));
            withheld.extend(taken.filter_map(|partition| partition.named(image)));
        }
        withheld
    }

    fn is_withheld(&self, context: &Context, image: &Image, partition: &Partition) -> bool {
        let topic = image.topic_by_id(partition.topic);
        topic.is_some_and(|it| context.withholding(&self.id).covers(&it.name, partition.index))
    }

    /// Raises the epoch if the target assignment does not withhold the right partitions. A target
    /// that is out of date will be computed anew anyway.
    pub fn reassign_if_needed(&mut self, context: &mut Context, image: &Image, cause: Cause) {
        let state = self.state(context);
        if state.members().len() == 0 || state.target_epoch() != state.group_epoch().epoch {
            return;
        }
        let gives_too_much = !context.withholding(&self.id).is_empty()
            && (state.members().flat_map(|it| state.target_assignment(&it.identity.member_id)))
                .any(|partition| self.is_withheld(context, image, partition));
        if gives_too_much || context.withholds_too_much(&self.id) {
            self.raise_epoch(context, image, cause);
        }
    }

    /// A static member that is away reads nothing, and fetches its offsets when it comes back. So
    /// it does not own the partitions that are reserved for it.
    pub fn owned_by(&self, context: &Context, image: &Image, id: &StrBytes) -> Vec<NamedPartition> {
        let assignment = self.state(context).assignment(id);
        let held = assignment.held().filter(|_| assignment.epoch != STATIC_LEAVE_EPOCH);
        held.filter_map(|partition| partition.named(image)).collect()
    }

    /// Returns the members that own a partition that passes `test`, if there are any.
    pub fn awaited_members(
        &self,
        context: &Context,
        image: &Image,
        test: &dyn Fn(&NamedPartition) -> bool,
    ) -> Option<Vec<MemberIdentity>> {
        let members = self.state(context).members().map(|member| &member.identity);
        let awaited = members.filter(|MemberIdentity { member_id, .. }| {
            // Some classic clients keep their positions until a SyncGroup takes the partition away.
            let may_keep_position = context.holds.contains_key(&self.id)
                && context.timers.is_set(&self.timer(TimerKind::MemberSync, member_id));
            may_keep_position || self.owned_by(context, image, member_id).iter().any(test)
        });
        Some(awaited.cloned().collect::<Vec<_>>()).filter(|it| !it.is_empty())
    }
}
