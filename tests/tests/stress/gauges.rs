//! What Linux says of the broker's process.

use std::fs;
use std::path::PathBuf;
use std::time::Duration;

use clattering_tests::{Broker, wait_until};

fn path(broker: &Broker, entry: &str) -> PathBuf {
    format!("/proc/{}/{entry}", broker.process().id()).into()
}

pub fn status(broker: &Broker, field: &str) -> usize {
    let status = fs::read_to_string(path(broker, "status")).unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix(field)?.strip_prefix(':'));
    line.unwrap().split_whitespace().next().unwrap().parse().unwrap()
}

pub fn memory_mb(broker: &Broker) -> usize {
    status(broker, "VmRSS") * 1024 / 1_000_000
}

pub fn peak_memory_mb(broker: &Broker) -> usize {
    status(broker, "VmHWM") * 1024 / 1_000_000
}

pub fn descriptors(broker: &Broker) -> usize {
    fs::read_dir(path(broker, "fd")).unwrap().count()
}

/// Returns the share of one core that the broker uses in the next second.
pub fn load(broker: &Broker) -> f64 {
    let ticks = || {
        let stat = fs::read_to_string(path(broker, "stat")).unwrap();
        let fields = stat.rsplit_once(") ").unwrap().1.split(' ');
        fields.skip(11).take(2).map(|it| it.parse::<f64>().unwrap()).sum::<f64>()
    };
    let before = ticks();
    std::thread::sleep(Duration::from_secs(1));
    (ticks() - before) / 100.0
}

#[track_caller]
pub fn wait_for_log(broker: &Broker, words: &str) {
    let find = || broker.log().iter().any(|line| line.contains(words));
    wait_until(&format!("the log to say {words:?}"), find, |found| *found);
}
