//! `kafka-consumer-groups` lists, describes and deletes, and `kafka-configs` sets a group's
//! settings.

use clattering_tests::{Admin, Broker, GroupMember, Producer, Tool, wait_for_shares};

use super::{assert_says, consumer_groups, describe, member, rows, sorted};
use crate::killable_member;

/// Starts a broker with a stable and an empty group of each protocol. Also returns the members of
/// the stable groups.
fn four_groups() -> (Broker, Vec<impl GroupMember>) {
    let broker = Broker::builder().topic("orders", 1).topic("audit", 1).start();
    Producer::new(&broker).fill("orders", 0, 0..3);
    let groups = [
        ("old-busy", "classic"),
        ("new-busy", "consumer"),
        ("old-idle", "classic"),
        ("new-idle", "consumer"),
    ];
    let admin = Admin::new(&broker);
    let mut members = Vec::from(groups.map(|(group, protocol)| {
        admin.commit(group, "orders", 1);
        admin.commit(group, "audit", 0);
        member(&broker, group, protocol).set("enable.auto.commit", "false").subscribe(&["orders"])
    }));
    members.iter().for_each(|member| drop(member.wait_for_records(2)));
    members.truncate(2);
    (broker, members)
}

#[test]
fn groups_are_listed_by_state_and_by_type() {
    let (broker, _members) = four_groups();
    let list = |args: &str| {
        rows(
            &consumer_groups(&broker, &format!("--list {args}")).run(),
            &["GROUP", "TYPE", "STATE"],
        )
    };

    assert_eq!(
        list("--state --type"),
        [
            "new-busy Consumer Stable",
            "new-idle Consumer Empty",
            "old-busy Classic Stable",
            "old-idle Classic Empty"
        ]
    );
    assert_eq!(
        list("--state stable --type"),
        ["new-busy Consumer Stable", "old-busy Classic Stable"]
    );
    assert_eq!(
        list("--state --type consumer"),
        ["new-busy Consumer Stable", "new-idle Consumer Empty"]
    );
    assert_eq!(list("--state Empty,Reconciling --type Classic"), ["old-idle Classic Empty"]);
}

#[test]
fn only_empty_groups_are_deleted_and_their_offsets_go_with_them() {
    let (broker, _members) = four_groups();
    let groups =
        "--group old-busy --group new-busy --group old-idle --group new-idle --group nobody";

    let output = consumer_groups(&broker, &format!("--delete {groups}")).run_to_any_end();
    assert_says(&output, &["'old-busy' could not be deleted", "GroupNotEmptyException"]);
    assert_says(&output, &["'new-busy' could not be deleted", "GroupNotEmptyException"]);
    assert_says(&output, &["'nobody' could not be deleted", "GroupIdNotFoundException"]);
    assert_says(&output, &["deleted successfully", "'old-idle'", "'new-idle'"]);

    assert_eq!(sorted(consumer_groups(&broker, "--list").run()), ["new-busy", "old-busy"]);
    let admin = Admin::new(&broker);
    let offsets = ["old-busy", "new-busy", "old-idle", "new-idle"]
        .map(|group| admin.committed(group, "orders")[0]);
    assert_eq!(offsets, [Some(1), Some(1), None, None]);
}

#[test]
fn offsets_are_deleted_unless_the_group_subscribes_to_their_topic() {
    let (broker, _members) = four_groups();
    let admin = Admin::new(&broker);
    let delete = |group: &str| {
        let args = format!("--delete-offsets --group {group} --topic orders:0 --topic audit");
        let output = consumer_groups(&broker, &args).run_to_any_end();
        (output, ["orders", "audit"].map(|topic| admin.committed(group, topic)[0]))
    };

    for group in ["old-busy", "new-busy"] {
        let (output, offsets) = delete(group);
        assert_says(&output, &["orders", "Error", "actively subscribed"]);
        assert_says(&output, &["audit", "Successful"]);
        assert_eq!(offsets, [Some(1), None]);
    }
    let (output, offsets) = delete("new-idle");
    assert_says(&output, &["orders", "Successful"]);
    assert_eq!(offsets, [None, None]);
}

#[test]
fn a_kip_848_group_is_described_with_its_lag_members_and_epochs() {
    let broker = Broker::builder().topic("orders", 2).start();
    let producer = Producer::new(&broker);
    (0..2).for_each(|partition| producer.fill("orders", partition, 0..5));
    Admin::new(&broker).commit("g", "orders", 2);
    let join = |client_id| {
        let settings = [("client.id", client_id), ("enable.auto.commit", "false")];
        member(&broker, "g", "consumer").set_all(&settings)
    };
    let a = join("a").set("group.instance.id", "first").subscribe(&["orders"]);
    wait_for_shares(&[(&a, 2)]);
    let b = join("b").subscribe(&["orders"]);
    wait_for_shares(&[(&a, 1), (&b, 1)]);
    let [of_a, of_b] = [&a, &b].map(|member| member.owned().first().unwrap().1);

    let columns = ["CLIENT-ID", "PARTITION", "CURRENT-OFFSET", "LOG-END-OFFSET", "LAG", "HOST"];
    assert_eq!(
        describe(&broker, "", &columns),
        [format!("a {of_a} 2 5 3 /127.0.0.1"), format!("b {of_b} 2 5 3 /127.0.0.1")]
    );

    // A group starts at epoch 1, and each join adds one.
    let columns =
        ["ASSIGNMENT-STRATEGY", "STATE", "GROUP-EPOCH", "TARGET-ASSIGNMENT-EPOCH", "#MEMBERS"];
    assert_eq!(describe(&broker, "--state --verbose", &columns), ["uniform Stable 3 3 2"]);

    let columns = [
        "CLIENT-ID",
        "GROUP-INSTANCE-ID",
        "CURRENT-EPOCH",
        "CURRENT-ASSIGNMENT",
        "TARGET-EPOCH",
        "TARGET-ASSIGNMENT",
    ];
    assert_eq!(
        describe(&broker, "--members --verbose", &columns),
        [
            format!("a first 3 orders:{of_a} 3 orders:{of_a}"),
            format!("b  3 orders:{of_b} 3 orders:{of_b}")
        ]
    );
}

#[test]
fn a_groups_own_session_timeout_survives_a_restart_and_takes_effect() {
    // The broker's own timeout outlasts any wait of a test.
    let mut broker = Broker::builder()
        .durable()
        .topic("orders", 2)
        .set("group.consumer.min.session.timeout.ms", "5000")
        .set("group.consumer.max.session.timeout.ms", "300000")
        .set("group.consumer.session.timeout.ms", "300000")
        .start();
    let configs = |broker: &Broker, args: &str| {
        Tool::against(broker, &format!("configs --entity-type groups {args}"))
    };
    let alter =
        |broker: &Broker, args: &str| configs(broker, &format!("--entity-name g --alter {args}"));

    let output = alter(&broker, "--add-config consumer.session.timeout.ms=4999").run_to_any_end();
    assert_says(&output, &["InvalidConfigurationException", "consumer.session.timeout.ms"]);
    alter(&broker, "--add-config consumer.session.timeout.ms=5000").run();
    broker.stop();
    broker.restart();

    let stayer = member(&broker, "g", "consumer").subscribe(&["orders"]);
    wait_for_shares(&[(&stayer, 2)]);
    let mut other =
        killable_member::spawn(broker.address(), "g", &[("group.protocol", "consumer")], "orders");
    wait_for_shares(&[(&stayer, 1)]);
    other.kill();
    wait_for_shares(&[(&stayer, 2)]);

    let output = configs(&broker, "--describe").run();
    assert_says(&output, &["DYNAMIC_GROUP_CONFIG:consumer.session.timeout.ms=5000"]);
    alter(&broker, "--delete-config consumer.session.timeout.ms").run();
    let output = configs(&broker, "--entity-name g --describe --all").run();
    assert_says(&output, &[" consumer.session.timeout.ms=300000 "]);
}
