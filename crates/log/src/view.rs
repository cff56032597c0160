//! The offsets that bound what readers may see of a partition.

use clattering_records::Offset;

/// The part of a partition that readers may see.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct View {
    pub log_start: Offset,
    /// The offset after the last published record.
    pub high_watermark: Offset,
    /// A `read_committed` reader sees only the offsets below this one.
    pub last_stable: Offset,
    /// This grows by the size of each published batch. Only the difference between two views of one
    /// process means anything.
    pub end_position: u64,
    /// Where `last_stable` lies on that scale.
    pub stable_position: u64,
}

impl View {
    /// Returns what a `read_committed` reader may see of this view.
    #[must_use]
    pub fn committed(self) -> Self {
        Self { high_watermark: self.last_stable, end_position: self.stable_position, ..self }
    }
}
