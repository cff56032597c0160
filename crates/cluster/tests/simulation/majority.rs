//! What a node answers by Kafka's protocol once it is cut off from the others.

use std::time::Duration;

use clattering_protocol::ErrorCode;
use clattering_protocol::messages::describe_quorum_request::{PartitionData, TopicData};
use clattering_protocol::messages::{
    DescribeQuorumRequest, FindCoordinatorRequest, GroupId, HeartbeatRequest, ListGroupsRequest,
    ListTransactionsRequest, TopicName,
};
use tokio::time::sleep;

use crate::client::Client;
use crate::world::{NODES, World};

/// This is several leases, on the virtual clock.
const FAIL_OVER: Duration = Duration::from_secs(10);

fn isolate(world: &World, node: i32) {
    let others = NODES.into_iter().filter(|other| *other != node);
    world.network.cut(others.flat_map(|other| [(other, node), (node, other)]));
}

/// Returns the error codes of ListGroups and ListTransactions.
async fn list(client: &Client, node: i32) -> [i16; 2] {
    let groups = client.call(node, 4, &ListGroupsRequest::default()).await.unwrap();
    let transactions = client.call(node, 0, &ListTransactionsRequest::default()).await.unwrap();
    [groups.error_code, transactions.error_code]
}

#[tokio::test(start_paused = true)]
async fn a_node_that_is_cut_off_refuses_to_list_groups_and_transactions() {
    let world = World::start(0).await;
    let mut client = Client::new(&world);
    // The first pass has no internal topics yet, though the majority could create them unseen.
    for node in [1, 2, 3] {
        assert_eq!(list(&client, node).await, [0; 2]);
        isolate(&world, node);
        sleep(FAIL_OVER).await;
        for asked in NODES {
            let code = if asked == node { ErrorCode::CoordinatorNotAvailable.code() } else { 0 };
            assert_eq!(list(&client, asked).await, [code; 2], "node {asked}, without {node}");
        }
        world.heal();
        for key_type in [0, 1] {
            let find = FindCoordinatorRequest::default().with_key_type(key_type);
            client.ask(3, &find, |it| it.error_code).await;
        }
        sleep(FAIL_OVER).await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_node_that_is_cut_off_names_no_leader_of_the_quorum() {
    let world = World::start(0).await;
    let topic = TopicData::default().with_topic_name(TopicName("__cluster_metadata".into()));
    let topics = vec![topic.with_partitions(vec![PartitionData::default()])];
    let (client, request) =
        (Client::new(&world), DescribeQuorumRequest::default().with_topics(topics));
    let leader = async |node| {
        client.call(node, 0, &request).await.unwrap().topics[0].partitions[0].leader_id
    };
    sleep(FAIL_OVER).await;
    assert_eq!(leader(3).await, 1);
    isolate(&world, 3);
    sleep(FAIL_OVER).await;
    assert_eq!([leader(2).await, leader(3).await], [1, -1]);
}

/// After three refusals of FindCoordinator, librdkafka hangs in `send_offsets_to_transaction`.
#[tokio::test(start_paused = true)]
async fn a_node_that_has_lost_its_lease_still_names_a_coordinator_for_each_group() {
    let world = World::start(0).await;
    let mut client = Client::new(&world);
    client.ask(3, &FindCoordinatorRequest::default(), |it| it.error_code).await;
    sleep(FAIL_OVER).await;
    isolate(&world, 3);
    sleep(FAIL_OVER).await;
    let mut own_groups = 0;
    for group in (0..20).map(|number| GroupId(format!("g{number}").into())) {
        let find = FindCoordinatorRequest::default().with_key(group.0.clone());
        let found = client.call(3, 3, &find).await.unwrap();
        assert_eq!(found.error_code, 0, "{group:?}");
        if found.node_id == 3 {
            own_groups += 1;
            let heartbeat = HeartbeatRequest::default().with_group_id(group);
            let reply = client.call(3, 4, &heartbeat).await.unwrap();
            assert_eq!(reply.error_code, ErrorCode::NotCoordinator.code());
        }
    }
    assert!(own_groups > 0);
}
