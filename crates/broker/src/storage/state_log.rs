//! A partition that holds the broker's own state, as keyed records.
//!
//! Its writer appends at the offset where it believes the log to end. After a lost write that
//! belief is wrong, so nothing that builds on the lost records can be stored: the writer must
//! replay the log first.

use std::error::Error;
use std::sync::Arc;

use bytes::Bytes;
use clattering_coordinator::TransactionPart;
use clattering_log::{Append, Partition, ReadError, Receipt, Rejection, Roll};
use clattering_records::{
    Batch, BatchBuilder, Codec, LeaderEpoch, Marker, Offset, Producer, ProducerId, Timestamp,
};

/// This bounds the keys in one batch of tombstones. Each key repeats a group id, which can have 32 KiB.
const MAX_TOMBSTONE_BYTES: usize = 16 << 20;

/// This is stored state that cannot be read back.
#[derive(Debug, thiserror::Error)]
pub enum LoadError {
    #[error(transparent)]
    Read(#[from] ReadError),
    #[error("at offset {offset}, {cause}")]
    Record { offset: Offset, cause: String },
}

/// This is what a replay finds.
pub(crate) enum Entry<'a> {
    Record {
        key: &'a [u8],
        value: Option<&'a [u8]>,
        /// This is the producer whose transaction it belongs to.
        transaction: Option<ProducerId>,
    },
    Marker(Marker),
}

#[derive(Clone)]
pub(crate) struct StateLog {
    partition: Arc<Partition>,
    epoch: LeaderEpoch,
    end: Offset,
}

impl StateLog {
    pub(crate) fn new(partition: Arc<Partition>, epoch: LeaderEpoch) -> Self {
        Self { partition, epoch, end: Offset::NONE }
    }

    /// Gives each entry to `fold`, and is then ready to append. This call blocks.
    pub(crate) fn replay<E: Error>(
        &mut self,
        fold: impl FnMut(Entry<'_>) -> Result<(), E>,
    ) -> Result<(), LoadError> {
        self.end = replay(&self.partition, Offset(0), fold)?;
        Ok(())
    }

    /// Resumes at the end of the log. The writer must have nothing in flight, and no state beyond what
    /// is published.
    pub(crate) fn forget_lost_writes(&mut self) {
        self.end = self.partition.view().high_watermark;
    }

    pub(crate) fn flush(&self) {
        self.partition.flush();
    }

    /// Submits keys and values as one batch, of which a crash keeps all or nothing. It is written
    /// by the next flush. Tombstones alone can be too many for that, and a crash may keep their start.
    pub(crate) fn append(
        &mut self,
        now: Timestamp,
        roll: Roll,
        records: impl IntoIterator<Item = (Bytes, Option<Bytes>)>,
        transaction: Option<TransactionPart>,
    ) -> Result<Receipt, Rejection> {
        let mut records = Vec::from_iter(records);
        if transaction.is_none() && records.iter().all(|(_, value)| value.is_none()) {
            while let Some(count) = leading_part(&records) {
                self.submit(now, roll, batch_of(now, records.drain(..count), None))?;
            }
        }
        self.submit(now, roll, batch_of(now, records, transaction))
    }

    fn submit(&mut self, now: Timestamp, roll: Roll, batch: Batch) -> Result<Receipt, Rejection> {
        let expect_offset = Some(std::mem::replace(&mut self.end, Offset::NONE));
        let receipt = self.partition.submit_lazily(Append {
            batch,
            leader_epoch: self.epoch,
            now,
            expect_offset,
            roll,
            guard: None,
        })?;
        self.end = receipt.next_offset;
        Ok(receipt)
    }
}

/// Returns how many of the tombstones fit in one batch, unless they all do.
fn leading_part(tombstones: &[(Bytes, Option<Bytes>)]) -> Option<usize> {
    let mut bytes = 0;
    tombstones.iter().position(|(key, _)| {
        let is_full = bytes >= MAX_TOMBSTONE_BYTES;
        bytes += key.len();
        is_full
    })
}

/// Gives each entry from `from` on to `fold`, and returns the offset after them. This call blocks.
pub(crate) fn replay<E: Error>(
    partition: &Partition,
    from: Offset,
    mut fold: impl FnMut(Entry<'_>) -> Result<(), E>,
) -> Result<Offset, LoadError> {
    let end = partition.view().high_watermark;
    for batch in partition.replay_from(from) {
        let batch = batch?;
        if batch.base_offset() >= end {
            break;
        }
        let fault = |cause: &dyn Error| LoadError::Record {
            offset: batch.base_offset(),
            cause: cause.to_string(),
        };
        if batch.is_control() {
            let marker = batch.marker().map(Entry::Marker);
            marker.map_or(Ok(()), &mut fold).map_err(|cause| fault(&cause))?;
            continue;
        }
        let transaction = batch.producer().map(|producer| producer.id);
        for record in batch.records() {
            let record = record.map_err(|cause| fault(&cause))?;
            let (key, value) = (record.key.as_deref().unwrap_or_default(), record.value.as_deref());
            fold(Entry::Record { key, value, transaction }).map_err(|cause| fault(&cause))?;
        }
    }
    Ok(end)
}

pub(crate) fn batch_of(
    now: Timestamp,
    records: impl IntoIterator<Item = (Bytes, Option<Bytes>)>,
    transaction: Option<TransactionPart>,
) -> Batch {
    let build = |mut builder: BatchBuilder| {
        records
            .into_iter()
            .for_each(|(key, value)| builder.push(now, Some(&key), value.as_deref()));
        builder.build()
    };
    let builder = BatchBuilder::new(Codec::None);
    match transaction {
        None => build(builder),
        Some(TransactionPart::Records(it)) => {
            build(builder.producer(Producer::without_sequence(it.id, it.epoch)).transactional())
        }
        Some(TransactionPart::End(marker)) => marker.to_batch(now),
    }
}
