//! AlterReplicaLogDirs. A broker has one data directory, so no replica has to move.
//!
//! `kafka-reassign-partitions` sends this for a file that names directories, as its rollback files do.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use clattering_metadata::Operation::Alter;
use clattering_metadata::Resource::Cluster;
use clattering_protocol::ErrorCode;
use clattering_protocol::messages::{
    AlterReplicaLogDirsRequest, AlterReplicaLogDirsResponse, TopicName,
};

use crate::api::{Api, Authorized, Call, ErrorForm, Gate, SelectorKind, added};
use crate::services::faults::{RequestPart, Selector};

/// Kafka adds 40 characters to a partition's name for the copy's directory, which may have 255.
const MAX_PARTITION_NAME: usize = 215;

impl Api for AlterReplicaLogDirsRequest {
    const VERSIONS: RangeInclusive<i16> = 1..=2;
    const SELECTORS: &[SelectorKind] = &[SelectorKind::Topic, SelectorKind::Partition];

    fn authorize(gate: Gate<'_, Self>) -> Authorized<'_, Self> {
        gate.require(Alter, |_| Cluster)
    }

    async fn handle(call: Call<'_>, request: Self) -> AlterReplicaLogDirsResponse {
        let (topics, own) = (call.topics(), call.env.data_dir.to_string_lossy());
        let check = |path: &str, name: &str, index| {
            if format!("{name}-{index}").len() > MAX_PARTITION_NAME {
                return Err(ErrorCode::InvalidTopicException);
            }
            if path != own {
                return Err(ErrorCode::LogDirNotFound);
            }
            match topics.named(name).ok_or(ErrorCode::UnknownTopicOrPartition)?.partition(index) {
                // The tool asks again after this error, until the replica has been created.
                Err(ErrorCode::NotLeaderOrFollower) => Err(ErrorCode::ReplicaNotAvailable),
                found => found.map(drop),
            }
        };
        answer(&request, |path, name, index| {
            check(path, name, index).err().map_or(0, |it| it.code())
        })
    }
}

impl ErrorForm for AlterReplicaLogDirsRequest {
    fn is_named_by(&self, selector: &Selector) -> bool {
        replicas(self).any(|(_, name, index)| selector.covers(RequestPart::partition(name, index)))
    }

    fn refusal(&self, _: i16, code: i16) -> AlterReplicaLogDirsResponse {
        answer(self, |_, _, _| code)
    }
}

/// Returns the directory, the topic and the partition of each replica that the request names.
fn replicas(request: &AlterReplicaLogDirsRequest) -> impl Iterator<Item = (&str, &TopicName, i32)> {
    let topics = request.dirs.iter().flat_map(|dir| dir.topics.iter().map(|it| (&*dir.path, it)));
    topics.flat_map(|(path, topic)| topic.partitions.iter().map(move |&it| (path, &topic.name, it)))
}

/// A partition that is named twice gets one result, which is that for its last directory.
fn answer(
    request: &AlterReplicaLogDirsRequest,
    code_of: impl Fn(&str, &str, i32) -> i16,
) -> AlterReplicaLogDirsResponse {
    let mut topics = BTreeMap::<_, BTreeMap<_, _>>::new();
    for (path, name, index) in replicas(request) {
        topics.entry(name).or_default().insert(index, code_of(path, name, index));
    }
    let mut reply = AlterReplicaLogDirsResponse::default();
    for (name, codes) in topics {
        let topic = added(&mut reply.results);
        topic.topic_name = name.clone();
        for (index, code) in codes {
            let result = added(&mut topic.partitions);
            (result.partition_index, result.error_code) = (index, code);
        }
    }
    reply
}
