//! A short request cannot make the broker build a huge reply.

use clattering_protocol::ErrorCode;
use clattering_protocol::messages::*;
use clattering_records::{BatchBuilder, Codec, Timestamp};
use clattering_test_support::requests::*;

use crate::support::TestBroker;

#[test]
fn a_large_group_that_is_named_many_times_is_described_only_so_often() {
    let broker = TestBroker::start();
    let mut connection = broker.connect();
    connection.find_coordinator();
    let mut request = join("g", "");
    request.protocols[0].metadata = vec![0; 1 << 20].into();
    let member = connection.call(3, &request).member_id;
    connection.call(3, &sync("g", &member, 1));
    let request = DescribeGroupsRequest::default().with_groups(vec![text("g").into(); 10_000]);
    let groups = connection.call(5, &request).groups;
    let refused = groups.iter().filter(|it| it.error_code == ErrorCode::MessageTooLarge.code());
    assert_eq!((groups[0].members.len(), refused.count()), (1, 10_000 - 32));
}

#[test]
fn a_reply_over_the_limit_closes_only_its_connection() {
    let broker = TestBroker::start();
    let mut connection = broker.connect();
    connection.find_coordinator();
    let mut request = commit("g", "t", 1);
    request.topics[0].partitions[0].committed_metadata = Some(text(&"x".repeat(4000)));
    connection.call(8, &request);
    let mut request = offset_fetch(5, "g", "t");
    request.topics.as_mut().unwrap()[0].partition_indexes = vec![0; 100_000];
    connection.send(5, &request);
    assert_eq!(connection.receive_frame(), None);
    assert_eq!(broker.connect().committed("g", "t"), 1);
}

#[test]
fn the_batches_of_a_produce_share_one_limit_on_record_errors() {
    let mut builder = BatchBuilder::new(Codec::Gzip);
    (0..6000).for_each(|_| builder.push(Timestamp(i64::MAX), None, None));
    let mut request = produce("t", 0, builder.build().to_bytes());
    request.topic_data = vec![request.topic_data[0].clone(); 3];
    let reply = TestBroker::start().connect().call(8, &request);
    let results = reply.responses.iter().map(|topic| &topic.partition_responses[0]);
    let results: Vec<_> = results.map(|it| (it.error_code, it.record_errors.len())).collect();
    assert_eq!(results, [(32, 6000), (32, 4000), (32, 0)]);
}
