//! This module keeps the broker's groups within `max.groups` and `max.coordinator.bytes`.
//!
//! At a limit, new groups, members and offsets are refused, and existing ones go on. The memory in
//! use is estimated again whenever an eighth of it may have changed, so the estimate has a constant
//! cost for each byte written.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use clattering_protocol::StrBytes;
use clattering_protocol::messages::{GroupId, OffsetCommitRequest};
use clattering_records::Timestamp;
use indexmap::IndexMap;

use crate::common::limit::LimitUsage;
use crate::group::classic::ClassicGroup;
use crate::group::context::Context;
use crate::group::groups::{Group, Groups};
use crate::group::store::ConsumerGroupState;
use crate::{EncodedRecord, GroupConfig, Limit, MemberIdentity, Request, ShareTopicsAction};

/// These sizes cover an item's struct, its timers and its slots in maps, but not its strings.
const GROUP_BYTES: usize = 2500;
/// A group pays this for each topic that it has committed offsets for.
const TOPIC_BYTES: usize = 1000;
const MEMBER_BYTES: usize = 1000;
const ENTRY_BYTES: usize = 128;
/// A removal can free far more than it writes, so any change is counted after this long. That
/// matters only near the limit, and a count visits every group.
const RECOUNT_AFTER: Duration = Duration::from_secs(1);

#[derive(Debug)]
pub(crate) struct Capacity {
    groups: LimitUsage,
    bytes: LimitUsage,
    /// About this many bytes have been added or changed since `counted_at`.
    churn: usize,
    counted_at: Timestamp,
}

impl Capacity {
    pub fn new(config: &GroupConfig) -> Self {
        let (groups, bytes) =
            (LimitUsage::of(&config.max_groups), LimitUsage::of(&config.max_bytes));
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
            Request::ShareHeartbeat(it) if it.member_epoch == 0 => {
                let state = context.store().share(&it.group_id);
                let member = state.and_then(|state| state.member(&it.member_id));
                (&it.group_id, member.is_none(), MEMBER_BYTES)
            }
            Request::ShareHeartbeat(it)
                if it.member_epoch > 0 && it.subscribed_topic_names.is_some() =>
            {
                (&it.group_id, false, 0)
            }
            Request::ShareTopics { group_id, action: ShareTopicsAction::Add(_) } => {
                (group_id, !groups.contains(group_id), 0)
            }
            Request::Commit(it) | Request::CommitInTransaction(it, _) => {
                (&it.group_id, self.bytes.limit.is_reached() && adds_an_offset(context, it), 0)
            }
            _ => return Ok(()),
        };
        let (max_groups, max_bytes) = (&self.groups.limit, &self.bytes.limit);
        if max_groups.is_reached() && !groups.contains(id) {
            return Err(max_groups.clone());
        }
        if max_bytes.is_at_hard_limit() || max_bytes.is_reached() && is_newcomer {
            return Err(max_bytes.clone());
        }
        self.churn += size;
        Ok(())
    }

    pub fn note_change(&mut self) {
        self.churn += 1;
    }

    pub fn update(&mut self, groups: &Groups, context: &Context, records: &[EncodedRecord]) {
        let written = records
            .iter()
            .map(|it| ENTRY_BYTES + it.key.len() + it.value.as_ref().map_or(0, Bytes::len));
        self.churn += written.sum::<usize>();
        self.groups.set(groups.iter().len());
        if self.churn > self.bytes.get() / 8
            || self.churn > 0
                && self.bytes.limit.is_half_used()
                && context.now - self.counted_at >= RECOUNT_AFTER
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
    let each = groups.iter().map(|(id, group)| match group {
        Group::Classic(group) => classic_bytes(id, group) + offset_bytes(id, context),
        Group::Consumer(group) | Group::Share(group) => {
            consumer_bytes(id, group.state(context)) + offset_bytes(id, context)
        }
    });
    each.sum()
}

fn classic_bytes(id: &GroupId, group: &ClassicGroup) -> usize {
    let members = group.members().map(|it| {
        // The size is doubled, because the stored group has a copy.
        2 * (member_bytes(id, &it.identity)
            + protocol_bytes(&it.params.protocols)
            + it.assignment.len())
    });
    members.chain(group.pending_members().map(|it| member_bytes(id, it))).sum()
}

fn consumer_bytes(id: &GroupId, state: &ConsumerGroupState) -> usize {
    let members = state.members().map(|it| {
        let (member_id, wanted) = (&it.identity.member_id, &it.subscription);
        let texts =
            wanted.names.iter().map(|name| &name.0).chain([&wanted.regex]).chain(&it.rack_id);
        let partitions =
            state.target_assignment(member_id).len() + state.assignment(member_id).assigned.len();
        member_bytes(id, &it.identity)
            + texts.map(|text| ENTRY_BYTES + text.len()).sum::<usize>()
            + it.classic.as_ref().map_or(0, |classic| protocol_bytes(&classic.protocols))
            + partitions * ENTRY_BYTES / 2
    });
    members.sum()
}

/// Counts the group itself too, since it can exist through its offsets alone.
fn offset_bytes(id: &GroupId, context: &Context) -> usize {
    let stored = context
        .store()
        .offsets(id)
        .into_iter()
        .flat_map(|all| all.values())
        .flat_map(|it| it.values());
    let pending = context.store().pending().of_group(id).map(|(_, offset)| offset);
    let each = stored.chain(pending).map(|it| ENTRY_BYTES + id.len() + it.metadata.len());
    let topics = context.store().offsets(id).map_or(0, |all| all.len());
    GROUP_BYTES
        + topics * TOPIC_BYTES
        + 3 * id.len()
        + each.sum::<usize>()
        + pause_bytes(id, context)
        + share_topic_bytes(id, context)
}

fn share_topic_bytes(id: &GroupId, context: &Context) -> usize {
    let topics = context.store().share_topics(id).into_iter().flat_map(|it| it.values());
    topics.map(|it| TOPIC_BYTES + it.partitions.len() * size_of::<i64>()).sum()
}

fn pause_bytes(id: &GroupId, context: &Context) -> usize {
    let topics = context.store().pause(id).into_iter().flat_map(|pause| pause.topics.values());
    let withheld = context.store().withheld(id).map_or(0, |partitions| partitions.len());
    (topics.map(|topic| 1 + topic.exceptions.len()).sum::<usize>() + withheld) * ENTRY_BYTES
}

fn member_bytes(group: &GroupId, member: &MemberIdentity) -> usize {
    let texts =
        [&group.0, &member.member_id, &member.client_id].into_iter().chain(&member.instance_id);
    MEMBER_BYTES + texts.map(|text| text.len()).sum::<usize>()
}

fn protocol_bytes(protocols: &IndexMap<StrBytes, Bytes>) -> usize {
    protocols.iter().map(|(name, metadata)| ENTRY_BYTES + name.len() + metadata.len()).sum()
}
