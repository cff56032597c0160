//! `groups doctor`: each finding, provoked by real members.

use clattering_tests::{Admin, Broker, GroupMember, Member, Producer, wait_until};
use rdkafka::producer::Producer as _;

use crate::protocols::group::{
    AnyMember, Client, Clients, GROUP, Group, Protocol, TOPIC, wait_for_even_shares,
};

const PROBLEMS_FOUND: Option<i32> = Some(3);
const MANUAL: (&str, &str) = ("enable.auto.commit", "false");

fn start(protocol: Protocol) -> (Broker, Group) {
    let timeouts = ["group.min.session.timeout.ms", "group.consumer.min.session.timeout.ms"];
    let builder = timeouts.iter().fold(Broker::builder(), |it, name| it.set(name, "100"));
    let builder =
        builder.set("log.initial.task.delay.ms", "0").set("log.retention.check.interval.ms", "100");
    let broker = builder
        .set("group.consumer.session.timeout.ms", "8000")
        .set("auto.create.topics.enable", "false")
        .topic(TOPIC, 2)
        .topic("audit", 1)
        .start();
    let group = Group::new(&broker, protocol);
    (broker, group)
}

/// Waits until the doctor prints all of `words`, and returns its exit code.
#[track_caller]
fn wait_for_doctor(broker: &Broker, flags: &str, words: &[&str]) -> Option<i32> {
    let ask = || broker.cli().attempt(format!("groups doctor {GROUP} {flags}").trim(), "");
    wait_until(&format!("{words:?}"), ask, |it| {
        words.iter().all(|word| it.stdout.join("\n").contains(word))
    })
    .code
}

fn settled(
    group: &Group,
    clients: Clients,
    count: usize,
    settings: &[(&str, &str)],
) -> Vec<AnyMember> {
    let members = group.join_many(clients, count, settings);
    wait_for_even_shares(&members, &[(TOPIC, 2)]);
    members
}

with_each_single_client!(members_and_subscriptions: classic = Protocol::Eager, kip_848 = Protocol::Kip848);

fn members_and_subscriptions(clients: Clients, protocol: Protocol) {
    let (broker, group) = start(protocol);
    let mut members = settled(&group, clients, 2, &[("auto.commit.interval.ms", "100")]);
    assert_eq!(broker.cli().run("groups doctor g"), [r#"Nothing is wrong with group "g"."#]);
    Producer::new(&broker).fill(TOPIC, 0, 0..3);
    let note = [
        "Nothing is wrong",
        "Note: It has read everything, and its commits override --from-beginning",
        "reset-offsets g --to-earliest",
    ];
    assert_eq!(wait_for_doctor(&broker, "", &note), Some(0));

    members.push(group.join(clients.nth(0), &[]));
    assert_eq!(
        wait_for_doctor(
            &broker,
            "",
            &["1 finding.", "1 of 3 members is idle.", "has 2 partitions", "Run fewer members"]
        ),
        PROBLEMS_FOUND
    );
    members.pop();
    members[0].subscribe(&[TOPIC, "audit"]);
    wait_for_doctor(
        &broker,
        "",
        &[
            "1 finding.",
            "2 different subscriptions",
            r#" to "audit" and "orders""#,
            "its own group.id",
        ],
    );
    members.iter().for_each(|member| member.subscribe(&[TOPIC, "odrers"]));
    wait_for_doctor(
        &broker,
        "",
        &["1 finding.", r#"The subscribed topic "odrers" does not exist."#, "Check its spelling"],
    );
}

with_each_single_client!(a_group_whose_only_topic_is_missing: classic = Protocol::Eager, kip_848 = Protocol::Kip848);

fn a_group_whose_only_topic_is_missing(clients: Clients, protocol: Protocol) {
    let broker = Broker::builder().set("auto.create.topics.enable", "false").start();
    let _member = Group::new(&broker, protocol).join(clients.nth(0), &[]);
    assert_eq!(
        wait_for_doctor(&broker, "", &[r#"The subscribed topic "orders" does not exist."#]),
        PROBLEMS_FOUND
    );
}

with_each_single_client!(a_member_that_keeps_restarting: classic = Protocol::Eager, kip_848 = Protocol::Kip848);

fn a_member_that_keeps_restarting(clients: Clients, protocol: Protocol) {
    let (broker, group) = start(protocol);
    let mut fleet = settled(&group, clients, 3, &[("client.id", "fleet")]);
    for _ in 0..3 {
        fleet.remove(0);
        fleet.push(group.join(clients.nth(0), &[("client.id", "fleet")]));
        wait_for_members(&broker, 3);
    }
    assert!(
        !broker.cli().attempt("groups doctor g", "").stdout.concat().contains("keeps"),
        "a rolling restart is healthy"
    );
    fleet.clear();
    (0..3).for_each(|_| drop(settled(&group, clients, 1, &[("client.id", "flappy")])));
    wait_for_doctor(
        &broker,
        "",
        &[
            r#"Client "flappy" at 127.0.0.1 keeps restarting."#,
            "It went 3 times",
            "group.instance.id",
        ],
    );
    (0..4).for_each(|_| drop(settled(&group, clients, 1, &[("group.instance.id", "pod-0")])));
    wait_for_doctor(&broker, "", &[r#"Instance "pod-0" keeps restarting."#]);
}

with_each_single_client!(a_member_that_keeps_timing_out: classic = Protocol::Eager, kip_848 = Protocol::Kip848);

fn a_member_that_keeps_timing_out(clients: Clients, protocol: Protocol) {
    let (broker, group) = start(protocol);
    let settings =
        [("client.id", "slow"), ("max.poll.interval.ms", "3000"), ("session.timeout.ms", "3000")];
    let member =
        group.join(clients.nth(0), &settings[..if protocol == Protocol::Kip848 { 2 } else { 3 }]);
    for round in 1..=2 {
        let assignments = || {
            member
                .callbacks()
                .iter()
                .filter(|it| matches!(it, clattering_tests::Callback::Assigned(_)))
                .count()
        };
        wait_until("partitions", assignments, |count| *count >= round);
        member.stall();
        wait_for_members(&broker, 0);
        member.poll_again();
    }
    // Only Java's classic consumer says why it leaves, and librdkafka under KIP-848 falls silent.
    let is_librdkafka = matches!(clients.nth(0), Client::Librdkafka);
    let verb =
        if is_librdkafka == (protocol == Protocol::Eager) { "leaving" } else { "timing out" };
    let summary = format!(r#"Client "slow" at 127.0.0.1 keeps {verb}."#);
    let words = [&summary, "It went 2 times", "Raise its max.poll.interval.ms"];
    assert_eq!(wait_for_doctor(&broker, "", &words), PROBLEMS_FOUND);
}

with_each_single_client!(partitions: classic = Protocol::Eager, kip_848 = Protocol::Kip848);

fn partitions(clients: Clients, protocol: Protocol) {
    let (broker, group) = start(protocol);
    let producer = Producer::new(&broker);
    (0..2).for_each(|partition| producer.fill(TOPIC, partition, 0..10));
    broker.cli().run("groups reset-offsets g --topic orders:1 --to-offset 4 --execute");
    let settings = [MANUAL, ("client.id", "worker"), ("auto.offset.reset", "latest")];
    let _member = settled(&group, clients, 1, &settings);
    assert_eq!(wait_for_doctor(&broker, "--patience-seconds 3600", &["Nothing is wrong"]), Some(0));
    let stuck = [
        "1 finding.",
        "orders-1 is stuck at offset 4.",
        r#"Its owner is "worker#"#,
        "Nothing shows that the record is the cause. The lag is 6 records",
    ];
    wait_for_doctor(&broker, "--patience-seconds 1", &stuck);
    wait_for_doctor(
        &broker,
        "--patience-seconds 1",
        &[
            "Note: Some partitions have records and no commit.",
            "They are orders 0.",
            "auto.offset.reset",
        ],
    );

    producer.fill(TOPIC, 1, 10..990);
    wait_for_doctor(
        &broker,
        "--patience-seconds 3600",
        &[
            "1 finding.",
            "orders-1 is hot.",
            "990 of the topic's 1000 records, and a lag of 986",
            "one key",
        ],
    );

    let open = Producer::transactional(&broker, "payments");
    open.client().begin_transaction().unwrap();
    open.fill(TOPIC, 0, 10..12);
    wait_for_doctor(
        &broker,
        "--patience-seconds 1",
        &[
            "blocks the read_committed readers of orders-0",
            r#"Transaction "payments""#,
            "stop at offset 10",
            "transaction.timeout.ms",
        ],
    );
    open.client().abort_transaction(clattering_tests::TIMEOUT).unwrap();

    Admin::new(&broker).set_topic_config(TOPIC, "retention.ms", "1");
    wait_for_doctor(
        &broker,
        "",
        &[
            "Retention has passed the commit of orders-1.",
            "The commit is 4 and the partition now starts at 990, so 986 offsets",
            "retention.ms",
        ],
    );
}

#[test]
fn a_commit_that_is_only_repeated_is_stuck() {
    let (broker, _) = start(Protocol::Eager);
    Producer::new(&broker).fill("audit", 0, 0..10);
    let member = Member::builder(broker.address(), GROUP).set_all(&[MANUAL]).subscribe(&["audit"]);
    member.wait_for_records(10);
    let ask = || {
        member.commit("audit", 0, 7).unwrap();
        broker.http().json("GET /api/groups/g/doctor?patience_seconds=3", "")["findings"][0]["summary"].clone()
    };
    clattering_tests::wait_for("the finding", ask, "audit-0 is stuck at offset 7.");
    member.commit("audit", 0, 8).unwrap();
    assert_eq!(
        broker.cli().json("groups doctor g --patience-seconds 3")["findings"],
        serde_json::json!([])
    );
}

#[track_caller]
fn wait_for_members(broker: &Broker, count: u64) {
    let group = || broker.http().json("GET /api/groups/g", "");
    wait_until("the group to settle", group, |it| {
        it["member_count"] == count && it["rebalancing"].is_null()
    });
}

#[test]
fn a_crash_loop_is_found_before_any_session_ends_and_one_outage_is_none() {
    for protocol in ["classic", "consumer"] {
        let broker = Broker::builder().topic(TOPIC, 1).start();
        let start = |name: &str, members| {
            let member = broker.cli().spawn(&format!(
                "consume orders -g g --client-id {name} --group-protocol {protocol}"
            ));
            let group = || broker.http().send("GET /api/groups/g", &[], "").1;
            wait_until("its join", group, |it| {
                it.contains(&format!(r#""member_count":{members}"#))
            });
            member
        };
        drop([1, 2, 3].map(|members| start("fleet", members)));
        wait_for_doctor(
            &broker,
            "",
            &[
                "1 finding.",
                "3 members went without leaving.",
                "no connection from \"fleet#",
                "session.timeout.ms",
            ],
        );
        (4..=6).for_each(|members| start("looper", members).kill());
        wait_for_doctor(
            &broker,
            "",
            &[
                r#"Client "looper" at 127.0.0.1 keeps restarting."#,
                "closed its connection without leaving",
            ],
        );
    }
}

#[test]
fn a_backdated_record_and_repeated_console_runs_are_no_findings() {
    let broker = Broker::builder().topic(TOPIC, 1).start();
    Producer::new(&broker).fill(TOPIC, 0, 0..3);
    (0..3).for_each(|_| drop(broker.cli().run("consume orders -g g --from-beginning -n 1")));
    let member = Member::builder(broker.address(), GROUP).set_all(&[MANUAL]).subscribe(&[TOPIC]);
    member.wait_for_more_requests("Heartbeat", 60);
    Producer::new(&broker)
        .send(rdkafka::producer::FutureRecord::to(TOPIC).payload("old").timestamp(1));
    assert_eq!(
        broker.cli().json("groups doctor g --patience-seconds 5")["findings"],
        serde_json::json!([])
    );
    wait_for_doctor(&broker, "--patience-seconds 5", &["orders-0 is stuck at offset 3."]);
}
