//! Nodes join a cluster that is running.

use crate::client::Client;
use crate::requests::metadata;
use crate::support::*;
use crate::world::{Setup, World};

#[tokio::test(start_paused = true)]
async fn a_node_joins_although_the_others_were_not_told_of_it() {
    let world = World::start_with(0, Setup { racks: 3, ..Setup::default() }).await;
    create(&world, "t", 1).await;
    world.add_node(4);
    world.await_whole().await;
    let reply = Client::new(&world).call(4, 9, &metadata(&["t"])).await.unwrap();
    let racks = reply.brokers.iter().map(|it| it.rack.as_deref().unwrap());
    assert_eq!(Vec::from_iter(racks), ["rack-0", "rack-1", "rack-2", "rack-0"]);
}
