//! Shows an observer the requests that move a consumer, and carries out its decisions.

mod share;

use std::any::Any;
use std::sync::mpsc::Sender;

use clattering_coordinator::NamedPartition;
use clattering_protocol::messages::{
    AddOffsetsToTxnRequest, AddPartitionsToTxnRequest, ApiKey, ConsumerGroupHeartbeatRequest,
    ConsumerGroupHeartbeatResponse, EndTxnRequest, EndTxnResponse, FetchRequest, FetchResponse,
    HeartbeatRequest, HeartbeatResponse, JoinGroupRequest, LeaveGroupRequest, OffsetCommitRequest,
    OffsetCommitResponse, ProduceRequest, SyncGroupRequest, SyncGroupResponse,
    TxnOffsetCommitRequest, TxnOffsetCommitResponse,
};
use clattering_protocol::{ErrorCode, consumer};
use clattering_records::TopicId;
use tokio::sync::oneshot;
use uuid::Uuid;

use super::faults::MatchedFaults;
use crate::api::{Api, Call, RequestError};
use crate::services::faults::{Activity, Decision, Observation, OffsetCommit};
use crate::storage::Topics;

pub(super) const fn is_observed(key: i16) -> bool {
    const OBSERVED: [ApiKey; 15] = [
        ApiKey::Produce,
        ApiKey::Fetch,
        ApiKey::OffsetCommit,
        ApiKey::JoinGroup,
        ApiKey::Heartbeat,
        ApiKey::LeaveGroup,
        ApiKey::SyncGroup,
        ApiKey::AddPartitionsToTxn,
        ApiKey::AddOffsetsToTxn,
        ApiKey::EndTxn,
        ApiKey::TxnOffsetCommit,
        ApiKey::ConsumerGroupHeartbeat,
        ApiKey::ShareGroupHeartbeat,
        ApiKey::ShareFetch,
        ApiKey::ShareAcknowledge,
    ];
    let mut index = 0;
    while index < OBSERVED.len() && OBSERVED[index] as i16 != key {
        index += 1;
    }
    index < OBSERVED.len()
}

pub(super) async fn serve<R: Api>(
    observer: &Sender<Observation>,
    call: Call<'_>,
    request: R,
) -> Result<R::Response, RequestError> {
    let mut intent = share::before(&call.topics(), &request);
    intent.extend(before(&call.topics(), &request));
    if let Some(error) = ask(observer, &call, intent).await? {
        return Ok(request.refusal(call.version, error.code()));
    }
    let faults = MatchedFaults::find(&call, &request).unwrap_or_default();
    let response = faults.serve(call.clone(), request.clone()).await?;
    let mut outcome = share::after(&call.topics(), &request, &response);
    outcome.extend(after(&call.topics(), &request, &response));
    let error = ask(observer, &call, outcome).await?;
    Ok(error.map_or(response, |error| request.refusal(call.version, error.code())))
}

/// Waits for the observer. Returns the error with which it refuses the request, if it does.
async fn ask(
    observer: &Sender<Observation>,
    call: &Call<'_>,
    activities: Vec<Activity>,
) -> Result<Option<ErrorCode>, RequestError> {
    let mut outcome = Ok(None);
    // The observer learns all that a request has done, even after it has decided against the reply.
    for activity in activities {
        let (decision, decided) = oneshot::channel();
        let listener = call.client.listener.clone();
        // If the observer has gone, the observation is dropped, and so the request goes on.
        let _ = observer.send(Observation { listener, activity, decision });
        match call.env.tasks.stopping.run_until_cancelled(decided).await {
            Some(Ok(Decision::Proceed) | Err(_)) => {}
            Some(Ok(Decision::Refuse(error))) => outcome = outcome.map(|_| Some(error)),
            Some(Ok(Decision::Disconnect)) | None => outcome = Err(RequestError::Injected),
        }
    }
    outcome
}

/// Lists something of each partition in a message, which names its topics by name or by id.
macro_rules! each_partition {
    ($known:expr, $topics:expr, $name:ident, |$it:ident| $index:expr => $value:expr) => {
        Vec::from_iter($topics.iter().flat_map(|topic| {
            let partitions = topic.partitions.iter();
            partitions.filter_map(|$it| {
                Some((named($known, &topic.$name, topic.topic_id, $index)?, $value))
            })
        }))
    };
}

fn named(topics: &Topics, name: &str, id: Uuid, index: i32) -> Option<NamedPartition> {
    let topic = if name.is_empty() { topics.with_id(TopicId(id)) } else { topics.named(name) };
    Some((topic?.metadata.name.clone(), index))
}

fn before(topics: &Topics, request: &dyn Any) -> Option<Activity> {
    Some(if let Some(it) = request.downcast_ref::<FetchRequest>() {
        Activity::Fetching(
            each_partition!(topics, it.topics, topic, |it| it.partition => it.fetch_offset),
        )
    } else if let Some(it) = request.downcast_ref::<ProduceRequest>() {
        Activity::Producing {
            transactional_id: it.transactional_id.as_ref().map(|id| id.to_string()),
        }
    } else if let Some(it) = request.downcast_ref::<AddPartitionsToTxnRequest>() {
        let transactional_id = it.v3_and_below_transactional_id.to_string();
        Activity::ExtendingTransaction { transactional_id }
    } else if let Some(it) = request.downcast_ref::<AddOffsetsToTxnRequest>() {
        Activity::ExtendingTransaction { transactional_id: it.transactional_id.to_string() }
    } else if let Some(it) = request.downcast_ref::<EndTxnRequest>() {
        let transactional_id = it.transactional_id.to_string();
        Activity::EndingTransaction { transactional_id, commits: it.committed }
    } else if let Some(it) = request.downcast_ref::<JoinGroupRequest>() {
        // A member cooperates only if each of its assignors does (KIP-429).
        let is_eager = !it.protocols.iter().all(|it| it.name.contains("cooperative"));
        let (group, member_id) = (it.group_id.to_string(), it.member_id.to_string());
        Activity::Joining { group, member_id, is_eager }
    } else if let Some(it) = request.downcast_ref::<LeaveGroupRequest>() {
        Activity::Leaving { group: it.group_id.to_string() }
    } else if let Some(it) = request.downcast_ref::<ConsumerGroupHeartbeatRequest>() {
        let (group, member_id) = (it.group_id.to_string(), it.member_id.to_string());
        match it.member_epoch {
            ..0 => Activity::Leaving { group },
            0 => Activity::Joining { group, member_id, is_eager: false },
            _ => it.topic_partitions.as_ref().map(|_| Activity::Acknowledging { group })?,
        }
    } else {
        Activity::Committing(offset_commit(topics, request)?)
    })
}

fn offset_commit(topics: &Topics, request: &dyn Any) -> Option<OffsetCommit> {
    if let Some(it) = request.downcast_ref::<OffsetCommitRequest>() {
        let offsets = each_partition!(topics, it.topics, name, |it| it.partition_index => it.committed_offset);
        return Some(OffsetCommit {
            group: it.group_id.to_string(),
            offsets,
            transactional_id: None,
        });
    }
    let it = request.downcast_ref::<TxnOffsetCommitRequest>()?;
    let offsets =
        each_partition!(topics, it.topics, name, |it| it.partition_index => it.committed_offset);
    let transactional_id = Some(it.transactional_id.to_string());
    Some(OffsetCommit { group: it.group_id.to_string(), offsets, transactional_id })
}

fn after(topics: &Topics, request: &dyn Any, response: &dyn Any) -> Option<Activity> {
    if let Some(it) = response.downcast_ref::<FetchResponse>() {
        let sizes = each_partition!(topics, it.responses, topic,
            |it| it.partition_index => it.records.as_ref().map_or(0, |records| records.len()));
        let found = Vec::from_iter(sizes.into_iter().filter(|it| it.1 > 0).map(|it| it.0));
        (!found.is_empty()).then_some(Activity::Fetched(found))
    } else if let Some(it) = response.downcast_ref::<HeartbeatResponse>() {
        let group = request.downcast_ref::<HeartbeatRequest>()?.group_id.to_string();
        let must_rejoin = it.error_code == ErrorCode::RebalanceInProgress.code();
        must_rejoin.then_some(Activity::ToldToRejoin { group })
    } else if let Some(it) = response.downcast_ref::<EndTxnResponse>() {
        let request = request.downcast_ref::<EndTxnRequest>().filter(|_| it.error_code == 0)?;
        let transactional_id = request.transactional_id.to_string();
        Some(Activity::EndedTransaction { transactional_id, commits: request.committed })
    } else if let Some(it) = response.downcast_ref::<SyncGroupResponse>() {
        let request = request.downcast_ref::<SyncGroupRequest>().filter(|_| it.error_code == 0)?;
        let assigned = consumer::assignment(&it.assignment).unwrap_or_default().assigned_partitions;
        let partitions = assigned.iter().flat_map(|it| {
            it.partitions.iter().filter_map(|index| named(topics, &it.topic, Uuid::nil(), *index))
        });
        Some(Activity::Assigned {
            group: request.group_id.to_string(),
            member_id: request.member_id.to_string(),
            generation: request.generation_id,
            partitions: partitions.collect(),
        })
    } else if let Some(it) = response.downcast_ref::<ConsumerGroupHeartbeatResponse>() {
        let request = request.downcast_ref::<ConsumerGroupHeartbeatRequest>()?;
        let partitions = it.assignment.as_ref()?.topic_partitions.iter().flat_map(|it| {
            it.partitions.iter().filter_map(|index| named(topics, "", it.topic_id, *index))
        });
        Some(Activity::Assigned {
            group: request.group_id.to_string(),
            member_id: it.member_id.as_ref().unwrap_or(&request.member_id).to_string(),
            generation: it.member_epoch,
            partitions: partitions.collect(),
        })
    } else {
        let errors = if let Some(it) = response.downcast_ref::<OffsetCommitResponse>() {
            each_partition!(topics, it.topics, name, |it| it.partition_index => it.error_code)
        } else {
            let it = response.downcast_ref::<TxnOffsetCommitResponse>()?;
            each_partition!(topics, it.topics, name, |it| it.partition_index => it.error_code)
        };
        let mut commit = offset_commit(topics, request)?;
        commit.offsets.retain(|(partition, _)| errors.contains(&(partition.clone(), 0)));
        (!commit.offsets.is_empty()).then_some(Activity::Committed(commit))
    }
}
