//! `groups why`. The causes that need no special set-up are checked in `protocols/triggers.rs`.

use std::collections::BTreeSet;

use clattering::{Broker, Fault, Until};
use clattering_tests::{Admin, Cli, Http, Member, Producer, wait_for_shares, wait_until};
use serde_json::{Value, json};

use crate::embedded::wait;
use crate::protocols::group::{
    AnyMember, Client, Clients, GROUP, Group, Protocol, TOPIC, wait_for_even_shares,
};

/// Follows the history of [`GROUP`].
pub struct RebalanceWatcher {
    cli: Cli,
    http: Http,
    seen: u64,
}

impl RebalanceWatcher {
    pub fn new(cli: Cli, http: Http) -> Self {
        Self { cli, http, seen: 0 }
    }

    fn news(&self) -> Vec<Value> {
        let all = self.http.json(&format!("GET /api/groups/{GROUP}/rebalances"), "");
        all.as_array()
            .unwrap()
            .iter()
            .filter(|it| it["id"].as_u64() > Some(self.seen))
            .cloned()
            .collect()
    }

    /// Waits until `members` members own all the partitions. A member that died earlier would be
    /// part of the same rebalance.
    pub fn await_handover(&self, members: usize) {
        let is_over = |group: &Value| {
            let partitions = group["partitions"].as_array().unwrap();
            let owners: Option<BTreeSet<_>> =
                partitions.iter().map(|it| it["member_id"].as_str()).collect();
            group["state"] == "Stable"
                && group["rebalancing"].is_null()
                && owners.is_some_and(|owners| owners.len() == members)
        };
        let group = || self.http.json(&format!("GET /api/groups/{GROUP}"), "");
        wait_until("the handover", group, is_over);
    }

    /// Waits for a new rebalance of this kind, which `groups why` must explain in these words.
    #[track_caller]
    pub fn expect(&mut self, kind: &str, words: &str) -> Value {
        let is_it = |it: &Value| {
            it["cause"]["kind"] == kind && it["summary"].as_str().unwrap().contains(words)
        };
        let causes = || {
            Vec::from_iter(
                self.news()
                    .into_iter()
                    .map(|it| (is_it(&it), it["cause"].clone(), it["id"].clone())),
            )
        };
        let seen =
            wait_until(&format!("{kind}: {words}"), causes, |seen| seen.iter().any(|it| it.0));
        let id = &seen.iter().find(|it| it.0).unwrap().2;
        let found = self.news().into_iter().find(|it| it["id"] == *id).unwrap();
        let told = self.cli.run(&format!("groups why {GROUP} --last 100")).join("\n");
        let story = told
            .split("\n\n")
            .filter(|story| story.contains(found["summary"].as_str().unwrap()))
            .last();
        assert_eq!(
            story.expect(&told).contains("This is inferred: "),
            found["cause"]["inferred"] == true,
            "{told}"
        );
        self.seen = id.as_u64().unwrap();
        found
    }
}

struct Stage {
    group: Group,
    watcher: RebalanceWatcher,
    broker: Broker,
}

fn stage(protocol: Protocol) -> Stage {
    let broker = Broker::builder().topic(TOPIC, 6).http().start().unwrap();
    let watcher = RebalanceWatcher::new(
        Cli(broker.bootstrap().into()),
        Http(broker.http_address().unwrap().to_string()),
    );
    Stage { group: Group::at(broker.bootstrap(), protocol), watcher, broker }
}

impl Stage {
    fn add(&self, client: Client, settings: &[(&str, &str)], members: &mut Vec<AnyMember>) {
        members.push(self.group.join(client, settings));
        wait_for_even_shares(members, &[(TOPIC, 6)]);
        wait(&self.broker, Until::stable(GROUP, members.len()));
    }
}

with_each_single_client!(a_join_names_the_slowest_member_and_each_move:
    eager = Protocol::Eager,
    cooperative = Protocol::Cooperative,
    kip_848 = Protocol::Kip848,
);

fn a_join_names_the_slowest_member_and_each_move(clients: Clients, protocol: Protocol) {
    let (mut stage, mut members) = (stage(protocol), Vec::new());
    stage.add(clients.nth(0), &[("client.id", "old")], &mut members);
    let first = stage.watcher.expect("member-joined", "\"old#");
    assert_eq!((&first["moved_count"], &first["moved"][0]["from"]), (&json!(6), &Value::Null));

    let hold = Fault::delay(std::time::Duration::from_millis(700)).client_id("old");
    let api = if protocol == Protocol::Kip848 { "ConsumerGroupHeartbeat" } else { "JoinGroup" };
    stage.broker.inject(hold.api(api)).unwrap();
    stage.add(clients.nth(0), &[("client.id", "new")], &mut members);
    let join = stage.watcher.expect("member-joined", " at 127.0.0.1 joined.");
    assert_eq!(
        (&join["cause"]["client_id"], &join["slowest"]["client_id"]),
        (&json!("new"), &json!("old")),
        "{join}"
    );
    let moved = join["moved"].as_array().unwrap().iter().map(|it| {
        assert_eq!([&it["from"]["client_id"], &it["to"]["client_id"]], ["old", "new"]);
        (TOPIC.to_owned(), it["partition"].as_i64().unwrap() as i32)
    });
    assert_eq!(Vec::from_iter(moved), Vec::from_iter(members[1].owned()));
    let phases = join["phases"].as_array().unwrap();
    let expected: &[&str] = match protocol {
        Protocol::Eager => &["join", "assign"],
        Protocol::Cooperative => &["join", "assign", "revoke", "join", "assign"],
        Protocol::Kip848 => &["assign", "revoke", "acquire"],
    };
    assert_eq!(Vec::from_iter(phases.iter().map(|it| &it["name"])), expected);
    assert_eq!(
        join["duration_ms"],
        phases.iter().map(|it| it["duration_ms"].as_u64().unwrap()).sum::<u64>()
    );
    let details = join["details"].to_string();
    assert!(
        details.contains(r#"The slowest was \"old#"#)
            && details.contains(r#"3 partitions moved from \"old#"#),
        "{details}"
    );
    stage.broker.clear_faults();
}

with_each_single_client!(the_rarer_causes_are_told: eager = Protocol::Eager, kip_848 = Protocol::Kip848);

fn the_rarer_causes_are_told(clients: Clients, protocol: Protocol) {
    let (mut stage, mut members, client) = (stage(protocol), Vec::new(), clients.nth(0));
    let (broker, named) = (
        |stage: &Stage| wait(&stage.broker, Until::stable(GROUP, 1)),
        ("group.instance.id", "one"),
    );
    stage.add(client, &[("client.id", "a"), named], &mut members);
    stage.broker.force_rebalance(GROUP).unwrap();
    assert_eq!(stage.watcher.expect("forced", "It was forced on demand.")["moved"], json!([]));
    stage.broker.evict(GROUP, "a").unwrap();
    stage
        .watcher
        .expect("member-removed", r#"Member "one" at 127.0.0.1 was removed by an administrator."#);
    stage.watcher.expect("member-joined", "joined");
    broker(&stage);

    members[0].wait_for_heartbeats();
    members.clear();
    if protocol == Protocol::Kip848 {
        stage.add(client, &[named, ("group.remote.assignor", "range")], &mut members);
        stage.watcher.expect("assignor-changed", "asked for another assignor");
    } else {
        let both = match client {
            Client::Librdkafka => "roundrobin,range",
            #[cfg(feature = "stock-tools")]
            Client::Java => {
                "org.apache.kafka.clients.consumer.RoundRobinAssignor,org.apache.kafka.clients.consumer.RangeAssignor"
            }
        };
        members.push(stage.group.join(client, &[named, ("partition.assignment.strategy", both)]));
        stage.watcher.expect("member-restarted", r#"Member "one" at 127.0.0.1 restarted."#);
        stage
            .broker
            .inject(Fault::error("REBALANCE_IN_PROGRESS").api("Heartbeat").count(1))
            .unwrap();
        stage.watcher.expect("member-rejoined", r#"Member "one""#);
    }
}

with_each_single_client!(a_member_that_does_not_let_go_is_named: kip_848 = Protocol::Kip848);

fn a_member_that_does_not_let_go_is_named(clients: Clients, protocol: Protocol) {
    let (mut stage, mut members) = (stage(protocol), Vec::new());
    stage.add(
        clients.nth(0),
        &[("client.id", "deaf"), ("max.poll.interval.ms", "5000")],
        &mut members,
    );
    let heartbeat_faults =
        Fault::error("COORDINATOR_LOAD_IN_PROGRESS").api("ConsumerGroupHeartbeat");
    stage.broker.inject(heartbeat_faults.client_id("deaf").after_effect()).unwrap();
    members.push(stage.group.join(clients.nth(0), &[]));
    let timeout =
        stage.watcher.expect("rebalance-timeout", "did not give up its partitions within 5000 ms");
    assert_eq!(timeout["cause"]["client_id"], "deaf");
    stage.broker.clear_faults();
}

with_each_single_client!(owners_are_known_after_a_restart: kip_848 = Protocol::Kip848);

fn owners_are_known_after_a_restart(clients: Clients, protocol: Protocol) {
    let (mut stage, mut members) = (stage(protocol), Vec::new());
    stage.add(clients.nth(0), &[], &mut members);
    let before = stage.watcher.cli.run("groups why g");
    stage
        .broker
        .inject(Fault::error("COORDINATOR_LOAD_IN_PROGRESS").api("ConsumerGroupHeartbeat"))
        .unwrap();
    stage.broker.restart().unwrap();
    assert!(before[0].ends_with("joined."), "{before:?}");
    assert_eq!(stage.watcher.cli.run("groups why g"), before);
    Admin::at(stage.broker.bootstrap()).add_partitions(TOPIC, 7).unwrap();
    stage.broker.clear_faults();
    let change = stage.watcher.expect("topics-changed", "Its topics changed");
    assert_eq!((&change["moved_count"], &change["moved"][0]["partition"]), (&json!(1), &json!(6)));
}

#[test]
fn why_tells_the_actions_among_the_rebalances_after_a_crash() {
    let mut broker =
        clattering_tests::Broker::builder().durable().topic("t", 2).topic("parked", 1).start();
    let (cli, admin) = (broker.cli(), Admin::new(&broker));
    Producer::new(&broker).fill("t", 0, 0..5);
    admin.commit("g", "t", 0);
    let builder = Member::builder(broker.address(), "g").set("enable.auto.commit", "false");
    let member = builder.set("group.protocol", "consumer").subscribe(&["t"]);
    wait_for_shares(&[(&member, 2)]);
    cli.run("groups pause g");
    cli.run("groups reset-offsets g --topic t:0 --to-offset 3 --live --execute");
    cli.run("groups skip g --topic t:0 --to parked --execute");
    cli.run("groups resume g --topic t:1");
    wait_for_shares(&[(&member, 1)]);
    let before =
        wait_until("the end", || cli.json("groups why g"), |it| it["rebalancing"].is_null());
    let last = before["rebalances"].as_array().unwrap().last().unwrap();
    let record = format!(r#"{{"id":{},"#, last["id"]);
    let is_stored = |value: &String| value.contains(&record) && value.contains("stable");
    let log = || {
        Vec::from_iter(admin.read_all("__consumer_offsets").into_iter().filter_map(|it| it.value))
    };
    wait_until("the history's last record", log, |values| values.iter().any(is_stored));

    broker.kill();
    broker.restart();
    let cli = broker.cli();
    assert_eq!(cli.json("groups why g"), before);
    let moved = json!([{"topic": "t", "partition": 0, "old_offset": 3, "new_offset": 4}]);
    assert_eq!(before["actions"][2]["targets"], moved);
    let text = cli.run("groups why g").join("\n");
    let mut rest = text.as_str();
    for sentence in [
        "joined.",
        r#""User:ANONYMOUS" paused the whole group."#,
        r#""User:ANONYMOUS" asked to pause partitions."#,
        r#""User:ANONYMOUS" reset 1 offset."#,
        "t-0 moved from offset 0 to 3.",
        r#""User:ANONYMOUS" skipped a record."#,
        r#"The record was copied to topic "parked"."#,
        r#""User:ANONYMOUS" resumed t 1."#,
    ] {
        rest = rest.split_once(sentence).unwrap_or_else(|| panic!("{sentence} in {text}")).1;
    }
}
