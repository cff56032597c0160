//! Moves a batch of partitions from one shard to another.
//!
//! The old replicas keep their copies until the metadata names the new shard, and it does so only once
//! every new replica has synced every record. A move that fails is undone by lifting the freeze.

use std::time::Duration;

use clattering_metadata::{Change, Freeze, Image, PartitionPlacement, SHARE_GROUP_STATE, Topic};
use clattering_protocol::ErrorCode;
use clattering_records::TopicId;
use futures_util::future::join_all;
use tokio::time::{Instant, sleep, timeout};

use super::Placement;
use crate::services::peers::PeerRequest;
use crate::services::peers::messages::MoveRequest;
use crate::storage::Topics;

/// A node answers a request to copy once it has finished, which can take days for a large partition.
const COPY_TIME_LIMIT: Duration = Duration::from_secs(30 * 24 * 60 * 60);

/// Partitions move from the one shard to the other.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Route {
    pub from: usize,
    pub to: usize,
}

/// These nodes take part in a move.
pub(super) struct Ends {
    old_leader: i32,
    new_leader: i32,
    new_replicas: Vec<i32>,
}

impl Route {
    /// Returns `None` unless both shards have a leader, and the new one has all its replicas in sync.
    pub(super) fn ends(self, topics: &Topics) -> Option<Ends> {
        let (old, new) = (topics.leaders.of_shard(self.from)?, topics.leaders.of_shard(self.to)?);
        let new_replicas = Vec::from_iter(topics.image.shard(self.to)?.nodes());
        let is_whole = topics.image.has_settled(self.to)
            && new_replicas.iter().all(|it| new.in_sync.contains(it));
        let old_leader = old.leader.filter(|&it| topics.leaders.is_live(it))?;
        is_whole.then_some(Ends { old_leader, new_leader: new.leader?, new_replicas })
    }
}

pub(super) struct Batch {
    pub route: Route,
    pub partitions: Vec<(TopicId, i32)>,
    pub is_requested: bool,
    /// An earlier attempt has left some of the partitions frozen.
    pub is_frozen: bool,
}

impl Batch {
    pub(super) fn new(route: Route) -> Self {
        Self { route, partitions: Vec::new(), is_requested: false, is_frozen: false }
    }

    fn ids(&self) -> Vec<(u128, i32)> {
        self.partitions.iter().map(|(topic, index)| (topic.0.as_u128(), *index)).collect()
    }

    /// Lets `edit` change those of the partitions that are still on this route.
    fn edit(&self, image: &Image, edit: impl Fn(&mut PartitionPlacement)) -> Vec<Change> {
        let edited = self.partitions.chunk_by(|a, b| a.0 == b.0).filter_map(|of_topic| {
            let before = image.topic_by_id(of_topic[0].0)?;
            let mut topic = Topic::clone(before);
            for &(_, index) in of_topic {
                let partition = topic.placement.of_mut(index);
                let is_on_route = |it: &&mut PartitionPlacement| {
                    (it.shard, it.destination()) == (self.route.from, self.route.to)
                };
                partition.filter(is_on_route).into_iter().for_each(&edit);
            }
            (topic != **before).then_some(Change::Topic(topic))
        });
        edited.collect()
    }
}

fn set_freeze(partition: &mut PartitionPlacement, freeze: Option<Freeze>) {
    partition.moving.iter_mut().for_each(|it| it.freeze = freeze);
}

impl Placement {
    /// Makes one attempt. The controller finds in the metadata whether another is needed.
    pub(super) async fn run_batch(&self, mut batch: Batch) -> Route {
        let outcome = if batch.is_frozen { Ok(()) } else { self.attempt(&mut batch).await };
        let lift = |image: &Image| batch.edit(image, |it| set_freeze(it, None));
        let is_lifted = lift(&self.catalog.topics().image).is_empty()
            || self.metadata.change_in_background(lift).await.is_ok();
        if outcome.is_err() || !is_lifted {
            let Route { from, to } = batch.route;
            tracing::debug!(
                "partitions have not moved from shard {from} to shard {to} yet: {outcome:?}"
            );
            sleep(self.env.settings.cluster_lease).await;
        }
        batch.route
    }

    /// Copies in rounds. What is written during one round is left for the next, so a quick round leaves
    /// little. While the rounds do not get quicker, this leaves half of the partitions to a later batch.
    async fn catch_up(&self, batch: &mut Batch) -> Result<(), ErrorCode> {
        let (lease, mut last_round) = (self.env.settings.cluster_lease, Duration::MAX);
        loop {
            let started = Instant::now();
            self.copy(batch, &self.ends(batch)?, true).await?;
            let (round, count) = (started.elapsed(), batch.partitions.len());
            if round < lease / 2 || (count == 1 && round < lease) {
                return Ok(());
            }
            if round > last_round / 4 * 3 {
                batch.partitions.truncate(count.div_ceil(2));
            }
            last_round = round;
        }
    }

    async fn attempt(&self, batch: &mut Batch) -> Result<(), ErrorCode> {
        let (Route { from, to }, lease) = (batch.route, self.env.settings.cluster_lease);
        self.catch_up(batch).await?;
        let id = self.env.random.seed() as u32;
        let freeze = |image: &Image| {
            let topics = self.catalog.topics();
            let epoch = topics.leaders.of_shard(from).map_or(0, |it| it.epoch.0);
            let has_share_state =
                image.topic(SHARE_GROUP_STATE).is_none() || self.share_partitions.has_state_topic();
            if !image.has_settled(to) || !has_share_state {
                return Vec::new();
            }
            batch.edit(image, |it| {
                set_freeze(it, Some(Freeze { id, epoch: epoch + it.epoch_offset }))
            })
        };
        self.metadata.change_in_background(freeze).await.map_err(|it| it.code)?;
        let version = self.catalog.topics().image.shard(to).map(|it| it.version);
        let handed_over = timeout(lease * 2, self.hand_over(batch)).await;
        let (old_epoch, new_epoch) = handed_over.map_err(|_| ErrorCode::RequestTimedOut)??;
        let switch = |it: &mut PartitionPlacement| {
            if it.freeze().is_some_and(|freeze| freeze.id == id) {
                let first_epoch = old_epoch + it.epoch_offset + 1;
                *it = PartitionPlacement {
                    shard: to,
                    epoch_offset: first_epoch - new_epoch,
                    first_epoch,
                    moving: None,
                };
            }
        };
        // A replica that has been added meanwhile has no copy yet.
        let switch = |image: &Image| {
            let has_same_replicas = image.shard(to).map(|it| it.version) == version;
            if has_same_replicas { batch.edit(image, switch) } else { Vec::new() }
        };
        self.metadata.change_in_background(switch).await.map_err(|it| it.code)
    }

    /// Gives the new shard all that the frozen partitions have. Returns the epochs of the old and the new shard.
    async fn hand_over(&self, batch: &Batch) -> Result<(i32, i32), ErrorCode> {
        let (Route { from, to }, ends) = (batch.route, self.ends(batch)?);
        let seal = MoveRequest::Seal { shard: from, partitions: batch.ids() };
        let (old_epoch, offsets) = self.peers.ask(ends.old_leader, PeerRequest::Move(seal)).await?;
        self.copy(batch, &ends, false).await?;
        let adopt = MoveRequest::Adopt { shard: to, partitions: batch.ids(), offsets };
        let new_epoch = self.peers.ask(ends.new_leader, PeerRequest::Move(adopt)).await?;
        self.share_partitions.hand_over(from, to, &batch.partitions).await?;
        Ok((old_epoch, new_epoch))
    }

    fn ends(&self, batch: &Batch) -> Result<Ends, ErrorCode> {
        batch.route.ends(&self.catalog.topics()).ok_or(ErrorCode::LeaderNotAvailable)
    }

    /// Has every new replica copy what the old leader has now.
    async fn copy(&self, batch: &Batch, ends: &Ends, is_throttled: bool) -> Result<(), ErrorCode> {
        let copy = |&node: &i32| {
            let (shard, leader, partitions) = (batch.route.from, ends.old_leader, batch.ids());
            let request =
                PeerRequest::Move(MoveRequest::Copy { shard, leader, partitions, is_throttled });
            self.peers.ask_with_extra_time::<()>(node, request, COPY_TIME_LIMIT)
        };
        join_all(ends.new_replicas.iter().map(copy)).await.into_iter().collect()
    }
}
