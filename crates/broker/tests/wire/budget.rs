//! The broker's memory for requests and replies is bounded, and no client can keep it from others.

use std::sync::mpsc::{Receiver, Sender};

use clattering_log::MemoryFs;
use clattering_protocol::messages::*;
use clattering_test_support::requests::*;
use clattering_test_support::{Connection, encode_request, eventually};

use crate::disk_faults::hold_syncs;
use crate::support::TestBroker;

const MB: usize = 1_000_000;

fn with_budget(bytes: usize) -> TestBroker {
    TestBroker::start_with(&[
        ("queued.max.request.bytes", &bytes.to_string()),
        ("message.max.bytes", "50000000"),
    ])
}

fn large_produce(bytes: usize) -> Vec<u8> {
    encode_request(9, &produce("t", 0, batch(&[&"x".repeat(bytes)]))).to_vec()
}

fn greedy_fetch() -> FetchRequest {
    let mut request = fetch("t", &[(0, 0)]).with_max_bytes(i32::MAX);
    request.topics[0].partitions[0].partition_max_bytes = i32::MAX;
    request
}

#[test]
fn a_request_or_a_batch_larger_than_the_whole_budget_is_served() {
    let broker = with_budget(MB);
    let mut connection = broker.connect();
    let value = "x".repeat(5 * MB);
    assert_eq!(connection.append("t", 0, &[&value]).error_code, 0);
    assert!(connection.read("t", 0) == [value]);
    eventually("the budget to be free", || (broker.control().queued_bytes() == 0).then_some(()));
}

#[test]
fn large_requests_that_arrive_together_all_finish() {
    let broker = with_budget(3 * MB);
    let request = large_produce(3 * MB);
    std::thread::scope(|scope| {
        for _ in 0..8 {
            scope.spawn(|| {
                let mut connection = broker.connect();
                connection.send_bytes(&request.repeat(2));
                for _ in 0..2 {
                    let reply = connection.receive::<ProduceRequest>(9);
                    assert_eq!(reply.responses[0].partition_responses[0].error_code, 0);
                }
            });
        }
    });
    assert_eq!(broker.connect().end_offset("t"), 16);
}

#[test]
fn a_fetch_takes_only_a_share_of_the_budget() {
    let broker = with_budget(8 * MB);
    let mut connection = broker.connect();
    (0..10).for_each(|_| drop(connection.append("t", 0, &[&"x".repeat(MB / 2)])));
    let reply = connection.call(12, &greedy_fetch());
    assert_eq!(reply.responses[0].partitions[0].records.as_ref().unwrap().len(), 3 * MB / 2);
}

#[test]
fn clients_that_stop_in_the_middle_of_a_request_give_way() {
    let broker = with_budget(2 * MB);
    let request = large_produce(3 * MB / 2);
    let mut stalled = [(); 2].map(|()| broker.connect());
    stalled.iter_mut().for_each(|it| it.send_bytes(&request[..100_000]));
    let is_held = || broker.control().queued_bytes() > MB;
    eventually("a request to take room", || is_held().then_some(()));

    let mut healthy = broker.connect();
    assert_eq!(healthy.append("t", 1, &["small"]).error_code, 0);
    // Sooner or later, the two stalled connections hold the whole budget and its overdraft.
    eventually("both to be closed", || {
        assert!(healthy.exchange(&request).is_some());
        stalled.iter_mut().all(|it| it.has_reply()).then_some(())
    });
    assert_eq!(stalled[0].receive_frame(), None);
}

#[test]
fn a_client_that_reads_no_replies_gives_way() {
    let broker = with_budget(MB);
    let mut healthy = broker.connect();
    healthy.append("t", 0, &[&"x".repeat(20 * MB)]);
    let mut deaf = broker.connect();
    deaf.send(12, &greedy_fetch());
    eventually("the reply", || deaf.has_reply().then_some(()));

    assert_eq!(healthy.read("t", 0).len(), 1);
    eventually("the budget to be free", || (broker.control().queued_bytes() == 0).then_some(()));
}

#[test]
fn a_fetch_that_waits_for_more_holds_no_records_meanwhile() {
    let broker = with_budget(100 * MB);
    let (mut writer, mut reader) = (broker.connect(), broker.connect());
    let value = "x".repeat(MB);
    writer.append("t", 0, &[&value]);
    reader.send(12, &greedy_fetch().with_min_bytes(3 * MB as i32 / 2).with_max_wait_ms(i32::MAX));
    writer.append("t", 1, &["gives the fetch time to start"]);
    eventually("the budget to be free", || (broker.control().queued_bytes() == 0).then_some(()));
    writer.append("t", 0, &[&value]);
    assert_eq!(values(&reader.receive::<FetchRequest>(12).responses[0].partitions[0]).len(), 2);
}

/// A broker whose budget is full of one producer's writes to partition 0, which wait for their sync.
struct Flooded {
    release: Sender<()>,
    syncs: Receiver<()>,
    _flooder: Connection,
    broker: TestBroker,
}

impl Flooded {
    /// The broker has no journal, so that each partition shows a sync of its own.
    fn with_budget(bytes: usize) -> Self {
        let settings = TestBroker::settings(&[("queued.max.request.bytes", &bytes.to_string())]);
        let broker = TestBroker::start_on(MemoryFs::default(), settings, 0);
        let mut flooder = broker.connect();
        (0..2).for_each(|index| drop(flooder.append("t", index, &["first"])));
        let (release, syncs) = hold_syncs(&broker);
        flooder.send_bytes(&large_produce(1000).repeat(200));
        syncs.recv().unwrap();
        eventually("a full budget", || (broker.control().queued_bytes() >= bytes).then_some(()));
        Self { release, syncs, _flooder: flooder, broker }
    }
}

/// A heartbeat waits for the commits before it, so its member would be lost if each took a sync of its own.
#[test]
fn small_writes_are_pipelined_while_others_have_exhausted_the_budget() {
    let flooded = Flooded::with_budget(20_000);
    let mut writer = flooded.broker.connect();
    (0..2).for_each(|index| writer.send(9, &produce("t", index, batch(&["small"]))));
    eventually("the second write to start beside the first", || flooded.syncs.try_recv().ok());
    assert!(flooded.broker.control().queued_bytes() < 130_000, "the flood has no bound");
    drop(flooded.release);
    (0..2).for_each(|_| drop(writer.receive::<ProduceRequest>(9)));
    assert_eq!(writer.read("t", 1), ["first", "small"]);
}

#[test]
fn writes_that_hold_the_budget_and_the_overdraft_do_not_hold_up_other_requests() {
    let flooded = Flooded::with_budget(20_000);
    let mut large = flooded.broker.connect();
    large.send(9, &produce("t", 1, batch(&[&"x".repeat(100_000)])));
    flooded.syncs.recv().unwrap();
    assert_eq!(flooded.broker.connect().call(12, &metadata(&["t"])).topics[0].error_code, 0);
}

#[test]
fn a_small_request_that_waits_gives_up_the_overdraft_and_keeps_its_connection() {
    // A quarter of this budget is nothing, so every request that may have a large reply needs the overdraft.
    let flooded = Flooded::with_budget(1);
    let mut creator = flooded.broker.connect();
    creator.send(7, &create_topic("new", 1));
    flooded.syncs.recv().unwrap();
    assert_eq!(flooded.broker.connect().call(12, &metadata(&["t"])).topics[0].error_code, 0);
    drop(flooded.release);
    assert_eq!(creator.receive::<CreateTopicsRequest>(7).topics[0].error_code, 0);
}
