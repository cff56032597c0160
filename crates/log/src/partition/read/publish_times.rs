//! Remembers roughly when a partition's latest records became readable, whatever their timestamps
//! say.

use std::collections::VecDeque;
use std::ops::Range;
use std::time::{Duration, Instant};

use clattering_records::Offset;

const MAX_MARKS: usize = 5;
const SPACING: Duration = Duration::from_secs(10);

#[derive(Default)]
pub(crate) struct PublishTimes {
    marks: VecDeque<Mark>,
}

/// The last stable offset rose through `offsets` between these two times.
struct Mark {
    offsets: Range<Offset>,
    began: Instant,
    ended: Instant,
}

impl PublishTimes {
    pub fn note(&mut self, from: Offset, to: Offset) {
        if from >= to {
            return;
        }
        let is_close =
            matches!(self.marks.make_contiguous(), [.., a, b] if b.ended - a.ended < SPACING);
        let merged = self.marks.pop_back_if(|_| is_close);
        if self.marks.len() == MAX_MARKS {
            self.marks.pop_front();
        }
        let ended = Instant::now();
        let (from, began) = merged.map_or((from, ended), |it| (it.offsets.start, it.began));
        self.marks.push_back(Mark { offsets: from..to, began, ended });
    }

    /// Returns a lower bound on how long `offset` has been readable, or `None` if the marks do not
    /// reach back that far.
    pub fn age_of(&self, offset: Offset) -> Option<Duration> {
        self.mark_of(offset).map(|it| it.ended.elapsed())
    }

    /// Says whether `offset` surely became readable after `time`.
    pub fn is_newer_than(&self, offset: Offset, time: Instant) -> bool {
        self.mark_of(offset).is_some_and(|it| it.began > time)
    }

    fn mark_of(&self, offset: Offset) -> Option<&Mark> {
        self.marks.iter().find(|it| it.offsets.contains(&offset))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_record_is_not_new_just_because_it_shares_a_mark_with_a_new_one() {
        let mut times = PublishTimes::default();
        let before = Instant::now() - Duration::from_nanos(1);
        (0..2).for_each(|offset| times.note(Offset(offset), Offset(offset + 1)));
        let between = Instant::now();
        times.note(Offset(2), Offset(3));
        assert_eq!(times.marks.len(), 2);
        assert!(times.is_newer_than(Offset(1), before));
        assert!(!times.is_newer_than(Offset(1), between));
        assert!(!times.is_newer_than(Offset(3), before));
    }
}
