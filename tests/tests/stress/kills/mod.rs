//! `kill -9` and pauses, under idempotent and transactional producers and committing groups.

mod checker;
mod cluster;
mod load;
mod moves;
mod share;

use std::sync::Arc;
use std::thread;
use std::time::Duration;

use clattering_tests::{Admin, Broker, GroupMember, Member, wait_for, wait_until};
use rustix::process::Signal;

use self::load::{History, Load};

const TOPIC: &str = "load";
const PARTITIONS: i32 = 4;
const KILLS: usize = 200;
const PAUSES: usize = 50;
/// These short delays let 200 restarts finish in minutes.
const SHORT_BACKOFFS: [(&str, &str); 5] = [
    ("reconnect.backoff.ms", "10"),
    ("reconnect.backoff.max.ms", "50"),
    ("retry.backoff.ms", "10"),
    ("retry.backoff.max.ms", "50"),
    // Once it has bootstrapped again, librdkafka never sends TxnOffsetCommit.
    ("metadata.recovery.strategy", "none"),
];

#[test]
fn nothing_acknowledged_is_lost_repeated_reordered_or_moved() {
    let builder = Broker::builder().durable().topic(TOPIC, PARTITIONS);
    let mut broker =
        builder.set("log.segment.bytes", "1048576").set("log.cleaner.backoff.ms", "200").start();
    let history =
        under_load(&String::from(broker.address()), |load| kill_and_pause(&mut broker, load));
    println!("{KILLS} kills and {PAUSES} pauses: {history}");
}

/// Runs `inject` under load, and then checks everything that the broker acknowledged.
fn under_load(bootstrap: &str, inject: impl FnOnce(&Load)) -> History {
    let groups = ["classic", "consumer"].map(|protocol| {
        let member = || {
            let member = Member::builder(bootstrap, protocol).set("group.protocol", protocol);
            let member =
                member.set("auto.commit.interval.ms", "50").set("fetch.error.backoff.ms", "10");
            member
                .set("isolation.level", "read_committed")
                .set_all(&SHORT_BACKOFFS)
                .subscribe(&[TOPIC])
        };
        (protocol, [member(), member()])
    });
    let load = Arc::new(Load::default());
    let workers = load.start(bootstrap);
    inject(&load);
    load.wait_for_progress();
    load.stop();
    wait_until("the load to end", || workers.iter().all(|it| it.is_finished()), |ended| *ended);
    workers.into_iter().for_each(|worker| worker.join().unwrap());

    let admin = Admin::at(bootstrap);
    let (log, history) = (admin.read_all(TOPIC), load.take_history());
    checker::check_log(&history, &log);
    checker::check_that_it_can_fail(&history, &log);
    for (name, members) in &groups {
        let read = || members.iter().flat_map(GroupMember::records).collect::<Vec<_>>();
        wait_for(
            "the records that the group has read",
            || checker::check_reads(&log, &read()),
            log.len(),
        );
        let last = |index| log.iter().rfind(|it| it.partition == index).map(|it| it.offset);
        let is_done = |commits: &Vec<Option<i64>>| {
            (0..).zip(commits).all(|(index, commit)| *commit > last(index))
        };
        wait_until("the group's commits", || admin.committed(name, TOPIC), is_done);
    }
    for (id, last) in &history.last_transactions {
        assert_eq!(admin.committed(id, TOPIC)[0], Some(*last), "the offset that {id} committed");
    }
    history
}

fn kill_and_pause(broker: &mut Broker, load: &Load) {
    let mut rng = fastrand::Rng::with_seed(1);
    let mut faults = [[true; KILLS].as_slice(), &[false; PAUSES]].concat();
    rng.shuffle(&mut faults);
    for (number, is_kill) in faults.into_iter().enumerate() {
        // Every fifth fault follows at once, while the broker still recovers from the previous one.
        if number % 5 != 4 {
            load.wait_for_progress();
        }
        thread::sleep(Duration::from_micros(rng.u64(..30_000)));
        if is_kill {
            broker.kill();
            broker.restart();
        } else {
            broker.process().signal(Signal::STOP);
            thread::sleep(Duration::from_millis(rng.u64(..1500)));
            broker.process().signal(Signal::CONT);
        }
    }
}
