//! The metrics that only share groups have.

use std::time::Duration;

use clattering_broker::PartitionReport;
use clattering_coordinator::{NamedPartition, ShareCounters};
use serde::{Deserialize, Serialize};

use super::{COMMIT, Exposition, GroupReading};

/// One share-partition, as its leader sees it.
#[derive(Serialize, Deserialize)]
pub(super) struct ShareReading {
    pub topic: String,
    pub index: i32,
    pub lag: i64,
    pub age: Option<Duration>,
    start_offset: i64,
    in_flight: i64,
    acquired: i64,
    is_at_lock_limit: bool,
    counters: ShareCounters,
}

impl ShareReading {
    pub fn of(((topic, index), partition): (&NamedPartition, &PartitionReport)) -> Option<Self> {
        let view = partition.share.as_ref()?;
        Some(Self {
            topic: topic.to_string(),
            index: *index,
            lag: view.lag,
            age: partition.backlog.age(),
            start_offset: view.start_offset,
            in_flight: partition.in_flight_count()?,
            acquired: view.acquired,
            is_at_lock_limit: view.is_at_lock_limit,
            counters: view.counters,
        })
    }
}

pub(super) fn add(text: &Exposition, groups: &[GroupReading]) {
    let of_partition = |name, help| text.gauge(name, help, &COMMIT);
    let start = of_partition(
        "clattering_sharegroup_start_offset",
        "The offset before which a share group has finished every record.",
    );
    let in_flight = of_partition(
        "clattering_sharegroup_in_flight_records",
        "The records that have been delivered, and are not finished.",
    );
    let acquired = of_partition(
        "clattering_sharegroup_acquired_records",
        "The records that workers hold a lock on.",
    );
    let at_limit = of_partition(
        "clattering_sharegroup_at_lock_limit",
        "1 while the limit on locks keeps new records from the workers.",
    );
    let counter = |name, help, label: Option<&'static str>| {
        text.counter(name, help, &Vec::from_iter(COMMIT.into_iter().chain(label)))
    };
    let deliveries =
        counter("clattering_sharegroup_deliveries_total", "Records given to workers.", None);
    let redeliveries = counter(
        "clattering_sharegroup_redeliveries_total",
        "Records given to workers that had been delivered before.",
        None,
    );
    let acknowledgements = counter(
        "clattering_sharegroup_acknowledgements_total",
        "Records that workers have acknowledged.",
        Some("type"),
    );
    let timeouts = counter(
        "clattering_sharegroup_lock_timeouts_total",
        "Records whose lock has timed out.",
        None,
    );
    let given_up = counter(
        "clattering_sharegroup_given_up_total",
        "Records that were finished without being accepted.",
        Some("reason"),
    );
    let dead_letters = counter(
        "clattering_sharegroup_dead_letters_total",
        "Records that were written to the dead-letter topic.",
        None,
    );
    for group in groups {
        for it in &group.shares {
            let (labels, counts) = ([&*group.id, &it.topic, &it.index.to_string()], it.counters);
            start(&labels, it.start_offset as f64);
            in_flight(&labels, it.in_flight as f64);
            acquired(&labels, it.acquired as f64);
            at_limit(&labels, it.is_at_lock_limit.into());
            for (counter, label, count) in [
                (&deliveries, None, counts.acquired),
                (&redeliveries, None, counts.redelivered),
                (&acknowledgements, Some("accept"), counts.accepted),
                (&acknowledgements, Some("release"), counts.released),
                (&acknowledgements, Some("reject"), counts.rejected),
                (&acknowledgements, Some("renew"), counts.renewed),
                (&timeouts, None, counts.lock_expired),
                (&given_up, Some("rejected"), counts.rejected),
                (&given_up, Some("delivery-limit"), counts.over_delivery_limit),
                (&dead_letters, None, counts.dead_lettered),
            ] {
                let labels = Vec::from_iter(labels.into_iter().chain(label));
                counter(&labels, count as f64);
            }
        }
    }
}
