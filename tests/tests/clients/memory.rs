//! What the broker's process keeps in memory, as Linux reports it.

use std::fs;

use clattering_tests::{Admin, Broker, Producer, wait_until};

/// Returns the resident set and its peak, in KiB.
fn resident_and_peak(broker: &Broker) -> [u64; 2] {
    let status = fs::read_to_string(format!("/proc/{}/status", broker.process().id())).unwrap();
    ["VmRSS:", "VmHWM:"].map(|field| {
        let value = status.lines().find_map(|line| line.strip_prefix(field)).unwrap();
        value.trim().trim_end_matches(" kB").parse().unwrap()
    })
}

#[test]
fn a_ready_broker_unmaps_the_code_of_its_start_and_goes_on_serving() {
    let mut broker = Broker::builder().topic("t", 1).start();
    wait_until(
        "the resident set to fall by a quarter",
        || resident_and_peak(&broker),
        |[resident, peak]| resident * 4 < peak * 3,
    );
    Producer::new(&broker).fill("t", 0, 0..5);
    assert_eq!(Admin::new(&broker).watermarks("t", 0), (0, 5));
    broker.stop();
}
