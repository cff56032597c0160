//! OffsetForLeaderEpoch: where an epoch ended, by which consumers detect a truncated log.

use clattering_protocol::ErrorCode;
use clattering_protocol::messages::offset_for_leader_epoch_request::OffsetForLeaderPartition;
use clattering_protocol::messages::offset_for_leader_epoch_response::{
    EpochEndOffset, OffsetForLeaderTopicResult,
};
use clattering_protocol::messages::{OffsetForLeaderEpochRequest, OffsetForLeaderEpochResponse};
use clattering_records::LeaderEpoch;

use super::Call;
use crate::topics::{TopicRef, Topics};

pub(super) async fn handle(
    call: Call<'_>,
    request: OffsetForLeaderEpochRequest,
) -> OffsetForLeaderEpochResponse {
    let topics = call.node.catalog.topics();
    let results = request.topics.into_iter().map(|topic| {
        let name = TopicRef::Name(topic.topic.clone());
        let partitions = topic.partitions.iter().map(|asked| {
            epoch_end(&topics, &name, asked)
                .unwrap_or_else(|error| EpochEndOffset::default().with_error_code(error.code()))
                .with_partition(asked.partition)
        });
        OffsetForLeaderTopicResult::default()
            .with_partitions(partitions.collect())
            .with_topic(topic.topic)
    });
    OffsetForLeaderEpochResponse::default().with_topics(results.collect())
}

fn epoch_end(
    topics: &Topics,
    topic: &TopicRef,
    asked: &OffsetForLeaderPartition,
) -> Result<EpochEndOffset, ErrorCode> {
    let led = topics.led(topic, asked.partition, LeaderEpoch(asked.current_leader_epoch))?;
    Ok(match led.epoch_end(LeaderEpoch(asked.leader_epoch)) {
        Some((epoch, end)) => {
            EpochEndOffset::default().with_leader_epoch(epoch.0).with_end_offset(end.0)
        }
        None => EpochEndOffset::default(),
    })
}
