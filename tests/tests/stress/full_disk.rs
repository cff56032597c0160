//! A small volume fills during writes, commits and compaction.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::process::Command;

use clattering_protocol::ErrorCode;
use clattering_records::{BatchBuilder, Codec, Timestamp};
use clattering_test_support::Connection;
use clattering_test_support::requests::*;
use clattering_tests::{Broker, wait_until};
use tempfile::TempDir;

use crate::gauges::wait_for_log;

struct Volume(PathBuf);

impl Volume {
    fn mount(at: &TempDir) -> Self {
        let mut mount = Command::new("mount");
        let status = mount.args(["-t", "tmpfs", "-o", "size=24m", "tmpfs"]).arg(at.path()).status();
        assert!(status.unwrap().success(), "scripts/stress provides the right to mount");
        Self(at.path().to_owned())
    }
}

impl Drop for Volume {
    fn drop(&mut self) {
        let _ = Command::new("umount").arg("--lazy").arg(&self.0).status();
        let _ = std::fs::remove_dir(&self.0);
    }
}

/// The writes that the broker has acknowledged, and the kinds of write that it has refused.
#[derive(Default)]
struct Writes {
    turn: i64,
    kept: Vec<String>,
    latest: String,
    commit: i64,
    refused: BTreeSet<&'static str>,
}

impl Writes {
    /// Writes to both topics and commits an offset, and says whether the broker accepted all three.
    fn write_all(&mut self, connection: &mut Connection) -> bool {
        self.turn += 1;
        let value = format!("{:.<20000}", self.turn);
        let mut accepts = |place, code| {
            let error = ErrorCode::try_from_code(code);
            assert!(error.is_none_or(|it| it.is_retriable()), "{place}: {error:?}");
            error.map(|_| self.refused.insert(place)).is_none()
        };
        let kept = accepts("kept", connection.append("kept", 0, &[&value[..2000]]).error_code);
        let table = accepts("table", connection.append("table", 0, &[&value]).error_code);
        let commit = accepts("commit", connection.commit_error_code("g", "kept", self.turn));
        self.kept.extend(kept.then(|| value[..2000].to_owned()));
        self.latest = if table { value } else { self.latest.clone() };
        self.commit = if commit { self.turn } else { self.commit };
        kept && table && commit
    }

    fn verify(&self, broker: &Broker) {
        let mut connection = Connection::open(broker.address());
        let mut read = |topic| {
            let answers = connection.fetch_all(topic, 0, 0);
            assert!(answers.iter().all(|it| it.error_code == 0), "reading {topic} failed");
            Vec::from_iter(answers.iter().flat_map(values))
        };
        assert!(read("kept") == self.kept, "the records are not those that were acknowledged");
        assert!(read("table").last() == Some(&self.latest), "the table lacks its last value");
        assert_eq!(connection.committed("g", "kept"), self.commit);
    }
}

#[test]
fn a_full_volume_refuses_writes_serves_reads_and_recovers_when_a_topic_is_deleted() {
    let dir = TempDir::with_prefix("clattering-volume-").unwrap();
    let _volume = Volume::mount(&dir);
    let builder = Broker::builder().durable().topic("bulk", 1).topic("kept", 1).topic("table", 1);
    let builder = builder.set("log.segment.bytes", "1048576").set("log.cleaner.backoff.ms", "500");
    let mut broker = builder.start_in(dir);
    let (mut connection, mut writes) = (Connection::open(broker.address()), Writes::default());
    assert_eq!(connection.find_coordinator().error_code, 0);

    // Compaction must copy this record, and begins only once the volume is full.
    let mut lasting = BatchBuilder::new(Codec::None);
    lasting.push(Timestamp(1000), Some(b"lasting"), Some(&[0; 900_000]));
    connection.call(9, &produce("table", 0, lasting.build().to_bytes()));
    let bulk = "b".repeat(100_000);
    while writes.refused.len() < 3 {
        connection.append("bulk", 0, &[&bulk]);
        writes.write_all(&mut connection);
        assert!(writes.turn < 10_000, "the volume does not fill");
    }
    connection.call(1, &set_config(TOPIC, "table", "cleanup.policy", "compact"));
    wait_for_log(&broker, "compaction of table-0 failed");
    (0..100).for_each(|_| _ = writes.write_all(&mut connection));
    writes.verify(&broker);

    for end in [Broker::kill, Broker::stop] {
        end(&mut broker);
        broker.restart();
        writes.verify(&broker);
        let mut connection = Connection::open(broker.address());
        assert!(
            !(0..100).all(|_| writes.write_all(&mut connection)),
            "the volume is no longer full"
        );
    }

    // These changes fill the metadata log's last page too, so that the deletion itself needs new
    // space.
    let mut connection = Connection::open(broker.address());
    let mut changes =
        (0..).map(|it| set_config(TOPIC, "kept", "retention.ms", &format!("9999999999999{it}")));
    assert!(
        changes
            .by_ref()
            .take(10_000)
            .any(|it| connection.call(1, &it).responses[0].error_code != 0)
    );
    assert_eq!(connection.call(5, &delete_topic("bulk")).responses[0].error_code, 0);
    wait_until("writes to resume", || writes.write_all(&mut connection), |all| *all);
    wait_until("compaction to resume", || broker.segments("table", 0).len(), |count| *count <= 3);
    assert!((0..100).all(|_| writes.write_all(&mut connection)));
    broker.kill();
    broker.restart();
    writes.verify(&broker);
    println!(
        "{} of {} records were acknowledged, and all are there",
        writes.kept.len(),
        writes.turn
    );
}
