//! The offsets that ListOffsets has lately given to each client.
//!
//! A consumer without a commit asks ListOffsets where to begin. The request names no group, and
//! clients may share an id, so only the lowest answer is a safe guess at where a member began.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};
use std::net::IpAddr;

use clattering_records::{Offset, Timestamp, TopicId};
use parking_lot::Mutex;

const MAX_ANSWERS: usize = 4;
/// Beyond this many pairs of a partition and a client, the half that asked longest ago is forgotten.
const MAX_PAIRS: usize = 16384;

/// This is a partition, and the hash of a client's id and host.
type Pair = ((TopicId, i32), u64);

#[derive(Default)]
pub(crate) struct ListedOffsets {
    hasher: RandomState,
    /// Both the times and the offsets rise along each list.
    answers: Mutex<HashMap<Pair, Vec<(Timestamp, Offset)>>>,
}

impl ListedOffsets {
    pub(crate) fn note(
        &self,
        now: Timestamp,
        key: (TopicId, i32),
        client: (&str, IpAddr),
        offset: Offset,
    ) {
        let (pair, mut all) = (self.pair(key, client), self.answers.lock());
        if all.len() >= MAX_PAIRS && !all.contains_key(&pair) {
            let latest = |answers: &[(Timestamp, Offset)]| answers.last().map(|it| it.0);
            let mut times: Vec<_> = all.values().map(|it| latest(it)).collect();
            let middle = *times.select_nth_unstable(MAX_PAIRS / 2).1;
            all.retain(|_, answers| latest(answers) > middle);
        }
        let answers = all.entry(pair).or_default();
        answers.retain(|it| it.1 < offset);
        if answers.len() == MAX_ANSWERS {
            // The lowest offset now counts as a later answer, so it is never missed.
            answers[0].0 = answers.remove(1).0;
        }
        answers.push((now, offset));
    }

    /// Returns an offset that is no higher than any that the client was given from `since` on.
    pub(super) fn lowest(
        &self,
        since: Timestamp,
        key: (TopicId, i32),
        client: (&str, IpAddr),
    ) -> Option<Offset> {
        let all = self.answers.lock();
        all.get(&self.pair(key, client))?.iter().find(|it| it.0 >= since).map(|it| it.1)
    }

    fn pair(&self, key: (TopicId, i32), (id, host): (&str, IpAddr)) -> Pair {
        (key, self.hasher.hash_one((id, host.to_canonical())))
    }
}

#[cfg(test)]
mod tests {
    use std::net::Ipv4Addr;

    use super::*;

    #[test]
    fn later_answers_never_hide_a_lower_one() {
        let (listed, key) = (ListedOffsets::default(), (TopicId::NONE, 0));
        let client = ("c", Ipv4Addr::LOCALHOST.into());
        (0..100).for_each(|step| listed.note(Timestamp(step), key, client, Offset(step)));
        let lowest = |since| listed.lowest(Timestamp(since), key, client).map(|it| it.0);
        assert_eq!([0, 50, 99, 100].map(lowest), [Some(0), Some(0), Some(99), None]);
        assert_eq!(listed.lowest(Timestamp(0), key, ("other", client.1)), None);
    }
}
