//! Drives coordinators: one for each partition of an internal topic.

mod shard;

use std::sync::Arc;

use clattering_coordinator::{BatchNumber, Output, RecordError, partition_for};
use clattering_metadata::Image;
use clattering_records::{Timestamp, TopicId};
use parking_lot::RwLock;

use crate::node::Node;
use crate::state_log::Entry;

pub(crate) use self::shard::{Answer, Shard, Tenure, Write};

/// A state machine of the coordinator crate, whose methods of these names say what they do.
pub(crate) trait Coordinator: Send + Sized + 'static {
    const TOPIC: &'static str;
    type Response: Send;
    type Event;

    fn new(node: &Node) -> Self;
    fn replay(&mut self, entry: Entry<'_>) -> Result<(), RecordError>;
    fn loaded(&mut self, now: Timestamp, image: &Image);
    fn unload(&mut self);
    fn advance(&mut self, now: Timestamp, image: &Image);
    fn next_deadline(&self) -> Option<Timestamp>;
    fn drain(&mut self, now: Timestamp, image: &Image) -> Output<Self::Response, Self::Event>;

    /// The batch that must be durable before `event` is acted on.
    fn awaited_by(event: &Self::Event) -> Option<BatchNumber>;
    fn act_on(event: Self::Event, awaited: Write, tenure: Tenure<Self>, node: &Arc<Node>);
}

type ShardList<C> = Arc<[Arc<Shard<C>>]>;

/// The coordinators of one kind.
pub(crate) struct Shards<C: Coordinator> {
    /// The id is `None` until a client first looks for a coordinator, which creates the topic.
    hosted: RwLock<(Option<TopicId>, ShardList<C>)>,
}

impl<C: Coordinator> Default for Shards<C> {
    fn default() -> Self {
        Self { hosted: RwLock::default() }
    }
}

impl<C: Coordinator> Shards<C> {
    pub(crate) fn are_hosted(&self) -> bool {
        self.hosted.read().0.is_some()
    }

    /// In the order of their partitions.
    pub(crate) fn all(&self) -> ShardList<C> {
        self.hosted.read().1.clone()
    }

    /// The coordinator of a group or of a transactional id.
    pub(crate) fn of(&self, key: &str) -> Option<Arc<Shard<C>>> {
        let shards = &self.hosted.read().1;
        let count = i32::try_from(shards.len()).unwrap_or(i32::MAX);
        shards.get(partition_for(key, count) as usize).cloned()
    }

    /// Follows the creation or deletion of the topic. Calls must not overlap. Blocks while
    /// coordinators load.
    pub(crate) fn follow_topic(&self, node: &Arc<Node>) {
        let topics = node.catalog.topics();
        let topic = topics.named(C::TOPIC);
        let id = topic.map(|topic| topic.metadata.id);
        if self.hosted.read().0 == id {
            return;
        }
        self.all().iter().for_each(|shard| shard.retire(node));
        let partitions = topic.iter().flat_map(|topic| topic.partitions());
        let shards = partitions.map(|(index, partition)| Shard::start(node, index, partition));
        let shards = shards.collect();
        *self.hosted.write() = (id, shards);
    }
}
