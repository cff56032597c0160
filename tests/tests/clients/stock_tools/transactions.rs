//! `kafka-transactions`, and Kafka's decoder on `__transaction_state`.

use clattering_tests::{Admin, Broker, Producer, Row, TIMEOUT, Tool, values, wait_for};
use rdkafka::producer::{FutureRecord, Producer as _};

use super::{assert_says, sorted};

fn transactions(broker: &Broker, args: &str) -> Vec<String> {
    args.split_whitespace().fold(Tool::against(broker, "transactions"), Tool::arg).run()
}

/// Returns the named columns of each row that the tool prints, sorted. The tool ends each cell with
/// a tab.
#[track_caller]
pub fn query(broker: &Broker, args: &str, columns: &[&str]) -> Vec<String> {
    let output = transactions(broker, args);
    let cells = |line: &str| Vec::from_iter(line.split('\t').map(|cell| cell.trim().to_owned()));
    let (header, lines) = output.split_first().expect("it prints a table");
    assert!(columns.iter().all(|column| header.contains(column)), "{output:#?}");
    let pick = |line: &String| {
        let row: Row = cells(header).into_iter().zip(cells(line)).collect();
        columns.iter().map(|column| &*row[*column]).collect::<Vec<_>>().join(" ")
    };
    sorted(lines.iter().map(pick).collect())
}

/// Leaves a transaction open, with one record in `t` whose value is `id`.
pub fn begin(broker: &Broker, id: &str) -> Producer {
    let producer = Producer::transactional(broker, id);
    producer.client().begin_transaction().unwrap();
    producer.send(FutureRecord::to("t").payload(id));
    producer
}

/// Commits a transaction behind the open one, which hides it from `read_committed`.
fn commit_behind(broker: &Broker) {
    begin(broker, "done").client().commit_transaction(TIMEOUT).unwrap();
    assert_eq!(Admin::new(broker).read_all("t"), []);
}

fn wait_until_only_the_committed_record_is_read(broker: &Broker) {
    let admin = Admin::new(broker);
    wait_for("the committed values", || values(&admin.read_all("t")), ["done"]);
}

#[test]
fn an_open_transaction_is_listed_and_described_after_a_kill_and_does_not_hang() {
    let mut broker = Broker::builder().durable().topic("t", 1).start();
    let _open = begin(&broker, "open");
    commit_behind(&broker);
    broker.kill();
    broker.restart();

    let columns = ["TransactionalId", "Coordinator", "TransactionState", "ProducerId"];
    let listed = query(&broker, "list", &columns);
    let [done, open] = &listed[..] else { panic!("{listed:#?}") };
    let done_id = done.strip_prefix("done 1 CompleteCommit ").expect(done);
    let open_id = open.strip_prefix("open 1 Ongoing ").expect(open);

    let columns = ["ProducerId", "TransactionState", "TransactionTimeoutMs", "TopicPartitions"];
    let described = query(&broker, "describe --transactional-id open", &columns);
    assert_eq!(described, [format!("{open_id} Ongoing 600000 t-0")]);

    let columns = ["ProducerId", "ProducerEpoch", "LastSequence", "CurrentTransactionStartOffset"];
    let producers = query(&broker, "describe-producers --topic t --partition 0", &columns);
    assert_eq!(producers, sorted(vec![format!("{open_id} 0 0 0"), format!("{done_id} 0 0 None")]));

    // With no minimum age the tool suspects the open transaction, and then finds that its
    // coordinator knows it.
    let args = "find-hanging --broker-id 1 --max-transaction-timeout 0";
    assert_eq!(query(&broker, args, &["Topic", "StartOffset"]), [""; 0]);
}

#[test]
fn abort_frees_the_readers_of_a_partition() {
    let broker = Broker::builder().topic("t", 1).start();
    let _open = begin(&broker, "open");
    commit_behind(&broker);

    transactions(&broker, "abort --topic t --partition 0 --start-offset 0");
    wait_until_only_the_committed_record_is_read(&broker);
}

#[test]
fn force_terminate_aborts_a_transaction_and_fences_its_producer() {
    let broker = Broker::builder().topic("t", 1).start();
    let open = begin(&broker, "open");
    commit_behind(&broker);

    transactions(&broker, "forceTerminateTransaction --transactionalId open");
    wait_until_only_the_committed_record_is_read(&broker);
    let refusal = open.client().commit_transaction(TIMEOUT).unwrap_err().to_string();
    assert!(refusal.contains("fenced"), "{refusal}");
}

#[test]
fn dump_log_decodes_each_state_of_a_commit_and_of_an_abort() {
    let builder = Broker::builder().durable().topic("t", 1);
    let mut broker = builder.set("transaction.state.log.num.partitions", "1").start();
    begin(&broker, "undone").client().abort_transaction(TIMEOUT).unwrap();
    begin(&broker, "done").client().commit_transaction(TIMEOUT).unwrap();
    let admin = Admin::new(&broker);
    wait_for("the states' offsets", || admin.watermarks("__transaction_state", 0), (0, 8));
    broker.stop();

    let output =
        super::dump_log::dump(&broker, "__transaction_state", 0, "--transaction-log-decoder");
    for (id, end) in [("done", "Commit"), ("undone", "Abort")] {
        let key = format!(r#""transactionalId":"{id}""#);
        let records = output.iter().filter(|line| line.contains(&key));
        let states = records
            .filter_map(|line| line.split_once(r#""transactionStatus":""#)?.1.split('"').next());
        let expected = ["Empty", "Ongoing", &format!("Prepare{end}"), &format!("Complete{end}")];
        assert_eq!(Vec::from_iter(states), expected, "{output:#?}");
        let partitions = r#""transactionPartitions":[{"topic":"t","partitionIds":[0]}]"#;
        assert_says(&output, &[&key, r#""transactionTimeoutMs":600000"#, partitions]);
    }
}
