//! Drives coordinators: one for each partition of an internal topic that this node leads.

mod shard;

use std::sync::Arc;
use std::time::Duration;

use clattering_coordinator::{BatchNumber, ClockOffset, Output, RecordError, partition_for};
use clattering_metadata::Image;
use clattering_protocol::ErrorCode;
use clattering_records::{Timestamp, TopicId};
use parking_lot::RwLock;
use tokio::time::{Instant, sleep};

use crate::node::Node;
use crate::state_log::Entry;

pub(crate) use self::shard::{Answer, Shard, Tenure, Write};

/// The pause before a listing looks again for a coordinator that is moving.
const LISTING_RETRY: Duration = Duration::from_millis(20);

/// A state machine of the coordinator crate, whose methods of these names say what they do.
pub(crate) trait Coordinator: Send + Sized + 'static {
    const TOPIC: &'static str;
    type Response: Send;
    type Event;

    fn new(node: &Node) -> Self;
    fn replay(&mut self, entry: Entry<'_>) -> Result<(), RecordError>;
    fn loaded(&mut self, now: Timestamp, image: &Image);
    fn set_clock_offset(&mut self, offset: ClockOffset);
    fn unload(&mut self);
    fn advance(&mut self, now: Timestamp, image: &Image);
    fn next_deadline(&self) -> Option<Timestamp>;
    fn drain(&mut self, now: Timestamp, image: &Image) -> Output<Self::Response, Self::Event>;

    /// The batch that must be durable before `event` is acted on.
    fn awaited_by(event: &Self::Event) -> Option<BatchNumber>;
    fn act_on(event: Self::Event, awaited: Write, tenure: Tenure<Self>, node: &Arc<Node>);
}

/// By partition.
type ShardList<C> = Vec<Option<Arc<Shard<C>>>>;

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
    pub(crate) fn all(&self) -> Vec<Arc<Shard<C>>> {
        self.hosted.read().1.iter().flatten().cloned().collect()
    }

    /// The coordinators that this node answers for in ListGroups or ListTransactions.
    ///
    /// A client joins the lists of all brokers and takes the result for the whole. So this fails
    /// if there is a partition that neither this node serves nor another is known to lead.
    pub(crate) async fn for_listing(
        &self,
        node: &Arc<Node>,
    ) -> Result<Vec<Arc<Shard<C>>>, ErrorCode> {
        let deadline = Instant::now() + node.settings.cluster_lease;
        loop {
            node.check_majority().await.map_err(|_| ErrorCode::CoordinatorNotAvailable)?;
            let topics = node.catalog.topics();
            let own: Option<Vec<_>> = (topics.named(C::TOPIC).into_iter())
                .flat_map(|topic| topic.partitions())
                .filter(|(_, it)| it.lead.leader.is_none_or(|leader| leader == node.id.0))
                .map(|(index, _)| self.at(index))
                .collect();
            match own {
                Some(shards) => return Ok(shards),
                None if Instant::now() < deadline => sleep(LISTING_RETRY).await,
                None => return Err(ErrorCode::CoordinatorLoadInProgress),
            }
        }
    }

    /// The coordinator of a group or of a transactional id, if it is here.
    pub(crate) fn of(&self, key: &str) -> Option<Arc<Shard<C>>> {
        let count = i32::try_from(self.hosted.read().1.len()).unwrap_or(i32::MAX);
        self.at(partition_for(key, count))
    }

    pub(crate) fn at(&self, index: i32) -> Option<Arc<Shard<C>>> {
        self.hosted.read().1.get(index as usize)?.clone().filter(|shard| shard.is_led())
    }

    /// Follows the creation or deletion of the topic, and its leaders. Calls must not overlap.
    /// Blocks while coordinators load.
    /// Returns the shards that it has started.
    pub(crate) fn follow_topic(&self, node: &Arc<Node>) -> Vec<Arc<Shard<C>>> {
        let topics = node.catalog.topics();
        let topic = topics.named(C::TOPIC);
        let id = topic.map(|topic| topic.metadata.id);
        let (earlier_id, mut shards) = self.hosted.read().clone();
        let own = |index| {
            topic?
                .partition(index)
                .ok()
                .filter(|partition| partition.lead.leader == Some(node.id.0))
        };
        let is_current = |shard: &Shard<C>| {
            earlier_id == id && own(shard.index).is_some_and(|it| it.lead.epoch == shard.epoch)
        };
        let ended = shards.iter_mut().filter_map(|slot| slot.take_if(|shard| !is_current(shard)));
        ended.for_each(|shard| shard.retire(node));
        shards.resize(topic.map_or(0, |topic| topic.metadata.partitions as usize), None);
        let mut started = Vec::new();
        for (index, slot) in (0..).zip(&mut shards).filter(|(_, slot)| slot.is_none()) {
            *slot = own(index).map(|partition| Shard::start(node, index, partition));
            started.extend(slot.clone());
        }
        *self.hosted.write() = (id, shards);
        started
    }
}
