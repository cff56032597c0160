//! DescribeQuorum. Every node votes on the metadata log.

use std::ops::RangeInclusive;

use clattering_metadata::CLUSTER_METADATA;
use clattering_metadata::Operation::Describe;
use clattering_metadata::Resource::Cluster;
use clattering_protocol::ErrorCode;
use clattering_protocol::messages::describe_quorum_response::{
    Listener, Node, PartitionData, ReplicaState, TopicData,
};
use clattering_protocol::messages::{DescribeQuorumRequest, DescribeQuorumResponse};
use futures_util::future::join_all;

use crate::api::{Api, Authorized, Call, Gate, top_level_error};
use crate::handlers::brokers::Brokers;
use crate::services::peers::PeerRequest;

top_level_error!(DescribeQuorumRequest);

impl Api for DescribeQuorumRequest {
    const VERSIONS: RangeInclusive<i16> = 0..=2;

    fn authorize(gate: Gate<'_, Self>) -> Authorized<'_, Self> {
        gate.require(Describe, |_| Cluster)
    }

    async fn handle(call: Call<'_>, request: Self) -> DescribeQuorumResponse {
        let is_metadata_log = match &request.topics[..] {
            [topic] if topic.topic_name.as_str() == CLUSTER_METADATA => {
                matches!(&topic.partitions[..], [only] if only.partition_index == 0)
            }
            _ => false,
        };
        let found = if is_metadata_log { quorum(&call).await } else { unknown() };
        let topics = request.topics.into_iter().map(|topic| {
            let partitions = topic
                .partitions
                .iter()
                .map(|asked| found.clone().with_partition_index(asked.partition_index));
            TopicData::default()
                .with_partitions(partitions.collect())
                .with_topic_name(topic.topic_name)
        });
        let brokers = Brokers::new(&call, &call.topics()).0.into_iter();
        let nodes = brokers.filter(|_| is_metadata_log && call.version >= 2).map(|it| {
            let listener = Listener::default()
                .with_name(call.client.listener.to_string().into())
                .with_host(it.host);
            Node::default()
                .with_node_id(it.id)
                .with_listeners(vec![listener.with_port(it.port as u16)])
        });
        DescribeQuorumResponse::default().with_topics(topics.collect()).with_nodes(nodes.collect())
    }
}

async fn quorum(Call { services, .. }: &Call<'_>) -> PartitionData {
    let (topics, now) = (services.catalog.topics(), services.env.clock.wall().0);
    let lead = topics.leaders.of_metadata();
    let voter = async |id: i32| {
        let asked = services.peers.ask(id, PeerRequest::MetadataEnd { as_leader: false });
        let answer = tokio::time::timeout(services.env.settings.cluster_lease, asked).await;
        let (end, seen) = answer.ok().and_then(Result::ok).map_or((-1, -1), |end| (end, now));
        let voter = ReplicaState::default().with_replica_id(id.into()).with_log_end_offset(end);
        voter.with_last_fetch_timestamp(seen).with_last_caught_up_timestamp(seen)
    };
    let voters = join_all(lead.replicas.iter().map(|&id| voter(id)));
    let (voters, majority) = tokio::join!(voters, services.peers.check_majority());
    PartitionData::default()
        .with_leader_id(lead.leader.filter(|_| majority.is_ok()).unwrap_or(-1).into())
        .with_leader_epoch(lead.epoch.0)
        .with_high_watermark(voters.iter().map(|it| it.log_end_offset).max().unwrap_or(-1))
        .with_current_voters(voters)
}

fn unknown() -> PartitionData {
    PartitionData::default()
        .with_error_code(ErrorCode::UnknownTopicOrPartition.code())
        .with_error_message(Some("This server does not host this topic-partition.".into()))
}
