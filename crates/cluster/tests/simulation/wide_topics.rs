//! Work on the directories of many partitions does not hold up other writes.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, mpsc};
use std::time::Duration;

use clattering_log::{Fs, Operation};
use clattering_protocol::messages::ProduceRequest;
use tokio::time::{sleep, timeout};

use crate::client::Client;
use crate::requests::{batch, delete_topic, produce};
use crate::support::*;
use crate::world::{End, NODES, World, until};

const PARTITIONS: i32 = 360;
/// Each node leads this many of the partitions.
const SHARE: usize = PARTITIONS as usize / NODES.len();

fn produce_to_all() -> ProduceRequest {
    let mut request = produce("wide", 0, batch(&["v"]));
    let data = &mut request.topic_data[0].partition_data;
    *data = Vec::from_iter((0..PARTITIONS).map(|index| data[0].clone().with_index(index)));
    request
}

/// Counts how many of the wide topic's directories the leader syncs before it acknowledges a write
/// to another topic that came just after.
async fn directories_synced_before_a_small_write(world: &World) -> usize {
    let [leader, ..] = await_balance(world, "small").await;
    write(world, "small", "v").await;
    let synced = Arc::new(Mutex::new(std::collections::BTreeSet::new()));
    let noted = synced.clone();
    world.disk(leader).set_hook(move |operation, path| {
        if operation == Operation::SyncDir && path.to_string_lossy().contains("wide-") {
            noted.lock().unwrap().insert(path.to_owned());
        }
        Ok(())
    });
    let (client, request) = (Client::new(world), produce_to_all());
    let small = async {
        sleep(Duration::from_millis(1)).await;
        let reply = client.call(leader, 9, &produce("small", 0, batch(&["v"]))).await.unwrap();
        assert_eq!(reply.responses[0].partition_responses[0].error_code, 0);
        synced.lock().unwrap().len()
    };
    let (wide, count) = tokio::join!(client.call(leader, 9, &request), small);
    let replies = &wide.unwrap().responses[0].partition_responses;
    assert_eq!(replies.iter().filter(|it| it.error_code == 0).count(), SHARE);
    count
}

#[tokio::test(start_paused = true)]
async fn a_write_overtakes_the_first_writes_of_a_wide_topic() {
    let world = World::start(0).await;
    create(&world, "small", 1).await;
    create(&world, "wide", PARTITIONS).await;
    await_balance(&world, "wide").await;
    let count = directories_synced_before_a_small_write(&world).await;
    assert!(count < SHARE / 3, "it waited for {count} new directories");

    // The first write after a restart syncs the directory as well.
    let [leader, ..] = await_balance(&world, "small").await;
    sleep(Duration::from_secs(70)).await;
    end(&world, leader, End::Stop).await;
    world.heal();
    await_balance(&world, "wide").await;
    let count = directories_synced_before_a_small_write(&world).await;
    assert!(count < SHARE / 3, "it waited for {count} directories after a restart");
}

/// This runs on the real clock, as the virtual one stands still while a disk thread is held.
#[tokio::test]
async fn writes_and_new_topics_do_not_wait_for_the_files_of_a_deleted_topic() {
    let world = World::start(0).await;
    for topic in ["small", "deleted"] {
        create(&world, topic, 1).await;
        write(&world, topic, "old").await;
    }
    let has_records = |it: &clattering_broker::Control| !values(it, "deleted").is_empty();
    until("every replica to have records", || world.controls().iter().all(has_records)).await;
    let (release, released) = mpsc::channel::<()>();
    let (released, held) = (Arc::new(Mutex::new(released)), Arc::new(AtomicUsize::new(0)));
    for node in NODES {
        let (released, held) = (released.clone(), held.clone());
        world.disk(node).set_hook(move |operation, path| {
            if operation == Operation::Remove && path.extension() == Some("deleted".as_ref()) {
                held.fetch_add(1, Ordering::Relaxed);
                let _ = released.lock().unwrap().recv();
            }
            Ok(())
        });
    }

    let meanwhile = async {
        let (mut client, request) = (Client::new(&world), delete_topic("deleted"));
        client.ask(5, &request, |_| 0).await;
        until("every node to remove files", || held.load(Ordering::Relaxed) == NODES.len()).await;
        write(&world, "small", "new").await;
        create(&world, "deleted", 1).await;
        write(&world, "deleted", "new").await;
    };
    timeout(Duration::from_secs(45), meanwhile).await.expect("the deletion holds other requests");
    drop(release);
    let is_clean = |&node: &i32| {
        !world.disk(node).list("data".as_ref()).unwrap().iter().any(|it| it.ends_with(".deleted"))
    };
    until("the files to be removed", || NODES.iter().all(is_clean)).await;
}
