use clattering_protocol::ErrorCode;
use clattering_test_support::requests::*;
use clattering_test_support::{Connection, eventually};

use crate::support::TestBroker;
use crate::transactions::Writer;

/// Commits an offset of `g` in the writer's transaction, as a member and generation.
fn commit_as(
    connection: &mut Connection,
    writer: &Writer,
    (member, generation): (&str, i32),
    offset: i64,
) -> i16 {
    connection.call(3, &writer.add_offsets_request("g"));
    let request = writer.commit_request("g", "t", offset).with_member_id(text(member));
    connection.call(3, &request.with_generation_id_or_member_epoch(generation)).topics[0].partitions
        [0]
    .error_code
}

const OUTSIDER: (&str, i32) = ("", -1);

/// Returns the committed offset, or `None` while an open transaction may change it.
fn stable_offset(connection: &mut Connection) -> Option<i64> {
    let reply = connection.call(7, &offset_fetch(7, "g", "t").with_require_stable(true));
    let partition = &reply.topics[0].partitions[0];
    (partition.error_code == 0).then_some(partition.committed_offset)
}

#[test]
fn a_transaction_may_commit_offsets_while_its_group_awaits_the_assignment() {
    let broker = TestBroker::start();
    let connection = &mut broker.connect();
    let writer = Writer::start(connection, "x", false);
    let member = connection.call(3, &join("g", "")).member_id;

    let plain = commit("g", "t", 1).with_member_id(member.clone());
    let plain = connection.call(8, &plain.with_generation_id_or_member_epoch(1));
    assert_eq!(plain.topics[0].partitions[0].error_code, ErrorCode::RebalanceInProgress.code());
    assert_eq!(commit_as(connection, &writer, (&member, 1), 2), 0);
    assert_eq!(commit_as(connection, &writer, OUTSIDER, 3), 0);
}

#[test]
fn a_plain_commit_during_an_open_transactional_one_reads_the_same_after_a_power_loss() {
    for commits in [true, false] {
        let mut broker = TestBroker::start();
        let connection = &mut broker.connect();
        let writer = Writer::start(connection, "x", false);
        assert_eq!(commit_as(connection, &writer, OUTSIDER, 5), 0);
        connection.commit("g", "t", 3);
        let read = |it: &mut Connection| (it.committed("g", "t"), stable_offset(it));
        assert_eq!(read(connection), (3, None));

        broker.lose_power_and_restart();
        let connection = &mut broker.connect();
        assert_eq!(read(connection), (3, None));
        assert_eq!(connection.call(3, &writer.end_request(commits)).error_code, 0);
        assert_eq!(read(connection), (3, Some(3)));

        broker.lose_power_and_restart();
        assert_eq!(read(&mut broker.connect()), (3, Some(3)));
    }
}

#[test]
fn a_transaction_that_runs_out_of_time_drops_its_pending_offsets_even_across_a_power_loss() {
    for loses_power in [false, true] {
        let mut broker = TestBroker::start();
        let connection = &mut broker.connect();
        connection.commit("g", "t", 1);
        // On a slow machine, the transaction may time out before the offset is written.
        eventually("a pending offset", || {
            let mut writer = Writer::start(connection, "x", false);
            let request = init_producer().with_transactional_id(Some(writer.transactional_id()));
            let reply = connection.call(4, &request.with_transaction_timeout_ms(500));
            writer.epoch = reply.producer_epoch;
            (commit_as(connection, &writer, OUTSIDER, 5) == 0).then_some(())
        });
        if loses_power {
            broker.lose_power_and_restart();
        }
        let connection = &mut broker.connect();
        assert_eq!(eventually("the abort", || stable_offset(connection)), 1);
    }
}
