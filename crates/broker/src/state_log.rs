//! A partition that holds the broker's own state, as keyed records.
//!
//! Its writer appends at the offset where it believes the log to end. After a lost write that
//! belief is wrong, so nothing that builds on the lost records can be stored: the writer must
//! replay the log first.

use std::error::Error;
use std::sync::Arc;

use bytes::Bytes;
use clattering_log::{Command, Partition, ReadError, Receipt, Rejection};
use clattering_records::{BatchBuilder, Codec, LeaderEpoch, Offset, Timestamp};

/// Stored state that cannot be read back.
#[derive(Debug, thiserror::Error)]
pub enum LoadError {
    #[error(transparent)]
    Read(#[from] ReadError),
    #[error("at offset {offset}, {cause}")]
    Record { offset: Offset, cause: String },
}

#[derive(Clone)]
pub(crate) struct StateLog {
    partition: Arc<Partition>,
    epoch: LeaderEpoch,
    segment_bytes: u64,
    end: Offset,
}

impl StateLog {
    pub(crate) fn new(partition: Arc<Partition>, epoch: LeaderEpoch, segment_bytes: u64) -> Self {
        Self { partition, epoch, segment_bytes, end: Offset::NONE }
    }

    /// Gives each record's key and value to `fold`, and is then ready to append. Blocks.
    pub(crate) fn replay<E: Error>(
        &mut self,
        mut fold: impl FnMut(&[u8], Option<&[u8]>) -> Result<(), E>,
    ) -> Result<(), LoadError> {
        for batch in self.partition.replay() {
            let batch = batch?;
            let fault = |cause: &dyn Error| LoadError::Record {
                offset: batch.base_offset(),
                cause: cause.to_string(),
            };
            for record in batch.records() {
                let record = record.map_err(|cause| fault(&cause))?;
                fold(record.key.as_deref().unwrap_or_default(), record.value.as_deref())
                    .map_err(|cause| fault(&cause))?;
            }
        }
        self.forget_lost_writes();
        Ok(())
    }

    /// For a writer that has nothing in flight, and holds no state beyond what is published.
    pub(crate) fn forget_lost_writes(&mut self) {
        self.end = self.partition.view().high_watermark;
    }

    pub(crate) fn flush(&self) {
        self.partition.flush();
    }

    /// Submits keys and values as one batch, of which a crash keeps all or nothing. It is written
    /// by the next flush.
    pub(crate) fn append(
        &mut self,
        now: Timestamp,
        records: impl IntoIterator<Item = (Bytes, Option<Bytes>)>,
    ) -> Result<Receipt, Rejection> {
        let mut builder = BatchBuilder::new(Codec::None);
        for (key, value) in records {
            builder.push(now, Some(&key), value.as_deref());
        }
        let expect_offset = Some(std::mem::replace(&mut self.end, Offset::NONE));
        let receipt = self.partition.submit_lazily(Command::Append {
            batch: builder.build(),
            leader_epoch: self.epoch,
            now,
            expect_offset,
            segment_bytes: self.segment_bytes,
        })?;
        self.end = receipt.next_offset;
        Ok(receipt)
    }
}
