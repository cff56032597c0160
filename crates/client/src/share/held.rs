//! The records that a member has acquired, and what it will tell the broker about each.

use std::collections::BTreeMap;

use clattering_protocol::messages::share_acknowledge_request::{
    AcknowledgePartition, AcknowledgementBatch,
};
use clattering_protocol::messages::share_fetch_response::PartitionData;
use clattering_records::{BatchError, Offset, Record, split};

/// The acknowledgement of an acquired offset that has no record.
const GAP: i8 = 0;
const RENEW: i8 = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Acknowledgement {
    /// The record has been processed.
    Accept = 1,
    /// The record should be delivered again.
    Release = 2,
    /// The record cannot be processed, and should not be delivered again.
    Reject = 3,
}

/// Maps a partition's index and a first offset to a last offset and an acknowledgement. An entry is
/// either one record or one gap.
#[derive(Default)]
pub(super) struct Held(BTreeMap<(i32, i64), (i64, i8)>);

impl Held {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Returns the acquired records of a reply, whose batches may also have other members' records.
    pub fn acquire(&mut self, data: &PartitionData) -> Result<Vec<Record>, BatchError> {
        let mut sent = BTreeMap::new();
        for batch in split(data.records.clone().unwrap_or_default()) {
            match batch {
                // Kafka cuts the last batch at the byte limit.
                Err(BatchError::Truncated) => break,
                Ok(batch) if batch.header().is_control() => {}
                batch => {
                    for record in batch?.records() {
                        let record = record?;
                        sent.insert(record.offset.0, record);
                    }
                }
            }
        }
        let (index, mut acquired) = (data.partition_index, Vec::new());
        for range in data.acquired_records.iter().filter(|it| it.first_offset <= it.last_offset) {
            let mut next = range.first_offset;
            for (&offset, record) in sent.range(range.first_offset..=range.last_offset) {
                if next < offset {
                    self.0.insert((index, next), (offset - 1, GAP));
                }
                self.0.insert((index, offset), (offset, Acknowledgement::Release as i8));
                acquired.push(record.clone());
                next = offset.saturating_add(1);
            }
            if next <= range.last_offset {
                self.0.insert((index, next), (range.last_offset, GAP));
            }
        }
        Ok(acquired)
    }

    pub fn set(&mut self, index: i32, offset: Offset, acknowledgement: Acknowledgement) {
        self.0.entry((index, offset.0)).and_modify(|it| it.1 = acknowledgement as i8);
    }

    /// Lists the acknowledgements, with one batch for each run of equal ones.
    pub fn to_wire(&self, is_renewal: bool) -> Vec<AcknowledgePartition> {
        let mut partitions = BTreeMap::<i32, Vec<AcknowledgementBatch>>::new();
        for (&(index, first), &(last, kind)) in &self.0 {
            let kind = if is_renewal { RENEW } else { kind };
            let batches = partitions.entry(index).or_default();
            match batches.last_mut() {
                Some(run) if run.last_offset + 1 == first && run.acknowledge_types == [kind] => {
                    run.last_offset = last;
                }
                _ => batches.push(
                    AcknowledgementBatch::default()
                        .with_first_offset(first)
                        .with_last_offset(last)
                        .with_acknowledge_types(vec![kind]),
                ),
            }
        }
        Vec::from_iter(partitions.into_iter().map(|(index, batches)| {
            AcknowledgePartition::default()
                .with_partition_index(index)
                .with_acknowledgement_batches(batches)
        }))
    }
}

#[cfg(test)]
mod tests {
    use clattering_protocol::messages::share_fetch_response::AcquiredRecords;
    use clattering_records::{BatchBuilder, Codec, Timestamp};

    use super::*;

    #[test]
    fn only_acquired_records_are_held_and_missing_ones_are_gaps() {
        let mut builder = BatchBuilder::new(Codec::None);
        (0..5).for_each(|_| builder.push(Timestamp(0), None, None));
        let range = AcquiredRecords::default().with_first_offset(2).with_last_offset(7);
        let data = PartitionData::default()
            .with_records(Some(builder.build().to_bytes()))
            .with_acquired_records(vec![range]);
        let mut held = Held::default();
        let offsets = Vec::from_iter(held.acquire(&data).unwrap().iter().map(|it| it.offset.0));
        assert_eq!(offsets, [2, 3, 4]);
        (1..=3).for_each(|offset| held.set(0, Offset(offset), Acknowledgement::Accept));
        let batches = held.to_wire(false).remove(0).acknowledgement_batches;
        let runs =
            batches.iter().map(|it| (it.first_offset, it.last_offset, it.acknowledge_types[0]));
        assert_eq!(Vec::from_iter(runs), [(2, 3, 1), (4, 4, 2), (5, 7, GAP)]);
    }
}
