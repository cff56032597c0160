//! AlterPartitionReassignments: starts and cancels moves of partitions to other brokers.

use std::ops::RangeInclusive;

use clattering_metadata::Operation::Alter;
use clattering_metadata::Resource::Cluster;
use clattering_metadata::alter_reassignments;
use clattering_protocol::StrBytes;
use clattering_protocol::messages::{
    AlterPartitionReassignmentsRequest, AlterPartitionReassignmentsResponse,
};

use super::REFUSED;
use crate::api::{Api, Authorized, Call, ErrorForm, Gate, SelectorKind, added};
use crate::services::faults::{RequestPart, Selector};

impl Api for AlterPartitionReassignmentsRequest {
    const VERSIONS: RangeInclusive<i16> = 0..=1;
    const SELECTORS: &[SelectorKind] = &[SelectorKind::Topic, SelectorKind::Partition];

    fn authorize(gate: Gate<'_, Self>) -> Authorized<'_, Self> {
        gate.require(Alter, |_| Cluster)
    }

    async fn handle(call: Call<'_>, request: Self) -> AlterPartitionReassignmentsResponse {
        let decide = |image: &_| alter_reassignments(image, &call.env.settings, &request);
        match call.services.metadata.change(decide).await {
            (Ok(()), response) => response,
            (Err(refusal), _) => failure(&request, refusal.code.code(), refusal.message.into()),
        }
    }
}

/// As in Kafka, the request fails as a whole, and each partition repeats the error.
impl ErrorForm for AlterPartitionReassignmentsRequest {
    fn is_named_by(&self, selector: &Selector) -> bool {
        self.topics.iter().any(|topic| {
            let mut indexes = topic.partitions.iter().map(|it| it.partition_index);
            indexes.any(|index| selector.covers(RequestPart::partition(&topic.name, index)))
        })
    }

    fn refusal(&self, _: i16, code: i16) -> AlterPartitionReassignmentsResponse {
        failure(self, code, REFUSED.into())
    }
}

fn failure(
    request: &AlterPartitionReassignmentsRequest,
    code: i16,
    message: StrBytes,
) -> AlterPartitionReassignmentsResponse {
    let mut reply = AlterPartitionReassignmentsResponse::default();
    for topic in &request.topics {
        let answer = added(&mut reply.responses);
        answer.name = topic.name.clone();
        for asked in &topic.partitions {
            let result = added(&mut answer.partitions);
            result.partition_index = asked.partition_index;
            (result.error_code, result.error_message) = (code, Some(message.clone()));
        }
    }
    reply.with_error_code(code).with_error_message(Some(message))
}
