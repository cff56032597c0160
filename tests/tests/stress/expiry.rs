//! The broker forgets the producers and groups that clients abandon, and reuses their memory.
//!
//! This test reads the resident memory of the release binary, so it also sees fragmentation. That
//! figure swings by a third between passes with nothing leaked, so the test compares averages and
//! finds only large leaks. `crates/clattering/tests/expiry.rs` counts live bytes, and finds small
//! ones.

use std::time::{Duration, Instant};

use clattering_test_support::Connection;
use clattering_test_support::expiry::{
    abandon_two_groups, produce_once_each, remembered, settings,
};
use clattering_test_support::requests::init_producer;
use clattering_tests::{Broker, wait_for};

use crate::gauges::memory_mb;

const PRODUCERS: usize = 100_000;
const GROUPS: usize = 10_000;
const EXPIRY_MS: i32 = 5000;
const PASSES: usize = 12;
/// This is three times the allocator's delay before it gives freed pages back.
const READING_TIME: Duration = Duration::from_secs(3);

/// Returns the lowest reading under requests that leave nothing behind. The allocator gives pages
/// back only while it is in use, so an idle broker's memory includes whatever expired last.
fn memory_in_use_mb(broker: &Broker, connection: &mut Connection) -> usize {
    let (began, mut lowest) = (Instant::now(), usize::MAX);
    while began.elapsed() < READING_TIME {
        connection.call_all(4, (0..1000).map(|_| init_producer()));
        lowest = lowest.min(memory_mb(broker));
    }
    lowest
}

#[test]
fn one_shot_producers_and_abandoned_groups_expire_and_memory_levels_off() {
    let builder = Broker::builder().topic("t", 1).arg("--log-level=warn");
    let broker = settings(EXPIRY_MS)
        .iter()
        .fold(builder, |builder, (key, value)| builder.set(key, &value.to_string()))
        .start();
    let mut connection = Connection::open(broker.address());
    assert_eq!(connection.find_coordinator().error_code, 0);
    let mut memory = Vec::new();
    for pass in 0..PASSES {
        produce_once_each(&mut connection, PRODUCERS);
        assert!(remembered(&mut connection).0 > 1000);
        for number in 0..GROUPS / 2 {
            assert!(abandon_two_groups(&mut connection, pass * GROUPS + number, EXPIRY_MS));
        }
        assert!(remembered(&mut connection).1 > 1000);
        wait_for("the producers and groups", || remembered(&mut connection), (0, 0));
        memory.push(memory_in_use_mb(&broker, &mut connection));
    }
    println!("memory after each {PRODUCERS} producers and {GROUPS} groups: {memory:?} MB");
    // In the first three passes, tables and the allocator's pages reach their working size.
    let [early, late] = [3, PASSES - 3].map(|first| memory[first..][..3].iter().sum::<usize>());
    assert!(late * 4 < early * 5, "memory has grown by a quarter or more");
}
