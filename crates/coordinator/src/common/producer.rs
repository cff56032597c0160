//! Both coordinators identify a transactional producer by its id and epoch.

use clattering_records::{ProducerEpoch, ProducerId};

/// A producer id and an epoch identify a transactional producer. A later epoch fences the earlier
/// ones.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ProducerIdAndEpoch {
    pub id: ProducerId,
    pub epoch: ProducerEpoch,
}

impl ProducerIdAndEpoch {
    /// The highest epoch is reserved, so that the epoch before it can still be fenced.
    pub(crate) fn is_exhausted(self) -> bool {
        self.epoch.0 >= i16::MAX - 1
    }

    pub(crate) fn next(self) -> Self {
        Self { epoch: ProducerEpoch(self.epoch.0.saturating_add(1)), ..self }
    }

    pub(crate) fn first(id: ProducerId) -> Self {
        Self { id, epoch: ProducerEpoch(0) }
    }
}
