//! Producers and groups leave nothing on the heap once they have expired.
//!
//! This test is a program of its own, because it counts every live byte of its process.

use std::alloc::System;

use cap::Cap;
use clattering::Broker;
use clattering_test_support::expiry::{
    abandon_two_groups, produce_once_each, remembered, settings,
};
use clattering_test_support::{Connection, eventually};

#[global_allocator]
static HEAP: Cap<System> = Cap::new(System, usize::MAX);

const EXPIRY_MS: i32 = 200;
/// This many producers and groups are abandoned at a time. The number is small, because the sizes
/// of the broker's tables and buffers depend on how many of them happen to expire together.
const BATCH: usize = 40;
const BATCHES_PER_PASS: usize = 25;
/// The heap must grow by less than this many bytes for each pair of a producer and a group.
const MAX_BYTES_EACH: usize = 4;

/// Abandons producers and groups, and returns the lowest number of live bytes that the second half
/// of its batches left behind.
fn live_bytes_after(pass: usize, connection: &mut Connection) -> usize {
    let (mut committed, mut live) = (0, [0; BATCHES_PER_PASS]);
    for (batch, live) in (pass * BATCHES_PER_PASS..).zip(&mut live) {
        produce_once_each(connection, BATCH);
        for number in 0..BATCH / 2 {
            if abandon_two_groups(connection, batch * BATCH + number, EXPIRY_MS) {
                committed += 1;
            }
        }
        eventually("everything to expire", || (remembered(connection) == (0, 0)).then_some(()));
        *live = HEAP.allocated();
    }
    assert!(committed > BATCHES_PER_PASS * BATCH / 4, "only {committed} groups committed in time");
    live.into_iter().skip(BATCHES_PER_PASS / 2).min().unwrap()
}

/// A table or a buffer may grow once, at any time, whereas a leak grows all the time. So the heap
/// must stay level for one whole stretch of passes. Each stretch doubles the number of passes so
/// far, so that a leak cannot hide in the spare capacity of a growing vector.
#[test]
fn expired_producers_and_groups_leave_nothing_on_the_heap() {
    let builder = Broker::builder().topic("t", 1).set("offsets.topic.num.partitions", 1);
    let builder =
        settings(EXPIRY_MS).iter().fold(builder, |builder, (key, value)| builder.set(*key, value));
    let broker = builder.start().unwrap();
    let mut connection = Connection::open(broker.bootstrap());
    assert_eq!(connection.find_coordinator().error_code, 0);
    let mut live = Vec::new();
    for end in [4, 8, 16] {
        while live.len() < end {
            live.push(live_bytes_after(live.len(), &mut connection));
        }
        println!("live bytes after each pass: {live:?}");
        let passes = end / 2;
        if live[end - 1].abs_diff(live[passes - 1])
            < passes * BATCHES_PER_PASS * BATCH * MAX_BYTES_EACH
        {
            return;
        }
    }
    panic!("the heap keeps growing: {live:?}");
}
