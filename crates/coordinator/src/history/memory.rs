//! These functions estimate the memory that a history entry keeps in use. Memory that two entries
//! share is counted for both.

use clattering_protocol::messages::GroupId;

use super::{Departure, GroupEntry, Rebalance};
use crate::{CauseKind, MemberIdentity};

/// A shared value needs this much for its reference counts and the allocator's rounding.
const SHARING_BYTES: usize = 40;
/// An entry takes a slot in the map of entries, and its group takes one in the map of groups. Both
/// maps may be half empty.
const PLACES_BYTES: usize =
    2 * (size_of::<(u64, GroupId, usize)>() + size_of::<(GroupId, Box<GroupEntry>)>());

/// Every entry pays for its group, because any entry may be the group's last.
pub(super) fn of_group(group: &GroupId) -> usize {
    PLACES_BYTES + size_of::<GroupEntry>() + of_text(group)
}

pub(super) fn of_departure(departure: &Departure) -> usize {
    size_of::<Departure>() + of_names(&departure.member)
}

pub(super) fn of_leaver(member: &MemberIdentity) -> usize {
    SHARING_BYTES + size_of::<MemberIdentity>() + of_names(member)
}

pub(super) fn of_rebalance(rebalance: &Rebalance) -> usize {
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
        + of_cause(&cause.kind)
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
