//! DescribeLogDirs: the size of each partition, in the one data directory.

use std::collections::HashSet;
use std::ops::RangeInclusive;

use clattering_metadata::Operation::Describe;
use clattering_metadata::Resource::Cluster;
use clattering_protocol::messages::describe_log_dirs_response::{
    DescribeLogDirsPartition, DescribeLogDirsResult, DescribeLogDirsTopic,
};
use clattering_protocol::messages::{DescribeLogDirsRequest, DescribeLogDirsResponse};

use crate::api::{Api, Authorized, Call, Gate, top_level_error};
use crate::runtime::blocking;
use crate::storage::measure_volume;

// Before version 3, only a directory can have an error.
top_level_error!(DescribeLogDirsRequest, |_version, reply| {
    let directory = DescribeLogDirsResult::default().with_error_code(reply.error_code);
    reply.with_results(vec![directory])
});

impl Api for DescribeLogDirsRequest {
    const VERSIONS: RangeInclusive<i16> = 1..=5;

    /// A client of an old version takes the lack of directories for the refusal.
    fn authorize(gate: Gate<'_, Self>) -> Authorized<'_, Self> {
        gate.require(Describe, |_| Cluster)
            .map_err(|refusal| Box::new(refusal.with_results(Vec::new())))
    }

    async fn handle(call: Call<'_>, request: Self) -> DescribeLogDirsResponse {
        let wanted: Option<HashSet<_>> = request.topics.as_ref().map(|topics| {
            topics
                .iter()
                .flat_map(|it| it.partitions.iter().map(|&index| (&it.topic, index)))
                .collect()
        });
        let topics = call.topics();
        let described = topics.all().filter_map(|topic| {
            let is_wanted =
                |index| wanted.as_ref().is_none_or(|it| it.contains(&(&topic.wire_name, index)));
            let partitions = topic.replicas().filter(|(index, _)| is_wanted(*index)).map(
                |(index, partition)| {
                    let size = partition.log.size_bytes().cast_signed();
                    DescribeLogDirsPartition::default()
                        .with_partition_index(index)
                        .with_partition_size(size)
                },
            );
            let described = DescribeLogDirsTopic::default().with_partitions(partitions.collect());
            (!described.partitions.is_empty()).then(|| described.with_name(topic.wire_name.clone()))
        });
        let result = DescribeLogDirsResult::default().with_topics(described.collect());
        let dir = call.env.data_dir.clone();
        let result = result.with_log_dir(dir.to_string_lossy().into_owned().into());
        let volume = blocking(move || measure_volume(&dir)).await;
        let [size, free] = volume.map_or([-1; 2], |bytes| bytes.map(u64::cast_signed));
        let result = result.with_total_bytes(size).with_usable_bytes(free);
        DescribeLogDirsResponse::default().with_results(vec![result])
    }
}
