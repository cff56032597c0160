//! Kafka's tools see a paused group as a running group whose members own no partitions.

use clattering_tests::{Admin, Broker, GroupMember, Producer};

use super::{assert_says, consumer_groups, member, rows};

#[test]
fn paused_groups_are_described_and_their_offsets_cannot_be_reset() {
    let broker = Broker::builder().topic("orders", 1).start();
    let admin = Admin::new(&broker);
    Producer::new(&broker).fill("orders", 0, 0..3);
    let protocols = ["classic", "consumer"];
    let _members = protocols.map(|protocol| {
        let member = member(&broker, protocol, protocol).subscribe(&["orders"]);
        member.wait_for_records(3);
        broker.cli().run(&format!("groups pause {protocol}"));
        member
    });
    Producer::new(&broker).fill("orders", 0, 3..5);

    for group in protocols {
        let output = consumer_groups(&broker, &format!("--describe --group {group}")).run();
        let columns = ["TOPIC", "CURRENT-OFFSET", "LAG", "CONSUMER-ID"];
        assert_eq!(rows(&output, &columns), ["orders 3 2 -"]);
    }

    let reset = "--reset-offsets --execute --all-groups --topic orders --to-earliest";
    let output = consumer_groups(&broker, reset).run_to_any_end();
    for group in protocols {
        let name = format!("'{group}'");
        assert_says(&output, &["can only be reset if the group", &name, "current state is Stable"]);
        assert_eq!(admin.committed(group, "orders"), [Some(3)]);
    }
}
