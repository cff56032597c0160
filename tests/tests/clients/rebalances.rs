//! Members that join, leave and die, and what the log says about it.

use clattering_tests::{
    Admin, Broker, GroupMember, Member, Producer, numbered, values, wait_for_shares, wait_until,
};

use crate::killable_member;

fn start_broker() -> Broker {
    Broker::builder().topic("t", 2).set("group.min.session.timeout.ms", "1000").start()
}

/// Waits for the log's line about the `number`th rebalance, which must hold each of `words`.
#[track_caller]
fn assert_logged_rebalance(broker: &Broker, number: usize, words: &[&str]) {
    let rebalances =
        || broker.log().into_iter().filter(|line| line.contains(" is stable with ")).collect();
    let lines: Vec<_> =
        wait_until("a rebalance in the log", rebalances, |lines: &Vec<_>| lines.len() >= number);
    assert_eq!(lines.len(), number, "one line for each rebalance: {lines:#?}");
    let line = &lines[number - 1];
    assert!(words.iter().all(|word| line.contains(word)), "{line:?} lacks one of {words:?}");
}

#[test]
fn a_killed_members_successor_resumes_at_its_last_commit() {
    if killable_member::run_if_asked() {
        return;
    }
    let broker = start_broker();
    let successor = Member::builder(broker.address(), "g").subscribe(&["t"]);
    wait_for_shares(&[(&successor, 2)]);
    let settings =
        [("client.id", "doomed"), ("session.timeout.ms", "4000"), ("enable.auto.commit", "false")];
    let mut doomed = killable_member::spawn(broker.address(), "g", &settings, "t");
    wait_for_shares(&[(&successor, 1)]);

    let partition = 1 - successor.owned().first().unwrap().1;
    Producer::new(&broker).fill("t", partition, 0..10);
    doomed.send_line("commit");
    assert_eq!(doomed.wait_for_line("committed partition "), partition.to_string());
    doomed.kill();

    assert_eq!(values(&successor.wait_for_records(4)), numbered("t", partition, 6..10));
    assert_eq!(successor.owned().len(), 2);
    Admin::new(&broker).wait_for_stable("g", 1);
    assert_logged_rebalance(&broker, 3, &["doomed", "no heartbeat for 4000 ms"]);
}

#[test]
fn a_leaving_member_hands_on_its_partition_without_waiting_for_its_session() {
    let broker = start_broker();
    // This session outlasts any wait of a test, so only a LeaveGroup can end it.
    let join = || {
        Member::builder(broker.address(), "g").set("session.timeout.ms", "300000").subscribe(&["t"])
    };
    let (stayer, leaver) = (join(), join());
    wait_for_shares(&[(&stayer, 1), (&leaver, 1)]);
    let partition = leaver.owned().first().unwrap().1;
    let producer = Producer::new(&broker);
    producer.fill("t", partition, 0..5);
    leaver.wait_for_records(5);

    drop(leaver);
    producer.fill("t", partition, 5..8);
    assert_eq!(values(&stayer.wait_for_records(3)), numbered("t", partition, 5..8));
}

#[test]
fn each_rebalance_logs_one_line_with_its_reason() {
    let broker = start_broker();
    let join = |client_id| {
        Member::builder(broker.address(), "billing").set("client.id", client_id).subscribe(&["t"])
    };

    let alice = join("alice");
    wait_for_shares(&[(&alice, 2)]);
    assert_logged_rebalance(&broker, 1, &["billing", "alice", "joined"]);

    let bob = join("bob");
    wait_for_shares(&[(&alice, 1), (&bob, 1)]);
    assert_logged_rebalance(&broker, 2, &["billing", "bob", "joined"]);

    drop(alice);
    wait_for_shares(&[(&bob, 2)]);
    assert_logged_rebalance(&broker, 3, &["billing", "alice", "left"]);
}
