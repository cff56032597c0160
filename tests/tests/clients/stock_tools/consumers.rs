//! The console producer, console consumers in a group, and `kafka-consumer-groups`.

use clattering_tests::{Admin, Broker, GroupDescription, Process, Producer, Tool, wait_for};

use super::{describe, sorted};

/// Java's partitioner puts two of these keys in each of three partitions.
const INPUT: &str = "alice:tea\nbob:coffee\ndave:juice\nfrank:milk\ncarol:water\nerin:cocoa\n";
const PRINTED_BY_PARTITION: [[&str; 2]; 3] = [
    ["alice\ttea", "bob\tcoffee"],
    ["dave\tjuice", "frank\tmilk"],
    ["carol\twater", "erin\tcocoa"],
];

fn produce_six_keyed_lines(broker: &Broker) {
    let producer = "console-producer --topic orders \
        --reader-property parse.key=true --reader-property key.separator=:";
    Tool::against(broker, producer).run_with_input(INPUT);
}

fn consumer(broker: &Broker, args: &str) -> Tool {
    let consumer =
        "console-consumer --topic orders --from-beginning --formatter-property print.key=true";
    Tool::against(broker, &format!("{consumer} {args}"))
}

fn spawn_member(broker: &Broker, client_id: &str) -> Process {
    let args = format!(
        "--group g --command-property client.id={client_id} \
         --command-property heartbeat.interval.ms=100 --command-property auto.commit.interval.ms=100"
    );
    consumer(broker, &args).spawn()
}

/// Checks `--members --verbose` against each member's partition, in the order of the client ids.
#[track_caller]
fn assert_owners(broker: &Broker, group: &GroupDescription, partitions: &[Option<i32>]) {
    let columns = ["CLIENT-ID", "CONSUMER-ID", "HOST", "#PARTITIONS", "CURRENT-ASSIGNMENT"];
    let expected = group.members.iter().zip(partitions).map(|(member, partition)| {
        let share = partition.map_or("0 -".to_owned(), |partition| format!("1 orders:{partition}"));
        format!("{} {} /127.0.0.1 {share}", member.client_id, member.member_id)
    });
    assert_eq!(describe(broker, "--members --verbose", &columns), Vec::from_iter(expected));
}

#[test]
fn a_group_reads_each_line_once_and_a_second_group_reads_them_all() {
    let broker = Broker::builder().topic("orders", 3).start();
    let read = |args| sorted(consumer(&broker, args).run());
    let six = sorted(PRINTED_BY_PARTITION.concat());
    produce_six_keyed_lines(&broker);
    assert_eq!(read("--group g --max-messages 6"), six);

    let producer = Producer::new(&broker);
    (0..3).for_each(|partition| producer.fill("orders", partition, 2..3));
    let columns = ["TOPIC", "PARTITION", "CURRENT-OFFSET", "LOG-END-OFFSET", "LAG", "CONSUMER-ID"];
    assert_eq!(
        describe(&broker, "", &columns),
        ["orders 0 2 3 1 -", "orders 1 2 3 1 -", "orders 2 2 3 1 -"]
    );

    // Each partition ends with a new record, so any old one that was read again would come first.
    let three = ["null\torders/0@2", "null\torders/1@2", "null\torders/2@2"];
    assert_eq!(read("--group g --max-messages 3"), three);
    assert_eq!(read("--group second --max-messages 9"), [&six[..], &three].concat());
    assert_eq!(sorted(Tool::against(&broker, "consumer-groups --list").run()), ["g", "second"]);
}

#[test]
fn three_consumers_own_a_partition_each_and_a_fourth_idles_until_one_stops() {
    let broker = Broker::builder().topic("orders", 3).start();
    let admin = Admin::new(&broker);
    // The range assignor orders members by id, and an id starts with the client id.
    let [a, b, mut c] = ["a", "b", "c"].map(|client_id| spawn_member(&broker, client_id));
    let group = admin.wait_for_stable("g", 3);

    produce_six_keyed_lines(&broker);
    wait_for("the commits", || admin.committed("g", "orders"), [Some(2); 3]);
    let columns = [
        "PARTITION",
        "CURRENT-OFFSET",
        "LOG-END-OFFSET",
        "LAG",
        "HOST",
        "CLIENT-ID",
        "CONSUMER-ID",
    ];
    let expected = group.members.iter().enumerate().map(|(partition, member)| {
        format!("{partition} 2 2 0 /127.0.0.1 {} {}", member.client_id, member.member_id)
    });
    assert_eq!(describe(&broker, "", &columns), Vec::from_iter(expected));

    let d = spawn_member(&broker, "d");
    assert_owners(&broker, &admin.wait_for_stable("g", 4), &[Some(0), Some(1), Some(2), None]);
    assert_eq!(
        describe(
            &broker,
            "--state",
            &["COORDINATOR (ID)", "ASSIGNMENT-STRATEGY", "STATE", "#MEMBERS"]
        ),
        [format!("{}  (1) range Stable 4", broker.address())]
    );

    c.terminate();
    assert_owners(&broker, &admin.wait_for_stable("g", 3), &[Some(0), Some(1), Some(2)]);
    Producer::new(&broker).fill("orders", 2, 2..3);
    wait_for("what the fourth prints", || d.stdout(), ["null\torders/2@2"]);
    assert_eq!([a.stdout(), b.stdout(), c.stdout()], PRINTED_BY_PARTITION);
}

#[test]
fn a_console_consumer_of_each_protocol_resumes_where_the_other_stopped() {
    let broker = Broker::builder().topic("orders", 1).start();
    Producer::new(&broker).fill("orders", 0, 0..6);
    let read_two = |protocol| {
        let args =
            format!("--group g --max-messages 2 --command-property group.protocol={protocol}");
        consumer(&broker, &args).run()
    };

    assert_eq!(read_two("consumer"), ["null\torders/0@0", "null\torders/0@1"]);
    assert_eq!(read_two("classic"), ["null\torders/0@2", "null\torders/0@3"]);
    assert_eq!(read_two("consumer"), ["null\torders/0@4", "null\torders/0@5"]);
}
