//! Keeps the broker's groups within `max.groups` and `max.coordinator.bytes`.
//!
//! At a limit, newcomers are refused and all others go on. Memory is an estimate, which is made anew
//! whenever an eighth of it may have changed, so that it costs a constant for each byte written.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use clattering_protocol::StrBytes;
use clattering_protocol::messages::{GroupId, OffsetCommitRequest};
use clattering_records::Timestamp;
use indexmap::IndexMap;

use crate::context::Context;
use crate::groups::Groups;
use crate::limit::Share;
use crate::{GroupConfig, Limit, MemberIdentity, Output, Request};

/// What each takes besides its texts: its structure, its timers and its places in maps.
const GROUP_BYTES: usize = 2500;
/// A topic that a group has committed for.
const TOPIC_BYTES: usize = 1000;
const MEMBER_BYTES: usize = 1000;
const ENTRY_BYTES: usize = 128;
/// A removal can free far more than it writes, so any change is counted after this long.
const RECOUNT_AFTER: Duration = Duration::from_secs(1);

#[derive(Debug)]
pub(crate) struct Occupancy {
    groups: Share,
    bytes: Share,
    /// Roughly the bytes that have been taken in since `counted_at`.
    churn: usize,
    counted_at: Timestamp,
}

impl Occupancy {
    pub fn new(config: &GroupConfig) -> Self {
        let (groups, bytes) = (Share::of(&config.max_groups), Share::of(&config.max_bytes));
        Self { groups, bytes, churn: 1, counted_at: Timestamp::NONE }
    }

    /// Fails with the limit that has no room for `request`.
    pub fn admit(
        &mut self,
        groups: &Groups,
        context: &Context,
        request: &Request,
    ) -> Result<(), Arc<Limit>> {
        let (id, is_newcomer, size) = match request {
            Request::Join(it) => {
                let sizes =
                    it.protocols.iter().map(|it| ENTRY_BYTES + it.name.len() + it.metadata.len());
                (&it.group_id, it.member_id.is_empty(), MEMBER_BYTES + sizes.sum::<usize>())
            }
            Request::Sync(it) if !it.assignments.is_empty() => (&it.group_id, false, 0),
            Request::ConsumerHeartbeat(it) if it.member_epoch == 0 => {
                let state = context.store().consumer(&it.group_id);
                (
                    &it.group_id,
                    state.and_then(|state| state.member(&it.member_id)).is_none(),
                    MEMBER_BYTES,
                )
            }
            Request::ConsumerHeartbeat(it)
                if it.member_epoch > 0
                    && (it.subscribed_topic_names.is_some()
                        || it.subscribed_topic_regex.is_some()) =>
            {
                (&it.group_id, false, 0)
            }
            Request::Commit(it) | Request::CommitInTransaction(it, _) => {
                (&it.group_id, self.bytes.limit.is_reached() && adds_an_offset(context, it), 0)
            }
            _ => return Ok(()),
        };
        let (most_groups, most_bytes) = (&self.groups.limit, &self.bytes.limit);
        if most_groups.is_reached() && !groups.contains(id) {
            return Err(most_groups.clone());
        }
        if most_bytes.is_doubled() || most_bytes.is_reached() && is_newcomer {
            return Err(most_bytes.clone());
        }
        self.churn += size;
        Ok(())
    }

    pub fn note_change(&mut self) {
        self.churn += 1;
    }

    pub fn update(&mut self, groups: &Groups, context: &Context, output: &Output) {
        let written = output
            .records
            .iter()
            .map(|it| ENTRY_BYTES + it.key.len() + it.value.as_ref().map_or(0, Bytes::len));
        self.churn += written.sum::<usize>();
        self.groups.set(groups.classic.len() + groups.consumer.len());
        if self.churn > self.bytes.get() / 8
            || self.churn > 0 && context.now - self.counted_at >= RECOUNT_AFTER
        {
            self.bytes.set(count_bytes(groups, context));
            (self.churn, self.counted_at) = (0, context.now);
        }
    }
}

fn adds_an_offset(context: &Context, request: &OffsetCommitRequest) -> bool {
    let offsets = context.store().offsets(&request.group_id);
    request.topics.iter().any(|topic| {
        let stored = offsets.and_then(|offsets| offsets.get(&topic.name));
        topic
            .partitions
            .iter()
            .any(|it| stored.is_none_or(|all| !all.contains_key(&it.partition_index)))
    })
}

fn count_bytes(groups: &Groups, context: &Context) -> usize {
    let classic = groups.classic.iter().map(|(id, group)| {
        let members = group.members().map(|it| {
            // The stored group has them too.
            2 * (member_bytes(id, &it.identity)
                + protocol_bytes(&it.terms.protocols)
                + it.assignment.len())
        });
        members.chain(group.pending_members().map(|it| member_bytes(id, it))).sum::<usize>()
    });
    let consumer = groups.consumer.iter().flat_map(|(id, group)| {
        let state = group.state(context);
        state.members().map(move |it| {
            let (member_id, wanted) = (&it.identity.member_id, &it.subscription);
            let texts =
                wanted.names.iter().map(|name| &name.0).chain([&wanted.regex]).chain(&it.rack_id);
            let partitions =
                state.target(member_id).len() + state.holding(member_id).assigned.len();
            member_bytes(id, &it.identity)
                + texts.map(|text| ENTRY_BYTES + text.len()).sum::<usize>()
                + it.classic.as_ref().map_or(0, |classic| protocol_bytes(&classic.protocols))
                + partitions * ENTRY_BYTES / 2
        })
    });
    let offsets = groups.classic.keys().chain(groups.consumer.keys()).map(|id| {
        let stored = context
            .store()
            .offsets(id)
            .into_iter()
            .flat_map(|all| all.values())
            .flat_map(|it| it.values());
        let pending = context.store().pending().of_group(id).map(|(_, offset)| offset);
        let each = stored.chain(pending).map(|it| ENTRY_BYTES + id.len() + it.metadata.len());
        let topics = context.store().offsets(id).map_or(0, |all| all.len());
        GROUP_BYTES + topics * TOPIC_BYTES + 3 * id.len() + each.sum::<usize>()
    });
    classic.chain(consumer).chain(offsets).sum()
}

fn member_bytes(group: &GroupId, member: &MemberIdentity) -> usize {
    let texts =
        [&group.0, &member.member_id, &member.client_id].into_iter().chain(&member.instance_id);
    MEMBER_BYTES + texts.map(|text| text.len()).sum::<usize>()
}

fn protocol_bytes(protocols: &IndexMap<StrBytes, Bytes>) -> usize {
    protocols.iter().map(|(name, metadata)| ENTRY_BYTES + name.len() + metadata.len()).sum()
}
