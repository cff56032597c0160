//! Apache Kafka's own tools, unmodified. Each run starts a JVM, so these tests wait with
//! librdkafka, and run a tool only when its answer is settled.

mod acls;
mod configs;
mod consumers;
mod differential;
mod dump_log;
mod group_admin;
mod group_records;
mod logs;
mod own_commands;
mod paused_group;
mod reset_offsets;
mod share_groups;
mod topics;
mod transactions;
mod unserved;

use clattering_tests::{Broker, Member, MemberBuilder, Row, Tool, table};

fn sorted<T: Ord>(mut items: Vec<T>) -> Vec<T> {
    items.sort();
    items
}

#[track_caller]
fn assert_says(output: &[String], parts: &[&str]) {
    let says = |line: &String| parts.iter().all(|part| line.contains(part));
    assert!(output.iter().any(says), "no line has all of {parts:?} in {output:#?}");
}

fn consumer_groups(broker: &Broker, args: &str) -> Tool {
    Tool::against(broker, &format!("consumer-groups {args}"))
}

/// Returns the named columns of each row of a table, sorted.
#[track_caller]
fn rows(output: &[String], columns: &[&str]) -> Vec<String> {
    let cells =
        |row: &Row| columns.iter().map(|column| &*row[*column]).collect::<Vec<_>>().join(" ");
    sorted(table(output).iter().map(cells).collect())
}

/// Returns group `g` as `kafka-consumer-groups --describe` shows it.
#[track_caller]
fn describe(broker: &Broker, args: &str, columns: &[&str]) -> Vec<String> {
    rows(&consumer_groups(broker, &format!("--describe --group g {args}")).run(), columns)
}

fn member(broker: &Broker, group: &str, protocol: &str) -> MemberBuilder {
    Member::builder(broker.address(), group).set("group.protocol", protocol)
}
