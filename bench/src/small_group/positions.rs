//! Follows a group's position in each partition, and so tells when a rewind has reached its members.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use tokio::sync::watch;
use tokio::time::timeout;

use crate::admin::TIMEOUT;
use crate::ownership::MemberId;

#[derive(Clone, Default)]
pub struct Positions(watch::Sender<State>);

#[derive(Default)]
struct State {
    next_offsets: BTreeMap<usize, i64>,
    jumps: Vec<Jump>,
}

/// The arrival of a record that does not follow the previous record of its partition.
struct Jump {
    member: MemberId,
    partition: usize,
    distance: i64,
    at: Instant,
}

impl Positions {
    pub fn read(&self, member: MemberId, partition: usize, offset: i64) {
        self.0.send_if_modified(|state| {
            let expected = state.next_offsets.insert(partition, offset + 1).unwrap_or(offset);
            let distance = offset - expected;
            if distance != 0 {
                state.jumps.push(Jump { member, partition, distance, at: Instant::now() });
            }
            distance != 0
        });
    }

    pub fn forget_jumps(&self) {
        self.0.send_modify(|state| state.jumps.clear());
    }

    /// Waits until each partition has jumped once, by `distance`. Returns the time at which each
    /// member received its first record after a jump.
    pub async fn await_jumps(&self, distance: i64) -> Result<Vec<Instant>> {
        let mut changes = self.0.subscribe();
        let all = changes.wait_for(|state| state.jumps.len() >= state.next_offsets.len());
        let state = timeout(TIMEOUT, all).await.context("a partition was not rewound")??;
        let (mut partitions, mut firsts) = (BTreeSet::new(), BTreeMap::new());
        for jump in &state.jumps {
            let Jump { partition, distance: moved, .. } = *jump;
            ensure!(moved == distance, "partition {partition} moved by {moved}, not {distance}");
            ensure!(partitions.insert(partition), "partition {partition} moved twice");
            firsts.entry(jump.member).or_insert(jump.at);
        }
        Ok(firsts.into_values().collect())
    }
}
