//! How much virtual time a write takes, with slow disks and with distant nodes.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use tokio::time::{Instant, sleep};

use crate::client::Client;
use crate::requests::{batch, produce};
use crate::slow_syncs::SlowSyncs;
use crate::support::*;
use crate::world::{End, NODES, Setup, World};

const TOPIC: &str = "orders";
const ROUND_TRIP: Duration = ms(20);
const SLOW_SYNC: Duration = Duration::from_secs(2);
/// The tests with syncs of seconds move the clock in these steps.
const LONG_STEP: Duration = ms(5);

const fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

/// Starts a cluster with one written partition. Returns it with the leader and the two followers.
async fn start(round_trip: Duration) -> (World, [i32; 3]) {
    let world = World::start_with(0, Setup { checkpoint_bytes: 1 << 30, ..Setup::default() }).await;
    world.network.set_latency(round_trip / 2);
    create(&world, TOPIC, 1).await;
    let nodes = await_balance(&world, TOPIC).await;
    write(&world, TOPIC, "first").await;
    // The leader learns the round trip from its heartbeats.
    sleep(LEASE * 8).await;
    (world, nodes)
}

/// Sends one write, and returns its offset if it succeeds.
async fn try_write(world: &World, leader: i32, value: &str) -> Option<i64> {
    let reply = Client::new(world).call(leader, 9, &produce(TOPIC, 0, batch(&[value]))).await?;
    let reply = &reply.responses[0].partition_responses[0];
    (reply.error_code == 0).then_some(reply.base_offset)
}

/// Sends a write after each `interval`, without waiting for replies. Each must succeed at its first
/// attempt and in the same leader epoch. Returns the times that they took, the shortest first.
async fn time_writes(world: &World, leader: i32, count: u32, interval: Duration) -> Vec<Duration> {
    let epoch = || world.controls()[0].topic(TOPIC).unwrap().partitions[0].leadership.epoch;
    let first_epoch = epoch();
    let write = |number| {
        let world = world.clone();
        tokio::spawn(async move {
            sleep(interval * number).await;
            let sent = Instant::now();
            try_write(&world, leader, "v").await.map(|_| sent.elapsed())
        })
    };
    let outcomes = join_all((0..count).map(write)).await;
    let mut times = Vec::from_iter(outcomes.into_iter().filter_map(Result::unwrap));
    assert_eq!(times.len(), count as usize, "some writes have failed");
    assert_eq!(epoch(), first_epoch, "the leader has changed");
    times.sort_unstable();
    times
}

fn percentile(times: &[Duration], percent: usize) -> Duration {
    times[(times.len() - 1) * percent / 100]
}

/// Writes for 8 s, and requires that no write waits for a slow sync.
async fn assert_full_speed(world: &World, leader: i32) {
    let times = time_writes(world, leader, 80, ms(100)).await;
    assert!(percentile(&times, 50) <= ROUND_TRIP + LONG_STEP, "{times:?}");
    assert!(percentile(&times, 100) < SLOW_SYNC / 10, "{times:?}");
}

/// Creates two topics in each second, and requires that this is quick and that all nodes stay alive.
async fn change_metadata(world: &World, topics: usize) {
    for number in 0..topics {
        let started = Instant::now();
        create(world, &format!("topic-{number}"), 1).await;
        assert!(started.elapsed() < SLOW_SYNC / 2, "it took {:?}", started.elapsed());
        sleep(ms(500)).await;
        let mut nodes = world.controls().into_iter().flat_map(|it| it.nodes());
        assert!(nodes.all(|it| it.is_live), "a node counts as dead");
    }
}

fn slow_down_all(syncs: &Arc<SlowSyncs>, world: &World, time: Duration) {
    NODES.into_iter().for_each(|node| syncs.slow_down(&world.disk(node), time));
}

#[test]
fn a_write_under_load_waits_for_one_round_trip_and_one_sync() {
    SlowSyncs::run(ms(1), |syncs| async move {
        let ((world, [leader, ..]), sync) = (start(ROUND_TRIP).await, ms(2));
        slow_down_all(&syncs, &world, sync);
        let times = time_writes(&world, leader, 400, ms(1)).await;
        let median = percentile(&times, 50);
        assert!(median >= ROUND_TRIP + sync, "the simulation is too fast: {median:?}");
        assert!(median <= ROUND_TRIP.mul_f64(1.3) + sync, "the median is {median:?}");
        assert!(syncs.log_syncs() < NODES.len() * 400 / 2, "{} syncs", syncs.log_syncs());
    });
}

#[test]
fn between_near_nodes_the_writes_of_one_sync_share_one_entry() {
    SlowSyncs::run(ms(1), |syncs| async move {
        let (world, [leader, follower, other]) = start(Duration::ZERO).await;
        syncs.slow_down(&world.disk(follower), ms(10));
        syncs.slow_down(&world.disk(other), ms(10));
        // The leader's syncs are so quick that it makes one for each entry.
        syncs.slow_down(&world.disk(leader), Duration::ZERO);
        time_writes(&world, leader, 400, ms(1)).await;
        assert!(syncs.log_syncs() <= NODES.len() * 42, "{} syncs", syncs.log_syncs());
    });
}

#[test]
fn a_follower_with_a_slow_disk_slows_nothing() {
    SlowSyncs::run(LONG_STEP, |syncs| async move {
        let (world, [leader, followers @ ..]) = start(ROUND_TRIP).await;
        // The node with the lowest id leads the metadata.
        let slow = followers.into_iter().max().unwrap();
        syncs.slow_down(&world.disk(slow), SLOW_SYNC);
        let writes = async {
            assert_full_speed(&world, leader).await;
            world.controls()[leader as usize - 1].replica_lags()
        };
        let (lags, ()) = tokio::join!(writes, change_metadata(&world, 10));
        let lagging = lags.iter().filter(|it| it.entries > 5).map(|it| it.node);
        assert_eq!(BTreeSet::from_iter(lagging), [slow].into());
    });
}

#[test]
fn a_leader_keeps_its_lease_while_both_followers_sync_slowly() {
    SlowSyncs::run(LONG_STEP, |syncs| async move {
        let (world, [leader, followers @ ..]) = start(ROUND_TRIP).await;
        followers.into_iter().for_each(|node| syncs.slow_down(&world.disk(node), SLOW_SYNC));
        let times = time_writes(&world, leader, 40, ms(100)).await;
        assert!(percentile(&times, 0) >= SLOW_SYNC, "a write was not synced: {times:?}");
    });
}

#[test]
fn a_leader_with_a_slow_disk_commits_through_its_followers() {
    SlowSyncs::run(LONG_STEP, |syncs| async move {
        let (world, [leader, ..]) = start(ROUND_TRIP).await;
        syncs.slow_down(&world.disk(leader), SLOW_SYNC);
        assert_full_speed(&world, leader).await;
    });
}

#[test]
fn a_leader_does_not_run_far_ahead_of_its_own_disk() {
    SlowSyncs::run(LONG_STEP, |syncs| async move {
        let (world, [leader, ..]) = start(Duration::ZERO).await;
        syncs.slow_down(&world.disk(leader), Duration::from_secs(60));
        let (value, started) = ("v".repeat(1_000_000), Instant::now());
        let mut megabytes = 0;
        while try_write(&world, leader, &value).await.is_some() && started.elapsed() < SLOW_SYNC {
            megabytes += 1;
            assert!(megabytes < 40, "the leader holds all of these writes in memory");
        }
        assert!(megabytes > 10, "only {megabytes} writes have succeeded");
    });
}

/// A node needs several syncs to win an election, and the shard has no leader meanwhile. The node
/// counts as alive although it leads nothing.
#[test]
fn a_shard_returns_to_its_preferred_leader_only_once_that_disk_is_fast() {
    SlowSyncs::run(LONG_STEP * 2, |syncs| async move {
        let (world, [preferred, ..]) = start(ROUND_TRIP).await;
        end(&world, preferred, End::Stop).await;
        world.heal();
        world.await_whole().await;
        syncs.slow_down(&world.disk(preferred), SLOW_SYNC);
        let leader = world.controls()[0].topic(TOPIC).unwrap().partitions[0].leadership.leader;
        let writes = time_writes(&world, leader.unwrap(), 60, ms(250));
        let (times, ()) = tokio::join!(writes, change_metadata(&world, 10));
        assert!(percentile(&times, 100) < SLOW_SYNC / 10, "{times:?}");
        world.heal();
        assert_eq!(await_balance(&world, TOPIC).await[0], preferred);
    });
}

/// The cuts last about one lease, so that the lease ends, and may come back, between two entries.
#[tokio::test(start_paused = true)]
async fn a_leader_that_loses_its_lease_with_entries_in_flight_leaves_no_gap() {
    let (world, [leader, ..]) = start(ROUND_TRIP).await;
    let mut acknowledged = Vec::new();
    for cut in [500, 760, 780, 800, 820, 900, 3000].map(ms) {
        await_balance(&world, TOPIC).await;
        let write = async |number: u32| {
            // The writes come in two bursts, at the start and at the end of the cut.
            sleep(ms(2) * number + if number < 30 { Duration::ZERO } else { cut - ms(60) }).await;
            let value = format!("{cut:?} {number}");
            Some((try_write(&world, leader, &value).await?, value))
        };
        let interrupt = async {
            sleep(ms(40)).await;
            world.network.cut(directions_around(leader));
            sleep(cut).await;
            world.heal();
        };
        let (outcomes, ()) = tokio::join!(join_all((0..80).map(write)), interrupt);
        acknowledged.extend(outcomes.into_iter().flatten());
    }
    write(&world, TOPIC, "last").await;
    await_balance(&world, TOPIC).await;
    let stored = values(&world.controls()[leader as usize - 1], TOPIC);
    assert!((80..7 * 80).contains(&acknowledged.len()), "{} succeeded", acknowledged.len());
    assert!(acknowledged.iter().all(|(offset, value)| stored[*offset as usize] == *value));
    await_values(&world, TOPIC, &Vec::from_iter(stored.iter().map(String::as_str))).await;
}
