//! The faults of the seeded stories.

use fastrand::Rng;

use crate::world::{End, World};

#[derive(Clone, Copy, Debug)]
pub enum Fault {
    Down(End),
    /// All nodes lose power at once.
    Blackout,
    Isolated,
    /// The node receives nothing.
    Deaf,
    /// Nothing that the node sends arrives.
    Mute,
    /// The node is cut off from one of the others.
    Cut,
    FullDisk,
}

impl Fault {
    /// Lets the fault hit `node`, which is one of the `running` nodes. For a cut, `choose` picks the other
    /// node.
    pub async fn begin(
        self,
        world: &World,
        (node, running): (i32, &[i32]),
        rng: &mut Rng,
        choose: fn(&[i32], &mut Rng) -> i32,
    ) {
        let others = Vec::from_iter(world.nodes().into_iter().filter(|it| *it != node));
        let (inward, outward) =
            (others.iter().map(|&it| (it, node)), others.iter().map(|&it| (node, it)));
        tracing::info!("{self:?}: node {node}");
        match self {
            Self::Down(end) => world.end(node, end, rng).await,
            Self::Blackout => {
                for &node in running {
                    world.end(node, End::PowerLoss, rng).await;
                }
            }
            Self::Isolated => world.network.cut(inward.chain(outward)),
            Self::Deaf => world.network.cut(inward),
            Self::Mute => world.network.cut(outward),
            Self::Cut => {
                let other = choose(&others, rng);
                world.network.cut([(node, other), (other, node)]);
            }
            Self::FullDisk => world.fill_disk(node),
        }
    }
}
