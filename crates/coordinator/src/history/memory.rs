//! These functions estimate the memory that a history entry keeps in use. Memory that two entries
//! share is counted for both.

use clattering_protocol::messages::GroupId;

use super::bounds::{EntryKey, EntryRef};
use super::slots::Slot;
use super::{Departure, GroupEntry, PastAction, Rebalance};
use crate::{CauseKind, MemberIdentity};

/// A shared value needs this much for its reference counts and the allocator's rounding.
const SHARING_BYTES: usize = 40;
/// An entry takes a place in the map of entries. Its group takes one in the maps of groups and of
/// slots, and in the set of unsaved groups. Each of these may be half empty.
const PLACES_BYTES: usize = 2
    * (size_of::<(EntryKey, usize)>()
        + size_of::<(GroupId, Box<GroupEntry>)>()
        + size_of::<(GroupId, Vec<Slot>, Slot)>()
        + size_of::<GroupId>());

/// Every entry pays for its group, because any entry may be the group's last.
pub(super) fn of_group(group: &GroupId) -> usize {
    PLACES_BYTES + size_of::<GroupEntry>() + of_text(group)
}

pub(super) fn of_entry(entry: EntryRef<'_>) -> usize {
    match entry {
        EntryRef::Rebalance(it) => of_rebalance(it),
        EntryRef::Departure(it) => size_of::<Departure>() + of_names(&it.member),
        EntryRef::Action(it) => size_of::<PastAction>() + of_action(it),
    }
}

fn of_action(PastAction { actor, targets, copied_to, .. }: &PastAction) -> usize {
    let topics = targets.iter().map(|it| &it.topic).chain(copied_to);
    of_text(actor) + of_list(targets) + topics.map(|it| of_text(it)).sum::<usize>()
}

pub(super) fn of_leaver(member: &MemberIdentity) -> usize {
    SHARING_BYTES + size_of::<MemberIdentity>() + of_names(member)
}

fn of_rebalance(rebalance: &Rebalance) -> usize {
    let Rebalance { event, moved, leavers_bytes, .. } = rebalance;
    let (cause, timing) = (&event.cause, &event.timing);
    let named = (cause.member.iter())
        .chain(timing.slowest.iter().map(|it| &it.0))
        .chain(event.dropped.iter().map(|it| &it.0));
    let topics = moved.chunk_by(|a, b| a.partition.0 == b.partition.0).map(|it| &it[0].partition.0);
    size_of::<Rebalance>()
        + of_list(&event.dropped)
        + of_list(&timing.phases)
        + (SHARING_BYTES + size_of_val(&**moved))
        + timing.phases.iter().map(|(name, _)| name.len()).sum::<usize>()
        + of_cause(&cause.kind)
        + cause.inferred_from.as_ref().map_or(0, |it| it.len())
        + cause.reason.as_ref().map_or(0, |it| of_text(it))
        + named.map(of_names).sum::<usize>()
        + leavers_bytes
        + topics.map(|it| of_text(it)).sum::<usize>()
}

fn of_cause(kind: &CauseKind) -> usize {
    match kind {
        CauseKind::Resubscribed { added, removed } => {
            let names = added.iter().chain(removed).map(|it| of_text(it));
            of_list(added) + of_list(removed) + names.sum::<usize>()
        }
        CauseKind::TopicCreated(topic)
        | CauseKind::PartitionsAdded(topic)
        | CauseKind::TopicDeleted(topic) => of_text(topic),
        CauseKind::Requested { actor, .. } => of_text(actor),
        _ => 0,
    }
}

fn of_names(member: &MemberIdentity) -> usize {
    let MemberIdentity { member_id, instance_id, client_id, client_host } = member;
    [member_id, client_id, client_host].into_iter().chain(instance_id).map(|it| of_text(it)).sum()
}

fn of_list<T>(list: &Vec<T>) -> usize {
    list.capacity() * size_of::<T>()
}

fn of_text(text: &str) -> usize {
    SHARING_BYTES + text.len()
}
