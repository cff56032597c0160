//! A node that has restarted keeps the promises that it made before.

use std::io::{self, ErrorKind};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use clattering_log::Operation;
use tokio::time::{Instant, sleep};

use crate::client::Client;
use crate::requests::list_offsets;
use crate::support::*;
use crate::world::{End, World, until};

#[derive(Clone, Default)]
struct Log(Arc<Mutex<String>>);

impl io::Write for Log {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.lock().unwrap().push_str(&String::from_utf8_lossy(bytes));
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

async fn serves_reads(world: &World, node: i32) -> bool {
    let reply = Client::new(world).call(node, 5, &list_offsets("t", -1)).await;
    reply.is_some_and(|it| it.topics[0].partitions[0].error_code == 0)
}

#[tokio::test(start_paused = true)]
async fn a_restarted_node_elects_no_leader_while_the_old_one_has_its_lease() {
    let world = World::start(0).await;
    create(&world, "t", 1).await;
    // Election timeouts are random, so the restart comes at several points of them.
    for attempt in 0..6 {
        let [leader, voter, candidate] = await_balance(&world, "t").await;
        world.network.cut([(leader, candidate), (candidate, leader)]);
        sleep(LEASE * 2 + LEASE / 8 * attempt).await;
        end(&world, voter, End::Kill).await;
        world.heal();
        world.network.cut(directions_around(leader));

        let restarted = Instant::now();
        while restarted.elapsed() < LEASE * 2 {
            let has_successor =
                serves_reads(&world, candidate).await || serves_reads(&world, voter).await;
            assert!(!(has_successor && serves_reads(&world, leader).await), "two nodes lead");
            sleep(Duration::from_millis(10)).await;
        }
        world.heal();
    }
}

#[tokio::test(start_paused = true)]
async fn a_node_that_has_lost_entries_elects_no_leader_that_lacks_them() {
    let world = World::start(0).await;
    create(&world, "t", 1).await;
    write(&world, "t", "first").await;
    let [leader, restored, lagging] = await_balance(&world, "t").await;
    await_values(&world, "t", &["first"]).await;
    end(&world, lagging, End::Kill).await;
    let backup = world.disk(restored).after_kill();
    write(&world, "t", "acknowledged").await;

    end(&world, restored, End::Kill).await;
    world.replace_disk(restored, backup.clone());
    world.start_node(restored);
    // The leader dies after it has noticed the loss, but before it has made up for it.
    let is_full = Arc::new(AtomicBool::new(true));
    let fails = is_full.clone();
    backup.set_hook(move |operation, path| {
        let is_entry = operation == Operation::Write && path.extension() == Some("wal".as_ref());
        let is_of_records = !path.starts_with("data/shard.0");
        if is_entry && is_of_records && fails.load(Ordering::Relaxed) {
            return Err(ErrorKind::StorageFull.into());
        }
        Ok(())
    });
    sleep(LEASE * 2).await;
    end(&world, leader, End::Kill).await;
    is_full.store(false, Ordering::Relaxed);
    world.start_node(lagging);
    sleep(Duration::from_secs(15)).await;
    assert!(!serves_reads(&world, lagging).await && !serves_reads(&world, restored).await);

    world.heal();
    await_values(&world, "t", &["first", "acknowledged"]).await;
}

#[tokio::test(start_paused = true)]
async fn a_node_that_has_lost_entries_gets_them_again_and_the_loss_is_logged() {
    // With a single subscriber, `tracing` would let another test's thread switch a message off for all.
    let _second = tracing::Dispatch::new(tracing::subscriber::NoSubscriber::default());
    let log = Log::default();
    let writer = log.clone();
    let subscriber = tracing_subscriber::fmt().with_max_level(tracing::Level::ERROR);
    let _logging =
        tracing::subscriber::set_default(subscriber.with_writer(move || writer.clone()).finish());
    let world = World::start(0).await;
    create(&world, "t", 1).await;
    let [_, restored, _] = await_balance(&world, "t").await;
    let backup = world.disk(restored).after_kill();
    write(&world, "t", "acknowledged").await;
    await_values(&world, "t", &["acknowledged"]).await;
    sleep(LEASE).await;

    end(&world, restored, End::Kill).await;
    world.replace_disk(restored, backup);
    world.heal();
    await_values(&world, "t", &["acknowledged"]).await;
    let reports =
        [format!("node {restored} has lost entries"), "this node has lost entries".into()];
    let are_logged = || {
        let log = log.0.lock().unwrap();
        reports.iter().all(|report| log.contains(report))
    };
    until("the loss to be logged", are_logged).await;
}
