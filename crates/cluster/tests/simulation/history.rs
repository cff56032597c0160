//! Only a group's coordinator keeps the history of its rebalances.

use std::time::Duration;

use clattering_protocol::messages::FindCoordinatorRequest;
use tokio::time::sleep;

use crate::client::Client;
use crate::requests;
use crate::world::{NODES, World, until};

#[tokio::test(start_paused = true)]
async fn a_node_keeps_the_history_of_a_group_until_its_coordinator_moves() {
    let world = World::start(0).await;
    let mut client = Client::new(&world);
    client.write(3, &FindCoordinatorRequest::default(), |it| it.error_code).await;
    world.await_whole().await;
    client.write(1, &requests::consumer_join("g", "m"), |it| it.error_code).await;
    let holders = || {
        let nodes = NODES.into_iter().zip(world.controls());
        Vec::from_iter(
            nodes.filter(|it| !it.1.group_history("g").rebalances.is_empty()).map(|it| it.0),
        )
    };
    // Several checks for expiry pass, but not the member's session.
    sleep(Duration::from_secs(10)).await;
    let [coordinator] = holders()[..] else { panic!("kept by {:?}", holders()) };

    let others = NODES.into_iter().filter(|it| *it != coordinator);
    world.network.cut(others.flat_map(|it| [(it, coordinator), (coordinator, it)]));
    until("the history to go", || !holders().contains(&coordinator)).await;
}
