//! The group epoch and the targets: what every request of a member sets in motion.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use clattering_metadata::Image;

use super::reconcile::{self, Report};
use super::{ConsumerGroup, ConsumerState};
use crate::assignor::Cohort;
use crate::context::Context;
use crate::partition::Partitions;
use crate::record::{ConsumerRecord, GroupEpoch, Profile, Subscription, TargetEpoch};
use crate::{Assignor, Cause, CauseKind, GroupConfig};

impl ConsumerGroup {
    /// Takes in what a member says of itself, and takes it one step towards its target. Returns
    /// whether that has changed the partitions that are assigned to it.
    pub(super) fn update_member(
        &mut self,
        context: &mut Context,
        image: &Image,
        member: &Arc<Profile>,
        owned: Option<&Partitions>,
        reason: Option<&str>,
    ) -> bool {
        if let Some(cause) = self.unmatched.take() {
            self.topics.forget();
            self.raise_epoch(context, image, cause);
        }
        let Subscription { names, regex, .. } = &*member.subscription;
        let subscriptions = &self.state(context).subscriptions;
        let is_new =
            !regex.is_empty() && subscriptions.iter().all(|(known, _)| known.regex != *regex);
        // Kafka matches a pattern in the background, so named topics come first. librdkafka's own
        // tests rely on that.
        if is_new && !names.is_empty() && self.topics.put_off(&member.subscription) {
            self.unmatched =
                Some(Cause::new(CauseKind::MetadataChanged, member.identity.clone(), None));
        }
        let kind = self.store_profile(context, member);
        let resubscribed = kind == Some(CauseKind::MetadataChanged);
        if let Some(kind) = kind {
            self.raise_epoch(context, image, Cause::new(kind, member.identity.clone(), reason));
        }
        self.follow_topics(context, image);
        self.update_targets(context, image);
        self.rebalance.iter_mut().for_each(|it| it.note_targets(context.now));

        let topics = || self.topics.of(&member.subscription, image).map(|topic| topic.id).collect();
        let report = Report { owned, new_topics: resubscribed.then(topics) };
        let id = &member.identity.member_id;
        let state = self.state(context);
        let mut has_changed = false;
        if let Some(holding) = reconcile::step(state, id, &report) {
            has_changed = !holding.assigned.keys().eq(state.holding(id).assigned.keys());
            if let Some(rebalance) = &mut self.rebalance {
                rebalance.note_step(context.now, &member.identity, state.holding(id), &holding);
            }
            self.write(context, ConsumerRecord::Holding(id.clone(), Some(holding)));
            self.watch_revocation(context, member);
        }
        self.keep_alive(context, image, member);
        self.report_if_settled(context);
        has_changed
    }

    /// Returns how the assignor's input has changed, if it has.
    fn store_profile(&self, context: &mut Context, member: &Arc<Profile>) -> Option<CauseKind> {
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
        self.write(context, ConsumerRecord::Profile(id.clone(), Some(member.clone())));
        let after = assignor(self.state(context), &context.config);
        kind.or((before != after).then_some(CauseKind::AssignorChanged))
    }

    /// Raises the epoch if a subscribed topic has come, gone or grown.
    pub(super) fn follow_topics(&mut self, context: &mut Context, image: &Image) {
        if self.topics.is_current() {
            return;
        }
        let state = self.state(context);
        if context.now < self.patient_until && state.is_settled() {
            return;
        }
        let kind = self.topics.refresh(state, image);
        if self.topics.hash() != state.group_epoch().topics_hash {
            self.raise_epoch(context, image, Cause::impersonal(kind));
        }
    }

    pub fn raise_epoch(&mut self, context: &mut Context, image: &Image, cause: Cause) {
        self.abandon_rebalance(context);
        let state = self.state(context);
        self.topics.refresh(state, image);
        let epoch = state.group_epoch().epoch.saturating_add(1);
        let raised = GroupEpoch { epoch, topics_hash: self.topics.hash() };
        self.write(context, ConsumerRecord::GroupEpoch(Some(raised)));
        self.begin_rebalance(context, cause);
    }

    /// Runs the assignor if the targets are behind the group, and writes those that change.
    pub(super) fn update_targets(&self, context: &mut Context, image: &Image) {
        let state = self.state(context);
        let epoch = state.group_epoch().epoch;
        if state.target_epoch() == epoch {
            return;
        }
        // Static members go by their instance ids, so that `range` is the same after a restart.
        let mut members: Vec<_> = state.members().collect();
        members.sort_by_key(|member| {
            let instance_id = member.identity.instance_id.as_ref();
            (instance_id.is_none(), instance_id)
        });
        let ids = || members.iter().map(|member| &member.identity.member_id);
        let previous: Vec<_> = ids().map(|id| state.target(id)).collect();
        let targets =
            assignor(state, &context.config).assign(&self.cohorts(&members, image), &previous);
        let changed = ids().zip(targets).zip(previous).filter(|((_, new), old)| new != *old);
        let records: Vec<_> =
            changed.map(|((id, new), _)| ConsumerRecord::Target(id.clone(), Some(new))).collect();
        records.into_iter().for_each(|record| self.write(context, record));
        let computed = TargetEpoch { epoch, computed: context.wall_time() };
        self.write(context, ConsumerRecord::TargetEpoch(Some(computed)));
    }

    fn cohorts(&self, members: &[&Arc<Profile>], image: &Image) -> Vec<Cohort> {
        let mut numbers = BTreeMap::<&Subscription, Vec<usize>>::new();
        for (number, member) in members.iter().enumerate() {
            numbers.entry(&member.subscription).or_default().push(number);
        }
        let cohorts = numbers.into_iter().map(|(subscription, members)| {
            let topics = self.topics.of(subscription, image);
            Cohort { topics: topics.map(|topic| (topic.id, topic.partitions)).collect(), members }
        });
        cohorts.collect()
    }
}

/// The assignor that most members ask for, or else the broker's first.
pub(super) fn assignor(state: &ConsumerState, config: &GroupConfig) -> Assignor {
    let votes = |assignor: &&Assignor| state.assignor_votes.count(&assignor.name().into());
    let winner = config.assignors.iter().min_by_key(|assignor| Reverse(votes(assignor)));
    winner.copied().unwrap_or(Assignor::Uniform)
}
