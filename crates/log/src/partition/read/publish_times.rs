//! Remembers roughly when a partition's latest records became readable, whatever their timestamps
//! say.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use clattering_records::Offset;

const MAX_MARKS: usize = 5;
const SPACING: Duration = Duration::from_secs(10);

#[derive(Default)]
pub(crate) struct PublishTimes {
    /// Each mark holds the last stable offset before and after a rise, and the time at which the
    /// rise ended.
    marks: VecDeque<(Offset, Offset, Instant)>,
}

impl PublishTimes {
    pub fn note(&mut self, from: Offset, to: Offset) {
        if from >= to {
            return;
        }
        let is_close = matches!(self.marks.make_contiguous(), [.., a, b] if b.2 - a.2 < SPACING);
        let merged = self.marks.pop_back_if(|_| is_close);
        if self.marks.len() == MAX_MARKS {
            self.marks.pop_front();
        }
        self.marks.push_back((merged.map_or(from, |it| it.0), to, Instant::now()));
    }

    /// Returns a lower bound on how long `offset` has been readable, or `None` if the marks do not
    /// reach back that far.
    pub fn age_of(&self, offset: Offset) -> Option<Duration> {
        self.marks
            .iter()
            .find(|(from, to, _)| (from..to).contains(&&offset))
            .map(|it| it.2.elapsed())
    }
}
