//! The control batch that ends a producer's transaction on one partition (KIP-98).

use bytes::Buf;

use crate::batch::header::CONTROL_BIT;
use crate::{Batch, BatchBuilder, Codec, Producer, ProducerEpoch, ProducerId, Timestamp};

/// The version of both the key and the value.
const VERSION: [u8; 2] = [0, 0];
const ABORT: i16 = 0;
const COMMIT: i16 = 1;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Marker {
    pub producer_id: ProducerId,
    pub producer_epoch: ProducerEpoch,
    pub commit: bool,
    /// Fences the markers of a coordinator that has been replaced.
    pub coordinator_epoch: i32,
}

impl Marker {
    pub fn to_batch(self, now: Timestamp) -> Batch {
        let producer = Producer::without_sequence(self.producer_id, self.producer_epoch);
        let mut builder = BatchBuilder::new(Codec::None)
            .producer(producer)
            .transactional()
            .with_flags(CONTROL_BIT);
        let key = [VERSION, if self.commit { COMMIT } else { ABORT }.to_be_bytes()].concat();
        let value = [&VERSION[..], &self.coordinator_epoch.to_be_bytes()].concat();
        builder.push(now, Some(&key), Some(&value));
        builder.build()
    }
}

impl Batch {
    /// Returns the marker that this batch is, if it is one.
    pub fn marker(&self) -> Option<Marker> {
        let producer = self.producer().filter(|_| self.is_control())?;
        let record = self.records().next()?.ok()?;
        let kind = record.key?.get(VERSION.len()..)?.try_get_i16().ok()?;
        let coordinator_epoch = record.value?.get(VERSION.len()..)?.try_get_i32().ok()?;
        matches!(kind, ABORT | COMMIT).then_some(Marker {
            producer_id: producer.id,
            producer_epoch: producer.epoch,
            commit: kind == COMMIT,
            coordinator_epoch,
        })
    }
}
