//! Builds the view of a share-partition.

use std::ops::Range;

use clattering_metadata::ShareGroupSettings;
use clattering_records::{LeaderEpoch, Offset};

use super::{Delivery, SharePartition, State, length};
use crate::record::ShareKey;
use crate::share::view::{InFlightRange, InFlightState, SharePartitionView};

const MAX_SHOWN_RANGES: usize = 1000;

impl SharePartition {
    /// `log` reaches from the log's start to its high watermark.
    pub fn inspect(
        &self,
        key: &ShareKey,
        (topic, leader_epoch, log): (&str, LeaderEpoch, Range<Offset>),
        settings: &ShareGroupSettings,
    ) -> SharePartitionView {
        let start = self.start.max(log.start.0);
        let end = self.end().max(start);
        let count = |wanted: fn(&Delivery) -> bool| -> i64 {
            self.within(start..end).filter(|it| wanted(it.1)).map(|it| length(&it.0)).sum()
        };
        let in_flight = self.within(start..end).filter_map(|(offsets, it)| show(offsets, it));
        SharePartitionView {
            group: key.group.to_string(),
            topic: topic.into(),
            topic_id: key.topic.0.as_u128(),
            partition: key.partition,
            leader_epoch: leader_epoch.0,
            start_offset: start,
            end_offset: end,
            high_watermark: log.end.0,
            lag: log.end.0 - start - count(Delivery::is_finished),
            in_flight: in_flight.take(MAX_SHOWN_RANGES).collect(),
            acquired: count(|it| matches!(it.state, State::Acquired(_))),
            is_at_lock_limit: end - start >= settings.max_record_locks as i64,
            given_up: self.given_up.iter().map(|(_, range)| range.clone()).collect(),
            counters: self.counters,
            last_delivery_at_ms: self.last_delivery.map(|time| time.0),
        }
    }
}

fn show(offsets: Range<i64>, delivery: &Delivery) -> Option<InFlightRange> {
    let (state, lock) = match delivery.state {
        State::Available => (InFlightState::Available, None),
        State::Acquired(lock) => (InFlightState::Acquired, Some(lock)),
        State::Archiving(_) => (InFlightState::Archiving, None),
        State::Acknowledged | State::Archived => return None,
    };
    Some(InFlightRange {
        first_offset: offsets.start,
        last_offset: offsets.end - 1,
        state,
        delivery_count: delivery.count,
        holder: delivery.member.as_deref().map(Into::into),
        acquired_at_ms: lock.map(|it| it.acquired_at.0),
        lock_expires_at_ms: lock.map(|it| it.expires_at.0),
        last_return: delivery.last_return,
    })
}
