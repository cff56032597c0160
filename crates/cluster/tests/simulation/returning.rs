//! A node that returns leads nothing while clients may still be waiting to reconnect to it.

use std::time::Duration;

use tokio::time::{Instant, sleep};

use crate::support::*;
use crate::world::{End, NODES, World, until};

/// This is librdkafka's default for `reconnect.backoff.max.ms`.
const LONGEST_BACKOFF: Duration = Duration::from_secs(10);
const ABSENCE: Duration = Duration::from_secs(7);

/// Each shard has one partition of the topic.
async fn start() -> World {
    let world = World::start(0).await;
    create(&world, "t", 6).await;
    await_balance(&world, "t").await;
    world
}

/// Returns how many partitions `node` leads, as another node sees it.
fn leads(world: &World, node: i32) -> usize {
    let observer = world.controls().into_iter().find(|it| it.node_id() != node).unwrap();
    observer.nodes().iter().find(|it| it.id == node).unwrap().leads
}

async fn assert_returns_after_the_backoff(world: &World, node: i32) {
    sleep(ABSENCE).await;
    world.heal();
    let returned = Instant::now();
    world.await_whole().await;
    assert!(returned.elapsed() < LONGEST_BACKOFF / 2, "being ready does not wait for clients");
    until("the node to lead", || leads(world, node) > 0).await;
    assert!(returned.elapsed() >= LONGEST_BACKOFF, "it leads after {:?}", returned.elapsed());
    until("the node to lead its share", || leads(world, node) == 2).await;
    assert!(returned.elapsed() < LONGEST_BACKOFF * 2);
}

#[tokio::test(start_paused = true)]
async fn a_node_takes_its_shards_back_once_the_clients_backoff_is_over() {
    let world = start().await;
    for how in [End::Kill, End::Stop, End::Wipe] {
        end(&world, 2, how).await;
        assert_returns_after_the_backoff(&world, 2).await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_node_that_was_cut_off_waits_for_the_backoff_too() {
    let world = start().await;
    world.network.cut(directions_around(2));
    assert_returns_after_the_backoff(&world, 2).await;
}

#[tokio::test(start_paused = true)]
async fn a_rolling_restart_hands_shards_to_the_node_that_has_served_longest() {
    let world = start().await;
    for (node, successor) in NODES.into_iter().zip([None, Some(3), Some(1)]) {
        let before = successor.map(|it| (it, leads(&world, it) + leads(&world, node)));
        end(&world, node, End::Stop).await;
        if let Some((successor, expected)) = before {
            sleep(LEASE).await;
            assert_eq!(leads(&world, successor), expected);
        }
        world.heal();
        world.await_whole().await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_new_cluster_and_a_chosen_leader_do_not_wait() {
    let began = Instant::now();
    let world = start().await;
    end(&world, 2, End::Stop).await;
    world.heal();
    world.await_whole().await;
    world.controls()[1].prefer_leader("t", 0, 2).await.unwrap();
    until("the chosen leader", || world.controls()[0].leader_of("t", 0).unwrap() == Some(2)).await;
    assert!(began.elapsed() < LONGEST_BACKOFF);
}
