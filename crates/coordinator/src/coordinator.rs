//! The groups of one partition of `__consumer_offsets`: their life cycle, and the way from a
//! request or a timer to its group.
//!
//! While the coordinator is active, its groups are exactly those of its [`Store`].

use clattering_metadata::Image;
use clattering_protocol::ErrorCode;
use clattering_records::Timestamp;

use crate::classic::{self, ClassicGroup, Groups};
use crate::context::Context;
use crate::record::Record;
use crate::timers::Timers;
use crate::{Caller, GroupConfig, Output, RecordError, Request, Store, listing, offsets};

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
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Status {
    Loading,
    Active,
    Unloaded,
}

impl GroupCoordinator {
    /// A coordinator that is loading. Member ids come from `seed`, which must differ between runs.
    pub fn new(config: GroupConfig, seed: u64) -> Self {
        Self { status: Status::Loading, groups: Groups::new(), context: Context::new(config, seed) }
    }

    /// Takes in the partition's next record, before [`loaded`](Self::loaded).
    pub fn replay(&mut self, key: &[u8], value: Option<&[u8]>) -> Result<(), RecordError> {
        assert_eq!(self.status, Status::Loading, "records are replayed only while loading");
        self.context.replay(Record::decode(key, value)?);
        Ok(())
    }

    /// Starts to serve. Every member gets a full session timeout, so no group has to rebalance.
    pub fn loaded(&mut self, now: Timestamp, image: &Image) {
        assert_eq!(self.status, Status::Loading, "a coordinator is loaded once");
        self.status = Status::Active;
        self.context.now = now;
        for (group_id, stored) in self.context.store().groups() {
            let group = match &stored.metadata {
                Some(metadata) => ClassicGroup::restore(group_id.clone(), metadata),
                None => ClassicGroup::new(group_id.clone()),
            };
            self.groups.insert(group_id.clone(), group);
        }
        for group in self.groups.values() {
            group.start_sessions(&mut self.context);
        }
        // A crash may have come between a topic's deletion and its tombstones here.
        self.topics_changed(now, image);
    }

    /// Stops for good. Parked requests, and all later ones, get NOT_COORDINATOR.
    pub fn unload(&mut self) {
        self.status = Status::Unloaded;
        self.context.timers = Timers::default();
        for group in std::mem::take(&mut self.groups).into_values() {
            group.unload(&mut self.context);
        }
    }

    /// Takes in a request. A JoinGroup or a SyncGroup may get its reply from a later call.
    pub fn handle(&mut self, now: Timestamp, image: &Image, caller: Caller, request: Request) {
        let Self { status, groups, context } = self;
        context.now = now;
        let refusal = match status {
            Status::Loading => Some(ErrorCode::CoordinatorLoadInProgress),
            Status::Active => None,
            Status::Unloaded => Some(ErrorCode::NotCoordinator),
        };
        if let Some(error) = refusal {
            return context.reply(caller.ticket, request.error_response(caller.version, error));
        }
        match request {
            Request::Join(request) => classic::join(groups, context, &caller, &request),
            Request::Sync(request) => classic::sync(groups, context, &caller, &request),
            Request::Heartbeat(request) => classic::heartbeat(groups, context, &caller, &request),
            Request::Leave(request) => classic::leave(groups, context, &caller, request),
            Request::Commit(request) => offsets::commit(groups, context, image, &caller, &request),
            Request::FetchOffsets(request) => offsets::fetch(context, image, &caller, &request),
            Request::Describe { group_id, include_authorized_operations } => {
                listing::describe(groups, context, &caller, group_id, include_authorized_operations)
            }
            Request::List(request) => listing::list(groups, context, &caller, &request),
        }
    }

    /// When [`advance`](Self::advance) next has work to do.
    pub fn next_deadline(&self) -> Option<Timestamp> {
        self.context.timers.next_deadline()
    }

    /// Fires every timer that is due. No timer of a classic group looks at the topics.
    pub fn advance(&mut self, now: Timestamp, _image: &Image) {
        self.context.now = now;
        while let Some(timer) = self.context.timers.pop_due(now) {
            if let Some(group) = self.groups.get_mut(&timer.group_id) {
                group.on_timer(&mut self.context, timer.kind);
            }
        }
    }

    /// Drops the offsets of topics that `image` no longer has. It visits every stored offset.
    pub fn topics_changed(&mut self, now: Timestamp, image: &Image) {
        if self.status == Status::Active {
            self.context.now = now;
            offsets::drop_deleted_topics(&mut self.context, image);
        }
    }

    /// Takes the records, replies and events of the calls so far.
    pub fn drain(&mut self) -> Output {
        self.context.drain()
    }

    /// The durable state, which a replay of all records so far must reproduce.
    pub fn store(&self) -> &Store {
        self.context.store()
    }
}
