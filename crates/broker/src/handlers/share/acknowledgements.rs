//! Applies the acknowledgements of a ShareFetch or a ShareAcknowledge, and waits until they are durable.

use clattering_coordinator::{AcknowledgementBatch, ShareKey, check_acknowledgements};
use clattering_protocol::{ErrorCode, StrBytes};
use clattering_records::LeaderEpoch;
use futures_util::future::join_all;
use indexmap::IndexMap;

use super::common::{Member, partition_error};
use crate::api::Call;
use crate::services::share_partitions::PartitionId;
use crate::storage::Topics;

/// If a request names a partition twice, the later entry counts.
pub(super) type Acknowledgements = IndexMap<PartitionId, Vec<AcknowledgementBatch>>;

/// This is what has become of one partition's acknowledgements.
#[derive(Default)]
pub(super) struct Outcome {
    pub error_code: i16,
    pub error_message: Option<StrBytes>,
}

impl From<ErrorCode> for Outcome {
    fn from(error: ErrorCode) -> Self {
        Self { error_code: error.code(), error_message: None }
    }
}

/// As in Kafka, a partition without acknowledgements gets an answer only beside one that has some.
pub(super) async fn acknowledge(
    call: &Call<'_>,
    member: &Member,
    acknowledgements: Acknowledgements,
    may_renew: bool,
) -> Vec<(PartitionId, Outcome)> {
    let topics = call.topics();
    let check = |(topic, index): PartitionId, batches: &[AcknowledgementBatch]| {
        let topic = topics.with_id(topic).ok_or(ErrorCode::UnknownTopicId)?;
        check_acknowledgements(batches, may_renew)?;
        member.check_access(topic)?;
        topic.leadership(index).map(drop)
    };
    let (mut outcomes, mut empty, mut pending) = (Vec::new(), Vec::new(), Vec::new());
    for (id, batches) in acknowledgements {
        match check(id, &batches) {
            Err(error) => outcomes.push((id, error.into())),
            Ok(()) if batches.is_empty() => empty.push((id, Outcome::default())),
            Ok(()) => {
                let applied = apply(call, &topics, member, id, batches);
                pending.push(async move { (id, applied.await.unwrap_or_else(Outcome::from)) });
            }
        }
    }
    if !pending.is_empty() {
        outcomes.extend(join_all(pending).await);
        outcomes.extend(empty);
    }
    outcomes
}

async fn apply(
    call: &Call<'_>,
    topics: &Topics,
    member: &Member,
    (topic, partition): PartitionId,
    batches: Vec<AcknowledgementBatch>,
) -> Result<Outcome, ErrorCode> {
    let hosted = topics.with_id(topic).ok_or(ErrorCode::UnknownTopicId)?.partition(partition)?;
    hosted.check_leader(LeaderEpoch::NONE)?;
    let key = ShareKey { group: member.session.group.clone(), topic, partition };
    let state =
        call.services.share_partitions.state_of(&key).await.map_err(|error| match error {
            ErrorCode::CoordinatorNotAvailable => ErrorCode::UnknownTopicOrPartition,
            other => partition_error(other),
        })?;
    let applied = state.submit(|inner, now, ticket| {
        let applied =
            inner.acknowledge(now, &member.settings, &key, &member.session.member, &batches);
        inner.confirm_writes(ticket);
        applied
    });
    Ok(match applied.await.map_err(partition_error)? {
        Ok(()) => Outcome::default(),
        Err(it) => Outcome { error_code: it.code.code(), error_message: Some(it.message.into()) },
    })
}
