//! Damage on real files: how it shows, `clattering check`, backup and restore.

use std::fs;
use std::path::Path;

use clattering_tests::{
    Admin, Broker, Process, Producer, clattering, numbered, values, wait_until,
};

/// Starts a broker in which each of the two partitions of `t` has offsets 0 to 9, one in each
/// batch. Group `g` has a commit.
fn filled(scan_interval_ms: &str) -> Broker {
    let broker = Broker::builder()
        .durable()
        .topic("t", 2)
        .set("log.scan.interval.ms", scan_interval_ms)
        .start();
    let producer = Producer::new(&broker);
    for (partition, offset) in
        [0, 1].into_iter().flat_map(|it| (0..10).map(move |offset| (it, offset)))
    {
        producer.fill("t", partition, offset..offset + 1);
    }
    Admin::new(&broker).commit("g", "t", 7);
    broker
}

fn flip_a_bit_of_offset_4(broker: &Broker) {
    let path = &broker.segments("t", 0)[0];
    let mut bytes = fs::read(path).unwrap();
    let at = bytes.len() / 2 - 2;
    bytes[at] ^= 1;
    fs::write(path, bytes).unwrap();
}

fn check(dir: &Path, flags: &[&str]) -> (Option<i32>, String) {
    let mut process =
        Process::spawn("check", clattering().arg("check").arg("--data-dir").arg(dir).args(flags));
    (process.wait().code(), [process.stdout(), process.stderr()].concat().join("\n"))
}

fn damage_metric(broker: &Broker) -> Vec<String> {
    let metrics = broker.http().send("GET /metrics", &[], "").1;
    metrics
        .lines()
        .filter(|line| line.starts_with("clattering_partition_damaged"))
        .map(String::from)
        .collect()
}

const T_0_IS_DAMAGED: [&str; 1] = [r#"clattering_partition_damaged{partition="0",topic="t"} 1"#];

#[test]
fn damage_that_recovery_reads_takes_one_partition_offline_until_it_is_repaired() {
    let mut broker = filled("86400000");
    broker.stop();
    flip_a_bit_of_offset_4(&broker);
    fs::remove_file(broker.data_dir().join("t-0/checkpoint")).unwrap();
    broker.restart();
    assert_eq!(damage_metric(&broker), T_0_IS_DAMAGED);
    assert!(broker.log().iter().any(|line| line.contains(r#"partition "t-0" is offline"#)));
    Producer::new(&broker).fill("t", 1, 10..11);
    let (code, said) = check(broker.data_dir(), &[]);
    assert!(code == Some(1) && said.contains("is in use by another process"), "{said}");
    broker.stop();

    let (code, said) = check(broker.data_dir(), &[]);
    assert!(
        code == Some(1) && said.contains("(offsets 4 to 4)") && said.contains("--repair"),
        "{said}"
    );
    let (code, said) = check(broker.data_dir(), &["--repair"]);
    assert!(code == Some(0) && said.contains(".removed"), "{said}");
    assert_eq!(check(broker.data_dir(), &[]).0, Some(0));
    broker.restart();
    Producer::new(&broker).fill("t", 0, 10..11);
    let kept = [numbered("t", 0, 0..4), numbered("t", 0, 5..11), numbered("t", 1, 0..11)];
    assert_eq!(values(&Admin::new(&broker).read_all("t")), kept.concat());
}

#[test]
fn the_scan_reports_damage_in_a_running_broker_until_it_is_gone() {
    let broker = filled("10");
    flip_a_bit_of_offset_4(&broker);
    wait_until("the scan", || damage_metric(&broker), |found| *found == T_0_IS_DAMAGED);
    let troubles = broker.http().json("GET /api/topics/t", "")["troubles"].to_string();
    assert!(
        troubles.contains("00000000000000000000.log") && troubles.contains("at byte"),
        "{troubles}"
    );
    Producer::new(&broker).fill("t", 0, 10..11);
    let path = &broker.segments("t", 0)[0];
    let mut bytes = fs::read(path).unwrap();
    let at = troubles.split("at byte ").nth(1).unwrap().split(',').next().unwrap();
    let at = at.parse::<usize>().unwrap() / 4 * 5 - 2;
    bytes[at] ^= 1;
    fs::write(path, bytes).unwrap();
    wait_until("the next scan", || damage_metric(&broker), Vec::is_empty);
}

#[test]
fn a_copy_of_a_stopped_or_killed_broker_is_a_backup() {
    for end in [Broker::stop, Broker::kill] {
        let mut broker = filled("86400000");
        end(&mut broker);
        assert_eq!(check(broker.data_dir(), &[]).0, Some(0));
        let restored = broker.start_copy();
        let admin = Admin::new(&restored);
        assert_eq!(
            values(&admin.read_all("t")),
            [numbered("t", 0, 0..10), numbered("t", 1, 0..10)].concat()
        );
        assert_eq!(admin.committed("g", "t")[0], Some(7));
    }
}

#[test]
fn check_makes_no_data_directory() {
    let dir = tempfile::TempDir::new().unwrap();
    let (code, said) = check(dir.path(), &["--repair"]);
    assert!(code == Some(1) && said.contains("is no data directory"), "{said}");
    assert_eq!(fs::read_dir(&dir).unwrap().count(), 0);
}
