//! `produce` and `consume`.

use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;

use clattering::{Fault, Until};
use clattering_tests::{
    Admin, Broker, Cli, GroupMember, Member, Producer, TIMEOUT, numbered, wait_for,
    wait_for_shares, wait_until,
};
use rdkafka::producer::{FutureRecord, Producer as _};
use serde_json::json;

#[test]
fn a_file_gives_the_same_records_however_it_was_saved() {
    let broker = Broker::builder().set("num.partitions", "3").start();
    let files = [
        "a:1\nb:2:3\n:\n",
        "a:1\r\nb:2:3\r\n:\r\n",
        "a:1\nb:2:3\n:",
        "a:1\r \rb:2:3\r:\r",
        "\u{feff}a:1\r\n\r\nb:2:3\n\n:\r",
    ];
    let topics = files.iter().enumerate().map(|(number, file)| {
        broker.cli().feed(&format!("produce t{number} -K : --header from=test"), file);
        let mut records = Admin::new(&broker).read_all(&format!("t{number}"));
        records.sort_by_key(|it| it.key.clone());
        Vec::from_iter(
            records
                .into_iter()
                .map(|it| (it.key.unwrap(), it.value.unwrap(), it.partition, it.headers)),
        )
    });
    let topics = Vec::from_iter(topics);
    assert_eq!(
        Vec::from_iter(topics[0].iter().map(|it| (&*it.0, &*it.1))),
        [("", ""), ("a", "1"), ("b", "2:3")]
    );
    assert_eq!(topics[0][0].3, [("from".into(), Some("test".into()))]);
    assert!(topics.iter().all(|records| *records == topics[0]), "{topics:?}");
}

#[test]
fn a_faulty_line_is_reported_by_number_after_those_before_it_are_written() {
    let broker = Broker::builder().start();
    let message = broker.cli().refusal("produce t -K :", "a:1\n\nb:2\nnone\nc:3\n");
    assert_eq!(
        message,
        r#"error: stopped after writing 2 records: line 4 has no key separator ":""#
    );
    assert_eq!(Admin::new(&broker).watermarks("t", 0), (0, 2));
    broker.cli().run("topics create small --config max.message.bytes=200");
    for length in [190, 500] {
        let message =
            broker.cli().refusal("produce small", &format!("fits\n{}\n", "x".repeat(length)));
        assert!(message.contains("writing 1 record:") && message.contains("line 2"), "{message}");
    }
}

#[test]
fn many_lines_arrive_once_and_in_order_though_replies_are_dropped() {
    let broker = clattering::Broker::start().unwrap();
    broker.inject(Fault::disconnect().api("Produce").after_effect().count(2)).unwrap();
    let (cli, lines) = (Cli(broker.bootstrap().into()), numbered("t", 0, 0..100_000));
    cli.feed("produce t", &lines.join("\n"));
    assert!(cli.run("consume t --from-beginning --timeout-ms 0") == lines);
}

#[test]
fn a_line_is_written_without_waiting_for_the_next_and_keyless_ones_take_turns() {
    let broker = Broker::builder().topic("t", 2).start();
    broker.cli().feed("produce t", "first");
    let mut typist = broker.cli().spawn("produce t");
    typist.send_line("second");
    wait_for("the second partition", || Admin::new(&broker).watermarks("t", 1), (0, 1));
}

#[test]
fn consume_starts_at_an_offset_or_a_time_and_reads_every_codec() {
    let broker = Broker::builder().start();
    let codecs = ["none", "gzip", "snappy", "lz4", "zstd"];
    let values = codecs.map(|codec| codec.repeat(100));
    for ((codec, value), second) in codecs.iter().zip(&values).zip(1..) {
        let record = FutureRecord::to("t")
            .key("k")
            .payload(value.as_str())
            .timestamp(1_700_000_000_000 + second * 1000);
        Producer::with(&broker, &[("compression.type", codec)]).send(record);
    }
    let cli = broker.cli();
    assert_eq!(cli.run("consume t --from-beginning -n 5"), values);
    assert_eq!(
        cli.run("consume t --partition 0 --offset 1 -n 1 -K ="),
        [format!("k={}", values[1])]
    );
    assert_eq!(cli.run("consume t --from-time 2023-11-14T22:13:24Z --timeout-ms 0"), values[3..]);
    assert_eq!(cli.run("consume t --timeout-ms 0"), [""; 0]);
    let expected = json!({"topic": "t", "partition": 0, "offset": 4, "timestamp_ms": 1_700_000_005_000i64, "key": "k", "value": values[4], "headers": []});
    assert_eq!(cli.json("consume t --offset 4 -n 1"), expected);
}

#[test]
fn aborted_records_are_left_out_unless_asked_for() {
    let broker = Broker::builder().topic("t", 1).start();
    let producer = Producer::transactional(&broker, "x");
    producer.client().begin_transaction().unwrap();
    producer.send(FutureRecord::to("t").payload("aborted"));
    producer.client().abort_transaction(TIMEOUT).unwrap();
    broker.cli().feed("produce t", "plain");
    assert_eq!(broker.cli().run("consume t --from-beginning -n 1"), ["plain"]);
    assert_eq!(
        broker.cli().run("consume t --from-beginning -n 2 --read-uncommitted"),
        ["aborted", "plain"]
    );
}

#[test]
fn a_group_goes_on_exactly_where_it_stopped_and_commits_nothing_for_a_closed_pipe() {
    let broker = Broker::builder().topic("t", 1).start();
    Producer::new(&broker).fill("t", 0, 0..10);
    for protocol in ["classic", "consumer"] {
        let consume = format!(
            "consume t --group {protocol} --group-protocol {protocol} --from-beginning -n 3"
        );
        assert_eq!(broker.cli().run(&consume), numbered("t", 0, 0..3));
        let (_, closed) = std::io::pipe().unwrap();
        let unheard = broker.cli().command(&consume).stdout(closed).output().unwrap();
        assert_eq!((unheard.status.code(), unheard.stderr), (Some(0), vec![]));
        assert_eq!(broker.cli().run(&consume), numbered("t", 0, 3..6));
    }
}

/// Linux reports a socket without a peer as macOS reports a pipe without a reader.
#[test]
fn an_idle_consumer_ends_when_its_reader_has_left() {
    let broker = Broker::builder().topic("t", 1).start();
    let (pipe, socket) = (std::io::pipe().unwrap().1, UnixStream::pair().unwrap().1);
    for output in [OwnedFd::from(pipe), OwnedFd::from(socket)] {
        let mut consumer = broker.cli().command("consume t").stdout(output).spawn().unwrap();
        let status = wait_until("its end", || consumer.try_wait().unwrap(), Option::is_some);
        assert_eq!(status.unwrap().code(), Some(0));
    }
}

#[test]
fn it_shares_a_group_with_librdkafka_through_a_restart_and_leaves_at_a_signal() {
    for protocol in ["classic", "consumer"] {
        let broker = clattering::Broker::builder().topic("t", 4).start().unwrap();
        let mut ours = Cli(broker.bootstrap().into())
            .spawn(&format!("consume t -g g --group-protocol {protocol} --from-beginning"));
        crate::embedded::wait(&broker, Until::stable("g", 1));
        let theirs = Member::builder(broker.bootstrap(), "g")
            .set("group.protocol", protocol)
            .subscribe(&["t"]);
        wait_for_shares(&[(&theirs, 2)]);
        broker.restart().unwrap();
        broker.produce("t", ["0", "1", "2", "3"]).unwrap();
        let mut read =
            Vec::from_iter(theirs.wait_for_records(2).into_iter().map(|it| it.value.unwrap()));
        read.extend(wait_until("two lines", || ours.stdout(), |lines| lines.len() == 2));
        read.sort();
        assert_eq!(read, ["0", "1", "2", "3"]);
        assert!(ours.terminate().success());
        assert_eq!(broker.group("g").unwrap().members.len(), 1);
    }
}

#[test]
fn a_member_behind_a_slow_reader_keeps_its_session() {
    let broker = clattering::Broker::builder()
        .set("group.consumer.session.timeout.ms", 4000)
        .start()
        .unwrap();
    broker.produce("t", vec!["x".repeat(99); 5000]).unwrap();
    let mut command = Cli(broker.bootstrap().into())
        .command("consume t -g g --group-protocol consumer --from-beginning -n 5000");
    let beats = broker
        .inject(Fault::delay(std::time::Duration::ZERO).api("ConsumerGroupHeartbeat"))
        .unwrap();
    let blocked = command.stdout(std::process::Stdio::piped()).spawn().unwrap();
    wait_until(
        "more than a session of heartbeats",
        || broker.hits(beats).unwrap(),
        |hits| *hits >= 8,
    );
    let ended = blocked.wait_with_output().unwrap();
    assert_eq!((ended.status.code(), ended.stdout.len()), (Some(0), 500_000));
    assert_eq!(broker.group("g").unwrap().committed("t", 0), Some(5000));
}

#[test]
fn a_signal_ends_the_wait_for_a_rebalance() {
    let broker = clattering::Broker::builder().topic("t", 1).start().unwrap();
    let stalled = Member::builder(broker.bootstrap(), "g").subscribe(&["t"]);
    wait_for_shares(&[(&stalled, 1)]);
    stalled.stall();
    let mut ours = Cli(broker.bootstrap().into()).spawn("consume t -g g");
    wait_for("its join", || broker.group("g").unwrap().members.len(), 2);
    assert!(ours.terminate().success());
    stalled.poll_again();
}
