//! A small volume fills during writes, commits and compaction.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::process::Command;

use clattering_protocol::ErrorCode;
use clattering_records::{BatchBuilder, Codec, Timestamp};
use clattering_tests::{Broker, wait_until};
use tempfile::TempDir;

use crate::gauges::wait_for_log;
use crate::requests::*;
use crate::wire::Line;

struct Volume(PathBuf);

impl Volume {
    fn mount(at: &TempDir) -> Self {
        let mut mount = Command::new("mount");
        let status = mount.args(["-t", "tmpfs", "-o", "size=24m", "tmpfs"]).arg(at.path()).status();
        assert!(status.unwrap().success(), "scripts/ordeals provides the right to mount");
        Self(at.path().to_owned())
    }
}

impl Drop for Volume {
    fn drop(&mut self) {
        let _ = Command::new("umount").arg("--lazy").arg(&self.0).status();
        let _ = std::fs::remove_dir(&self.0);
    }
}

/// What has been acknowledged, and how the rest was refused.
#[derive(Default)]
struct Ledger {
    turn: i64,
    kept: Vec<String>,
    latest: String,
    commit: i64,
    refused: BTreeSet<&'static str>,
}

impl Ledger {
    /// Writes to each place once, and says whether all took it.
    fn write_all(&mut self, line: &mut Line) -> bool {
        self.turn += 1;
        let value = format!("{:.<20000}", self.turn);
        let mut accepts = |place, code| {
            let error = ErrorCode::try_from_code(code);
            assert!(error.is_none_or(|it| it.is_retriable()), "{place}: {error:?}");
            error.map(|_| self.refused.insert(place)).is_none()
        };
        let kept = accepts("kept", line.append("kept", 0, &value[..2000]));
        let table = accepts("table", line.append("table", 0, &value));
        let commit = accepts("commit", line.commit("g", "kept", self.turn).unwrap());
        self.kept.extend(kept.then(|| value[..2000].to_owned()));
        self.latest = if table { value } else { self.latest.clone() };
        self.commit = if commit { self.turn } else { self.commit };
        kept && table && commit
    }

    fn verify(&self, broker: &Broker) {
        let mut line = Line::to(broker.address());
        assert!(line.read("kept") == self.kept, "the records are not those that were acknowledged");
        assert!(line.read("table").last() == Some(&self.latest), "the table lacks its last value");
        let committed =
            wait_until("the coordinator", || line.committed("g", "kept").unwrap(), Option::is_some);
        assert_eq!(committed, Some(self.commit));
    }
}

#[test]
fn a_full_volume_refuses_writes_serves_reads_and_recovers_when_a_topic_is_deleted() {
    let dir = TempDir::with_prefix("clattering-volume-").unwrap();
    let _volume = Volume::mount(&dir);
    let builder = Broker::builder().durable().topic("bulk", 1).topic("kept", 1).topic("table", 1);
    let builder = builder.set("log.segment.bytes", "1048576").set("log.cleaner.backoff.ms", "500");
    let mut broker = builder.start_in(dir);
    let (mut line, mut ledger) = (Line::to(broker.address()), Ledger::default());
    line.find_coordinator();

    // Compaction must copy this record, and begins only once the volume is full.
    let mut lasting = BatchBuilder::new(Codec::None);
    lasting.push(Timestamp(1000), Some(b"lasting"), Some(&[0; 900_000]));
    line.call(9, &produce("table", 0, lasting.build().to_bytes()));
    let bulk = "b".repeat(100_000);
    while ledger.refused.len() < 3 {
        line.append("bulk", 0, &bulk);
        ledger.write_all(&mut line);
        assert!(ledger.turn < 10_000, "the volume does not fill");
    }
    line.call(1, &set_config(TOPIC, "table", "cleanup.policy", "compact"));
    wait_for_log(&broker, "compaction of table-0 failed");
    (0..100).for_each(|_| _ = ledger.write_all(&mut line));
    ledger.verify(&broker);

    for end in [Broker::kill, Broker::stop] {
        end(&mut broker);
        broker.restart();
        ledger.verify(&broker);
        let mut line = Line::to(broker.address());
        assert!(!(0..100).all(|_| ledger.write_all(&mut line)), "the volume is no longer full");
    }

    // With the metadata log's last page full too, the deletion itself needs room.
    let mut line = Line::to(broker.address());
    let mut changes =
        (0..).map(|it| set_config(TOPIC, "kept", "retention.ms", &format!("9999999999999{it}")));
    assert!(changes.by_ref().take(10_000).any(|it| line.call(1, &it).responses[0].error_code != 0));
    assert_eq!(line.call(5, &delete_topic("bulk")).responses[0].error_code, 0);
    wait_until("writes to resume", || ledger.write_all(&mut line), |all| *all);
    wait_until("compaction to resume", || broker.segments("table", 0).len(), |count| *count <= 3);
    assert!((0..100).all(|_| ledger.write_all(&mut line)));
    broker.kill();
    broker.restart();
    ledger.verify(&broker);
    println!(
        "{} of {} records were acknowledged, and all are there",
        ledger.kept.len(),
        ledger.turn
    );
}
