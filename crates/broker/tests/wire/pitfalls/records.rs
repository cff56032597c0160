use clattering_protocol::messages::FetchRequest;
use clattering_records::{Batch, LeaderEpoch, Offset, split};
use clattering_test_support::requests::*;

use crate::support::TestBroker;

#[test]
fn a_producers_leader_epoch_is_overwritten_with_the_one_that_every_reply_shows() {
    let mut broker = TestBroker::start();
    for claimed in [-1, 99, i32::MIN] {
        let sent = Batch::parse(&batch(&["a"])).unwrap().placed(Offset(0), LeaderEpoch(claimed));
        let reply = broker.connect().call(9, &produce("t", 0, sent.to_bytes()));
        assert_eq!(reply.responses[0].partition_responses[0].error_code, 0);
        broker.lose_power_and_restart();
    }
    let mut connection = broker.connect();
    let epoch = connection.call(12, &metadata(&["t"])).topics[0].partitions[0].leader_epoch;
    connection.find_coordinator();
    let mut request = commit("g", "t", 3);
    request.topics[0].partitions[0].committed_leader_epoch = epoch;
    connection.call(8, &request);

    let stored = connection.call(12, &fetch("t", &[(0, 0)])).responses[0].partitions.remove(0);
    let stored = split(stored.records.unwrap()).map(|batch| batch.unwrap().leader_epoch().0);
    assert_eq!(Vec::from_iter(stored), [epoch; 3]);
    let shown = [
        connection.call(0, &describe_partitions(&["t"])).topics[0].partitions[0].leader_epoch,
        connection.call(6, &list_offsets("t", -2)).topics[0].partitions[0].leader_epoch,
        connection.call(6, &list_offsets("t", -1)).topics[0].partitions[0].leader_epoch,
        connection.call(7, &offset_fetch(7, "g", "t")).topics[0].partitions[0]
            .committed_leader_epoch,
    ];
    assert_eq!(shown, [epoch; 4]);
    assert_eq!(connection.call(4, &epoch_end("t", epoch)).topics[0].partitions[0].end_offset, 3);
}

#[test]
fn a_busy_partition_starves_neither_one_that_is_listed_first_nor_one_that_there_is_room_for() {
    let broker = TestBroker::start();
    let mut connection = broker.connect();
    (0..20).for_each(|_| drop(connection.append("t", 0, &["busy"])));
    connection.append("t", 1, &["calm"]);
    let size = batch(&["busy"]).len() as i32;
    let mut read = |request: FetchRequest| -> Vec<_> {
        connection.call(12, &request).responses[0].partitions.iter().flat_map(values).collect()
    };

    assert_eq!(read(fetch("t", &[(1, 0), (0, 0)]).with_max_bytes(size)), ["calm"]);
    let mut request = fetch("t", &[(0, 0), (1, 0)]).with_max_bytes(3 * size);
    request.topics[0].partitions[0].partition_max_bytes = 2 * size;
    assert_eq!(read(request), ["busy", "busy", "calm"]);
}
