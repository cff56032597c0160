//! DescribeQuorum. One node is the only voter on its own metadata log.

use clattering_metadata::CLUSTER_METADATA;
use clattering_protocol::ErrorCode;
use clattering_protocol::messages::describe_quorum_response::{
    Listener, Node, PartitionData, ReplicaState, TopicData,
};
use clattering_protocol::messages::{DescribeQuorumRequest, DescribeQuorumResponse};

use super::Call;
use crate::topics::FIRST_EPOCH;

pub(super) async fn handle(
    call: Call<'_>,
    request: DescribeQuorumRequest,
) -> DescribeQuorumResponse {
    let is_metadata_log = match &request.topics[..] {
        [topic] if topic.topic_name.as_str() == CLUSTER_METADATA => {
            matches!(&topic.partitions[..], [only] if only.partition_index == 0)
        }
        _ => false,
    };
    let topics = request.topics.into_iter().map(|topic| {
        let partitions = topic.partitions.iter().map(|asked| {
            let data = if is_metadata_log { quorum(&call) } else { unknown() };
            data.with_partition_index(asked.partition_index)
        });
        TopicData::default().with_partitions(partitions.collect()).with_topic_name(topic.topic_name)
    });
    let nodes = (is_metadata_log && call.version >= 2).then(|| {
        let listener = Listener::default()
            .with_name("PLAINTEXT".into())
            .with_host(call.client.broker_host.clone())
            .with_port(call.client.broker_port as u16);
        Node::default().with_node_id(call.node.id).with_listeners(vec![listener])
    });
    DescribeQuorumResponse::default()
        .with_topics(topics.collect())
        .with_nodes(nodes.into_iter().collect())
}

fn quorum(call: &Call<'_>) -> PartitionData {
    let (end, now) =
        (call.node.catalog.metadata_log.view().high_watermark.0, call.node.clock.wall().0);
    let voter = ReplicaState::default()
        .with_replica_id(call.node.id)
        .with_log_end_offset(end)
        .with_last_fetch_timestamp(now)
        .with_last_caught_up_timestamp(now);
    PartitionData::default()
        .with_leader_id(call.node.id)
        .with_leader_epoch(FIRST_EPOCH.0)
        .with_high_watermark(end)
        .with_current_voters(vec![voter])
}

fn unknown() -> PartitionData {
    PartitionData::default()
        .with_error_code(ErrorCode::UnknownTopicOrPartition.code())
        .with_error_message(Some("This server does not host this topic-partition.".into()))
}
