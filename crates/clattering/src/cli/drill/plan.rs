//! The blows of one drill, which depend only on its seed.

use std::fmt;

use clap::ValueEnum;

pub const MAX_ADDED_PARTITIONS: i32 = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum BlowKind {
    Join,
    Leave,
    KillAfterCommit,
    KillBeforeCommit,
    KillInRevocation,
    Freeze,
    FailCommit,
    DropCommitReply,
    AddPartitions,
    RestartBroker,
}

impl BlowKind {
    pub const ALL: [Self; 10] = [
        Self::Join,
        Self::Leave,
        Self::KillAfterCommit,
        Self::KillBeforeCommit,
        Self::KillInRevocation,
        Self::Freeze,
        Self::FailCommit,
        Self::DropCommitReply,
        Self::AddPartitions,
        Self::RestartBroker,
    ];

    /// Names what the broker must see before the blow can fall.
    pub fn cue(self, is_share_group: bool) -> &'static str {
        match self {
            _ if self.needs_commit() && is_share_group => "an acknowledgement",
            _ if self.needs_commit() => "a commit",
            Self::KillInRevocation => "a copy to give up a partition",
            _ => "a fetch",
        }
    }

    pub fn needs_commit(self) -> bool {
        matches!(
            self,
            Self::KillAfterCommit
                | Self::KillBeforeCommit
                | Self::FailCommit
                | Self::DropCommitReply
        )
    }
}

impl fmt::Display for BlowKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.to_possible_value().expect("no blow is hidden").get_name())
    }
}

#[derive(Debug, PartialEq, Eq)]
pub struct Plan {
    pub seed: u64,
    pub blows: Vec<BlowKind>,
    pub added_partitions: i32,
}

impl Plan {
    /// The join comes first, so that a copy can later leave without a replacement. Skipping a blow
    /// does not change the order of the others.
    pub fn new(seed: u64, skipped: &[BlowKind]) -> Self {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut blows = BlowKind::ALL.to_vec();
        random.shuffle(&mut blows[1..]);
        blows.retain(|kind| !skipped.contains(kind));
        Self { seed, blows, added_partitions: random.i32(1..=MAX_ADDED_PARTITIONS) }
    }

    pub fn fit_share_group(&mut self) {
        self.blows.retain(|kind| *kind != BlowKind::KillInRevocation);
    }
}
