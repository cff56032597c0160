//! A topic's placement says in which shard each of its partitions is.

use std::collections::BTreeMap;
use std::sync::Arc;

use clattering_records::TopicId;
use serde::{Deserialize, Serialize};

/// The placement is empty on a single broker, and in a cluster until every node can read it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "StoredPlacement", into = "StoredPlacement")]
pub struct Placement {
    /// New partitions get this many replicas.
    pub factor: usize,
    pub partitions: Arc<Vec<PartitionPlacement>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PartitionPlacement {
    pub shard: usize,
    /// The partition's leader epoch is its shard's epoch plus this. So it rises at a move, although the
    /// new shard may be in a lower epoch than the old one.
    pub epoch_offset: i32,
    /// The partition entered its shard in this leader epoch. It is 0 for one that has never moved.
    pub first_epoch: i32,
    pub moving: Option<Move>,
}

/// A partition is on its way to the shard `to`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Move {
    pub to: usize,
    /// A user has asked for this reassignment, and may cancel it.
    pub is_requested: bool,
    pub freeze: Option<Freeze>,
}

/// The partition takes no writes and has no leader, so that its new replicas can copy its last records.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Freeze {
    /// This random number tells one freeze of a partition from the next.
    pub id: u32,
    /// Clients are told this leader epoch meanwhile. The shard's own may rise past the next shard's.
    pub epoch: i32,
}

impl PartitionPlacement {
    /// Places a partition that has never moved.
    pub fn new(shard: usize) -> Self {
        Self { shard, epoch_offset: 0, first_epoch: 0, moving: None }
    }

    /// Returns the shard in which the partition will be once it has moved.
    pub fn destination(&self) -> usize {
        self.moving.map_or(self.shard, |it| it.to)
    }

    pub fn freeze(&self) -> Option<Freeze> {
        self.moving?.freeze
    }

    /// Starts a move to `to` in place of any other. If the partition is there, this only cancels.
    pub(crate) fn move_to(&mut self, to: usize, is_requested: bool) {
        let freeze = self.moving.filter(|it| it.to == to).and_then(|it| it.freeze);
        self.moving = (to != self.shard).then_some(Move { to, is_requested, freeze });
    }
}

impl Placement {
    pub fn of(&self, index: i32) -> Option<&PartitionPlacement> {
        self.partitions.get(usize::try_from(index).ok()?)
    }

    /// Returns the placement of a partition, for a change.
    pub fn of_mut(&mut self, index: i32) -> Option<&mut PartitionPlacement> {
        Arc::make_mut(&mut self.partitions).get_mut(usize::try_from(index).ok()?)
    }

    /// Returns each partition's placement with its index.
    pub fn iter(&self) -> impl Iterator<Item = (i32, &PartitionPlacement)> {
        (0..).zip(self.partitions.iter())
    }

    pub(crate) fn push(&mut self, shard: usize) {
        Arc::make_mut(&mut self.partitions).push(PartitionPlacement::new(shard));
    }
}

/// Returns the shard of a partition that has no placement, if the cluster was founded with `data_shards`.
/// A topic's partitions take those in turn. This is part of the stored format.
pub fn unplaced_shard(topic: TopicId, index: i32, data_shards: usize) -> usize {
    let turn = u64::from(topic.0.as_u128() as u32) + u64::from(index.unsigned_abs());
    turn.checked_rem(data_shards as u64).map_or(0, |it| 1 + it as usize)
}

/// Each partition is stored as its shard, its epoch offset and its first epoch.
#[derive(Serialize, Deserialize)]
struct StoredPlacement {
    factor: usize,
    partitions: Vec<(usize, i32, i32)>,
    moves: BTreeMap<usize, Move>,
}

impl From<Placement> for StoredPlacement {
    fn from(Placement { factor, partitions }: Placement) -> Self {
        let moves =
            partitions.iter().enumerate().filter_map(|(index, it)| Some((index, it.moving?)));
        let partitions = partitions.iter().map(|it| (it.shard, it.epoch_offset, it.first_epoch));
        Self { factor, partitions: partitions.collect(), moves: moves.collect() }
    }
}

impl From<StoredPlacement> for Placement {
    fn from(StoredPlacement { factor, partitions, moves }: StoredPlacement) -> Self {
        let place = |(index, (shard, epoch_offset, first_epoch))| PartitionPlacement {
            shard,
            epoch_offset,
            first_epoch,
            moving: moves.get(&index).copied(),
        };
        Self {
            factor,
            partitions: Arc::new(partitions.into_iter().enumerate().map(place).collect()),
        }
    }
}
