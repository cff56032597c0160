//! ShareFetch: applies the request's acknowledgements, and then acquires records for its member.
//!
//! The fetch begins only once the acknowledgements are durable. The room that they have made goes to
//! waiting workers meanwhile, so no record is locked for a reply that is waiting for the disk.

mod read;
mod wait;

use std::ops::RangeInclusive;
use std::time::Duration;

use bytes::Bytes;
use clattering_coordinator::AcknowledgementBatch;
use clattering_log::Extent;
use clattering_protocol::messages::share_fetch_response::{
    AcquiredRecords, NodeEndpoint, PartitionData, ShareFetchableTopicResponse,
};
use clattering_protocol::messages::{ShareFetchRequest, ShareFetchResponse};
use clattering_protocol::{ErrorCode, encode_share_fetch_response};
use clattering_records::TopicId;
use indexmap::IndexMap;
use tokio::time::{Instant, timeout_at};

use self::read::Records;
use super::acknowledgements::{Acknowledgements, Outcome, acknowledge};
use super::common::{LeaderHints, Member, authorize_group};
use super::injected_errors;
use crate::api::{
    Api, Authorized, Call, Clearance, Encoder, Gate, InjectedError, Reply, Scheduling,
    SelectorKind, Start,
};
use crate::services::faults::Selector;
use crate::services::share_partitions::{
    CLOSING_EPOCH, OPENING_EPOCH, PartitionId, SessionEpoch, SessionPartition,
};

type Fetched = Reply<ShareFetchResponse>;
/// This is what a fetch has to say about each partition.
type Answers = Vec<(PartitionId, Result<Records, ErrorCode>)>;

impl Api for ShareFetchRequest {
    const VERSIONS: RangeInclusive<i16> = 1..=2;
    const SCHEDULING: Scheduling = Scheduling::SmallReply;
    const SELECTORS: &[SelectorKind] =
        &[SelectorKind::Group, SelectorKind::Topic, SelectorKind::Partition];

    fn authorize(gate: Gate<'_, Self>) -> Authorized<'_, Self> {
        authorize_group(gate, |request| request.group_id.as_ref())
    }

    async fn handle(call: Call<'_>, request: Self) -> ShareFetchResponse {
        serve(&call, request, false).await.unwrap_or_else(failure).response
    }

    fn is_selected_by(&self, call: &Call<'_>, selector: &Selector) -> bool {
        injected_errors::selects_fetch(call, self, selector)
    }

    async fn handle_with_errors(
        call: Call<'_>,
        request: Self,
        errors: &[InjectedError<'_>],
    ) -> ShareFetchResponse {
        injected_errors::fetch(call, request, errors).await
    }

    /// If nothing will change the reply, it can leave records in their files.
    fn start(
        call: Call<'_>,
        request: Self,
        clearance: Clearance,
    ) -> Start<'_, ShareFetchResponse, impl Future<Output = Fetched> + Send> {
        let sends_files = !clearance.is_amended && call.client.has_bare_socket;
        Start::Running(
            async move { serve(&call, request, sends_files).await.unwrap_or_else(failure) },
        )
    }

    fn limit_reply(&mut self, max_bytes: i32) {
        self.max_bytes = self.max_bytes.min(max_bytes);
    }

    fn encoder(&self) -> Encoder<ShareFetchResponse> {
        |envelope, reply| envelope.encode_spliced(reply, encode_share_fetch_response)
    }
}

async fn serve(
    call: &Call<'_>,
    mut request: ShareFetchRequest,
    sends_files: bool,
) -> Result<Fetched, ErrorCode> {
    let deadline =
        Instant::now() + Duration::from_millis(u64::try_from(request.max_wait_ms).unwrap_or(0));
    let member = Member::of(call, request.group_id.as_ref(), request.member_id.as_ref())?;
    let limits = [request.max_bytes, request.min_bytes, request.max_records, request.max_wait_ms];
    let acknowledgements = take_acknowledgements(&mut request);
    let has_acknowledgements = acknowledgements.values().any(|batches| !batches.is_empty());
    let epoch = request.share_session_epoch;
    if (request.is_renew_ack && limits != [0; 4])
        || (epoch == OPENING_EPOCH && has_acknowledgements)
    {
        return Err(ErrorCode::InvalidRequest);
    }
    let (session, partitions) = match enter_session(call, &member, &request) {
        // The client tries again at once, so the reply takes as long as an empty one would.
        Err(error @ ErrorCode::ShareSessionLimitReached) => {
            _ = timeout_at(deadline, call.client.should_stop_waiting()).await;
            return Err(error);
        }
        entered => entered?,
    };
    let outcomes = match has_acknowledgements {
        true => acknowledge(call, &member, acknowledgements, request.is_renew_ack).await,
        false => Vec::new(),
    };
    let share_partitions = &call.services.share_partitions;
    let mut answers = Answers::new();
    if epoch == CLOSING_EPOCH {
        share_partitions.close_session(&member.session, &session);
    } else if !request.is_renew_ack {
        let fetch = wait::Fetch::new(call, &member, session, &request, sends_files)?;
        answers = fetch.run(&partitions, deadline).await?;
        let noted = answers.iter().map(|(id, answer)| {
            (*id, answer.as_ref().is_ok_and(|it| !it.acquired.is_empty()), answer.is_err())
        });
        share_partitions.sessions.note_reply(&member.session, noted);
    }
    Ok(respond(call, &member, answers, outcomes))
}

/// Opens or continues the member's session, and returns its partitions.
fn enter_session(
    call: &Call<'_>,
    member: &Member,
    request: &ShareFetchRequest,
) -> Result<(SessionEpoch, Vec<(PartitionId, SessionPartition)>), ErrorCode> {
    let (share_partitions, key) = (&call.services.share_partitions, &member.session);
    let sessions = &share_partitions.sessions;
    let (session, forgotten) = match request.share_session_epoch {
        CLOSING_EPOCH => return Ok((sessions.admit(key, CLOSING_EPOCH)?, Vec::new())),
        OPENING_EPOCH => {
            let owner =
                call.client.share_sessions.get_or_init(|| share_partitions.new_session_owner());
            (sessions.open(key, owner)?, &[][..])
        }
        epoch => (sessions.admit(key, epoch)?, &request.forgotten_topics_data[..]),
    };
    let topics = call.topics();
    let added = request.topics.iter().flat_map(|topic| {
        let id = TopicId(topic.topic_id);
        let new = SessionPartition { was_known: topics.with_id(id).is_some(), needs_answer: true };
        topic.partitions.iter().map(move |it| ((id, it.partition_index), new))
    });
    let forgotten = (forgotten.iter())
        .flat_map(|topic| topic.partitions.iter().map(|index| (TopicId(topic.topic_id), *index)));
    Ok((session, sessions.update(key, added, forgotten)?))
}

fn take_acknowledgements(request: &mut ShareFetchRequest) -> Acknowledgements {
    let mut all = Acknowledgements::new();
    for topic in &mut request.topics {
        for partition in &mut topic.partitions {
            let batches =
                partition.acknowledgement_batches.drain(..).map(|it| AcknowledgementBatch {
                    first_offset: it.first_offset,
                    last_offset: it.last_offset,
                    types: it.acknowledge_types,
                });
            all.insert((TopicId(topic.topic_id), partition.partition_index), batches.collect());
        }
    }
    all
}

/// This has each partition's data, and its records if they are still in their file.
type Entries = IndexMap<TopicId, IndexMap<i32, (PartitionData, Option<Extent>)>>;

fn entry(
    entries: &mut Entries,
    (topic, index): PartitionId,
) -> &mut (PartitionData, Option<Extent>) {
    let empty =
        || PartitionData::default().with_partition_index(index).with_records(Some(Bytes::new()));
    entries.entry(topic).or_default().entry(index).or_insert_with(|| (empty(), None))
}

fn respond(
    call: &Call<'_>,
    member: &Member,
    answers: Answers,
    outcomes: Vec<(PartitionId, Outcome)>,
) -> Fetched {
    let (topics, mut hints, mut entries) = (call.topics(), LeaderHints::default(), Entries::new());
    for (id, answer) in answers {
        let (data, extent) = entry(&mut entries, id);
        match answer {
            Ok(records) => {
                (data.records, *extent) = (Some(records.bytes), records.extent);
                data.acquired_records.extend(records.acquired.iter().map(|it| {
                    AcquiredRecords::default()
                        .with_first_offset(it.first_offset)
                        .with_last_offset(it.last_offset)
                        .with_delivery_count(it.delivery_count)
                }));
            }
            Err(error) => data.error_code = error.code(),
        }
        if let Some(leader) = hints.after_error(&topics, id, data.error_code) {
            (data.current_leader.leader_id, data.current_leader.leader_epoch) = leader;
        }
    }
    for (id, outcome) in outcomes {
        let (data, _) = entry(&mut entries, id);
        data.acknowledge_error_code = outcome.error_code;
        data.acknowledge_error_message = outcome.error_message;
    }
    let (mut responses, mut extents) = (Vec::new(), Vec::new());
    for (topic, partitions) in entries {
        let (partitions, own): (Vec<_>, Vec<_>) = partitions.into_values().unzip();
        let response = ShareFetchableTopicResponse::default().with_topic_id(topic.0);
        responses.push(response.with_partitions(partitions));
        extents.extend(own);
    }
    let endpoints = hints.brokers(call, &topics).into_iter().map(|it| {
        let endpoint = NodeEndpoint::default().with_node_id(it.id).with_rack(it.rack);
        endpoint.with_host(it.host).with_port(it.port)
    });
    let response = ShareFetchResponse::default()
        .with_acquisition_lock_timeout_ms(member.lock_timeout_ms())
        .with_responses(responses)
        .with_node_endpoints(endpoints.collect());
    Fetched { response, extents }
}

fn failure(error: ErrorCode) -> Fetched {
    ShareFetchResponse::default().with_error_code(error.code()).into()
}
