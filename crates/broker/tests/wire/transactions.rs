//! Transactions, under the older protocol and under KIP-890.

use std::io::ErrorKind;

use clattering_log::Operation;
use clattering_protocol::ErrorCode::{self, *};
use clattering_protocol::messages::*;
use clattering_records::{self as records, BatchBuilder, Codec};
use clattering_test_support::requests::*;
use clattering_test_support::{Connection, eventually};

use crate::support::TestBroker;

/// A transactional producer, which writes to partition 0.
#[derive(Clone)]
pub struct Writer {
    pub name: String,
    pub id: ProducerId,
    pub epoch: i16,
    sequence: i32,
    kip_890: bool,
}

pub fn outcome(code: i16) -> Result<(), ErrorCode> {
    ErrorCode::try_from_code(code).map_or(Ok(()), Err)
}

fn init_request(name: &str) -> InitProducerIdRequest {
    init_producer()
        .with_transactional_id(Some(text(name).into()))
        .with_transaction_timeout_ms(600_000)
}

impl Writer {
    pub fn start(connection: &mut Connection, name: &str, kip_890: bool) -> Self {
        Self::start_with(connection, &init_request(name), kip_890)
    }

    pub fn start_with_timeout(connection: &mut Connection, name: &str, timeout_ms: i32) -> Self {
        Self::start_with(
            connection,
            &init_request(name).with_transaction_timeout_ms(timeout_ms),
            false,
        )
    }

    fn start_with(
        connection: &mut Connection,
        request: &InitProducerIdRequest,
        kip_890: bool,
    ) -> Self {
        connection.find_coordinator();
        connection.call(3, &FindCoordinatorRequest::default().with_key_type(1));
        let reply = eventually("a producer id", || {
            Some(connection.call(5, request))
                .filter(|it| it.error_code != ConcurrentTransactions.code())
        });
        assert_eq!(reply.error_code, 0);
        let name = request.transactional_id.as_ref().unwrap().to_string();
        Self { name, id: reply.producer_id, epoch: reply.producer_epoch, sequence: 0, kip_890 }
    }

    pub fn unknown() -> Self {
        Self { name: "nobody".into(), id: 777_777.into(), epoch: 0, sequence: 0, kip_890: false }
    }

    pub fn transactional_id(&self) -> TransactionalId {
        text(&self.name).into()
    }

    pub fn add_request(&self, version: i16, topic: &str) -> AddPartitionsToTxnRequest {
        use add_partitions_to_txn_request::*;
        let topics = vec![
            AddPartitionsToTxnTopic::default().with_name(name(topic)).with_partitions(vec![0]),
        ];
        let request = AddPartitionsToTxnRequest::default();
        if version < 4 {
            return request
                .with_v3_and_below_transactional_id(self.transactional_id())
                .with_v3_and_below_producer_id(self.id)
                .with_v3_and_below_producer_epoch(self.epoch)
                .with_v3_and_below_topics(topics);
        }
        let transaction = AddPartitionsToTxnTransaction::default()
            .with_transactional_id(self.transactional_id())
            .with_producer_id(self.id)
            .with_producer_epoch(self.epoch);
        request.with_transactions(vec![transaction.with_topics(topics)])
    }

    pub fn add_offsets_request(&self, group: &str) -> AddOffsetsToTxnRequest {
        AddOffsetsToTxnRequest::default()
            .with_transactional_id(self.transactional_id())
            .with_producer_id(self.id)
            .with_producer_epoch(self.epoch)
            .with_group_id(text(group).into())
    }

    pub fn commit_request(&self, group: &str, topic: &str, offset: i64) -> TxnOffsetCommitRequest {
        use txn_offset_commit_request::*;
        let partition = TxnOffsetCommitRequestPartition::default().with_committed_offset(offset);
        let topic = TxnOffsetCommitRequestTopic::default()
            .with_name(name(topic))
            .with_partitions(vec![partition]);
        TxnOffsetCommitRequest::default()
            .with_transactional_id(self.transactional_id())
            .with_producer_id(self.id)
            .with_producer_epoch(self.epoch)
            .with_group_id(text(group).into())
            .with_topics(vec![topic])
    }

    pub fn end_request(&self, commit: bool) -> EndTxnRequest {
        EndTxnRequest::default()
            .with_transactional_id(self.transactional_id())
            .with_producer_id(self.id)
            .with_producer_epoch(self.epoch)
            .with_committed(commit)
    }

    pub fn write(&mut self, connection: &mut Connection, value: &str) -> Result<(), ErrorCode> {
        if !self.kip_890 {
            let reply = connection.call(3, &self.add_request(3, "t")).results_by_topic_v3_and_below;
            outcome(reply[0].results_by_partition[0].partition_error_code)?;
        }
        self.write_unannounced(connection, if self.kip_890 { 12 } else { 9 }, value)
    }

    fn write_unannounced(
        &mut self,
        connection: &mut Connection,
        version: i16,
        value: &str,
    ) -> Result<(), ErrorCode> {
        let (id, epoch) = (records::ProducerId(self.id.0), records::ProducerEpoch(self.epoch));
        let producer = records::Producer { id, epoch, base_sequence: self.sequence };
        let batch =
            build(BatchBuilder::new(Codec::None).producer(producer).transactional(), &[value]);
        let request = produce("t", 0, batch).with_transactional_id(Some(self.transactional_id()));
        outcome(connection.call(version, &request).responses[0].partition_responses[0].error_code)?;
        self.sequence += 1;
        Ok(())
    }

    pub fn commit_offset(
        &self,
        connection: &mut Connection,
        request: &TxnOffsetCommitRequest,
    ) -> Result<(), ErrorCode> {
        if !self.kip_890 {
            outcome(connection.call(3, &self.add_offsets_request("g")).error_code)?;
        }
        let reply = connection.call(if self.kip_890 { 5 } else { 3 }, request);
        outcome(reply.topics[0].partitions[0].error_code)
    }

    fn offset(&self, connection: &mut Connection, offset: i64) {
        self.commit_offset(connection, &self.commit_request("g", "t", offset)).unwrap();
    }

    pub fn end(&mut self, connection: &mut Connection, commit: bool) -> Result<(), ErrorCode> {
        let reply = connection.call(if self.kip_890 { 5 } else { 3 }, &self.end_request(commit));
        outcome(reply.error_code)?;
        if self.kip_890 {
            (self.id, self.epoch, self.sequence) = (reply.producer_id, reply.producer_epoch, 0);
        }
        Ok(())
    }
}

/// Returns the values that a `read_committed` consumer would deliver.
pub fn committed_values(connection: &mut Connection) -> Vec<String> {
    connection.fetch_all("t", 0, 1).into_iter().flat_map(delivered).collect()
}

fn delivered(partition: fetch_response::PartitionData) -> Vec<String> {
    let mut aborted = partition.aborted_transactions.unwrap();
    let mut values = Vec::new();
    for batch in records::split(partition.records.unwrap()).map(Result::unwrap) {
        let producer = batch.producer().map(|producer| producer.id.0);
        let is_aborted = |it: &fetch_response::AbortedTransaction| {
            Some(it.producer_id.0) == producer && it.first_offset <= batch.base_offset().0
        };
        if batch.is_control() {
            aborted.retain(|it| !is_aborted(it));
        } else if !aborted.iter().any(is_aborted) {
            let value = |record: records::Record| String::from_utf8(record.value.unwrap().to_vec());
            values.extend(batch.records().map(|record| value(record.unwrap()).unwrap()));
        }
    }
    values
}

pub fn stable_offset(connection: &mut Connection) -> Result<i64, ErrorCode> {
    let reply = connection.call(7, &offset_fetch(7, "g", "t").with_require_stable(true));
    let partition = &reply.topics[0].partitions[0];
    outcome(partition.error_code).map(|()| partition.committed_offset)
}

fn state(connection: &mut Connection, name: &str) -> Result<String, ErrorCode> {
    let request =
        DescribeTransactionsRequest::default().with_transactional_ids(vec![text(name).into()]);
    let described = connection.call(0, &request).transaction_states.remove(0);
    outcome(described.error_code).map(|()| described.transaction_state.to_string())
}

fn under_each_protocol(test: impl Fn(TestBroker, Connection, Writer)) {
    for kip_890 in [false, true] {
        let broker = TestBroker::start();
        let mut connection = broker.connect();
        let writer = Writer::start(&mut connection, "x", kip_890);
        test(broker, connection, writer);
    }
}

#[test]
fn read_committed_sees_neither_open_nor_aborted_records_nor_anything_after_an_open_one() {
    under_each_protocol(|_broker, mut connection, mut writer| {
        let connection = &mut connection;
        for (value, commit) in [("kept", true), ("aborted", false), ("kept too", true)] {
            writer.write(connection, value).unwrap();
            writer.end(connection, commit).unwrap();
        }
        writer.write(connection, "open").unwrap();
        connection.append("t", 0, &["plain"]);
        assert_eq!(committed_values(connection), ["kept", "kept too"]);
        let stable = connection.call(6, &list_offsets("t", -1).with_isolation_level(1));
        assert_eq!((stable.topics[0].partitions[0].offset, connection.end_offset("t")), (6, 8));
        writer.end(connection, false).unwrap();
        assert_eq!(committed_values(connection), ["kept", "kept too", "plain"]);
    });
}

#[test]
fn a_read_committed_fetch_waits_for_the_commit() {
    under_each_protocol(|broker, mut connection, mut writer| {
        let mut reader = broker.connect();
        reader.send(12, &long_poll("t", 0).with_isolation_level(1));
        writer.write(&mut connection, "a").unwrap();
        writer.end(&mut connection, true).unwrap();
        assert_eq!(
            reader.receive::<FetchRequest>(12).responses[0].partitions[0].last_stable_offset,
            2
        );
    });
}

#[test]
fn a_transaction_that_names_the_transaction_log_still_ends() {
    let broker = TestBroker::start();
    let connection = &mut broker.connect();
    let mut writer = Writer::start(connection, "w", false);
    connection.call(3, &writer.add_request(3, "__transaction_state"));
    writer.write(connection, "a").unwrap();
    writer.end(connection, true).unwrap();
    assert_eq!(Writer::start(connection, "w", false).epoch, writer.epoch + 1);
}

#[test]
fn a_late_repeated_end_txn_cannot_end_the_next_transaction() {
    let mut broker = TestBroker::start();
    let connection = &mut broker.connect();
    let mut writer = Writer::start(connection, "x", true);
    writer.write(connection, "first").unwrap();
    let late = writer.clone();
    writer.end(connection, true).unwrap();
    broker.lose_power_and_restart();

    let connection = &mut broker.connect();
    eventually("the completion", || {
        (state(connection, "x").ok()? == "CompleteCommit").then_some(())
    });
    assert_eq!(late.clone().end(connection, true), Ok(()), "a lost reply is given again");
    writer.write(connection, "second").unwrap();
    assert_eq!(late.clone().end(connection, true), Err(ProducerFenced));
    assert_eq!(late.clone().end(connection, false), Err(ProducerFenced));
    assert_eq!(late.clone().write(connection, "late"), Err(InvalidProducerEpoch));
    assert_eq!(
        (state(connection, "x").unwrap(), committed_values(connection)),
        ("Ongoing".into(), vec!["first".into()])
    );
}

#[test]
fn a_write_outside_an_open_transaction_is_refused() {
    let broker = TestBroker::start();
    let connection = &mut broker.connect();
    let mut writer = Writer::start(connection, "x", false);
    assert_eq!(writer.write_unannounced(connection, 9, "a"), Err(InvalidTxnState));
    assert_eq!(writer.write_unannounced(connection, 11, "a"), Err(TransactionAbortable));
    writer.write(connection, "a").unwrap();
    writer.end(connection, true).unwrap();
    assert_eq!(writer.write_unannounced(connection, 9, "late"), Err(InvalidTxnState));
    let offsets = connection.call(3, &writer.commit_request("g", "t", 1));
    assert_eq!(outcome(offsets.topics[0].partitions[0].error_code), Err(InvalidTxnState));
    assert_eq!(writer.end(connection, true), Ok(()));
    assert_eq!(writer.end(connection, false), Err(InvalidTxnState));
}

#[test]
fn a_new_producer_aborts_and_fences_the_old_one() {
    under_each_protocol(|_broker, mut connection, mut zombie| {
        let connection = &mut connection;
        zombie.write(connection, "zombie").unwrap();
        zombie.offset(connection, 5);
        let mut successor = Writer::start(connection, "x", zombie.kip_890);
        assert_eq!(zombie.end(connection, true), Err(ProducerFenced));
        assert!(zombie.write(connection, "zombie").is_err());
        let recovery =
            init_request("x").with_producer_id(zombie.id).with_producer_epoch(zombie.epoch);
        assert_eq!(outcome(connection.call(4, &recovery).error_code), Err(ProducerFenced));
        assert_eq!(outcome(connection.call(3, &recovery).error_code), Err(InvalidProducerEpoch));
        successor.write(connection, "successor").unwrap();
        successor.end(connection, true).unwrap();
        assert_eq!(
            (committed_values(connection), stable_offset(connection)),
            (vec!["successor".into()], Ok(-1))
        );
    });
}

#[test]
fn offsets_are_unstable_until_their_transaction_ends_even_across_a_power_loss() {
    under_each_protocol(|mut broker, mut connection, mut writer| {
        connection.commit("g", "t", 1);
        writer.write(&mut connection, "a").unwrap();
        writer.offset(&mut connection, 5);
        broker.lose_power_and_restart();

        let connection = &mut broker.connect();
        assert_eq!(
            (stable_offset(connection), connection.committed("g", "t")),
            (Err(UnstableOffsetCommit), 1)
        );
        assert!(committed_values(connection).is_empty());
        writer.end(connection, true).unwrap();
        assert_eq!(
            (stable_offset(connection), committed_values(connection)),
            (Ok(5), vec!["a".into()])
        );
    });
}

#[test]
fn the_last_offset_in_the_log_counts_whatever_the_order_of_the_commits() {
    let mut broker = TestBroker::start();
    let connection = &mut broker.connect();
    let (mut first, mut second) =
        (Writer::start(connection, "x", true), Writer::start(connection, "y", true));
    first.offset(connection, 1);
    second.offset(connection, 2);
    second.end(connection, true).unwrap();
    first.end(connection, true).unwrap();
    assert_eq!(stable_offset(connection), Ok(2));
    first.offset(connection, 3);
    connection.commit("g", "t", 4);
    first.end(connection, true).unwrap();
    assert_eq!(stable_offset(connection), Ok(4));
    broker.lose_power_and_restart();
    assert_eq!(stable_offset(&mut broker.connect()), Ok(4));
}

#[test]
fn a_consumer_that_has_lost_its_place_cannot_commit_through_a_transaction() {
    under_each_protocol(|_broker, mut connection, writer| {
        let member = connection.form_group("g");
        let mut commit = |member: &str, generation| {
            let request = writer.commit_request("g", "t", 1).with_member_id(text(member));
            writer.commit_offset(
                &mut connection,
                &request.with_generation_id_or_member_epoch(generation),
            )
        };
        assert_eq!(commit(&member, 0), Err(IllegalGeneration));
        assert_eq!(commit("nobody", 1), Err(UnknownMemberId));
        assert_eq!((commit(&member, 1), commit("", -1)), (Ok(()), Ok(())));
    });
}

#[test]
fn a_transaction_that_runs_out_of_time_is_aborted_and_its_producer_can_recover() {
    let broker = TestBroker::start();
    let connection = &mut broker.connect();
    let request = init_request("x").with_transaction_timeout_ms(1);
    let mut writer = Writer::start_with(connection, &request, false);
    connection.call(3, &writer.add_request(3, "t"));
    eventually("the abort", || (state(connection, "x").ok()? == "CompleteAbort").then_some(()));
    assert_eq!(writer.end(connection, true), Err(ProducerFenced));
    let recovery = init_request("x").with_producer_id(writer.id).with_producer_epoch(writer.epoch);
    assert_eq!(Writer::start_with(connection, &recovery, false).epoch, writer.epoch + 1);
    let too_long = request.with_transaction_timeout_ms(900_001);
    assert_eq!(outcome(connection.call(4, &too_long).error_code), Err(InvalidTransactionTimeout));
}

#[test]
fn a_decided_transaction_is_finished_after_a_power_loss_before_its_markers() {
    under_each_protocol(|mut broker, mut connection, mut writer| {
        writer.write(&mut connection, "a").unwrap();
        writer.offset(&mut connection, 5);
        broker.disk.set_hook(|operation, path| {
            let path = path.to_string_lossy();
            let is_decision = path.contains("__transaction_state") || path.ends_with(".journal");
            if operation == Operation::Write && !is_decision {
                Err(ErrorKind::StorageFull.into())
            } else {
                Ok(())
            }
        });
        let reply = connection.call(if writer.kip_890 { 5 } else { 3 }, &writer.end_request(true));
        assert_eq!(outcome(reply.error_code), Err(ConcurrentTransactions));
        assert_eq!(state(&mut connection, "x").unwrap(), "PrepareCommit");
        broker.lose_power_and_restart();

        let connection = &mut broker.connect();
        eventually("the markers", || {
            (state(connection, "x").ok()? == "CompleteCommit").then_some(())
        });
        assert_eq!(
            (stable_offset(connection), committed_values(connection)),
            (Ok(5), vec!["a".into()])
        );
    });
}

#[test]
fn a_transaction_outlives_the_deletion_of_its_topic() {
    under_each_protocol(|_broker, mut connection, mut writer| {
        writer.write(&mut connection, "a").unwrap();
        connection.call(5, &delete_topic("t"));
        assert_eq!(writer.end(&mut connection, true), Ok(()));
    });
}

#[test]
fn a_producer_that_has_used_up_its_epochs_gets_a_new_id() {
    let broker = TestBroker::start();
    let connection = &mut broker.connect();
    let mut writer = Writer::start(connection, "x", true);
    while writer.epoch < i16::MAX - 1 {
        writer.epoch = connection.call(5, &init_request("x")).producer_epoch;
    }
    writer.write(connection, "last").unwrap();
    let mut old = writer.clone();
    writer.end(connection, true).unwrap();
    assert!(writer.id != old.id && writer.epoch == 0);
    old.end(connection, true).unwrap();
    assert_eq!((old.id, old.epoch), (writer.id, 0), "a lost reply is given again");
    writer.write(connection, "first").unwrap();
    writer.end(connection, true).unwrap();
    assert_eq!(committed_values(connection), ["last", "first"]);
}

#[test]
fn an_unused_transactional_id_expires() {
    let broker = TestBroker::start_with(&[("transactional.id.expiration.ms", "1")]);
    let connection = &mut broker.connect();
    Writer::start(connection, "x", true);
    eventually("the expiry", || {
        (state(connection, "x") == Err(TransactionalIdNotFound)).then_some(())
    });
}

#[test]
fn an_operators_marker_cannot_fence_the_brokers_own() {
    use write_txn_markers_request::{WritableTxnMarker, WritableTxnMarkerTopic};
    under_each_protocol(|_broker, mut connection, mut writer| {
        let connection = &mut connection;
        let topic = |topic, count| {
            WritableTxnMarkerTopic::default()
                .with_name(name(topic))
                .with_partition_indexes((0..count).collect())
        };
        let marker = WritableTxnMarker::default()
            .with_producer_id(writer.id)
            .with_producer_epoch(writer.epoch)
            .with_coordinator_epoch(5)
            .with_topics(vec![topic("t", 1), topic("__consumer_offsets", 50)]);
        connection.call(1, &WriteTxnMarkersRequest::default().with_markers(vec![marker]));
        assert_eq!(connection.end_offset("t"), 1);

        writer.write(connection, "kept").unwrap();
        writer.offset(connection, 7);
        writer.end(connection, true).unwrap();
        assert_eq!(committed_values(connection), ["kept"]);
        assert_eq!(stable_offset(connection), Ok(7));
    });
}
