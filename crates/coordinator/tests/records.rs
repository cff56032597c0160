//! These tests check the record formats against bytes that Apache Kafka 4.4 wrote to
//! `__consumer_offsets`.

use bytes::Bytes;
use clattering_coordinator::{
    Caller, GroupConfig, GroupCoordinator, Output, RecordError, Request, Response, Ticket,
    partition_for,
};
use clattering_metadata::{Change, Image, Topic};
use clattering_protocol::messages::describe_groups_response::DescribedGroup;
use clattering_protocol::messages::join_group_request::JoinGroupRequestProtocol;
use clattering_protocol::messages::offset_commit_request::{
    OffsetCommitRequestPartition, OffsetCommitRequestTopic,
};
use clattering_protocol::messages::offset_fetch_request::OffsetFetchRequestGroup;
use clattering_protocol::messages::{
    ConsumerGroupHeartbeatRequest, GroupId, JoinGroupRequest, LeaveGroupRequest,
    OffsetCommitRequest, TopicName,
};
use clattering_records::{Timestamp, TopicId};
use uuid::Uuid;

/// This is a key and a value, in hexadecimal.
type Hex<'a> = (&'a str, &'a str);

const GROUP_KEY: &str = "00020004636f2d67";
const OFFSET_KEY: &str = "00010004636f2d670004636f2d7400000000";
const TOPIC_ID: u128 = 0x15abc6d9c0d94ef7a80b1b63500f2b4e;
const MEMBER_ID: &str = "probe-73d352fe-34c9-4468-94ff-fd98e949e635";
const STATIC_MEMBER_ID: &str = "i-05882070-7d67-424b-94ba-be8ba2fd347f";

const NEW_GROUP: Hex = (GROUP_KEY, "0003000000000000ffffffff000001a2ac5c991600000000");
const STABLE_GROUP: Hex = (
    GROUP_KEY,
    "00030008636f6e73756d657200000001000572616e6765002a70726f62652d37336433353266652d333463392d\
     343436382d393466662d666439386539343965363335000001a2ac5c995600000001002a70726f62652d373364\
     33353266652d333463392d343436382d393466662d666439386539343965363335ffff000570726f6265000a2f\
     3132372e302e302e3100009c40000075300000000373756200000003617367",
);
const EMPTIED_GROUP: Hex =
    (GROUP_KEY, "00030008636f6e73756d657200000002ffffffff000001a2ac5c99c600000000");
const STATIC_GROUP: Hex = (
    "00020004636f2d73",
    "00030008636f6e73756d657200000001000572616e67650026692d30353838323037302d376436372d34323462\
     2d393462612d626538626132666433343766000001a2ac5c9a00000000010026692d30353838323037302d3764\
     36372d343234622d393462612d626538626132666433343766000169000570726f6265000a2f3132372e302e30\
     2e3100009c4000007530000000036e657700000003617367",
);
const OFFSET: Hex = (
    OFFSET_KEY,
    "0004000000000000002a00000007036d64000001a2ac5c996501001015abc6d9c0d94ef7a80b1b63500f2b4e",
);
const EXPIRING_OFFSET: Hex = (
    "00010004636f2d720004636f2d7400000000",
    "0001000000000000002a0000000001a2ac5c997d000001a2ac5e201d",
);

const MIGRATED_TOPIC_ID: u128 = 0x2c2e76394e0c45158eece1bcca994a48;
const BEFORE_UPGRADE: Hex = (
    "000200076d393731313630",
    "00030008636f6e73756d657200000001000572616e6765002a70726f62652d38616331326262642d37623337\
         2d343161322d396138322d653939323962623131346339000001a2ac762db400000001002a70726f62652d38\
         616331326262642d376233372d343161322d396138322d653939323962623131346339ffff000570726f6265\
         000a2f3132372e302e302e3100007530000075300000001d00030000000100076b393731313630ffffffff00\
         000000ffffffffffff0000002700000000000100076b39373131363000000004000000000000000100000002\
         00000003ffffffff",
);
/// These are the last records of each member's keys, once member `n` has joined that group.
const MEMBERS_AFTER_UPGRADE: [Hex; 6] = [
    (
        "000500076d393731313630002a70726f62652d38616331326262642d376233372d343161322d396138322d65\
         3939323962623131346339",
        "000000000670726f62650b2f3132372e302e302e3102086b39373131363001000075300001002c0100007530\
         020672616e67651e00030000000100076b393731313630ffffffff00000000ffffffffffff0000",
    ),
    (
        "000800076d393731313630002a70726f62652d38616331326262642d376233372d343161322d396138322d65\
         3939323962623131346339",
        "0000000000010000000100022c2e76394e0c45158eece1bcca994a4805000000000000000100000002000000\
         0301001105000000010000000100000001000000010100",
    ),
    (
        "000500076d39373131363000016e",
        "000000000670726f62650b2f3132372e302e302e3102086b393731313630010000ea600001000100",
    ),
    (
        "000700076d393731313630002a70726f62652d38616331326262642d376233372d343161322d396138322d65\
         3939323962623131346339",
        "0000022c2e76394e0c45158eece1bcca994a480300000000000000010000",
    ),
    (
        "000700076d39373131363000016e",
        "0000022c2e76394e0c45158eece1bcca994a480300000002000000030000",
    ),
    ("000800076d39373131363000016e", "0000000000020000000002010100"),
];
const EPOCHS_AFTER_UPGRADE: [Hex; 2] = [
    ("000300076d393731313630", "000000000002010008f0b0da5b91f9ed59"),
    ("000600076d393731313630", "000000000002010008000001a2ac762dd1"),
];

fn unhex(text: &str) -> Vec<u8> {
    let digits = text.replace(' ', "");
    let byte = |at| u8::from_str_radix(&digits[at..at + 2], 16).unwrap();
    (0..digits.len()).step_by(2).map(byte).collect()
}

fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

fn image() -> Image {
    let mut image = Image::default();
    let id = TopicId(Uuid::from_u128(TOPIC_ID));
    let overrides = Default::default();
    image.apply(Change::Topic(Topic {
        id,
        name: "co-t".into(),
        partitions: 3,
        overrides,
        placement: Default::default(),
    }));
    let (id, overrides) = (TopicId(Uuid::from_u128(MIGRATED_TOPIC_ID)), Default::default());
    image.apply(Change::Topic(Topic {
        id,
        name: "k971160".into(),
        partitions: 4,
        overrides,
        placement: Default::default(),
    }));
    image
}

/// Returns a coordinator that has read `records`. An empty value stands for a tombstone.
fn load(records: &[Hex]) -> GroupCoordinator {
    let mut coordinator = GroupCoordinator::new(GroupConfig::default(), 1);
    for (key, value) in records {
        let value = Some(unhex(value)).filter(|value| !value.is_empty());
        coordinator.replay(&unhex(key), value.as_deref()).unwrap();
    }
    coordinator.loaded(Timestamp(0), &image());
    coordinator
}

fn send(coordinator: &mut GroupCoordinator, now_ms: i64, version: i16, request: Request) -> Output {
    let client_host = [127, 0, 0, 1].into();
    let caller = Caller {
        is_reconnected: false,
        round_trip: Default::default(),
        subject: None,
        ticket: Ticket(1),
        version,
        client_id: "probe".into(),
        client_host,
    };
    coordinator.handle(Timestamp(now_ms), &image(), caller, request);
    coordinator.drain()
}

fn assert_wrote(output: &Output, expected: Hex) {
    let [record] = output.records.as_slice() else { panic!("{output:?}") };
    let (key, value) = (hex(&record.key), hex(record.value.as_ref().unwrap()));
    assert_eq!((key.as_str(), value.as_str()), expected);
}

fn join(group_id: &'static str) -> JoinGroupRequest {
    let protocol = JoinGroupRequestProtocol::default()
        .with_name("range".into())
        .with_metadata(Bytes::from_static(b"new"));
    JoinGroupRequest::default()
        .with_group_id(GroupId(group_id.into()))
        .with_session_timeout_ms(30_000)
        .with_rebalance_timeout_ms(40_000)
        .with_protocol_type("consumer".into())
        .with_protocols(vec![protocol])
}

fn commit(group_id: &'static str, partition: OffsetCommitRequestPartition) -> OffsetCommitRequest {
    let topic = OffsetCommitRequestTopic::default()
        .with_name(TopicName("co-t".into()))
        .with_partitions(vec![partition.with_committed_offset(42)]);
    OffsetCommitRequest::default().with_group_id(GroupId(group_id.into())).with_topics(vec![topic])
}

fn describe(records: &[Hex]) -> DescribedGroup {
    let group_id = GroupId("co-g".into());
    let request = Request::Describe { group_id, include_authorized_operations: false };
    match send(&mut load(records), 0, 5, request).replies.remove(0).response {
        Response::Describe(group) => group,
        other => panic!("{other:?}"),
    }
}

/// Returns each offset of the group, with its leader epoch and metadata.
fn offsets(records: &[Hex]) -> Vec<(i64, i32, String)> {
    let request =
        OffsetFetchRequestGroup::default().with_group_id(GroupId("co-g".into())).with_topics(None);
    let reply = send(
        &mut load(records),
        0,
        9,
        Request::FetchOffsets { group: request, require_stable: false },
    )
    .replies
    .remove(0);
    let Response::FetchOffsets(group) = reply.response else { panic!("{reply:?}") };
    let found = group.topics.into_iter().flat_map(|topic| topic.partitions).map(|found| {
        (found.committed_offset, found.committed_leader_epoch, found.metadata.unwrap().to_string())
    });
    found.collect()
}

#[test]
fn a_new_group_is_written_as_kafka_writes_it() {
    assert_wrote(&send(&mut load(&[]), 0x1a2ac5c9916, 9, Request::Join(join("co-g"))), NEW_GROUP);
}

#[test]
fn a_group_with_a_member_is_written_as_kafka_writes_it() {
    let request = Request::Join(join("co-s").with_group_instance_id(Some("i".into())));
    let output = send(&mut load(&[STATIC_GROUP]), 0x1a2ac5c9a00, 9, request);
    let Response::Join(joined) = &output.replies[0].response else { panic!("{output:?}") };
    let (old_id, new_id) = (hex(STATIC_MEMBER_ID.as_bytes()), hex(joined.member_id.as_bytes()));
    assert_ne!(old_id, new_id);
    assert_wrote(&output, (STATIC_GROUP.0, &STATIC_GROUP.1.replace(&old_id, &new_id)));
}

#[test]
fn an_emptied_group_is_written_as_kafka_writes_it() {
    let request = LeaveGroupRequest::default()
        .with_group_id(GroupId("co-g".into()))
        .with_member_id(MEMBER_ID.into());
    let output = send(&mut load(&[STABLE_GROUP]), 0x1a2ac5c99c6, 0, Request::Leave(request));
    assert_wrote(&output, EMPTIED_GROUP);
}

#[test]
fn an_offset_is_written_as_kafka_writes_it() {
    let partition = OffsetCommitRequestPartition::default()
        .with_committed_leader_epoch(7)
        .with_committed_metadata(Some("md".into()));
    let request = Request::Commit(commit("co-g", partition));
    assert_wrote(&send(&mut load(&[]), 0x1a2ac5c9965, 9, request), OFFSET);
}

#[test]
fn an_offset_with_its_own_retention_is_written_as_kafka_writes_it() {
    let request = commit("co-r", Default::default()).with_retention_time_ms(100_000);
    let output = send(&mut load(&[]), 0x1a2ac5c997d, 2, Request::Commit(request));
    assert_wrote(&output, EXPIRING_OFFSET);
}

#[test]
fn the_records_that_kafka_wrote_are_read() {
    let records = [NEW_GROUP, STABLE_GROUP, OFFSET];
    let group = describe(&records);
    assert_eq!([&*group.group_state, &*group.protocol_data], ["Stable", "range"]);
    let [member] = group.members.as_slice() else { panic!("{group:?}") };
    assert_eq!([&*member.member_id, &*member.client_host], [MEMBER_ID, "/127.0.0.1"]);
    assert_eq!([&member.member_metadata, &member.member_assignment], ["sub", "asg"]);
    assert_eq!(load(&records).next_deadline(), Some(Timestamp(30_000)));
    assert_eq!(offsets(&records), [(42, 7, "md".into())]);
}

/// Kafka 4.4 writes none of these, so they follow its schemas. The last has an unknown tag.
#[test]
fn the_other_versions_of_an_offset_are_read() {
    for (value, leader_epoch) in [
        ("0000 000000000000002a 00026d64 0000000000000001", -1),
        ("0002 000000000000002a 00026d64 0000000000000001", -1),
        ("0003 000000000000002a 00000007 00026d64 0000000000000001", 7),
        ("0004 000000000000002a 00000007 036d64 0000000000000001 01 09 02 ffff", 7),
    ] {
        assert_eq!(offsets(&[(OFFSET_KEY, value)]), [(42, leader_epoch, "md".into())], "{value}");
    }
}

/// Kafka 4.4 writes none of these, so they follow its schemas. The last has an unknown tag.
#[test]
fn the_other_versions_of_a_group_are_read() {
    let (head, names) = ("000163 00000005 000170 00016d", "00000001 00016d 000163 000168");
    let (timestamp, tail) = ("0000000000000001", "00007530 0000000173 0000000161");
    for value in [
        format!("0000 {head} {names} {tail}"),
        format!("0001 {head} {names} 00009c40 {tail}"),
        format!("0002 {head} {timestamp} {names} 00009c40 {tail}"),
        format!(
            "0004 0263 00000005 0270 026d {timestamp} 02 026d 00 0263 0268 00009c40 00007530 \
             0273 0261 01 09 01 ff 00"
        ),
    ] {
        let records = [(GROUP_KEY, value.as_str())];
        assert_eq!(describe(&records).members[0].member_assignment, "a", "{value}");
        assert_eq!(load(&records).next_deadline(), Some(Timestamp(30_000)), "{value}");
    }
}

#[test]
fn tombstones_delete_whatever_compaction_has_left() {
    let (no_group, no_offset) = ((GROUP_KEY, ""), (OFFSET_KEY, ""));
    assert_eq!(&*describe(&[no_offset, no_group]).group_state, "Dead");
    assert_eq!(&*describe(&[STABLE_GROUP, OFFSET, no_offset, no_group]).group_state, "Dead");
    assert_eq!(offsets(&[STABLE_GROUP, OFFSET, no_offset]), []);
    assert_eq!(offsets(&[STABLE_GROUP, OFFSET, no_group]).len(), 1);
}

#[test]
fn a_record_that_cannot_be_read_is_an_error() {
    let replay = |key: &[u8], value: &[u8]| {
        GroupCoordinator::new(GroupConfig::default(), 1).replay(key, Some(value)).unwrap_err()
    };
    for (key, value) in [STABLE_GROUP, OFFSET, EXPIRING_OFFSET] {
        let (key, value) = (unhex(key), unhex(value));
        for end in 0..key.len() {
            assert_eq!(replay(&key[..end], &value), RecordError::Truncated);
        }
        for end in 0..value.len() {
            assert_eq!(replay(&key, &value[..end]), RecordError::Truncated);
        }
    }
    for (key, value, error) in [
        ("7fff", "0000", RecordError::UnknownType(i16::MAX)),
        (GROUP_KEY, "0005", RecordError::UnknownVersion(5)),
        (GROUP_KEY, "0000 0001ff", RecordError::InvalidString),
        (GROUP_KEY, "0000 ffff", RecordError::InvalidLength),
        (GROUP_KEY, "0004 ffffffffff", RecordError::InvalidLength),
        (GROUP_KEY, "0004 818002", RecordError::InvalidLength),
        (GROUP_KEY, "0000 0000 00000000 ffff ffff 7fffffff", RecordError::Truncated),
    ] {
        assert_eq!(replay(&unhex(key), &unhex(value)), error, "{value}");
    }
}

#[test]
fn a_group_maps_to_the_partition_that_kafka_chose() {
    // The hash code of the last one is `i32::MIN`.
    for (group_id, partition) in
        [("co-g", 28), ("co-r", 39), ("co-b", 23), ("co-grüße-😀", 14), ("polygenelubricants", 0)]
    {
        assert_eq!(partition_for(group_id, 50), partition, "{group_id}");
    }
}

#[test]
fn a_consumer_group_is_written_as_kafka_writes_it_and_read_back() {
    let group_id = GroupId("m971160".into());
    let request = ConsumerGroupHeartbeatRequest::default()
        .with_group_id(group_id.clone())
        .with_member_id("n".into())
        .with_rebalance_timeout_ms(60_000)
        .with_subscribed_topic_names(Some(vec![TopicName("k971160".into())]))
        .with_topic_partitions(Some(Vec::new()));
    let mut ours = load(&[BEFORE_UPGRADE]);
    let output = send(&mut ours, 0x1a2ac762dd1, 1, Request::ConsumerHeartbeat(request));
    let last_value = |key: &str| {
        let record = output.records.iter().rfind(|record| hex(&record.key) == key).unwrap();
        hex(record.value.as_ref().unwrap())
    };
    let [group_epoch, target_epoch] = EPOCHS_AFTER_UPGRADE;
    for (key, value) in MEMBERS_AFTER_UPGRADE.into_iter().chain([target_epoch]) {
        assert_eq!(last_value(key), value, "{key}");
    }
    // The last eight bytes are a hash of the topics, which each broker computes in its own way.
    assert_eq!(last_value(group_epoch.0)[..18], group_epoch.1[..18]);

    let describe = Request::DescribeConsumer { group_id, include_authorized_operations: false };
    let mut kafkas = load(&[&MEMBERS_AFTER_UPGRADE[..], &EPOCHS_AFTER_UPGRADE].concat());
    let [ours, kafkas] = [&mut ours, &mut kafkas]
        .map(|coordinator| send(coordinator, 0, 1, describe.clone()).replies.remove(0).response);
    assert_eq!(ours, kafkas);
}

#[test]
fn members_whose_group_record_was_removed_by_a_repair_expire() {
    let mut coordinator = load(&MEMBERS_AFTER_UPGRADE);
    for now in [Timestamp(1000), Timestamp(1 << 40)] {
        coordinator.advance(now, &image());
        _ = coordinator.expire(now, &image(), &Default::default());
    }
    assert_eq!(coordinator.consumer_members(), 0);
}
