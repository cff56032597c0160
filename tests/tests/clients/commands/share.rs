//! `consume --share` and `demo --share`.

use std::fs::File;

use clattering_client::{Client, Credentials};
use clattering_tests::{Broker, Process, clattering, wait_for};
use rustix::process::Signal;

const WORKER: &str = "consume t --share --group g --from-beginning";

fn start_offset(broker: &Broker) -> Option<i64> {
    let mut client = Client::connect(broker.address(), Credentials::default()).unwrap();
    client.start_offsets("g", &[("t".into(), 0)]).unwrap().into_values().next().map(|it| it.0)
}

#[test]
fn a_worker_accepts_just_what_it_has_printed_and_the_next_goes_on_from_there() {
    let broker = Broker::builder().start();
    let cli = broker.cli();
    cli.feed("produce t", "a\nb\nc\nd\ne\n");
    assert_eq!(cli.run(&format!("{WORKER} -n 2")), ["a", "b"]);
    assert_eq!(start_offset(&broker), Some(2));

    // Standard output is a pipe that nobody reads any more.
    let (_, closed) = std::io::pipe().unwrap();
    assert!(cli.command(WORKER).stdout(closed).status().unwrap().success());
    if cfg!(target_os = "linux") {
        let full = File::create("/dev/full").unwrap();
        assert_eq!(cli.command(WORKER).stdout(full).output().unwrap().status.code(), Some(1));
    }
    assert_eq!(start_offset(&broker), Some(2));

    let mut worker = cli.spawn(WORKER);
    wait_for("the other records", || worker.stdout(), ["c", "d", "e"]);
    assert!(worker.end_with(Signal::INT).success());
    assert_eq!((start_offset(&broker), worker.stderr()), (Some(5), Vec::new()));
    // A group can be deleted only once its members have left.
    cli.run("groups delete g");
}

#[test]
fn a_worker_skips_old_records_by_default_and_outlasts_a_restart() {
    let mut broker = Broker::builder().durable().start();
    broker.cli().feed("produce t", "old\n");
    let worker = broker.cli().spawn("consume t --share --group g");
    wait_for("the first fetch", || start_offset(&broker), Some(1));
    broker.stop();
    broker.restart();
    broker.cli().feed("produce t", "new\n");
    wait_for("the new record", || worker.stdout(), ["new"]);
}

#[test]
fn what_cannot_apply_to_a_share_group_is_refused() {
    let broker = Broker::builder().start();
    let cli = broker.cli();
    for flag in ["-p 0", "-o 1", "--from-time 1m", "--read-uncommitted", "--group-protocol classic"]
    {
        let outcome = cli.attempt(&format!("consume t --share --group g {flag}"), "");
        assert!(
            outcome.code == Some(2) && outcome.stderr.contains("cannot be used"),
            "{outcome:?}"
        );
    }
    assert_eq!(cli.attempt("consume t --share", "").code, Some(2));
    assert!(cli.refusal(WORKER, "").contains("it does not exist"));
    cli.feed("produce t", "a\n");
    cli.run("consume t --group g --from-beginning -n 1");
    for command in [WORKER, "consume t --share --group g"] {
        assert_eq!(
            cli.refusal(command, ""),
            r#"error: group "g" exists, but is not a share group"#
        );
    }
}

#[test]
fn in_the_demo_the_slow_worker_holds_up_only_the_consumer_group() {
    let mut command = clattering();
    command.args("demo --share --rounds 1 --pause-seconds 0".split(' '));
    let mut demo = Process::spawn("the demo", &mut command);
    assert!(demo.wait().success(), "{:?}", demo.stderr());
    let told = demo.stdout();
    let waiting = |kind: &str| -> usize {
        let line = told.iter().find_map(|line| line.strip_prefix(kind)).unwrap();
        line.split_whitespace().next().unwrap().parse().unwrap()
    };
    assert!(waiting("  share group") == 0 && waiting("  consumer group") > 0, "{told:#?}");
}
