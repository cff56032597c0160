//! The history of a group moves with its coordinator.

use std::time::Duration;

use clattering_protocol::messages::FindCoordinatorRequest;
use fastrand::Rng;
use tokio::time::sleep;

use crate::client::Client;
use crate::requests;
use crate::world::{End, NODES, World, until};

/// Starts a cluster in which the group `g` has just had its first rebalance.
async fn after_a_rebalance() -> World {
    let world = World::start(0).await;
    let mut client = Client::new(&world);
    client.write(3, &FindCoordinatorRequest::default(), |it| it.error_code).await;
    world.await_whole().await;
    client.write(1, &requests::consumer_join("g", "m"), |it| it.error_code).await;
    world
}

/// Returns each running node that has a history of `g`, with its first rebalance.
fn holders(world: &World) -> Vec<(i32, String)> {
    let first = world.controls().into_iter().filter_map(|node| {
        let it = node.group_history("g").rebalances.pop_front()?;
        Some((node.node_id(), format!("{:?}", (it.id, it.began_wall, it.event, it.moved))))
    });
    first.collect()
}

async fn await_move(world: &World, (old, rebalance): (i32, String)) {
    until("the history to move", || matches!(holders(world)[..], [(new, _)] if new != old)).await;
    assert_eq!(holders(world)[0].1, rebalance);
}

#[tokio::test(start_paused = true)]
async fn a_node_that_is_cut_off_forgets_the_history_and_the_next_coordinator_has_it() {
    let world = after_a_rebalance().await;
    // Several checks for expiry pass, but not the member's session.
    sleep(Duration::from_secs(10)).await;
    let [holder] = holders(&world).try_into().unwrap();
    let others = NODES.into_iter().filter(|it| *it != holder.0);
    world.network.cut(others.flat_map(|it| [(it, holder.0), (holder.0, it)]));
    await_move(&world, holder).await;
}

#[tokio::test(start_paused = true)]
async fn a_fail_over_keeps_what_is_a_second_old_and_a_clean_stop_keeps_all() {
    for (end, seconds) in [(End::Kill, 1), (End::PowerLoss, 1), (End::Wipe, 1), (End::Stop, 0)] {
        let world = after_a_rebalance().await;
        sleep(Duration::from_secs(seconds)).await;
        let [holder] = holders(&world).try_into().unwrap();
        world.end(holder.0, end, &mut Rng::with_seed(0)).await;
        await_move(&world, holder).await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_cluster_that_restarts_without_one_node_goes_on_storing_history() {
    let world = after_a_rebalance().await;
    for (rebalances, member) in [(1, "n"), (2, "o")] {
        sleep(Duration::from_secs(1)).await;
        for id in world.controls().iter().map(|it| it.node_id()) {
            world.end(id, End::PowerLoss, &mut Rng::with_seed(0)).await;
        }
        NODES[..2].iter().for_each(|id| world.start_node(*id));
        let count =
            || world.controls().iter().map(|it| it.group_history("g").rebalances.len()).sum();
        until("the history", || (world.controls().len(), count()) == (2, rebalances)).await;
        let join = requests::consumer_join("g", member);
        Client::new(&world).write(1, &join, |it| it.error_code).await;
    }
}
