//! No acknowledged commit is lost: a partition's offset is always that of its last acknowledged
//! commit or move, or of one that was accepted after it.

use std::collections::BTreeMap;

use clattering_coordinator::{Request, Response};
use clattering_protocol::messages::offset_fetch_request::OffsetFetchRequestGroup;

use crate::broker::Broker;
use crate::message::{self, ReplyMessage, RequestMessage, Serial};
use crate::topics::{NAMES, Partition, partitions_of};

const FETCH_VERSION: i16 = 9;

#[derive(Default)]
pub struct Offsets {
    accepted: BTreeMap<Serial, Vec<(Partition, i64)>>,
    acknowledged: BTreeMap<Partition, Serial>,
}

impl Offsets {
    pub fn accept(&mut self, serial: Serial, partition: Partition, offset: i64) {
        self.accepted.entry(serial).or_default().push((partition, offset));
    }

    pub fn acknowledge(&mut self, serial: Serial, partition: Partition) {
        let last = self.acknowledged.entry(partition).or_default();
        *last = serial.max(*last);
    }

    pub fn sent(&mut self, answer: &ReplyMessage) {
        if let Some(&[(partition, _)]) = self.accepted.get(&answer.serial).map(Vec::as_slice)
            && message::error(&answer.response).is_none()
        {
            self.acknowledge(answer.serial, partition);
        }
    }

    pub fn check(&self, broker: &mut Broker) {
        let stored = fetch(broker);
        for partition in NAMES.iter().flat_map(|name| partitions_of(name, &broker.image)) {
            let acknowledged = self.acknowledged.get(&partition);
            let since = self.accepted.range(acknowledged.unwrap_or(&0)..).flat_map(|(_, it)| it);
            let allowed: Vec<_> = since.filter(|it| it.0 == partition).map(|it| it.1).collect();
            let offset = stored.get(&partition);
            assert!(
                offset.map_or(acknowledged.is_none(), |offset| allowed.contains(offset)),
                "a commit is lost: {partition:?} is at {offset:?}, not at one of {allowed:?}"
            );
        }
    }
}

/// Returns the partition and the offset of a commit that has met no error.
pub fn accepted_commit(sent: &RequestMessage, answer: &ReplyMessage) -> Option<(Partition, i64)> {
    let Request::Commit(commit) = &sent.request else { return None };
    let (name, position) = (&commit.topics[0].name, &commit.topics[0].partitions[0]);
    let partition = Partition::with_name(name, position.partition_index, &answer.image);
    message::error(&answer.response).is_none().then_some((partition, position.committed_offset))
}

pub fn fetch(broker: &mut Broker) -> BTreeMap<Partition, i64> {
    let all = OffsetFetchRequestGroup::default().with_group_id(message::group_id());
    let request = Request::FetchOffsets { group: all.with_topics(None), require_stable: false };
    let Response::FetchOffsets(group) = broker.inspect(FETCH_VERSION, request) else {
        unreachable!("a reply is of its request's kind");
    };
    let image = &broker.image;
    let offsets = group.topics.iter().flat_map(|topic| {
        topic.partitions.iter().map(|it| {
            (Partition::with_name(&topic.name, it.partition_index, image), it.committed_offset)
        })
    });
    offsets.collect()
}
