//! Fetch sessions. The differential suite covers their epochs and errors.

use clattering_broker::{Operation, Resource};
use clattering_protocol::ErrorCode;
use clattering_protocol::messages::*;
use clattering_test_support::requests::*;
use clattering_test_support::{Connection, eventually};

use crate::support::TestBroker;

struct Reader {
    connection: Connection,
    id: i32,
    epoch: i32,
}

impl Reader {
    fn open(broker: &TestBroker, positions: &[(i32, i64)]) -> Self {
        let mut connection = broker.connect();
        let id = connection.call(12, &fetch("t", positions).with_session_epoch(0)).session_id;
        assert_ne!(id, 0);
        Self { connection, id, epoch: 0 }
    }

    fn send(&mut self, request: FetchRequest) {
        self.epoch += 1;
        self.connection.send(12, &request.with_session_id(self.id).with_session_epoch(self.epoch));
    }

    fn ask(&mut self, request: FetchRequest) -> FetchResponse {
        self.send(request);
        self.connection.receive::<FetchRequest>(12)
    }
}

fn waiting(positions: &[(i32, i64)]) -> FetchRequest {
    fetch("t", positions).with_min_bytes(1).with_max_wait_ms(3_600_000)
}

fn shown(reply: &FetchResponse) -> Vec<(i32, Vec<String>)> {
    let partitions = reply.responses.iter().flat_map(|topic| &topic.partitions);
    partitions.map(|it| (it.partition_index, values(it))).collect()
}

#[test]
fn a_fetch_that_lists_nothing_waits_on_the_partitions_of_its_session() {
    let broker = TestBroker::start();
    let mut reader = Reader::open(&broker, &[(0, 0), (1, 0)]);
    reader.send(waiting(&[]));
    broker.connect().append("t", 1, &["a"]);
    assert_eq!(shown(&reader.connection.receive::<FetchRequest>(12)), [(1, vec!["a".into()])]);
}

#[test]
fn no_write_is_missed_whenever_it_comes() {
    let broker = TestBroker::start();
    let (mut reader, mut writer) = (Reader::open(&broker, &[(0, 0), (1, 0)]), broker.connect());
    std::thread::scope(|scope| {
        scope.spawn(|| {
            (0..2000).for_each(|it| drop(writer.append("t", it % 2, &[&(it / 2).to_string()])))
        });
        let (mut ends, mut moved) = ([0; 2], Vec::new());
        while ends != [1000; 2] {
            let reply = reader.ask(waiting(&std::mem::take(&mut moved)));
            for (index, values) in shown(&reply).into_iter().filter(|it| !it.1.is_empty()) {
                let end = &mut ends[index as usize];
                assert_eq!(values[0], end.to_string());
                *end += values.len() as i64;
                moved.push((index, *end));
            }
        }
    });
}

#[test]
fn it_waits_for_min_bytes_across_partitions() {
    let broker = TestBroker::start();
    let (mut reader, mut writer) = (Reader::open(&broker, &[(0, 0), (1, 0)]), broker.connect());
    reader.send(waiting(&[]).with_min_bytes(3 * batch(&["a"]).len() as i32));
    [0, 1, 0].into_iter().for_each(|index| drop(writer.append("t", index, &["a"])));
    let reply = reader.connection.receive::<FetchRequest>(12);
    assert_eq!(Vec::from_iter(shown(&reply).iter().map(|it| it.1.len())), [2, 1]);
}

#[test]
fn a_busy_partition_does_not_starve_another() {
    let broker = TestBroker::start();
    let (mut reader, mut writer) = (Reader::open(&broker, &[(0, 0), (1, 0)]), broker.connect());
    [0, 1].into_iter().for_each(|index| drop(writer.append("t", index, &["a"])));
    let mut served = || {
        shown(&reader.ask(waiting(&[]).with_max_bytes(1)))
            .iter()
            .find(|it| !it.1.is_empty())
            .unwrap()
            .0
    };
    assert_eq!([served(), served(), served()], [0, 1, 0]);
}

#[test]
fn it_hears_of_its_topics_deletion_and_follows_the_next_of_that_name() {
    let broker = TestBroker::start();
    let (mut reader, mut admin) = (Reader::open(&broker, &[(0, 0)]), broker.connect());
    reader.send(waiting(&[]));
    admin.call(5, &delete_topic("t"));
    let gone = reader.connection.receive::<FetchRequest>(12).responses[0].partitions[0].error_code;
    assert_eq!(gone, ErrorCode::UnknownTopicOrPartition.code());
    admin.call(7, &create_topic("t", 1));
    admin.append("t", 0, &["new"]);
    assert_eq!(shown(&reader.ask(waiting(&[]))), [(0, vec!["new".into()])]);
}

#[test]
fn it_does_not_outlast_the_right_to_read() {
    let broker = crate::access::guarded_broker("");
    let (mut reader, mut admin) = (Reader::open(&broker, &[(0, 0)]), broker.connect());
    admin.append("t", 0, &["secret"]);
    let only_write = crate::access::acl(Operation::Write, Resource::Topic("t"));
    admin.call(3, &CreateAclsRequest::default().with_creations(vec![only_write]));
    let reply = reader.ask(fetch("t", &[]));
    assert_eq!(
        (reply.error_code, shown(&reply)),
        (ErrorCode::FetchSessionIdNotFound.code(), vec![])
    );
}

#[test]
fn a_replica_gets_none_to_read_through() {
    let broker = TestBroker::start();
    let opening = fetch("t", &[(0, 0)]).with_session_epoch(0).with_replica_id(2.into());
    assert_eq!(broker.connect().call(12, &opening).session_id, 0);
}

#[test]
fn beyond_the_limit_a_session_is_declined_until_another_ends() {
    let broker = TestBroker::start();
    let many = Reader::open(&broker, &Vec::from_iter((0..100_000).map(|index| (index, 0))));
    let opened = || broker.connect().call(12, &fetch("t", &[(0, 0)]).with_session_epoch(0));
    assert_eq!((opened().session_id, opened().responses.len()), (0, 1));
    drop(many);
    eventually("room", || (opened().session_id != 0).then_some(()));
}
