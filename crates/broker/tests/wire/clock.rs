//! The wall clock jumps, as after a laptop's sleep. Stored times follow it, and timers do not.

use std::sync::atomic::Ordering::Relaxed;

use clattering_protocol::messages::describe_transactions_response::TransactionState;
use clattering_protocol::messages::{DescribeTransactionsRequest, LeaveGroupRequest};
use clattering_test_support::requests::{commit, heartbeat, text};
use clattering_test_support::{Connection, eventually};

use crate::support::{TestBroker, system_time_ms};
use crate::transactions::Writer;

/// This is longer than the retention of offsets and of transactional ids.
const EIGHT_DAYS_MS: i64 = 8 * 24 * 60 * 60 * 1000;
const BOTH_WAYS: [i64; 2] = [EIGHT_DAYS_MS, -EIGHT_DAYS_MS];

fn start() -> TestBroker {
    TestBroker::start_with(&[
        ("offsets.retention.check.interval.ms", "10"),
        ("offsets.topic.num.partitions", "1"),
    ])
}

/// Returns once the coordinator has looked for expired offsets.
fn await_expiry_check(connection: &mut Connection) {
    let request = commit("short-lived", "t", 1).with_retention_time_ms(0);
    assert_eq!(connection.call(2, &request).topics[0].partitions[0].error_code, 0);
    eventually("an expiry check", || (connection.committed("short-lived", "t") < 0).then_some(()));
}

fn describe(connection: &mut Connection, writer: &Writer) -> TransactionState {
    let request = DescribeTransactionsRequest::default()
        .with_transactional_ids(vec![writer.transactional_id()]);
    connection.call(0, &request).transaction_states.remove(0)
}

#[test]
fn offsets_and_groups_that_were_stored_after_a_jump_survive_a_restart() {
    for jump in BOTH_WAYS {
        let mut broker = start();
        let mut connection = broker.connect();
        connection.commit("emptied", "t", 40);
        let member = connection.form_group("emptied");
        broker.clock_ahead_ms.store(jump, Relaxed);
        let leave = LeaveGroupRequest::default().with_group_id(text("emptied").into());
        assert_eq!(connection.call(1, &leave.with_member_id(text(&member))).error_code, 0);
        connection.commit("emptied", "t", 41);
        connection.commit("g", "t", 50);

        broker.lose_power_and_restart();
        let mut connection = broker.connect();
        await_expiry_check(&mut connection);
        assert_eq!(connection.committed("g", "t"), 50);
        assert_eq!(connection.committed("emptied", "t"), 41);
    }
}

#[test]
fn an_offset_expires_by_the_wall_clock() {
    let broker = start();
    let mut connection = broker.connect();
    connection.commit("g", "t", 50);
    broker.clock_ahead_ms.store(EIGHT_DAYS_MS, Relaxed);
    await_expiry_check(&mut connection);
    assert_eq!(connection.committed("g", "t"), -1);
}

#[test]
fn a_jump_evicts_no_member_and_aborts_no_transaction() {
    for jump in BOTH_WAYS {
        let broker = start();
        let mut connection = broker.connect();
        let member = connection.form_group("g");
        let mut writer = Writer::start(&mut connection, "w", false);
        writer.write(&mut connection, "before").unwrap();
        broker.clock_ahead_ms.store(jump, Relaxed);
        assert_eq!(connection.call(3, &writer.add_offsets_request("g")).error_code, 0);
        await_expiry_check(&mut connection);
        assert_eq!(connection.call(0, &heartbeat("g", &member, 1)).error_code, 0);
        assert_eq!(connection.call(3, &writer.end_request(true)).error_code, 0);
    }
}

#[test]
fn a_transaction_that_began_after_a_jump_survives_a_restart() {
    for jump in BOTH_WAYS {
        let mut broker = start();
        broker.clock_ahead_ms.store(jump, Relaxed);
        let (mut connection, before) = (broker.connect(), system_time_ms() + jump);
        let mut writer = Writer::start(&mut connection, "w", false);
        writer.write(&mut connection, "record").unwrap();
        let started = describe(&mut connection, &writer).transaction_start_time_ms;
        assert!((before - 1..=system_time_ms() + jump + 1).contains(&started), "{started}");

        broker.lose_power_and_restart();
        let mut connection = broker.connect();
        await_expiry_check(&mut connection);
        assert_eq!(connection.call(3, &writer.end_request(true)).error_code, 0);
    }
}

#[test]
fn a_transaction_that_began_in_the_future_still_times_out() {
    let mut broker = start();
    broker.clock_ahead_ms.store(EIGHT_DAYS_MS, Relaxed);
    broker.lose_power_and_restart();
    let mut connection = broker.connect();
    let mut writer = Writer::start_with_timeout(&mut connection, "w", 1000);
    writer.write(&mut connection, "record").unwrap();

    broker.clock_ahead_ms.store(0, Relaxed);
    broker.lose_power_and_restart();
    let mut connection = broker.connect();
    eventually("the abort", || {
        (&*describe(&mut connection, &writer).transaction_state == "CompleteAbort").then_some(())
    });
}
