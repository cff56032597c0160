//! How librdkafka reacts to injected faults.

use clattering::{Broker, Fault, GroupProtocol, Until};
use clattering_tests::{GroupMember, Producer, TIMEOUT, wait_until};
use rdkafka::error::RDKafkaErrorCode;
use rdkafka::producer::FutureRecord;

use crate::embedded::{member, values, wait};

fn start() -> Broker {
    Broker::builder().topic("t", 1).start().unwrap()
}

#[test]
fn a_dropped_reply_repeats_a_record_unless_the_producer_is_idempotent() {
    for (is_idempotent, expected) in [("true", &["v"][..]), ("false", &["v", "v"])] {
        let broker = start();
        let fault =
            broker.inject(Fault::disconnect().api("Produce").after_effect().count(1)).unwrap();
        let producer = Producer::at(broker.bootstrap(), &[("enable.idempotence", is_idempotent)]);
        producer.send(FutureRecord::to("t").payload("v"));
        assert_eq!(values(&broker, "t"), expected);
        assert_eq!(broker.hits(fault).unwrap(), 1);
    }
}

#[test]
fn an_error_lasts_until_it_is_cleared_and_meets_only_its_client() {
    let broker = start();
    let fault =
        broker.inject(Fault::error("not enough replicas").api("produce").client_id("a")).unwrap();
    let [struck, spared] =
        ["a", "b"].map(|id| Producer::at(broker.bootstrap(), &[("client.id", id)]));
    let pending = struck.queue(FutureRecord::to("t").payload("late"));
    wait_until("retries", || broker.hits(fault).unwrap(), |hits| *hits >= 2);
    spared.send(FutureRecord::to("t").payload("early"));
    broker.clear_fault(fault);
    clattering_tests::delivered(pending);
    assert_eq!(values(&broker, "t"), ["early", "late"]);
}

#[test]
fn an_evicted_members_commit_is_refused() {
    for protocol in [GroupProtocol::Classic, GroupProtocol::Consumer] {
        let broker = start();
        let settings = [
            ("client.id", "worker"),
            ("enable.auto.commit", "false"),
            ("session.timeout.ms", "60000"),
        ];
        let worker = member(
            &broker,
            protocol,
            &settings[..if protocol == GroupProtocol::Classic { 3 } else { 2 }],
        );
        broker.produce("t", ["v"]).unwrap();
        worker.wait_for_records(1);
        // Otherwise a heartbeat would tell the member first, and it would join again.
        let heartbeat_faults = ["Heartbeat", "ConsumerGroupHeartbeat"].map(|api| {
            broker.inject(Fault::error("COORDINATOR_LOAD_IN_PROGRESS").api(api)).unwrap()
        });
        wait_until(
            "a heartbeat",
            || heartbeat_faults.map(|it| broker.hits(it).unwrap()),
            |hits| *hits != [0, 0],
        );
        broker.evict("g", "worker").unwrap();
        let refusal = worker.commit("t", 0, 1).unwrap_err().rdkafka_error_code();
        assert_eq!(refusal, Some(RDKafkaErrorCode::UnknownMemberId), "{protocol:?}");
        broker.clear_faults();
        wait(&broker, Until::stable("g", 1));
        assert_eq!(broker.group("g").unwrap().committed("t", 0), None);
    }
}

#[test]
fn a_forced_rebalance_raises_the_generation() {
    for protocol in [GroupProtocol::Classic, GroupProtocol::Consumer] {
        let broker = start();
        let _member = member(&broker, protocol, &[]);
        wait(&broker, Until::stable("g", 1));
        let before = broker.group("g").unwrap().generation;
        broker.force_rebalance("g").unwrap();
        wait(&broker, Until::stable("g", 1));
        assert_eq!(broker.group("g").unwrap().generation, before + 1, "{protocol:?}");
    }
}

#[test]
fn a_topics_error_reaches_the_application() {
    let broker = start();
    broker.inject(Fault::error("TOPIC_AUTHORIZATION_FAILED").api("Metadata").topic("t")).unwrap();
    let producer = Producer::at(broker.bootstrap(), &[]);
    let outcome = pollster::block_on(producer.queue(FutureRecord::to("t").payload("v"))).unwrap();
    assert_eq!(
        outcome.unwrap_err().0.rdkafka_error_code(),
        Some(RDKafkaErrorCode::TopicAuthorizationFailed)
    );
}

#[test]
fn a_delayed_request_times_out_in_the_client() {
    let broker = start();
    broker.inject(Fault::delay(TIMEOUT * 2).api("Produce")).unwrap();
    let settings = [("retries", "0"), ("socket.timeout.ms", "1000"), ("request.timeout.ms", "100")];
    let producer = Producer::at(broker.bootstrap(), &settings);
    let outcome = pollster::block_on(producer.queue(FutureRecord::to("t").payload("v"))).unwrap();
    assert!(outcome.is_err());
}
