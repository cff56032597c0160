//! Sends one Fetch request to each leader, and unpacks the records.

use std::time::Duration;

use clattering_protocol::ErrorCode;
use clattering_protocol::messages::FetchRequest;
use clattering_protocol::messages::fetch_request::{FetchPartition, FetchTopic};
use clattering_protocol::messages::fetch_response::PartitionData;
use clattering_records::{
    BatchError, Offset, ProducerId, ReadCommittedFilter, Record, Timestamp, split,
};

use crate::client::Route;
use crate::client::partitions::{by_topic, check_partition};
use crate::{Client, Error, Offsets, Partition, Result};

const MAX_BYTES: i32 = 16 << 20;
pub(crate) const PARTITION_BYTES: i32 = 1 << 20;

#[derive(Clone, Copy)]
pub(crate) struct FetchLimits {
    pub wait: Duration,
    pub partition_bytes: i32,
    pub is_read_committed: bool,
}

/// What a fetch gave for one partition.
pub(crate) enum Fetched {
    Records { records: Vec<Record>, next: Offset },
    OutOfRange,
}

impl Client {
    pub(crate) fn fetch(
        &mut self,
        from: &Offsets,
        limits: FetchLimits,
    ) -> Result<Vec<(Partition, Fetched)>> {
        self.retry(|client| {
            let shares = client.by_leader(from.keys())?;
            let wait_ms = limits.wait.as_millis() as i32 / shares.len().max(1) as i32;
            let mut fetched = Vec::new();
            for (leader, share) in shares {
                let request = request(&share, from, limits).with_max_wait_ms(wait_ms);
                for topic in client.call(Route::Broker(leader), &request)?.responses {
                    for data in topic.partitions {
                        fetched.extend(unpack(&topic.topic, data, from)?);
                    }
                }
            }
            Ok(fetched)
        })
    }

    /// Returns the timestamp of the first committed record at or after `from`, if there is one.
    pub fn next_timestamp(
        &mut self,
        partition: &Partition,
        mut from: Offset,
    ) -> Result<Option<Timestamp>> {
        let limits =
            FetchLimits { wait: Duration::ZERO, partition_bytes: 1, is_read_committed: true };
        loop {
            match self.fetch(&[(partition.clone(), from)].into(), limits)?.pop() {
                Some((_, Fetched::Records { records, next }))
                    if records.is_empty() && next > from =>
                {
                    from = next
                }
                Some((_, Fetched::Records { records, .. })) => {
                    return Ok(records.first().map(|it| it.timestamp));
                }
                _ => return Ok(None),
            }
        }
    }
}

pub(crate) fn request(share: &[&Partition], from: &Offsets, limits: FetchLimits) -> FetchRequest {
    let asked = share.iter().map(|&partition| {
        let asked = FetchPartition::default()
            .with_partition(partition.1)
            .with_fetch_offset(from[partition].0);
        (partition, asked.with_partition_max_bytes(limits.partition_bytes))
    });
    FetchRequest::default()
        .with_min_bytes(1)
        .with_max_bytes(MAX_BYTES)
        .with_isolation_level(limits.is_read_committed.into())
        .with_topics(by_topic(asked, |name, asked| {
            FetchTopic::default().with_topic(name).with_partitions(asked)
        }))
}

fn unpack(
    topic: &str,
    data: PartitionData,
    from: &Offsets,
) -> Result<Option<(Partition, Fetched)>> {
    let index = data.partition_index;
    let partition = (topic.to_owned(), index);
    let Some(&from) = from.get(&partition) else { return Ok(None) };
    if data.error_code == ErrorCode::OffsetOutOfRange.code() {
        return Ok(Some((partition, Fetched::OutOfRange)));
    }
    check_partition(data.error_code, topic, index)?;
    let fetched = records(data, from);
    let damaged =
        |cause| Error::Invalid(format!("{topic}-{index} is damaged after offset {from}: {cause}"));
    Ok(Some((partition, fetched.map_err(damaged)?)))
}

fn records(data: PartitionData, from: Offset) -> Result<Fetched, BatchError> {
    let aborted = data.aborted_transactions.iter().flatten();
    let mut isolation = ReadCommittedFilter::new(
        aborted.map(|it| (Offset(it.first_offset), ProducerId(it.producer_id.0))),
    );
    let (mut records, mut next) = (Vec::new(), from);
    for batch in split(data.records.unwrap_or_default()) {
        let batch = match batch {
            // Kafka cuts the last batch at the byte limit.
            Err(BatchError::Truncated) => break,
            batch => batch?,
        };
        next = batch.next_offset();
        for record in isolation.records(&batch, from) {
            records.push(record?);
        }
    }
    Ok(Fetched::Records { records, next })
}
