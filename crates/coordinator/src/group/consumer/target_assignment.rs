//! This module raises the group epoch when the assignor's input changes, and then computes the
//! target assignment. Any request of a member can cause both.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use clattering_metadata::Image;

use super::reconcile::{self, MemberReport};
use super::{ConsumerGroup, ConsumerGroupState};
use crate::common::partition::Partitions;
use crate::group::assignor::{MemberSet, simple};
use crate::group::context::Context;
use crate::record::{ConsumerGroupRecord, ConsumerMember, GroupEpoch, Subscription, TargetEpoch};
use crate::{Assignor, Cause, CauseKind, GroupConfig};

impl ConsumerGroup {
    /// Stores what a member has sent, and moves the member one step towards its target assignment.
    /// Returns true if that has changed the partitions that are assigned to it.
    pub fn update_member(
        &mut self,
        context: &mut Context,
        image: &Image,
        member: &Arc<ConsumerMember>,
        owned: Option<&Partitions>,
        reason: Option<&str>,
    ) -> bool {
        if let Some(cause) = self.deferred_regex.take() {
            self.topics.invalidate();
            self.raise_epoch(context, image, cause);
        }
        let Subscription { names, regex, .. } = &*member.subscription;
        let subscriptions = &self.state(context).subscriptions;
        let is_new =
            !regex.is_empty() && subscriptions.iter().all(|(known, _)| known.regex != *regex);
        // Kafka matches a pattern in the background, so named topics come first. librdkafka's own
        // tests rely on that.
        if is_new && !names.is_empty() && self.topics.defer_regex(&member.subscription) {
            self.deferred_regex =
                Some(Cause::new(CauseKind::MetadataChanged, member.identity.clone(), None));
        }
        let kind = self.store_member(context, member);
        let resubscribed = kind == Some(CauseKind::MetadataChanged);
        if let Some(kind) = kind {
            self.raise_epoch(context, image, Cause::new(kind, member.identity.clone(), reason));
        }
        self.check_topics(context, image);
        self.update_target_assignment(context, image);
        self.rebalance.iter_mut().for_each(|it| it.note_target_assignment(context.now));

        let topics = || self.topics.of(&member.subscription, image).map(|topic| topic.id).collect();
        let report = MemberReport { owned, new_topics: resubscribed.then(topics) };
        let id = &member.identity.member_id;
        let state = self.state(context);
        let mut has_changed = false;
        let next = if self.is_share_group() {
            reconcile::take_target(state, id)
        } else {
            reconcile::step(state, id, &report)
        };
        if let Some(assignment) = next {
            has_changed = !assignment.assigned.keys().eq(state.assignment(id).assigned.keys());
            if let Some(rebalance) = &mut self.rebalance {
                rebalance.note_step(
                    context.now,
                    &member.identity,
                    state.assignment(id),
                    &assignment,
                );
            }
            self.write(
                context,
                ConsumerGroupRecord::MemberAssignment(id.clone(), Some(assignment)),
            );
            self.update_revocation_timer(context, member);
        }
        self.renew_session(context, image, member);
        self.report_if_stable(context);
        has_changed
    }

    /// Returns how the assignor's input has changed, if it has.
    fn store_member(
        &self,
        context: &mut Context,
        member: &Arc<ConsumerMember>,
    ) -> Option<CauseKind> {
        let id = &member.identity.member_id;
        let state = self.state(context);
        let kind = match state.member(id) {
            Some(old) if old == member => return None,
            Some(old) if old.subscription != member.subscription => {
                Some(CauseKind::MetadataChanged)
            }
            None if *member.subscription != Subscription::default() => Some(CauseKind::Joined),
            _ => None,
        };
        let before = assignor(state, &context.config);
        self.write(context, ConsumerGroupRecord::Member(id.clone(), Some(member.clone())));
        let after = assignor(self.state(context), &context.config);
        kind.or((before != after).then_some(CauseKind::AssignorChanged))
    }

    /// Resolves the subscriptions, and asks to be told when the topics next change.
    pub(super) fn refresh_topics(&mut self, context: &mut Context, image: &Image) -> CauseKind {
        context.groups_with_cached_topics.insert(self.id.clone());
        self.topics.refresh(self.state(context), image)
    }

    /// Raises the epoch if a subscribed topic has been created, deleted or given more partitions.
    pub(super) fn check_topics(&mut self, context: &mut Context, image: &Image) {
        if self.topics.is_current() {
            return;
        }
        let state = self.state(context);
        if context.now < self.defer_topics_until && state.is_stable() {
            return;
        }
        let kind = self.refresh_topics(context, image);
        if self.topics.hash() != self.state(context).group_epoch().topics_hash {
            self.raise_epoch(context, image, Cause::without_member(kind));
        }
    }

    pub fn raise_epoch(&mut self, context: &mut Context, image: &Image, cause: Cause) {
        self.abandon_rebalance(context);
        self.refresh_topics(context, image);
        let state = self.state(context);
        let epoch = state.group_epoch().epoch.saturating_add(1);
        let raised = GroupEpoch { epoch, topics_hash: self.topics.hash() };
        self.write(context, ConsumerGroupRecord::GroupEpoch(Some(raised)));
        self.begin_rebalance(context, cause);
    }

    /// Runs the assignor if the target assignment is behind the group epoch, and writes a record
    /// for each member whose target changes.
    pub(super) fn update_target_assignment(&self, context: &mut Context, image: &Image) {
        let state = self.state(context);
        let epoch = state.group_epoch().epoch;
        if state.target_epoch() == epoch {
            return;
        }
        // Static members are sorted by instance id, so that `range` gives the same result after
        // they restart.
        let mut members: Vec<_> = state.members().collect();
        members.sort_by_key(|member| {
            let instance_id = member.identity.instance_id.as_ref();
            (instance_id.is_none(), instance_id)
        });
        let ids = || members.iter().map(|member| &member.identity.member_id);
        let previous: Vec<_> = ids().map(|id| state.target_assignment(id)).collect();
        let member_sets = self.member_sets(&members, image);
        let mut target_assignments = if self.is_share_group() {
            simple::assign(&member_sets, &previous)
        } else {
            assignor(state, &context.config).assign(&member_sets, &previous)
        };
        let withheld = self.withhold(context, image, &mut target_assignments);
        let changed =
            ids().zip(target_assignments).zip(previous).filter(|((_, new), old)| new != *old);
        let records: Vec<_> = changed
            .map(|((id, new), _)| ConsumerGroupRecord::TargetAssignment(id.clone(), Some(new)))
            .collect();
        records.into_iter().for_each(|record| self.write(context, record));
        context.set_withheld(&self.id, withheld);
        let computed = TargetEpoch { epoch, computed: context.wall_time() };
        self.write(context, ConsumerGroupRecord::TargetEpoch(Some(computed)));
    }

    fn member_sets(&self, members: &[&Arc<ConsumerMember>], image: &Image) -> Vec<MemberSet> {
        let mut numbers = BTreeMap::<&Subscription, Vec<usize>>::new();
        for (number, member) in members.iter().enumerate() {
            numbers.entry(&member.subscription).or_default().push(number);
        }
        let member_sets = numbers.into_iter().map(|(subscription, members)| {
            let topics = self.topics.of(subscription, image);
            MemberSet {
                topics: topics.map(|topic| (topic.id, topic.partitions)).collect(),
                members,
            }
        });
        member_sets.collect()
    }
}

/// Returns the assignor that most members ask for, or else the broker's first.
pub(super) fn assignor(state: &ConsumerGroupState, config: &GroupConfig) -> Assignor {
    let votes = |assignor: &&Assignor| state.assignor_votes.count(&assignor.name().into());
    let winner = config.assignors.iter().min_by_key(|assignor| Reverse(votes(assignor)));
    winner.copied().unwrap_or(Assignor::Uniform)
}
