//! The group coordinator loads the groups of one partition of `__consumer_offsets`, and routes each
//! request and timer to its group.
//!
//! While the coordinator is active, its groups are exactly those of its [`GroupStore`].

use std::time::Duration;

use clattering_metadata::Image;
use clattering_protocol::ErrorCode;
use clattering_protocol::messages::GroupId;
use clattering_records::{Marker, ProducerId, Timestamp, TopicId};

use crate::common::output::Output;
use crate::common::status::Status;
use crate::common::timers::Timers;
use crate::control::{self, ControlError, GroupControl};
use crate::group::admin::{describe, inspection, intervention};
use crate::group::api::{delete_offsets_error, deleted};
use crate::group::capacity::Capacity;
use crate::group::classic::ClassicGroup;
use crate::group::consumer::{self, ConsumerGroup};
use crate::group::context::Context;
use crate::group::groups::{Group, Groups};
use crate::group::share;
use crate::group::timer::Timer;
use crate::record::Record;
use crate::{
    Action, Caller, ClockOffset, Event, GroupConfig, GroupKind, GroupStore, GroupView,
    InterventionError, MemberIdentity, MemberView, RecordError, Request, Response, Ticket, offsets,
};

/// This serves the groups and offsets of one partition of `__consumer_offsets`.
///
/// [`replay`](Self::replay) the partition, call [`loaded`](Self::loaded), then serve. After each
/// call, [`drain`](Self::drain) the output and look at [`next_deadline`](Self::next_deadline).
/// `now` must never fall. If a batch cannot be written, the state is ahead of the log:
/// [`unload`](Self::unload) this coordinator and load a new one.
#[derive(Debug)]
pub struct GroupCoordinator {
    status: Status,
    groups: Groups,
    context: Context,
    capacity: Capacity,
}

impl GroupCoordinator {
    /// Makes a coordinator that is loading. Member ids come from `seed`, which must differ between
    /// runs.
    pub fn new(config: GroupConfig, seed: u64) -> Self {
        Self {
            status: Status::Loading,
            groups: Groups::default(),
            capacity: Capacity::new(&config),
            context: Context::new(config, seed),
        }
    }

    /// Applies the partition's next record. It may only be called before [`loaded`](Self::loaded).
    pub fn replay(&mut self, key: &[u8], value: Option<&[u8]>) -> Result<(), RecordError> {
        assert_eq!(self.status, Status::Loading, "records are replayed only while loading");
        self.context.replay(Record::decode(key, value)?);
        Ok(())
    }

    /// Replays a record that `producer` wrote in a transaction.
    pub fn replay_pending(
        &mut self,
        producer: ProducerId,
        key: &[u8],
        value: Option<&[u8]>,
    ) -> Result<(), RecordError> {
        match Record::decode(key, value)? {
            Record::Offset(key, Some(offset)) => {
                self.context.replay(Record::Pending(producer, key, offset))
            }
            _ => return Err(RecordError::NotAnOffset),
        }
        Ok(())
    }

    /// Replays the marker that ended a transaction.
    pub fn replay_marker(&mut self, marker: Marker) {
        self.context.replay_marker(marker);
    }

    /// Starts to serve. Every member gets a full session timeout, so no group has to rebalance.
    pub fn loaded(&mut self, now: Timestamp, image: &Image) {
        assert_eq!(self.status, Status::Loading, "a coordinator is loaded once");
        self.status = Status::Active;
        self.context.now = now;
        let Self { groups, context, .. } = self;
        for id in context.store().group_ids() {
            if context.store().consumer(&id).is_some() {
                let group = ConsumerGroup::restore(context, image, id.clone(), GroupKind::Consumer);
                groups.insert(id, Group::Consumer(group.into()));
                continue;
            }
            if context.store().share(&id).is_some() {
                let group = ConsumerGroup::restore(context, image, id.clone(), GroupKind::Share);
                groups.insert(id, Group::Share(group.into()));
                continue;
            }
            let group = match context.store().classic(&id) {
                Some(metadata) => ClassicGroup::restore(id.clone(), metadata),
                None => ClassicGroup::new(id.clone()),
            };
            group.start_sessions(context);
            groups.insert(id, Group::Classic(group.into()));
        }
        // A crash may have come between a topic's deletion and its tombstones here.
        self.topics_changed(now, image);
    }

    /// Stops for good. Parked requests, and all later ones, get NOT_COORDINATOR.
    pub fn unload(&mut self) {
        self.status = Status::Unloaded;
        self.capacity = Capacity::new(&self.context.config);
        self.context.timers = Timers::default();
        for group in std::mem::take(&mut self.groups).values_mut() {
            if let Group::Classic(group) = group {
                group.unload(&mut self.context);
            }
        }
    }

    /// Handles a request. A JoinGroup or a SyncGroup may get its reply from a later call.
    pub fn handle(&mut self, now: Timestamp, image: &Image, caller: Caller, mut request: Request) {
        let Self { status, groups, context, capacity } = self;
        context.now = now;
        if let Err(error) = status.check() {
            return context.reply(caller.ticket, request.error_response(caller.version, error));
        }
        offsets::resolve_topic_ids(&mut request, image);
        if let Err(limit) = capacity.admit(groups, context, &request) {
            let mut response = request.error_response(caller.version, ErrorCode::PolicyViolation);
            let message = format!("The broker has reached {limit}.");
            match &mut response {
                Response::ConsumerHeartbeat(it) => it.error_message = Some(message.into()),
                Response::ShareHeartbeat(it) => it.error_message = Some(message.into()),
                Response::ShareTopics(Err(refusal)) => refusal.message = message,
                _ => {}
            }
            context.note_refusal(limit);
            return context.reply(caller.ticket, response);
        }
        match request {
            Request::Join(request) => groups.join(context, image, &caller, &request),
            Request::Sync(request) => groups.sync(context, image, &caller, &request),
            Request::Heartbeat(request) => groups.heartbeat(context, image, &caller, &request),
            Request::Leave(request) => groups.leave(context, image, &caller, request),
            Request::ConsumerHeartbeat(request) => {
                consumer::heartbeat(groups, context, image, &caller, &request);
            }
            Request::Commit(request) => {
                offsets::commit(groups, context, image, &caller, &request, None)
            }
            Request::CommitInTransaction(request, producer) => {
                offsets::commit(groups, context, image, &caller, &request, Some(producer));
            }
            Request::EndTransaction(marker) => {
                let after = context.end_transaction(marker);
                context.reply_after(Some(after), caller.ticket, Response::EndTransaction(Ok(())));
            }
            Request::FetchOffsets { group, require_stable } => {
                offsets::fetch(context, image, &caller, &group, require_stable);
            }
            Request::Describe { group_id, include_authorized_operations } => describe::describe(
                groups,
                context,
                &caller,
                group_id,
                include_authorized_operations,
            ),
            Request::DescribeConsumer { group_id, include_authorized_operations: operations } => {
                describe::describe_consumer(groups, context, image, &caller, group_id, operations);
            }
            Request::ShareHeartbeat(request) => {
                share::heartbeat(groups, context, image, &caller, &request);
            }
            Request::DescribeShare { group_id, include_authorized_operations: operations } => {
                share::describe(groups, context, image, &caller, group_id, operations);
            }
            Request::ShareTopics { group_id, action } => {
                share::handle_topics(groups, context, image, caller.ticket, &group_id, action);
            }
            Request::Delete(id) => {
                let outcome = offsets::delete_group(groups, context, &id);
                context.reply_after(context.last_batch(), caller.ticket, deleted(id, outcome));
            }
            Request::DeleteOffsets(request) => {
                let outcome = offsets::delete_offsets(groups, context, image, &request);
                let response = outcome.map_or_else(delete_offsets_error, Response::DeleteOffsets);
                context.reply_after(context.last_batch(), caller.ticket, response);
            }
            Request::List(request) => describe::list(groups, context, &caller, &request),
        }
    }

    /// Returns the time at which [`advance`](Self::advance) next has work to do.
    pub fn next_deadline(&self) -> Option<Timestamp> {
        self.context.timers.next_deadline()
    }

    /// Fires every timer that is due.
    pub fn advance(&mut self, now: Timestamp, image: &Image) {
        let Self { groups, context, capacity, .. } = self;
        context.now = now;
        while let Some(Timer { group_id, kind }) = context.timers.pop_due(now) {
            capacity.note_change();
            match groups.get_mut(&group_id) {
                Some(Group::Classic(group)) => group.on_timer(context, kind),
                Some(Group::Consumer(_) | Group::Share(_)) => {
                    consumer::on_timer(groups, context, image, &group_id, &kind)
                }
                None => {}
            }
        }
    }

    /// The driver must call this after each change of the topics. It drops the offsets of the topics
    /// that `image` no longer has.
    pub fn topics_changed(&mut self, now: Timestamp, image: &Image) {
        if self.status == Status::Active {
            self.context.now = now;
            for id in std::mem::take(&mut self.context.groups_with_cached_topics) {
                if let Some(Group::Consumer(group) | Group::Share(group)) = self.groups.get_mut(&id)
                {
                    group.topics_changed(&self.context);
                }
            }
            offsets::drop_deleted_topics(&mut self.context, image);
            control::follow_topics(&mut self.groups, &mut self.context, image);
        }
    }

    /// Removes the offsets and groups whose retention is over, among some groups from `first` on.
    /// Returns the `first` of the next call, if groups are left. The empty id comes before all others.
    #[must_use]
    pub fn expire(&mut self, now: Timestamp, image: &Image, first: &GroupId) -> Option<GroupId> {
        self.status.check().ok()?;
        self.context.now = now;
        offsets::expire(&mut self.groups, &mut self.context, image, first)
    }

    /// Returns `None` unless this coordinator serves a group with this id.
    pub fn inspect(&self, image: &Image, id: &GroupId) -> Option<GroupView> {
        inspection::inspect(&self.groups, &self.context, image, id)
    }

    pub fn members(&self, image: &Image, id: &GroupId) -> Vec<MemberView> {
        self.groups.get(id).map(|it| it.inspect(&self.context, image).members).unwrap_or_default()
    }

    pub fn group_ids(&self) -> impl Iterator<Item = &GroupId> {
        self.groups.iter().map(|(id, _)| id)
    }

    /// Returns true if the coordinator is loaded, and has no group with this id.
    pub fn is_unknown_group(&self, id: &GroupId) -> bool {
        self.status == Status::Active && !self.groups.contains(id)
    }

    /// Fails unless this coordinator is active.
    pub fn is_share_group(&self, id: &GroupId) -> Result<bool, ErrorCode> {
        self.status.check().map(|()| self.groups.is_share_group(id))
    }

    /// Says whether a partition was added to a topic that the share group already had.
    pub fn is_added_partition(&self, id: &GroupId, topic: TopicId, index: i32) -> bool {
        let listed = self.context.store().share_topics(id).and_then(|it| it.get(&topic));
        listed.is_some_and(|it| it.added.contains(&index) || !it.partitions.contains(&index))
    }

    /// Returns the static members that have come back since the last drain. Such a restart may
    /// cause no event.
    pub fn take_restarts(&mut self) -> Vec<(GroupId, MemberIdentity)> {
        std::mem::take(&mut self.context.restarts)
    }

    /// Removes each member that has `name` as its member id, instance id or client id.
    pub fn evict(
        &mut self,
        now: Timestamp,
        image: &Image,
        id: &GroupId,
        name: &str,
    ) -> Result<Vec<MemberIdentity>, InterventionError> {
        self.context.now = now;
        intervention::evict(&mut self.groups, &mut self.context, image, id, name)
    }

    pub fn force_rebalance(
        &mut self,
        now: Timestamp,
        image: &Image,
        id: &GroupId,
    ) -> Result<(), InterventionError> {
        self.context.now = now;
        intervention::force_rebalance(&mut self.groups, &mut self.context, image, id)
    }

    /// Gives access to a group, to pause it or to move its offsets.
    pub fn control<'a>(
        &'a mut self,
        now: Timestamp,
        image: &'a Image,
        id: &GroupId,
    ) -> Result<GroupControl<'a>, ControlError> {
        GroupControl::new(&mut self.groups, &mut self.context, now, image, id)
    }

    /// Answers `ticket` with a reply that waits until all records so far are durable.
    pub fn confirm_writes(&mut self, ticket: Ticket) {
        self.context.reply_after(self.context.last_batch(), ticket, Response::Stored);
    }

    /// Returns the actions that users have taken since the last drain.
    pub fn take_actions(&mut self) -> Vec<Action> {
        std::mem::take(&mut self.context.actions)
    }

    /// Returns how many members of consumer groups and share groups this coordinator serves.
    pub fn consumer_members(&self) -> usize {
        if self.status == Status::Active { self.store().consumer_members() } else { 0 }
    }

    /// Sets how many members the broker's other coordinators have, since all share one budget of
    /// heartbeats.
    pub fn set_members_elsewhere(&mut self, members: usize) {
        self.context.members_elsewhere = members;
    }

    /// Sets how long a sync takes, since a member's heartbeat interval must leave time for one.
    pub fn set_sync_time(&mut self, time: Duration) {
        self.context.sync_time = time;
    }

    /// Sets the offset of the wall clock, which the coordinator needs for the times that it stores.
    pub fn set_clock_offset(&mut self, offset: ClockOffset) {
        self.context.clock_offset = offset;
    }

    /// Takes the records, replies and events of the calls so far.
    pub fn drain(&mut self) -> Output<Response, Event> {
        let output = self.context.drain();
        if self.status != Status::Loading {
            self.capacity.update(&self.groups, &self.context, &output.records);
        }
        output
    }

    /// Returns the durable state, which a replay of all records so far must reproduce.
    pub fn store(&self) -> &GroupStore {
        self.context.store()
    }
}
