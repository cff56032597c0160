//! OffsetDelete: removes a group's offsets for topics that none of its members reads.

use std::ops::RangeInclusive;

use clattering_coordinator::Request;
use clattering_metadata::Operation::{Delete, Read};
use clattering_metadata::Resource::{Group, Topic};
use clattering_protocol::messages::{
    OffsetDeleteRequest, OffsetDeleteResponse, offset_delete_response,
};

use super::forward::{expect_response, forward};
use crate::api::{Api, Authorized, Call, Gate, SelectorKind, top_level_error, topic_denied};

top_level_error!(OffsetDeleteRequest, group: group_id);

impl Api for OffsetDeleteRequest {
    const VERSIONS: RangeInclusive<i16> = 0..=0;
    const SELECTORS: &[SelectorKind] = &[SelectorKind::Group];

    fn authorize(gate: Gate<'_, Self>) -> Authorized<'_, Self> {
        use offset_delete_response::{OffsetDeleteResponsePartition, OffsetDeleteResponseTopic};
        let mut gate = gate.require(Delete, |it| Group(&it.group_id))?;
        let denied = gate
            .request
            .topics
            .extract_if(.., |it| !gate.rights.allows_or_logs(Read, Topic(&it.name)));
        let refused = denied.map(|topic| {
            let failed = OffsetDeleteResponsePartition::default().with_error_code(topic_denied());
            let partitions = topic
                .partitions
                .iter()
                .map(|it| failed.clone().with_partition_index(it.partition_index));
            OffsetDeleteResponseTopic::default()
                .with_partitions(partitions.collect())
                .with_name(topic.name)
        });
        let refused: Vec<_> = refused.collect();
        Ok(gate.amend(|reply, _| {
            if reply.error_code == 0 {
                reply.topics.extend(refused);
            }
        }))
    }

    fn handle(call: Call<'_>, request: Self) -> impl Future<Output = OffsetDeleteResponse> + Send {
        let response = forward(&call, Request::DeleteOffsets(request));
        async { expect_response!(DeleteOffsets, response.await) }
    }
}
