//! A librdkafka member in a process of its own, which a test can kill. The process is this test
//! program, run again.

use std::process::Command;
use std::{env, io};

use clattering_tests::{GroupMember, Member, Process, Settings, wait_until};

/// The test that calls [`run_if_asked`].
const ENTRY: &str = "rebalances::a_killed_members_successor_resumes_at_its_last_commit";
/// This variable holds `ADDRESS GROUP TOPIC KEY=VALUE...`.
const ORDERS: &str = "KILLABLE_MEMBER";

/// Returns once the member owns partitions. A line on its standard input makes it wait for ten
/// records of one partition and commit six.
pub fn spawn(address: &str, group: &str, settings: Settings, topic: &str) -> Process {
    let pairs = Vec::from_iter(settings.iter().map(|(key, value)| format!("{key}={value}")));
    let mut command = Command::new(env::current_exe().unwrap());
    command.args(["--exact", ENTRY, "--nocapture"]);
    command.env(ORDERS, format!("{address} {group} {topic} {}", pairs.join(" ")));
    let process = Process::spawn("the doomed member", &mut command);
    process.wait_for_line("owns partitions");
    process
}

/// Runs the member if [`spawn`] started this process, and says whether it did.
pub fn run_if_asked() -> bool {
    let Ok(orders) = env::var(ORDERS) else { return false };
    let [address, group, topic, pairs @ ..] = &Vec::from_iter(orders.split_whitespace())[..] else {
        panic!("{ORDERS} is {orders:?}");
    };
    let settings = Vec::from_iter(pairs.iter().map(|pair| pair.split_once('=').unwrap()));
    let member = Member::builder(address, group).set_all(&settings).subscribe(&[topic]);
    wait_until("partitions", || member.owned(), |owned| !owned.is_empty());
    println!("\nowns partitions");
    // Standard input closes when the parent ends, so this process cannot outlive it.
    for _ in io::stdin().lines().map_while(Result::ok) {
        let partition = member.wait_for_records(10)[0].partition;
        member.commit(topic, partition, 6).unwrap();
        println!("\ncommitted partition {partition}");
    }
    // Closing would wait on a broker that may be gone.
    std::mem::forget(member);
    true
}
