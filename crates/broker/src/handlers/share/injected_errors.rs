//! How the errors of injected faults apply to ShareFetch and ShareAcknowledge.
//!
//! An error goes to the partitions that its fault covers, as it does in a Fetch. The request is still
//! served without them, so that its session moves on to the epoch that the client expects. Only an
//! error of the session or the group fails a whole request.

use std::collections::HashSet;

use bytes::Bytes;
use clattering_protocol::ErrorCode;
use clattering_protocol::messages::share_fetch_request::ForgottenTopic;
use clattering_protocol::messages::{
    GroupId, ShareAcknowledgeRequest, ShareAcknowledgeResponse, ShareFetchRequest,
    ShareFetchResponse,
};
use clattering_records::TopicId;
use indexmap::IndexMap;

use super::common::Member;
use crate::api::{Api, Call, ErrorForm, InjectedError, added};
use crate::services::faults::{RequestPart, Selector, When};
use crate::services::share_partitions::{
    CLOSING_EPOCH, OPENING_EPOCH, PartitionId, SessionKey, SessionPartition,
};

const WHOLE_REQUEST_ERRORS: [ErrorCode; 4] = [
    ErrorCode::ShareSessionNotFound,
    ErrorCode::InvalidShareSessionEpoch,
    ErrorCode::ShareSessionLimitReached,
    ErrorCode::GroupAuthorizationFailed,
];

/// Lists the partitions that a request names, each with whether it has acknowledgements.
macro_rules! named_partitions {
    ($request:expr) => {
        IndexMap::<PartitionId, bool>::from_iter($request.topics.iter().flat_map(|topic| {
            topic.partitions.iter().map(|it| {
                (
                    (TopicId(topic.topic_id), it.partition_index),
                    !it.acknowledgement_batches.is_empty(),
                )
            })
        }))
    };
}

/// Takes the partitions that must have no effect out of a request.
macro_rules! remove_partitions {
    ($request:expr, $failing:expr) => {
        for topic in &mut $request.topics {
            let id = TopicId(topic.topic_id);
            topic.partitions.retain(|it| {
                $failing.get(&(id, it.partition_index)).is_none_or(|it| it.when == When::After)
            });
        }
    };
}

/// Replaces a partition's result in a reply with one that has only an error, and returns that.
macro_rules! fail_partition {
    ($reply:expr, $id:expr, $code:expr) => {{
        let (TopicId(topic_id), index) = $id;
        let place = $reply.responses.iter().position(|it| it.topic_id == topic_id);
        let topic = match place {
            Some(place) => &mut $reply.responses[place],
            None => added(&mut $reply.responses),
        };
        topic.topic_id = topic_id;
        topic.partitions.retain(|it| it.partition_index != index);
        let result = added(&mut topic.partitions);
        (result.partition_index, result.error_code) = (index, $code);
        (result.current_leader.leader_id, result.current_leader.leader_epoch) = (-1, -1);
        result
    }};
}

/// Says whether `selector` covers a partition that the fetch names, or that its session remembers.
pub(super) fn selects_fetch(
    call: &Call<'_>,
    request: &ShareFetchRequest,
    selector: &Selector,
) -> bool {
    let session = session_of(call, request);
    let mut remembered = session.iter().flat_map(|key| remembered(call, key, request));
    request.is_named_by(selector) || remembered.any(|id| covers(selector, &request.group_id, id))
}

pub(super) async fn fetch(
    call: Call<'_>,
    mut request: ShareFetchRequest,
    errors: &[InjectedError<'_>],
) -> ShareFetchResponse {
    let (mut partitions, session) = (named_partitions!(request), session_of(&call, &request));
    for id in session.iter().flat_map(|key| remembered(&call, key, &request)) {
        partitions.entry(id).or_insert(false);
    }
    let failing = match failing_partitions(errors, &request.group_id, &partitions) {
        Ok(failing) => failing,
        Err(error) => return fail_whole(call, request, error).await,
    };
    remove_partitions!(request, failing);
    // The session forgets these partitions for one fetch, so that none of their records is acquired.
    let unread = failing.iter().filter(|it| it.1.when == When::Before && session.is_some());
    let unread = Vec::from_iter(unread.map(|(id, _)| *id));
    request.forgotten_topics_data.extend(unread.iter().map(|(topic, index)| {
        ForgottenTopic::default().with_topic_id(topic.0).with_partitions(vec![*index])
    }));
    let mut reply = Api::handle(call.clone(), request.with_max_wait_ms(0)).await;
    if let Some(key) = &session {
        let partition = SessionPartition { was_known: true, needs_answer: true };
        let unread = unread.into_iter().map(|id| (id, partition));
        // This fails only if the session has ended, which its next request will be told.
        let _ = call.services.share_partitions.sessions.update(key, unread, std::iter::empty());
    }
    let is_served = reply.error_code == 0;
    for (id, error) in failing.into_iter().filter(|_| is_served) {
        let result = fail_partition!(reply, id, error.code);
        result.acknowledge_error_code = if partitions[&id] { error.code } else { 0 };
        result.records = Some(Bytes::new());
    }
    reply
}

pub(super) async fn acknowledge(
    call: Call<'_>,
    mut request: ShareAcknowledgeRequest,
    errors: &[InjectedError<'_>],
) -> ShareAcknowledgeResponse {
    let failing = match failing_partitions(errors, &request.group_id, &named_partitions!(request)) {
        Ok(failing) => failing,
        Err(error) => return fail_whole(call, request, error).await,
    };
    remove_partitions!(request, failing);
    let mut reply = Api::handle(call, request).await;
    let is_served = reply.error_code == 0;
    for (id, error) in failing.into_iter().filter(|_| is_served) {
        fail_partition!(reply, id, error.code);
    }
    reply
}

/// Gives each partition the oldest error that covers it. `Err` has the error for the whole request,
/// which is also the fate of a request that has no partition to fail.
fn failing_partitions<'a>(
    errors: &[InjectedError<'a>],
    group: &Option<GroupId>,
    partitions: &IndexMap<PartitionId, bool>,
) -> Result<IndexMap<PartitionId, InjectedError<'a>>, InjectedError<'a>> {
    let failing =
        IndexMap::from_iter(partitions.keys().filter_map(|id| {
            Some((*id, *errors.iter().find(|it| covers(it.selector, group, *id))?))
        }));
    let whole = errors.iter().find(|error| {
        failing.is_empty() || WHOLE_REQUEST_ERRORS.iter().any(|it| it.code() == error.code)
    });
    whole.map_or(Ok(failing), |error| Err(*error))
}

async fn fail_whole<R: Api>(call: Call<'_>, request: R, error: InjectedError<'_>) -> R::Response {
    let refusal = request.refusal(call.version, error.code);
    if error.when == When::After {
        R::handle(call, request).await;
    }
    refusal
}

fn covers(selector: &Selector, group: &Option<GroupId>, (topic, index): PartitionId) -> bool {
    let group = group.as_ref().map_or("", |id| id.as_str());
    selector.covers(RequestPart::partition("", index).with_id(topic.0).of_group(group))
}

/// Returns `None` for a request that reads no records.
fn session_of(call: &Call<'_>, request: &ShareFetchRequest) -> Option<SessionKey> {
    let member = Member::of(call, request.group_id.as_ref(), request.member_id.as_ref()).ok()?;
    (request.share_session_epoch != CLOSING_EPOCH && !request.is_renew_ack)
        .then_some(member.session)
}

/// Lists the partitions that the session keeps from its earlier requests.
fn remembered(call: &Call<'_>, key: &SessionKey, request: &ShareFetchRequest) -> Vec<PartitionId> {
    if request.share_session_epoch == OPENING_EPOCH {
        return Vec::new();
    }
    let forgotten = request.forgotten_topics_data.iter();
    let forgotten =
        forgotten.flat_map(|it| it.partitions.iter().map(|index| (TopicId(it.topic_id), *index)));
    let forgotten = HashSet::<_>::from_iter(forgotten);
    let mut partitions = call.services.share_partitions.sessions.partitions(key);
    partitions.retain(|id| !forgotten.contains(id));
    partitions
}
