//! `groups doctor` on groups that make too little progress, provoked by real members.

use clattering_tests::{Admin, Broker, GroupMember, Member, Producer, TIMEOUT, wait_until};
use rdkafka::consumer::Consumer as _;
use serde_json::{Value, json};

use crate::protocols::group::{
    Client, Clients, GROUP, Group, Protocol, TOPIC, wait_for_even_shares,
};

const MANUAL: (&str, &str) = ("enable.auto.commit", "false");

/// Calls `step` and asks the doctor, until it has a finding of this kind. Returns all findings.
#[track_caller]
fn wait_for_finding(broker: &Broker, kind: &str, mut step: impl FnMut()) -> Vec<Value> {
    let ask = || {
        step();
        let diagnosis = broker.http().json("GET /api/groups/g/doctor?patience_seconds=1", "");
        diagnosis["findings"].as_array().unwrap().clone()
    };
    wait_until(kind, ask, |all| all.iter().any(|it| it["kind"] == kind))
}

#[track_caller]
fn assert_says(finding: &Value, words: &[&str]) {
    let text = finding.to_string().replace('\\', "");
    words.iter().for_each(|word| assert!(text.contains(word), "no {word:?} in {text}"));
}

with_each_single_client!(a_rebalance_names_the_member_that_stopped_polling:
    eager = Protocol::Eager,
    cooperative = Protocol::Cooperative,
    kip_848 = Protocol::Kip848,
);

fn a_rebalance_names_the_member_that_stopped_polling(clients: Clients, protocol: Protocol) {
    let broker = Broker::builder().topic(TOPIC, 6).start();
    let (group, client) = (Group::new(&broker, protocol), clients.nth(0));
    let members = ["hung", "fine"].map(|name| group.join(client, &[("client.id", name)]));
    wait_for_even_shares(&members, &[(TOPIC, 6)]);
    members[0].stall();
    let producer = Producer::new(&broker);
    (0..6).for_each(|partition| producer.fill(TOPIC, partition, 0..3));
    let _new = group.join(client, &[("client.id", "new")]);

    let awaited = || {
        let open = broker.cli().json("groups why g")["rebalancing"].take();
        let members = open["waiting_for"].as_array().into_iter().flatten();
        let ids = Vec::from_iter(members.map(|it| it["client_id"].clone()));
        (ids, open["duration_ms"].as_u64())
    };
    wait_until("a long wait", awaited, |(ids, took)| *ids == ["hung"] && *took > Some(1500));
    let why = broker.cli().run("groups why g").concat();
    assert!(why.contains(r#"is waiting for "hung#"#), "{why}");
    let findings = wait_for_finding(&broker, "rebalance-waiting", || ());
    assert_eq!(findings.len(), 1, "{findings:?}");
    assert_says(&findings[0]["summary"], &[r#"A rebalance is waiting for "hung#"#]);
    members[0].poll_again();
}

with_each_single_client!(unsubscribing_is_told_as_leaving: eager = Protocol::Eager, kip_848 = Protocol::Kip848);

fn unsubscribing_is_told_as_leaving(clients: Clients, protocol: Protocol) {
    let broker = Broker::builder().topic(TOPIC, 1).set("group.min.session.timeout.ms", "1").start();
    let mut settings = vec![("max.poll.interval.ms", "2000")];
    settings.push(match protocol {
        Protocol::Kip848 => ("group.protocol", "consumer"),
        _ => ("session.timeout.ms", "2000"),
    });
    let now = || std::time::UNIX_EPOCH.elapsed().unwrap().as_millis() as u64;
    let rebalances = || broker.http().send("GET /api/groups/g/rebalances", &[], "").1;
    let wait_past_the_interval = |member: &dyn GroupMember| {
        wait_until("a partition", || member.owned().len(), |count| *count == 1);
        let all: Value = rebalances().parse().unwrap();
        let joined = all[0]["start_timestamp_ms"].as_u64().unwrap();
        wait_until("the interval to pass", now, |now| *now > joined + 2100);
    };
    let _member: Box<dyn GroupMember> = match clients.nth(0) {
        Client::Librdkafka => {
            let member = Member::builder(broker.address(), GROUP).set_all(&settings);
            let member = member.subscribe(&[TOPIC]);
            wait_past_the_interval(&member);
            member.consumer().unsubscribe();
            Box::new(member)
        }
        #[cfg(feature = "stock-tools")]
        Client::Java => {
            let member = Group::new(&broker, protocol).join(Client::Java, &settings);
            wait_past_the_interval(&*member);
            // The Java member unsubscribes before it changes to a regex.
            member.subscribe_matching("nothing");
            member
        }
    };
    let is_told = |text: &String| {
        text.contains("It unsubscribed, or") || text.contains("the consumer unsubscribed")
    };
    let told = wait_until("the leave", rebalances, is_told);
    assert!(told.contains(r#""member-left""#) && !told.contains("poll-timeout"), "{told}");
}

fn manual_member(partitions: i32) -> (Broker, Producer, Member) {
    let broker = Broker::builder().topic(TOPIC, partitions).start();
    let producer = Producer::new(&broker);
    producer.fill(TOPIC, 0, 0..10);
    let member = Member::builder(broker.address(), GROUP).set_all(&[MANUAL]).subscribe(&[TOPIC]);
    member.wait_for_records(10);
    (broker, producer, member)
}

#[test]
fn a_skip_is_advised_once_the_owner_goes_on_elsewhere() {
    let (broker, producer, member) = manual_member(2);
    member.commit(TOPIC, 0, 4).unwrap();
    assert_eq!(wait_for_finding(&broker, "stuck-partition", || ())[0]["action"], Value::Null);
    let mut count = 0;
    let findings = wait_for_finding(&broker, "blocking-record", || {
        producer.fill(TOPIC, 1, count..count + 1);
        count += 1;
        member.commit(TOPIC, 1, count).unwrap();
    });
    let action = json!({ "kind": "skip", "topic": TOPIC, "partition": 0, "offset": 4 });
    assert_eq!(findings[0]["action"], action);
}

#[test]
fn a_new_group_that_retries_its_first_record_is_told_how_to_skip_it() {
    let (broker, _, member) = manual_member(1);
    let findings = wait_for_finding(&broker, "stuck-partition", || ());
    assert_says(&findings[0], &["stuck at its first record", "The lag is 10 records"]);
    let findings = wait_for_finding(&broker, "blocking-record", || {
        let count = member.record_count();
        member.consumer().seek(TOPIC, 0, rdkafka::Offset::Offset(0), TIMEOUT).unwrap();
        member.wait_for_records(count + 10);
    });
    assert_says(&findings[0], &["groups skip g --topic orders:0 --offset 0"]);
}

#[test]
fn members_that_exit_at_one_record_single_it_out() {
    let (broker, _, first) = manual_member(1);
    first.commit(TOPIC, 0, 4).unwrap();
    drop(first);
    let findings = wait_for_finding(&broker, "no-members", || ());
    assert_says(&findings[0], &["The lag is 6 records", "(retention.ms)"]);
    for _ in 0..3 {
        let member = Member::builder(broker.address(), GROUP).set_all(&[MANUAL]);
        member.subscribe(&[TOPIC]).wait_for_records(1);
    }
    let findings = wait_for_finding(&broker, "blocking-record", || ());
    assert_says(&json!(findings), &["3 members fetched from there", "orders:0 --offset 4"]);
}

#[test]
fn one_call_tells_that_a_consumer_is_too_slow() {
    let (broker, producer, member) = manual_member(1);
    Admin::new(&broker).set_topic_config(TOPIC, "retention.bytes", "10000000");
    let mut count = 0;
    let findings = wait_for_finding(&broker, "falling-behind", || {
        producer.fill(TOPIC, 0, 10 + count * 5..15 + count * 5);
        count += 1;
        member.commit(TOPIC, 0, count).unwrap();
    });
    assert_says(&findings[0], &["Producers write", "grows by", "(retention.bytes)"]);
}

#[test]
fn a_pause_is_the_only_finding_of_a_paused_group() {
    let (broker, _, member) = manual_member(1);
    member.commit(TOPIC, 0, 4).unwrap();
    broker.cli().run("groups pause g");
    let findings = wait_for_finding(&broker, "paused", || ());
    assert_eq!(findings.len(), 1, "{findings:?}");
    assert_says(&findings[0], &["ANONYMOUS", "The lag is 6", "(retention.ms)", "groups resume g"]);
}
