//! No request commits a write whose directory a node could not make.

use clattering_log::MemoryFs;
use clattering_protocol::ErrorCode;

use crate::client::Client;
use crate::requests::{batch, create_topic, delete_topic, metadata, produce};
use crate::support::*;
use crate::world::{End, NODES, World};

/// Starts the nodes again, on the same data and a file system that ignores case.
async fn ignore_case_on(world: &World, nodes: &[i32]) {
    for &node in nodes {
        end(world, node, End::Stop).await;
        world.replace_disk(node, MemoryFs::ignoring_case(&world.disk(node)));
        world.heal();
        world.await_whole().await;
    }
}

async fn assert_cannot_be_created(world: &World, topic: &str) {
    for node in NODES {
        let client = Client::new(world);
        let reply = client.call(node, 5, &create_topic(topic, 1)).await.unwrap();
        assert_eq!(reply.topics[0].error_code, ErrorCode::InvalidTopicException.code());
        let reply = client.call(node, 9, &metadata(&[topic])).await.unwrap();
        assert!(reply.topics[0].partitions.is_empty(), "{topic} was created automatically");
    }
}

#[tokio::test(start_paused = true)]
async fn names_may_differ_only_in_case_unless_one_node_ignores_case() {
    let world = World::start(0).await;
    for topic in ["kept", "Kept"] {
        create(&world, topic, 1).await;
        write(&world, topic, topic).await;
        await_values(&world, topic, &[topic]).await;
    }
    Client::new(&world).write(5, &delete_topic("Kept"), |it| it.responses[0].error_code).await;

    ignore_case_on(&world, &[3]).await;
    for topic in ["KEPT", "__Cluster_Metadata", "__Consumer_Offsets"] {
        assert_cannot_be_created(&world, topic).await;
    }
}

#[tokio::test(start_paused = true)]
async fn of_two_older_topics_that_share_a_directory_one_refuses_writes_and_the_shard_goes_on() {
    let world = World::start(0).await;
    for topic in ["written", "Written", "Upper", "upper", "empty", "Empty"] {
        create(&world, topic, 1).await;
    }
    for topic in ["written", "Upper"] {
        write(&world, topic, "old").await;
        await_values(&world, topic, &["old"]).await;
    }
    ignore_case_on(&world, &NODES).await;

    for (refused, served) in [("Written", "written"), ("upper", "Upper"), ("Empty", "empty")] {
        let [leader, ..] = await_balance(&world, refused).await;
        let reply = Client::new(&world).call(leader, 9, &produce(refused, 0, batch(&["v"]))).await;
        let code = reply.unwrap().responses[0].partition_responses[0].error_code;
        assert_eq!(code, ErrorCode::KafkaStorageError.code());
        write(&world, served, "new").await;
        await_values(&world, refused, &[]).await;

        Client::new(&world).write(5, &delete_topic(served), |it| it.responses[0].error_code).await;
        write(&world, refused, "free").await;
        await_values(&world, refused, &["free"]).await;
    }
}
