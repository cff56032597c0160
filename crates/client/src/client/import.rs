//! Reads batches as they are stored, and writes them to a Clattering broker at their offsets.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use bytes::{Buf, Bytes};
use clattering_protocol::messages::ProduceRequest;
use clattering_protocol::messages::produce_request::{PartitionProduceData, TopicProduceData};
use clattering_protocol::{ErrorCode, IMPORT_TAG};
use clattering_records::{BatchError, BatchHeader, Offset};

use crate::client::Route;
use crate::client::fetch::{FetchLimits, request};
use crate::client::partitions::{by_topic, check_partition};
use crate::client::topics::TIMEOUT_MS;
use crate::error::{check, check_with};
use crate::{Client, Error, Offsets, Partition, Result};

/// This is a batch whose checksum has not been verified.
pub struct RawBatch {
    pub header: BatchHeader,
    /// These bytes include the header.
    pub bytes: Bytes,
}

/// This is what an import writes to one partition in one request.
pub struct ImportWrite(Vec<u8>);

impl ImportWrite {
    /// The partition deletes its records below `start`, once it has the batches.
    pub fn new(start: Offset) -> Self {
        Self(start.0.to_be_bytes().into())
    }

    /// Adds a batch, which must begin where the log or the batch before it ends.
    pub fn push(&mut self, batch: &[u8]) {
        self.0.extend_from_slice(batch);
    }
}

impl Client {
    /// Fetches whole batches, with those of open and aborted transactions. A partition has `None` if
    /// its offset is out of range.
    pub fn fetch_batches(
        &mut self,
        from: &Offsets,
        partition_bytes: i32,
    ) -> Result<BTreeMap<Partition, Option<Vec<RawBatch>>>> {
        let limits =
            FetchLimits { wait: Duration::ZERO, partition_bytes, is_read_committed: false };
        self.retry(|client| {
            let mut fetched = BTreeMap::new();
            for (leader, share) in client.by_leader(from.keys())? {
                let reply = client.call(Route::Broker(leader), &request(&share, from, limits))?;
                check(reply.error_code, "broker", &leader.to_string())?;
                for topic in reply.responses {
                    for data in topic.partitions {
                        let (name, index) = (topic.topic.as_str(), data.partition_index);
                        if data.error_code == ErrorCode::OffsetOutOfRange.code() {
                            fetched.insert((name.to_owned(), index), None);
                            continue;
                        }
                        let partition = check_partition(data.error_code, name, index)?;
                        let batches =
                            split_raw(data.records.unwrap_or_default()).map_err(|it| {
                                Error::Invalid(format!("cannot read {name}-{index}: {it}"))
                            })?;
                        fetched.insert(partition, Some(batches));
                    }
                }
            }
            fetched.retain(|partition, _| from.contains_key(partition));
            Ok(fetched)
        })
    }

    /// Returns whether the broker takes imports from this user.
    pub fn may_import(&mut self) -> Result<bool> {
        let reply = self.retry(|client| client.call(Route::Any, &import_request()))?;
        Ok(reply.unknown_tagged_fields.contains_key(&IMPORT_TAG))
    }

    /// Writes the batches. It does not retry, because after a failure only the partitions' ends tell
    /// which batches have been stored.
    pub fn import(&mut self, writes: BTreeMap<Partition, ImportWrite>) -> Result<()> {
        let fields = BTreeMap::from_iter(writes.into_iter().map(|it| (it.0, Bytes::from(it.1.0))));
        for (leader, share) in self.retry(|client| client.by_leader(fields.keys()))? {
            let data = share.into_iter().map(|it| {
                let data = PartitionProduceData::default().with_index(it.1).with_records(None);
                (it, data.with_unknown_tagged_field(IMPORT_TAG, fields[it].clone()))
            });
            let request = import_request().with_topic_data(by_topic(data, |name, data| {
                TopicProduceData::default().with_name(name).with_partition_data(data)
            }));
            for topic in self.call(Route::Broker(leader), &request)?.responses {
                for it in topic.partition_responses {
                    let name = format!("{}-{}", topic.name.as_str(), it.index);
                    check_with(it.error_code, &it.error_message, "partition", &name)?;
                }
            }
        }
        Ok(())
    }

    /// Waits until this client sees the topic with at least `count` partitions.
    pub fn await_partitions(&mut self, name: &str, count: usize) -> Result<()> {
        self.retry(|client| match client.look_up(Some(name), false) {
            Ok(found) if found.iter().any(|it| it.partitions.len() >= count) => Ok(()),
            Err(failure) if !failure.is(ErrorCode::UnknownTopicOrPartition) => Err(failure),
            _ => check(ErrorCode::LeaderNotAvailable.code(), "topic", name),
        })
    }

    /// Returns the ids of the producers that these partitions remember.
    pub fn producer_ids(&mut self, partitions: &[Partition]) -> Result<BTreeSet<i64>> {
        Ok(self.producers(partitions)?.into_iter().map(|it| it.1.producer_id.0).collect())
    }
}

fn import_request() -> ProduceRequest {
    let request = ProduceRequest::default().with_acks(-1).with_timeout_ms(TIMEOUT_MS);
    request.with_unknown_tagged_field(IMPORT_TAG, Bytes::new())
}

fn split_raw(mut bytes: Bytes) -> Result<Vec<RawBatch>, BatchError> {
    let mut batches = Vec::new();
    loop {
        match BatchHeader::parse(&bytes) {
            Ok(header) if header.size() <= bytes.len() => {
                batches.push(RawBatch { header, bytes: bytes.slice(..header.size()) });
                bytes.advance(header.size());
            }
            // Kafka cuts the last batch at the byte limit.
            Ok(_) | Err(BatchError::Truncated) => return Ok(batches),
            Err(cause) => return Err(cause),
        }
    }
}
