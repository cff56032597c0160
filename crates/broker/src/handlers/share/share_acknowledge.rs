//! ShareAcknowledge: accepts, releases or rejects records, renews their locks, or closes a session.

use std::ops::RangeInclusive;

use clattering_coordinator::AcknowledgementBatch;
use clattering_protocol::ErrorCode;
use clattering_protocol::messages::share_acknowledge_response::{
    NodeEndpoint, PartitionData, ShareAcknowledgeTopicResponse,
};
use clattering_protocol::messages::{ShareAcknowledgeRequest, ShareAcknowledgeResponse};
use clattering_records::TopicId;
use indexmap::IndexMap;

use super::acknowledgements::{Acknowledgements, acknowledge};
use super::common::{LeaderHints, Member, authorize_group};
use super::injected_errors;
use crate::api::{Api, Authorized, Call, Gate, InjectedError, Scheduling, SelectorKind};
use crate::services::share_partitions::{CLOSING_EPOCH, OPENING_EPOCH};

impl Api for ShareAcknowledgeRequest {
    const VERSIONS: RangeInclusive<i16> = 1..=2;
    const SCHEDULING: Scheduling = Scheduling::SmallReply;
    const SELECTORS: &[SelectorKind] =
        &[SelectorKind::Group, SelectorKind::Topic, SelectorKind::Partition];

    fn authorize(gate: Gate<'_, Self>) -> Authorized<'_, Self> {
        authorize_group(gate, |request| request.group_id.as_ref())
    }

    async fn handle(call: Call<'_>, request: Self) -> ShareAcknowledgeResponse {
        let failure =
            |error: ErrorCode| ShareAcknowledgeResponse::default().with_error_code(error.code());
        serve(&call, request).await.unwrap_or_else(failure)
    }

    async fn handle_with_errors(
        call: Call<'_>,
        request: Self,
        errors: &[InjectedError<'_>],
    ) -> ShareAcknowledgeResponse {
        injected_errors::acknowledge(call, request, errors).await
    }
}

async fn serve(
    call: &Call<'_>,
    request: ShareAcknowledgeRequest,
) -> Result<ShareAcknowledgeResponse, ErrorCode> {
    let member = Member::of(call, request.group_id.as_ref(), request.member_id.as_ref())?;
    let (share_partitions, epoch) = (&call.services.share_partitions, request.share_session_epoch);
    if epoch == OPENING_EPOCH {
        return Err(ErrorCode::InvalidShareSessionEpoch);
    }
    let session = share_partitions.sessions.admit(&member.session, epoch)?;
    let may_renew = request.is_renew_ack;
    let outcomes = acknowledge(call, &member, acknowledgements_of(request), may_renew).await;
    if epoch == CLOSING_EPOCH {
        share_partitions.close_session(&member.session, &session);
    }
    let (topics, mut hints) = (call.topics(), LeaderHints::default());
    let mut by_topic = IndexMap::<_, Vec<_>>::new();
    for (id, outcome) in outcomes {
        let mut data = PartitionData::default()
            .with_partition_index(id.1)
            .with_error_code(outcome.error_code)
            .with_error_message(outcome.error_message);
        if let Some(leader) = hints.after_error(&topics, id, outcome.error_code) {
            (data.current_leader.leader_id, data.current_leader.leader_epoch) = leader;
        }
        by_topic.entry(id.0).or_default().push(data);
    }
    let responses = by_topic.into_iter().map(|(topic, partitions)| {
        ShareAcknowledgeTopicResponse::default().with_topic_id(topic.0).with_partitions(partitions)
    });
    let endpoints = hints.brokers(call, &topics).into_iter().map(|it| {
        let endpoint = NodeEndpoint::default().with_node_id(it.id).with_rack(it.rack);
        endpoint.with_host(it.host).with_port(it.port)
    });
    Ok(ShareAcknowledgeResponse::default()
        .with_acquisition_lock_timeout_ms(if call.version >= 2 {
            member.lock_timeout_ms()
        } else {
            0
        })
        .with_responses(responses.collect())
        .with_node_endpoints(endpoints.collect()))
}

fn acknowledgements_of(request: ShareAcknowledgeRequest) -> Acknowledgements {
    let mut all = Acknowledgements::new();
    for topic in request.topics {
        for partition in topic.partitions {
            let batches =
                partition.acknowledgement_batches.into_iter().map(|it| AcknowledgementBatch {
                    first_offset: it.first_offset,
                    last_offset: it.last_offset,
                    types: it.acknowledge_types,
                });
            all.insert((TopicId(topic.topic_id), partition.partition_index), batches.collect());
        }
    }
    all
}
