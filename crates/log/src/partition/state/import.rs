//! Queues imported batches.
//!
//! The source has checked their sequences and epochs, and its compaction may have removed any batch
//! between them, so those checks are not made again. From the queue on, they are ordinary batches.

use super::{REPLICATED_WRITE_BYTES, State};
use crate::partition::shared::Shared;
use crate::{Import, Receipt, Rejection};

impl State {
    pub fn enqueue_import(
        &mut self,
        import: Import,
        shared: &Shared,
    ) -> Result<Receipt, Rejection> {
        let (Import { batches, leader_epoch, now, roll }, options) = (import, &shared.options);
        self.check_open()?;
        let mut actual = self.unpublished.next_offset;
        for batch in &batches {
            if batch.base_offset() != actual {
                return Err(Rejection::UnexpectedOffset { expected: batch.base_offset(), actual });
            }
            if batch.next_offset() <= actual {
                return Err(Rejection::EmptyBatch);
            }
            actual = batch.next_offset();
        }
        self.expire_producers(now, options.producer_expiry);
        if batches.iter().filter_map(|it| it.producer()).any(|it| self.producer(it.id).is_none()) {
            self.producer_count.check_room()?;
        }
        if self.unpublished.bytes >= options.max_backlog_bytes {
            return Err(Rejection::Backlog);
        }
        let room = if options.is_replicated { REPLICATED_WRITE_BYTES } else { usize::MAX };
        let mut last = Err(Rejection::EmptyBatch);
        for batch in batches {
            let base_offset = batch.base_offset();
            last = Ok(self.append(batch.placed(base_offset, leader_epoch), now, roll, room));
        }
        last
    }
}
