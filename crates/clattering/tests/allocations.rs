//! Counts the allocations of the requests that clients send most often, so that none is added unnoticed.
//!
//! This test is a program of its own, because it counts in all threads of its process.

use std::alloc::System;
use std::io::{Read, Write};
use std::net::TcpStream;

use clattering::Broker;
use clattering_protocol::Request;
use clattering_protocol::messages::ConsumerGroupHeartbeatRequest;
use clattering_test_support::{Connection, decode_response, encode_request, requests};
use stats_alloc::{INSTRUMENTED_SYSTEM, Region, StatsAlloc};

#[global_allocator]
static HEAP: &StatsAlloc<System> = &INSTRUMENTED_SYSTEM;

const REPEATS: usize = 201;

/// These are the most allocations that each request may cost, without syncs and with them. Lower a
/// number when a change saves allocations.
const LIMITS: [(&str, [usize; 2]); 5] = [
    ("Produce", [14, 24]),
    ("Fetch", [24, 24]),
    ("OffsetCommit", [26, 36]),
    ("Heartbeat", [6, 6]),
    ("ConsumerGroupHeartbeat", [14, 14]),
];

/// Returns the median number of allocations from a request to its reply. The median leaves out timers,
/// and the growth of buffers. The client allocates nothing meanwhile.
fn count<R: Request>(
    broker: &Broker,
    version: i16,
    request: impl Fn(i64) -> R,
    is_right: impl Fn(&R::Response) -> bool,
) -> usize {
    let mut socket = TcpStream::connect(broker.bootstrap()).unwrap();
    let mut counts = Vec::new();
    for number in 0..REPEATS {
        let (request, mut reply) =
            (encode_request(version, &request(number as i64)), vec![0; 64 << 10]);
        let region = Region::new(HEAP);
        socket.write_all(&request).unwrap();
        let mut size = [0; 4];
        socket.read_exact(&mut size).unwrap();
        reply.truncate(u32::from_be_bytes(size) as usize);
        socket.read_exact(&mut reply).unwrap();
        let change = region.change();
        counts.push(change.allocations + change.reallocations);
        assert!(is_right(&decode_response::<R>(version, reply.into())), "API {} failed", R::KEY);
    }
    *counts.select_nth_unstable(REPEATS / 2).1
}

/// Returns the counts in the order of [`LIMITS`].
fn count_all(broker: &Broker) -> [usize; 5] {
    let mut connection = Connection::open(broker.bootstrap());
    let produce = requests::produce("t", 0, requests::batch(&["a record"]));
    let produces = count(broker, 11, |_| produce.clone(), |it| requests::error_codes(it).eq([0]));
    let fetch = requests::long_poll("t", REPEATS as i64 - 1);
    let fetches = count(
        broker,
        12,
        |_| fetch.clone(),
        |it| requests::values(&it.responses[0].partitions[0]) == ["a record"],
    );
    let member = connection.form_group("classic");
    let heartbeat = requests::heartbeat("classic", &member, 1);
    let heartbeats = count(broker, 4, |_| heartbeat.clone(), |it| it.error_code == 0);
    let commit = |offset| requests::commit("committer", "t", offset);
    let commits = count(broker, 8, commit, |it| it.topics[0].partitions[0].error_code == 0);
    let join = requests::consumer_join("consumer", "member");
    let heartbeat = ConsumerGroupHeartbeatRequest::default()
        .with_member_epoch(connection.call(1, &join).member_epoch)
        .with_group_id(join.group_id)
        .with_member_id(join.member_id);
    let consumer_heartbeats = count(broker, 1, |_| heartbeat.clone(), |it| it.error_code == 0);
    [produces, fetches, commits, heartbeats, consumer_heartbeats]
}

#[test]
fn the_common_requests_stay_within_their_allocations() {
    let directory = tempfile::TempDir::new().unwrap();
    let builders = [Broker::builder(), Broker::builder().data_dir(directory.path())];
    let counts = builders.map(|builder| count_all(&builder.topic("t", 1).start().unwrap()));
    let found = LIMITS.iter().enumerate().map(|(place, it)| (it.0, counts.map(|all| all[place])));
    let is_within = found.clone().zip(LIMITS).all(|((_, counts), (_, limits))| {
        counts.into_iter().zip(limits).all(|(count, limit)| count <= limit)
    });
    assert!(is_within, "the counts are {:?},\nand the limits {LIMITS:?}", Vec::from_iter(found));
}
