//! Reads a share consumer's activity from its requests and their replies.

use std::any::Any;

use clattering_protocol::StrBytes;
use clattering_protocol::messages::{
    GroupId, ShareAcknowledgeRequest, ShareAcknowledgeResponse, ShareFetchRequest,
    ShareFetchResponse, ShareGroupHeartbeatRequest, ShareGroupHeartbeatResponse,
};
use uuid::Uuid;

use super::named;
use crate::services::faults::{Activity, RecordRange, ShareActivity};
use crate::storage::Topics;

const ACCEPT: i8 = 1;
const REJECT: i8 = 3;

/// Lists the ranges of a request that have one type of acknowledgement. A batch has either one type
/// for all its offsets, or one for each.
macro_rules! ranges_of {
    ($request:expr, $kind:expr, $locate:expr) => {{
        let mut ranges = Vec::<RecordRange>::new();
        for topic in &$request.topics {
            for it in &topic.partitions {
                let Some(partition) = $locate(topic.topic_id, it.partition_index) else { continue };
                for batch in &it.acknowledgement_batches {
                    let (mut first, is_whole) =
                        (batch.first_offset, batch.acknowledge_types.len() == 1);
                    for run in batch.acknowledge_types.chunk_by(PartialEq::eq) {
                        let end = match is_whole {
                            true => batch.last_offset.saturating_add(1),
                            false => first.saturating_add(run.len() as i64),
                        };
                        ranges.extend((run[0] == $kind).then(|| (partition.clone(), first..end)));
                        first = end;
                    }
                }
            }
        }
        ranges
    }};
}

pub(super) fn before(topics: &Topics, request: &dyn Any) -> Vec<Activity> {
    let heartbeat = request.downcast_ref::<ShareGroupHeartbeatRequest>();
    let joining = heartbeat.filter(|it| it.member_epoch == 0).map(|_| ShareActivity::Joining);
    let fetch = request.downcast_ref::<ShareFetchRequest>();
    let fetching = fetch.filter(|it| !it.is_renew_ack).map(|_| ShareActivity::Fetching);
    let acknowledging =
        finished(topics, request, |_, _| true).map(|_| ShareActivity::Acknowledging);
    of_member(request, [joining, fetching, acknowledging])
}

pub(super) fn after(topics: &Topics, request: &dyn Any, response: &dyn Any) -> Vec<Activity> {
    if let Some(reply) = response.downcast_ref::<ShareGroupHeartbeatResponse>() {
        let assigned = reply.assignment.as_ref().map(|assignment| {
            let partitions = assignment.topic_partitions.iter().flat_map(|it| {
                it.partitions.iter().filter_map(|index| named(topics, "", it.topic_id, *index))
            });
            ShareActivity::Assigned(partitions.collect())
        });
        of_member(request, [assigned])
    } else if let Some(reply) = response.downcast_ref::<ShareAcknowledgeResponse>() {
        let acknowledged = finished(topics, request, |id, index| {
            let results = reply.responses.iter().filter(|it| it.topic_id == id);
            let mut results = results.flat_map(|it| &it.partitions);
            results.any(|it| it.partition_index == index && it.error_code == 0)
        });
        of_member(request, [acknowledged])
    } else if let Some(reply) = response.downcast_ref::<ShareFetchResponse>() {
        let results = reply.responses.iter();
        let results =
            results.flat_map(|topic| topic.partitions.iter().map(|it| (topic.topic_id, it)));
        let acknowledged = finished(topics, request, |id, index| {
            results.clone().any(|(topic_id, it)| {
                (topic_id, it.partition_index, it.acknowledge_error_code) == (id, index, 0)
            })
        });
        let ranges = Vec::from_iter(results.flat_map(|(id, data)| {
            data.acquired_records.iter().filter_map(move |it| {
                let partition = named(topics, "", id, data.partition_index)?;
                Some((partition, it.first_offset..it.last_offset + 1))
            })
        }));
        let acquired = (!ranges.is_empty()).then_some(ShareActivity::Acquired(ranges));
        of_member(request, [acknowledged, acquired])
    } else {
        Vec::new()
    }
}

/// Describes what a request accepts and rejects in the partitions that `counts`, if anything.
fn finished(
    topics: &Topics,
    request: &dyn Any,
    counts: impl Fn(Uuid, i32) -> bool,
) -> Option<ShareActivity> {
    let locate = |id, index| named(topics, "", id, index).filter(|_| counts(id, index));
    let [accepted, rejected] = if let Some(it) = request.downcast_ref::<ShareFetchRequest>() {
        [ACCEPT, REJECT].map(|kind| ranges_of!(it, kind, locate))
    } else {
        let it = request.downcast_ref::<ShareAcknowledgeRequest>()?;
        [ACCEPT, REJECT].map(|kind| ranges_of!(it, kind, locate))
    };
    let is_empty = accepted.is_empty() && rejected.is_empty();
    (!is_empty).then_some(ShareActivity::Acknowledged { accepted, rejected })
}

fn of_member<const N: usize>(
    request: &dyn Any,
    activities: [Option<ShareActivity>; N],
) -> Vec<Activity> {
    let Some((group, member_id)) = sender(request) else { return Vec::new() };
    Vec::from_iter(activities.into_iter().flatten().map(|activity| Activity::Share {
        group: group.to_string(),
        member_id: member_id.to_string(),
        activity,
    }))
}

fn sender(request: &dyn Any) -> Option<(&GroupId, &StrBytes)> {
    if let Some(it) = request.downcast_ref::<ShareGroupHeartbeatRequest>() {
        Some((&it.group_id, &it.member_id))
    } else if let Some(it) = request.downcast_ref::<ShareFetchRequest>() {
        it.group_id.as_ref().zip(it.member_id.as_ref())
    } else {
        let it = request.downcast_ref::<ShareAcknowledgeRequest>()?;
        it.group_id.as_ref().zip(it.member_id.as_ref())
    }
}
