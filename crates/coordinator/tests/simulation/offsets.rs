//! No acknowledged commit is lost: a partition's offset is always that of its last acknowledged
//! commit, or of one that was accepted after it.

use std::collections::BTreeMap;

use clattering_coordinator::{Request, Response};
use clattering_protocol::messages::offset_fetch_request::OffsetFetchRequestGroup;

use crate::broker::Broker;
use crate::message::{self, ReplyMessage, RequestMessage, Serial};
use crate::topics::{NAMES, Partition, partitions_of};

const FETCH_VERSION: i16 = 9;

#[derive(Default)]
pub struct Offsets {
    accepted: BTreeMap<Serial, (Partition, i64)>,
    acknowledged: BTreeMap<Partition, Serial>,
}

impl Offsets {
    pub fn decided(&mut self, sent: &RequestMessage, answer: &ReplyMessage) {
        if let Request::Commit(commit) = &sent.request
            && message::error(&answer.response).is_none()
        {
            let (name, position) = (&commit.topics[0].name, &commit.topics[0].partitions[0]);
            let partition = Partition::with_name(name, position.partition_index, &answer.image);
            self.accepted.insert(answer.serial, (partition, position.committed_offset));
        }
    }

    pub fn sent(&mut self, answer: &ReplyMessage) {
        if let Some((partition, _)) = self.accepted.get(&answer.serial)
            && message::error(&answer.response).is_none()
        {
            let last = self.acknowledged.entry(*partition).or_default();
            *last = answer.serial.max(*last);
        }
    }

    pub fn check(&self, broker: &mut Broker) {
        let stored = fetch(broker);
        for partition in NAMES.iter().flat_map(|name| partitions_of(name, &broker.image)) {
            let acknowledged = self.acknowledged.get(&partition);
            let since = self.accepted.range(acknowledged.unwrap_or(&0)..).map(|(_, it)| it);
            let allowed: Vec<_> = since.filter(|it| it.0 == partition).map(|it| it.1).collect();
            let offset = stored.get(&partition);
            assert!(
                offset.map_or(acknowledged.is_none(), |offset| allowed.contains(offset)),
                "a commit is lost: {partition:?} is at {offset:?}, not at one of {allowed:?}"
            );
        }
    }
}

fn fetch(broker: &mut Broker) -> BTreeMap<Partition, i64> {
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
