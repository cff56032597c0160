//! The embedding API, with librdkafka as its client.

use std::net::{TcpListener, TcpStream};
use std::time::{Duration, SystemTime};

use clattering::{Broker, ErrorKind, GroupProtocol, NewRecord, Until};
use clattering_tests::{GroupMember, Member, Producer, TIMEOUT};
use rdkafka::producer::{FutureRecord, Producer as _};
use tempfile::TempDir;

pub fn values(broker: &Broker, topic: &str) -> Vec<String> {
    broker.records(topic).unwrap().iter().map(|it| it.value_str().unwrap().to_owned()).collect()
}

/// Starts a member of `g` that reads `t`, with the settings that the broker offers.
pub fn member(broker: &Broker, protocol: GroupProtocol, more: &[(&str, &str)]) -> Member {
    let offered = broker.consumer_settings("g", protocol);
    let builder = Member::builder(broker.bootstrap(), "g");
    let builder = offered.iter().fold(builder, |it, (name, value)| it.set(name, value));
    builder.set_all(more).subscribe(&["t"])
}

pub fn wait(broker: &Broker, until: Until) {
    broker.wait(until.within(TIMEOUT)).unwrap();
}

#[test]
fn a_hundred_brokers_run_at_once_and_keep_their_records_apart() {
    let brokers: Vec<_> = (0..100).map(|_| Broker::start().unwrap()).collect();
    std::thread::scope(|scope| {
        for some in brokers.chunks(25) {
            scope.spawn(move || {
                for broker in some {
                    let record = FutureRecord::to("t").partition(0).payload(broker.bootstrap());
                    Producer::at(broker.bootstrap(), &[]).send(record);
                }
            });
        }
    });
    for broker in &brokers {
        assert_eq!(values(broker, "t"), [broker.bootstrap()]);
    }
}

#[test]
fn it_starts_and_stops_inside_either_kind_of_tokio_runtime_and_in_another_executor() {
    async fn exercise() {
        let broker = Broker::start().unwrap();
        // These calls exceed the budget that a tokio task has before it must yield.
        (0..200).for_each(|_| broker.produce("t", ["v"]).unwrap());
        broker.wait_async(Until::stable("g", 0)).await.unwrap();
        assert_eq!(values(&broker, "t").len(), 200);
    }
    use tokio::runtime::Builder;
    for mut builder in [Builder::new_current_thread(), Builder::new_multi_thread()] {
        builder.build().unwrap().block_on(async { tokio::spawn(exercise()).await }).unwrap();
    }
    pollster::block_on(exercise());
}

#[test]
fn a_stopped_broker_refuses_clients_and_restarts_on_its_address_and_data() {
    let broker = Broker::builder().topic("t", 1).start().unwrap();
    let reader = member(&broker, GroupProtocol::Classic, &[("session.timeout.ms", "60000")]);
    broker.produce("t", ["before"]).unwrap();
    wait(&broker, Until::caught_up("g"));
    broker.stop().unwrap();
    assert!(TcpStream::connect(broker.bootstrap()).is_err());
    assert_eq!(broker.records("t").unwrap_err().kind(), ErrorKind::Stopped);
    broker.restart().unwrap();
    broker.produce("t", ["after"]).unwrap();
    assert_eq!(clattering_tests::values(&reader.wait_for_records(2)), ["before", "after"]);
    assert_eq!(broker.group("g").unwrap().generation, 1);
}

#[test]
fn a_drop_frees_the_port_and_a_chosen_directory_for_the_next_broker() {
    let dir = TempDir::new().unwrap();
    let first = Broker::builder().data_dir(dir.path()).start().unwrap();
    first.produce("t", ["kept"]).unwrap();
    let in_use = Broker::builder().data_dir(dir.path()).start().unwrap_err();
    assert!(in_use.to_string().contains("is in use"), "{in_use}");
    let address = first.bootstrap().to_owned();
    drop(first);
    // Another test's child process holds a copy of each descriptor until it has started.
    let is_free = || TcpListener::bind(&address).is_ok();
    clattering_tests::wait_for("the port's freedom", is_free, true);
    let second = || Broker::builder().data_dir(dir.path()).start();
    let second = clattering_tests::wait_until("the directory", second, Result::is_ok);
    assert_eq!(values(&second.unwrap(), "t"), ["kept"]);
}

#[test]
fn seeded_records_reach_clients_whole_and_keys_go_where_javas_partitioner_puts_them() {
    let broker = Broker::builder().topic("t", 7).topic("u", 7).start().unwrap();
    let keys = ["", "a", "ab", "abc", "abcd", "jackdaw", "üñí"];
    broker.produce("t", keys.map(|key| (key, key))).unwrap();
    let producer = Producer::at(broker.bootstrap(), &[("partitioner", "murmur2")]);
    keys.iter().for_each(|key| _ = producer.send(FutureRecord::to("u").key(*key).payload(*key)));
    let places =
        |topic| broker.records(topic).unwrap().into_iter().map(|it| (it.partition, it.key));
    assert_eq!(Vec::from_iter(places("t")), Vec::from_iter(places("u")));

    let time = SystemTime::UNIX_EPOCH + Duration::from_millis(1234);
    broker.produce("v", [NewRecord::tombstone("k").header("h", "1").timestamp(time)]).unwrap();
    let seen =
        Member::builder(broker.bootstrap(), "g").assign("v", 0, 0).wait_for_records(1).remove(0);
    assert_eq!(
        (seen.key.as_deref(), seen.value, seen.timestamp.to_millis()),
        (Some("k"), None, Some(1234))
    );
    assert_eq!(seen.headers, [("h".into(), Some("1".into()))]);
    assert_eq!(broker.records("v").unwrap()[0].timestamp, Some(time));
}

#[test]
fn aborted_records_are_not_read_back_and_are_no_lag() {
    let broker = Broker::builder().topic("t", 1).start().unwrap();
    let producer = Producer::at(
        broker.bootstrap(),
        &[("transactional.id", "x"), ("transaction.timeout.ms", "600000")],
    );
    producer.client().init_transactions(TIMEOUT).unwrap();
    for value in ["committed", "aborted"] {
        producer.client().begin_transaction().unwrap();
        producer.send(FutureRecord::to("t").payload(value));
        match value {
            "aborted" => producer.client().abort_transaction(TIMEOUT).unwrap(),
            _ => producer.client().commit_transaction(TIMEOUT).unwrap(),
        }
    }
    assert_eq!(values(&broker, "t"), ["committed"]);
    let reader = member(&broker, GroupProtocol::Classic, &[("enable.auto.commit", "false")]);
    reader.wait_for_records(1);
    reader.commit("t", 0, 1).unwrap();
    wait(&broker, Until::caught_up("g"));
    assert_eq!(broker.group("g").unwrap().lag, Some(3));
}

#[test]
fn a_wait_ends_when_the_group_has_shared_out_and_read_everything() {
    let cooperative = [("partition.assignment.strategy", "cooperative-sticky")];
    let kinds = [
        (GroupProtocol::Classic, &[][..]),
        (GroupProtocol::Classic, &cooperative),
        (GroupProtocol::Consumer, &[]),
    ];
    for (protocol, more) in kinds {
        let broker = Broker::builder().topic("t", 4).start().unwrap();
        let _first = member(&broker, protocol, more);
        wait(&broker, Until::stable("g", 1));
        let _second = member(&broker, protocol, more);
        wait(&broker, Until::stable("g", 2));
        let shares = broker.group("g").unwrap().members.into_iter().map(|it| it.partitions.len());
        assert_eq!(Vec::from_iter(shares), [2, 2], "{protocol:?} {more:?}");
        broker.produce("t", ["v"; 8]).unwrap();
        wait(&broker, Until::caught_up("g"));
        assert_eq!(broker.group("g").unwrap().committed("t", 3), Some(2));
    }
}

#[test]
fn a_wait_that_times_out_says_what_it_saw() {
    let broker = Broker::builder().topic("t", 1).start().unwrap();
    let seen = |until: Until| {
        let error = broker.wait(until.within(Duration::ZERO)).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::TimedOut);
        error.to_string()
    };
    assert!(seen(Until::caught_up("g")).ends_with(r#""g" to catch up: there is no such group"#));
    let _idler = member(
        &broker,
        GroupProtocol::Classic,
        &[("enable.auto.commit", "false"), ("client.id", "idler")],
    );
    wait(&broker, Until::stable("g", 1));
    broker.produce("t", ["a", "b"]).unwrap();
    let message = seen(Until::stable("g", 2));
    assert!(
        message.contains("it is Stable with 1 member") && message.contains("idler"),
        "{message}"
    );
    assert!(seen(Until::caught_up("g")).ends_with("t-0 has no commit and ends at 2"));
}

#[test]
fn a_partition_that_was_never_read_is_lag_after_the_members_have_gone() {
    let broker = Broker::builder().topic("t", 2).start().unwrap();
    broker.produce("t", ["read", "unread"]).unwrap();
    clattering_tests::Cli(broker.bootstrap().into())
        .run("groups reset-offsets g --topic t:0 --to-latest --execute");
    let error = broker.wait(Until::caught_up("g").within(Duration::ZERO)).unwrap_err();
    assert!(error.to_string().ends_with("; t-1 has no commit and ends at 1"), "{error}");
}

#[test]
fn each_mistake_is_an_error_that_names_it() {
    let broker = Broker::builder().topic("t", 1).set("message.max.bytes", 100).start().unwrap();
    let cases = [
        (Broker::builder().set("num.partiton", 1).start().err(), "the nearest is num.partitions"),
        (Broker::builder().topic("a/b", 1).start().err(), "Topic name is invalid"),
        (Broker::builder().topic("t", 0).start().err(), "partitions"),
        (broker.create_topic("t", 1).err(), "already exists"),
        (broker.records("u").err(), "it does not exist"),
        (broker.produce("t", [NewRecord::new("v").partition(1)]).err(), "it has no partition 1"),
        (broker.produce("t", [vec![0; 200]]).err(), "exceeds max.message.bytes"),
        (broker.group("g").err(), "there is no group"),
        (broker.evict("g", "m").err(), "has no members"),
    ];
    for (error, cause) in cases {
        assert!(
            error.as_ref().is_some_and(|it| it.to_string().contains(cause)),
            "{cause}: {error:?}"
        );
    }
}
