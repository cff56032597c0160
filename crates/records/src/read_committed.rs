//! Decides which batches a `read_committed` reader is shown (KIP-98).

use std::collections::HashSet;

use crate::{Batch, BatchError, Offset, ProducerId, Record};

/// Follows the aborted transactions that a read lists, through that read's batches.
#[derive(Debug)]
pub struct ReadCommittedFilter {
    /// The aborted transactions that have not begun yet, with the next one last.
    upcoming: Vec<(Offset, ProducerId)>,
    aborting: HashSet<ProducerId>,
}

impl ReadCommittedFilter {
    /// Takes the first offset and the producer of each aborted transaction.
    pub fn new(aborted: impl IntoIterator<Item = (Offset, ProducerId)>) -> Self {
        let mut upcoming: Vec<_> = aborted.into_iter().collect();
        upcoming.sort_by_key(|(first, _)| std::cmp::Reverse(*first));
        Self { upcoming, aborting: HashSet::new() }
    }

    /// Returns the records of the next batch from offset `from` on, unless it is aborted or a
    /// marker.
    pub fn records(
        &mut self,
        batch: &Batch,
        from: Offset,
    ) -> impl Iterator<Item = Result<Record, BatchError>> + use<> {
        let records = self.shows(batch).then(|| batch.records()).into_iter().flatten();
        records.filter(move |record| !record.as_ref().is_ok_and(|record| record.offset < from))
    }

    fn shows(&mut self, batch: &Batch) -> bool {
        while let Some((_, producer)) =
            self.upcoming.pop_if(|(first, _)| *first <= batch.last_offset())
        {
            self.aborting.insert(producer);
        }
        if let Some(marker) = batch.marker().filter(|marker| !marker.commit) {
            self.aborting.remove(&marker.producer_id);
        }
        let producer = batch.producer().filter(|_| batch.is_transactional());
        !batch.is_control() && producer.is_none_or(|producer| !self.aborting.contains(&producer.id))
    }
}
