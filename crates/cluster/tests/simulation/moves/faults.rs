//! The faults that hit a move.

use std::time::Duration;

use clattering_broker::Control;
use clattering_metadata::METADATA_SHARD;
use tokio::time::{Instant, sleep};

use super::Story;
use crate::fault::Fault;
use crate::world::End;

/// A fault that is meant for a freeze waits at most this long for one.
const FREEZE_WAIT: Duration = Duration::from_secs(3);

const FAULTS: [Fault; 9] = [
    Fault::Down(End::Stop),
    Fault::Down(End::Kill),
    Fault::Down(End::Kill),
    Fault::Down(End::PowerLoss),
    Fault::Blackout,
    Fault::Isolated,
    Fault::Deaf,
    Fault::Mute,
    Fault::Cut,
];

/// Returns the nodes of the old and the new shard of a partition that is frozen.
fn nodes_in_freeze(control: &Control) -> Option<Vec<i32>> {
    let image = control.image();
    let mut partitions = image.topics().flat_map(|it| it.placement.iter());
    let (_, frozen) = partitions.find(|(_, it)| it.freeze().is_some())?;
    let (old, new) = (image.shard(frozen.shard)?, image.shard(frozen.destination())?);
    Some(old.nodes().chain(new.nodes()).collect())
}

impl Story {
    /// Injects up to three faults, one after another. At most one is a wipe, so that a majority of each
    /// shard keeps its data. A node that is `away` stays down, and then no other is wiped.
    pub(super) async fn inject_faults(&mut self, away: Option<i32>) {
        let mut faults = Vec::from_iter(self.rng.choose_multiple(FAULTS, 2));
        if away.is_none() && self.rng.bool() {
            faults.push(Fault::Down(End::Wipe));
        }
        self.rng.shuffle(&mut faults);
        let nodes = Vec::from_iter(self.world.nodes().into_iter().filter(|it| Some(*it) != away));
        for fault in faults {
            let involved = self.await_moment().await;
            let victim = self.victim(&nodes, &involved);
            self.inject(fault, victim, &nodes).await;
        }
    }

    /// Waits for a random time, or for a freeze. Returns the nodes that take part in that freeze.
    pub(super) async fn await_moment(&mut self) -> Vec<i32> {
        let is_for_freeze = self.rng.bool();
        let random = Duration::from_millis(self.rng.u64(..1000));
        let deadline = Instant::now() + if is_for_freeze { FREEZE_WAIT } else { random };
        while Instant::now() < deadline {
            if is_for_freeze
                && let Some(nodes) = self.world.controls().iter().find_map(nodes_in_freeze)
            {
                sleep(Duration::from_millis(self.rng.u64(..60))).await;
                return nodes;
            }
            sleep(Duration::from_millis(20)).await;
        }
        Vec::new()
    }

    /// Picks the controller a third of the time, and otherwise prefers the `involved` nodes.
    fn victim(&mut self, nodes: &[i32], involved: &[i32]) -> i32 {
        let controller = |it: &Control| Some(it.image().shard_state(METADATA_SHARD)?.leader);
        let wanted = match self.rng.u8(..3) {
            0 => self.world.controls().iter().find_map(controller),
            _ => self.rng.choice(involved).copied(),
        };
        wanted.filter(|it| nodes.contains(it)).unwrap_or(nodes[self.rng.usize(..nodes.len())])
    }

    async fn inject(&mut self, fault: Fault, node: i32, running: &[i32]) {
        let Self { world, rng, observer, .. } = self;
        fault
            .begin(world, (node, running), rng, |others, rng| others[rng.usize(..others.len())])
            .await;
        if matches!(fault, Fault::Blackout | Fault::Down(End::PowerLoss | End::Wipe)) {
            observer.forget_copies();
        }
        if matches!(fault, Fault::Down(End::Wipe)) {
            observer.allow_for_wipe();
        }
        sleep(Duration::from_millis(rng.u64(..4000))).await;
        world.network.cut([]);
        running.iter().for_each(|&node| world.start_node(node));
    }
}
