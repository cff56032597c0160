//! The groups of one partition of `__consumer_offsets`: their life cycle, and the way from a
//! request or a timer to its group.
//!
//! While the coordinator is active, its groups are exactly those of its [`Store`].

use std::time::Duration;

use clattering_metadata::Image;
use clattering_protocol::ErrorCode;
use clattering_protocol::messages::GroupId;
use clattering_records::{Marker, ProducerId, Timestamp};

use crate::api::{delete_offsets_error, deleted};
use crate::classic::ClassicGroup;
use crate::consumer::{self, ConsumerGroup};
use crate::context::Context;
use crate::groups::Groups;
use crate::occupancy::Occupancy;
use crate::record::Record;
use crate::status::Status;
use crate::timers::{Timer, Timers};
use crate::{
    Caller, ClockOffset, GroupConfig, GroupView, InterventionError, MemberIdentity, MemberView,
    Output, RecordError, Request, Response, Store, inspection, intervention, listing, offsets,
};

/// The groups and offsets of one partition of `__consumer_offsets`.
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
    occupancy: Occupancy,
}

impl GroupCoordinator {
    /// A coordinator that is loading. Member ids come from `seed`, which must differ between runs.
    pub fn new(config: GroupConfig, seed: u64) -> Self {
        Self {
            status: Status::Loading,
            groups: Groups::default(),
            occupancy: Occupancy::new(&config),
            context: Context::new(config, seed),
        }
    }

    /// Takes in the partition's next record, before [`loaded`](Self::loaded).
    pub fn replay(&mut self, key: &[u8], value: Option<&[u8]>) -> Result<(), RecordError> {
        assert_eq!(self.status, Status::Loading, "records are replayed only while loading");
        self.context.replay(Record::decode(key, value)?);
        Ok(())
    }

    /// The same for a record that `producer` wrote in a transaction.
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

    /// The same for the marker that ended a transaction.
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
                groups.consumer.insert(id.clone(), ConsumerGroup::restore(context, image, id));
                continue;
            }
            let group = match context.store().classic(&id) {
                Some(metadata) => ClassicGroup::restore(id.clone(), metadata),
                None => ClassicGroup::new(id.clone()),
            };
            group.start_sessions(context);
            groups.classic.insert(id, group);
        }
        // A crash may have come between a topic's deletion and its tombstones here.
        self.topics_changed(now, image);
    }

    /// Stops for good. Parked requests, and all later ones, get NOT_COORDINATOR.
    pub fn unload(&mut self) {
        self.status = Status::Unloaded;
        self.occupancy = Occupancy::new(&self.context.config);
        self.context.timers = Timers::default();
        for group in std::mem::take(&mut self.groups).classic.into_values() {
            group.unload(&mut self.context);
        }
    }

    /// Takes in a request. A JoinGroup or a SyncGroup may get its reply from a later call.
    pub fn handle(&mut self, now: Timestamp, image: &Image, caller: Caller, mut request: Request) {
        let Self { status, groups, context, occupancy } = self;
        context.now = now;
        if let Err(error) = status.check() {
            return context.reply(caller.ticket, request.error_response(caller.version, error));
        }
        offsets::resolve_topic_ids(&mut request, image);
        if let Err(limit) = occupancy.admit(groups, context, &request) {
            let mut response = request.error_response(caller.version, ErrorCode::PolicyViolation);
            if let Response::ConsumerHeartbeat(response) = &mut response {
                response.error_message = Some(format!("The broker has reached {limit}.").into());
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
            Request::Describe { group_id, include_authorized_operations } => {
                listing::describe(groups, context, &caller, group_id, include_authorized_operations)
            }
            Request::DescribeConsumer { group_id, include_authorized_operations: operations } => {
                listing::describe_consumer(groups, context, image, &caller, group_id, operations);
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
            Request::List(request) => listing::list(groups, context, &caller, &request),
        }
    }

    /// When [`advance`](Self::advance) next has work to do.
    pub fn next_deadline(&self) -> Option<Timestamp> {
        self.context.timers.next_deadline()
    }

    /// Fires every timer that is due.
    pub fn advance(&mut self, now: Timestamp, image: &Image) {
        let Self { groups, context, occupancy, .. } = self;
        context.now = now;
        while let Some(Timer { group_id, kind }) = context.timers.pop_due(now) {
            occupancy.note_change();
            match groups.classic.get_mut(&group_id) {
                Some(group) => group.on_timer(context, kind),
                None => consumer::on_timer(groups, context, image, &group_id, &kind),
            }
        }
    }

    /// Must follow each change of the topics. It visits every stored offset, to drop those of
    /// topics that `image` no longer has.
    pub fn topics_changed(&mut self, now: Timestamp, image: &Image) {
        if self.status == Status::Active {
            self.context.now = now;
            self.groups.consumer.values_mut().for_each(|group| group.topics_changed(&self.context));
            offsets::drop_deleted_topics(&mut self.context, image);
        }
    }

    /// Removes the offsets and groups whose retention is over. It visits all of them.
    pub fn expire(&mut self, now: Timestamp, image: &Image) {
        if self.status == Status::Active {
            self.context.now = now;
            offsets::expire(&mut self.groups, &mut self.context, image);
        }
    }

    /// `None` unless it serves a group with this id.
    pub fn inspect(&self, image: &Image, id: &GroupId) -> Option<GroupView> {
        inspection::inspect(&self.groups, &self.context, image, id)
    }

    pub fn members(&self, image: &Image, id: &GroupId) -> Vec<MemberView> {
        let view = inspection::without_commits(&self.groups, &self.context, image, id);
        view.map(|view| view.members).unwrap_or_default()
    }

    pub fn group_ids(&self) -> impl Iterator<Item = &GroupId> {
        self.groups.classic.keys().chain(self.groups.consumer.keys())
    }

    /// Whether it is loaded, and has no group with this id.
    pub fn lacks(&self, id: &GroupId) -> bool {
        self.status == Status::Active && !self.groups.contains(id)
    }

    /// The static members that have come back since the last drain, which may have caused no event.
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

    /// How many members of consumer groups it serves.
    pub fn consumer_members(&self) -> usize {
        if self.status == Status::Active { self.store().consumer_members() } else { 0 }
    }

    /// Tells it how many the broker's other coordinators have, since all share one budget of
    /// heartbeats.
    pub fn set_members_elsewhere(&mut self, members: usize) {
        self.context.members_elsewhere = members;
    }

    /// Tells it how long a sync takes, since a member must be given the time to wait for one.
    pub fn set_sync_time(&mut self, time: Duration) {
        self.context.sync_time = time;
    }

    /// Tells it where the wall clock stands, for the times that it stores.
    pub fn set_clock_offset(&mut self, offset: ClockOffset) {
        self.context.clock_offset = offset;
    }

    /// Takes the records, replies and events of the calls so far.
    pub fn drain(&mut self) -> Output {
        let output = self.context.drain();
        if self.status != Status::Loading {
            self.occupancy.update(&self.groups, &self.context, &output);
        }
        output
    }

    /// The durable state, which a replay of all records so far must reproduce.
    pub fn store(&self) -> &Store {
        self.context.store()
    }
}
