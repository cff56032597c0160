//! `groups pause`, `resume`, `reset-offsets --live` and `skip`.

use clattering_protocol::messages::ListGroupsRequest;
use clattering_test_support::Connection;
use clattering_tests::{Admin, wait_until};
use serde_json::json;

use super::*;

#[test]
fn a_pause_shows_everywhere_until_it_is_resumed() {
    let broker = Broker::builder().topic("t", 2).start();
    let (cli, member) = (broker.cli(), reader(broker.address()));
    let paused = || {
        let described = cli.json("groups describe g");
        let metrics = broker.http().send("GET /metrics", &[], "").1;
        let gauges =
            metrics.lines().filter_map(|it| it.strip_prefix("clattering_consumergroup_paused"));
        json!([
            cli.json("groups list")["groups"][0]["paused"],
            described["paused"],
            broker.http().json("GET /api/groups", "")["groups"][0]["paused_partition_count"],
            Vec::from_iter(gauges),
        ])
    };
    let preview = cli.run("groups pause g --topic t:1 --dry-run").concat();
    assert!(preview.contains("ash#") && preview.contains("Nothing was changed."), "{preview}");
    assert_eq!(paused(), json!([false, false, 0, []]));

    assert_eq!(cli.run("groups pause g --topic t:1"), [r#"Paused 1 partition of group "g"."#]);
    let gauge = r#"{consumergroup="g",partition="1",topic="t"} 1"#;
    assert_eq!(paused(), json!([true, true, 1, [gauge]]));
    let partitions = &cli.json("groups describe g")["partitions"];
    assert_eq!([&partitions[0]["paused"], &partitions[1]["paused"]], [false, true]);
    assert!(cli.run("groups describe g").concat().contains("1 partition is paused."));
    assert!(cli.run("groups list")[1].ends_with("yes"));
    // A client that does not ask gets Kafka's answer.
    let listed = Connection::open(broker.address()).call(5, &ListGroupsRequest::default());
    assert!(listed.groups[0].unknown_tagged_fields.is_empty());

    assert_eq!(cli.json("groups resume g")["executed"], true);
    assert_eq!(paused(), json!([false, false, 0, []]));
    wait_for("the member's partitions", || member.owned().len(), 2);
}

#[test]
fn a_live_shift_counts_from_the_commit_that_the_member_makes_last() {
    let broker = Broker::builder().topic("t", 1).start();
    let (cli, member) = (broker.cli(), reader(broker.address()));
    assert!(cli.refusal("groups reset-offsets g --shift-by -3", "").contains("add --live"));
    let moved = |flags: &str| {
        let reply = cli.json(&format!("groups reset-offsets g --live {flags}"));
        let partition = &reply["partitions"][0];
        json!([reply["executed"], partition["old_offset"], partition["new_offset"]])
    };
    for (target, offset) in [
        ("--shift-by -3", 1),
        ("--shift-by -9223372036854775808", 0),
        ("--to-earliest", 0),
        ("--to-latest --topic t", 10),
        ("--to-offset 6 --topic t:0", 6),
        ("--to-time 2999-01-01T00:00Z", 10),
    ] {
        assert_eq!(moved(target), json!([false, 4, offset]), "{target}");
    }
    assert_eq!(moved("--shift-by -3 --execute"), json!([true, 10, 7]));
    expect_again(&member, &[7, 8, 9]);
}

#[test]
fn a_skip_shows_the_record_and_then_parks_it() {
    let broker = with_stopped_group(Broker::builder());
    let (cli, admin) = (broker.cli(), Admin::new(&broker));
    let preview = cli.run("groups skip g --topic t:0 --to parked");
    assert!(preview.concat().contains("Add --execute"), "{preview:?}");
    assert_eq!((admin.committed("g", "t"), admin.partition_count("parked")), (vec![Some(4)], None));

    let done = cli.run("groups skip g --topic t:0 --offset 4 --to parked --execute");
    assert_eq!(done[..2], preview[..2]);
    assert_eq!(done[3], "The record was skipped. Its copy is at offset 0 of parked-0.");
    assert_eq!(admin.read_all("parked")[0].value, admin.read_all("t")[4].value);
    cli.refusal("groups skip g --topic t:0 --offset 4 --execute", "");
    assert_eq!(admin.committed("g", "t"), [Some(5)]);
    for topic in ["t", "t:0,1"] {
        let outcome = cli.attempt(&format!("groups skip g --topic {topic}"), "");
        assert!(outcome.code == Some(2) && outcome.stderr.contains("one partition"), "{outcome:?}");
    }
}

#[test]
fn a_stuck_member_is_named_and_can_be_evicted() {
    let broker = Broker::builder().topic("t", 1).start();
    let (cli, member) = (broker.cli(), reader(broker.address()));
    member.stall();
    let mut waiting = cli.spawn("groups pause g --timeout-seconds 600");
    let is_told = |it: &String| it.contains(r#"for "ash#"#) && it.contains("--evict");
    wait_until("the member's name", || waiting.stderr().concat(), is_told);
    waiting.kill();

    let reset = "groups reset-offsets g --live --to-earliest --execute --timeout-seconds 1";
    let refusal = cli.refusal(reset, "");
    assert!(refusal.contains("ash") && refusal.contains("--evict"), "{refusal}");
    assert_eq!(cli.json(&format!("{reset} --evict"))["evicted"][0]["client_id"], "ash");
    assert_eq!(Admin::new(&broker).committed("g", "t"), [Some(0)]);
    member.poll_again();
}
