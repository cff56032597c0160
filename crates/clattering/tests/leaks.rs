//! This test is a program of its own, because it counts everything that its process holds.

#![cfg(target_os = "linux")]

use std::fs;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::time::{Duration, Instant};

use clattering::Broker;

/// FindCoordinator v0 for the group `g`, which starts the coordinators.
const FIND_COORDINATOR: &[u8] = b"\0\0\0\x0d\0\x0a\0\0\0\0\0\0\0\0\0\x01g";
/// This variable names the temporary directory of the child process that does the counting.
const SCRATCH: &str = "LEAK_TEST_SCRATCH";

fn resources() -> [usize; 3] {
    let places = ["/proc/self/task".into(), "/proc/self/fd".into(), std::env::temp_dir()];
    places.map(|place| fs::read_dir(place).unwrap().count())
}

fn use_a_broker(number: usize) {
    let broker = Broker::builder().topic("t", 2).start().unwrap();
    broker.produce("t", ["a", "b"]).unwrap();
    let mut client = TcpStream::connect(broker.bootstrap()).unwrap();
    if number.is_multiple_of(10) {
        client.write_all(FIND_COORDINATOR).unwrap();
        client.read_exact(&mut [0; 4]).unwrap();
        broker.restart().unwrap();
    }
    assert_eq!(broker.records("t").unwrap().len(), 2);
    drop(broker);
}

#[test]
fn a_thousand_starts_and_drops_leak_no_threads_descriptors_or_files() {
    if std::env::var_os(SCRATCH).is_none() {
        let scratch = tempfile::TempDir::new().unwrap();
        let mut again = std::process::Command::new(std::env::current_exe().unwrap());
        again.envs([SCRATCH, "TMPDIR"].map(|name| (name, scratch.path())));
        return assert!(again.status().unwrap().success());
    }
    // tokio keeps one pair of sockets for the whole process.
    use_a_broker(0);
    let before = resources();
    (0..1000).for_each(use_a_broker);
    // The kernel lists a thread for a moment after it has been joined.
    let started = Instant::now();
    while resources().iter().zip(before).any(|(now, before)| *now > before) {
        assert!(started.elapsed() < Duration::from_secs(30), "{before:?} became {:?}", resources());
        std::thread::yield_now();
    }
    assert_eq!(resources()[2], 0);
}
