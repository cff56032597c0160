//! A broker's part in a cluster. The [`Cluster`] replicates partitions and says who leads them.
//!
//! The metadata log is one of those partitions. Every node folds its own replica (`follow`), and
//! decides changes itself, which the leader appends only if the log has not moved on (`changes`).

mod changes;
mod follow;
mod headroom;
mod majority;
mod peers;

use std::sync::Arc;

use bytes::Bytes;
use clattering_log::Roll;
use clattering_records::{Timestamp, TopicId};
use clattering_replication::{BrokerCallbacks, LocalBroker};

pub(crate) use self::changes::enrol;
pub(crate) use self::headroom::Headroom;
pub use self::majority::NoMajority;
pub(crate) use self::peers::Question;
use crate::Boxed;
use crate::catalog::{METADATA_ROLL, METADATA_TOPIC_ID};
use crate::node::Node;
pub(crate) use clattering_replication::{Cluster, LeaderAndIsr, ShardLeaders, shard_of};

fn local_broker(node: &Arc<Node>) -> LocalBroker {
    let catalog = &node.catalog;
    LocalBroker {
        callbacks: Arc::<Node>::downgrade(node),
        store: catalog.store.clone(),
        metadata_log: catalog.metadata_log.clone(),
        metadata_end: catalog.in_effect.subscribe(),
    }
}

impl BrokerCallbacks for Node {
    fn rolling(&self, topic: TopicId) -> Option<(Timestamp, Roll)> {
        let roll = match topic {
            METADATA_TOPIC_ID => METADATA_ROLL,
            _ => self.catalog.topics().with_id(topic)?.roll(),
        };
        Some((self.clock.wall(), roll))
    }

    fn answer(self: Arc<Self>, question: &[u8]) -> Boxed<'_, Bytes> {
        Box::pin(async move { peers::answer(&self, question).await })
    }
}
