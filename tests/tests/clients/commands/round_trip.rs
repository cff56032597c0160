//! `consume --json` and `produce --json` are each other's inverse, and plain lines say when they are not.

use clattering_records::{BatchBuilder, Codec, Header, Record, Timestamp};
use clattering_test_support::Connection;
use clattering_test_support::requests::{batches, error_codes, fetch, produce};
use clattering_tests::Broker;
use fastrand::Rng;

const PARTITIONS: i32 = 3;
/// Arbitrary fields are made of these, and of random bytes.
const PIECES: [&str; 16] = [
    "",
    " ",
    "\n",
    "\r\n",
    "\r",
    "\0",
    "null",
    "\"",
    "\\",
    "\\u0000",
    "\u{feff}",
    "\u{2028}",
    "\x1b[2J",
    "❤️",
    r#"{"base64":"AA=="}"#,
    "1e999",
];

fn bytes(rng: &mut Rng) -> Vec<u8> {
    let mut bytes = Vec::new();
    for _ in 0..rng.usize(..4) {
        match rng.u8(..10) {
            0 => bytes.extend((0..rng.usize(..8)).map(|_| rng.u8(..))),
            1 => bytes.extend(b"a line\n".repeat(rng.usize(..900))),
            2 => bytes.extend(rng.char(..).to_string().bytes()),
            _ => bytes.extend(PIECES[rng.usize(..PIECES.len())].bytes()),
        }
    }
    bytes
}

fn field(rng: &mut Rng) -> Option<Vec<u8>> {
    (rng.u8(..5) > 0).then(|| bytes(rng))
}

fn write(connection: &mut Connection, topic: &str, partition: i32, batch: BatchBuilder) {
    let reply = connection.call(9, &produce(topic, partition, batch.build().to_bytes()));
    assert_eq!(Vec::from_iter(error_codes(&reply)), [0]);
}

fn stored(connection: &mut Connection, topic: &str, partition: i32) -> Vec<Record> {
    let mut records = Vec::<Record>::new();
    loop {
        let reply = connection.call(12, &fetch(topic, &[(partition, records.len() as i64)]));
        let data = &reply.responses[0].partitions[0];
        records.extend(batches(data).flat_map(|it| it.records()).map(Result::unwrap));
        if records.len() as i64 == data.high_watermark {
            return records;
        }
    }
}

#[test]
fn arbitrary_records_come_through_a_pipe_unchanged() {
    let broker = Broker::builder()
        .set("num.partitions", &PARTITIONS.to_string())
        .set("log.retention.ms", "-1")
        .start();
    let (cli, connection) = (broker.cli(), &mut Connection::open(broker.address()));
    for seed in 0..4 {
        let (rng, from, to) = (&mut Rng::with_seed(seed), format!("a{seed}"), format!("b{seed}"));
        cli.run(&format!("topics create {from}"));
        for _ in 0..50 {
            let mut batch = BatchBuilder::new([Codec::None, Codec::Gzip][rng.usize(..2)]);
            for _ in 0..rng.usize(1..8) {
                let headers = Vec::from_iter((0..rng.usize(..4)).map(|_| Header {
                    key: if rng.bool() { "same".into() } else { bytes(rng).into() },
                    value: field(rng).map(Into::into),
                }));
                let time = Timestamp([-1, 0, rng.i64(0..1_700_000_000_000)][rng.usize(..3)]);
                batch.push_with_headers(
                    time,
                    field(rng).as_deref(),
                    field(rng).as_deref(),
                    &headers,
                );
            }
            write(connection, &from, rng.i32(0..PARTITIONS), batch);
        }
        let lines = cli.run(&format!("consume {from} --to-end --json"));
        cli.feed(&format!("produce {to} --json"), &lines.join(["\n", "\r\n"][seed as usize % 2]));
        for partition in 0..PARTITIONS {
            let original = stored(connection, &from, partition);
            assert!(!original.is_empty());
            assert_eq!(stored(connection, &to, partition), original, "seed {seed}");
        }
    }
}

#[test]
fn a_line_that_is_no_record_is_refused_with_its_cause() {
    let broker = Broker::builder().topic("t", 1).start();
    let cases = [
        (r#"{"key": "k"}"#, "missing field `value`"),
        (r#"{"item": "tea"}"#, "unknown field `item`"),
        ("tea", "line 1"),
        (r#"{"value": {"item": "tea"}}"#, "the value: without a subject, it must be a string"),
        (r#"{"value": {"base64": "*"}}"#, "the value: it is not Base64"),
        (r#"{"value": "v", "headers": [{"key": 1}]}"#, "a header: without a subject"),
        (
            r#"{"value": "v", "partition": 1}"#,
            "no partition 1; add partitions to it, or use --repartition",
        ),
    ];
    for (line, cause) in cases {
        let message = broker.cli().refusal("produce t --json", line);
        assert!(message.contains(cause) && message.contains("0 records"), "{line}: {message}");
    }
    broker.cli().feed("produce t --json --repartition -H a=b", cases[6].0);
    let copied = broker.cli().json("consume t --last 1");
    assert_eq!((&copied["value"], &copied["headers"][0]["value"]), (&"v".into(), &"b".into()));
}

#[test]
fn plain_output_keeps_its_bytes_and_warns_once_of_a_record_that_it_cannot_represent() {
    let broker = Broker::builder().start();
    let cases = [
        (r#"{"value": "a\nb"}"#, "", "a\nb", "has a line break"),
        (r#"{"value": null}"#, "", "null", "is a tombstone"),
        (r#"{"value": " "}"#, "", " ", "has a blank value"),
        (r#"{"value": "v"}"#, " -K :", "null:v", "has no key"),
        (r#"{"key": "a:", "value": "v"}"#, " -K ::", "a:::v", "has the separator in its key"),
    ];
    for (topic, (record, flags, line, cause)) in cases.into_iter().enumerate() {
        broker.cli().feed(&format!("produce t{topic} --json"), &[record; 2].join("\n"));
        let outcome = broker.cli().attempt(&format!("consume t{topic} --to-end{flags}"), "");
        assert_eq!((outcome.code, outcome.stdout.join("\n")), (Some(0), [line; 2].join("\n")));
        let warning = format!(
            "warning: the record at offset 0 of t{topic}-0 {cause}, which a plain line cannot \
             represent; --json keeps every record exactly"
        );
        assert_eq!(outcome.stderr, warning);
    }
}

#[test]
fn a_copy_that_retention_will_delete_gets_one_warning() {
    let broker = Broker::builder().start();
    let old = [r#"{"value": "v", "timestamp_ms": 1700000000000}"#; 2].join("\n");
    let outcome = broker.cli().attempt("produce t --json", &old);
    assert_eq!((outcome.code, outcome.stderr.lines().count()), (Some(0), 1));
    assert!(outcome.stderr.contains("line 1 is older than the topic's retention.ms"));
}
