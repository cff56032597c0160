//! Takes a query to a replica of its partition.
//!
//! A node that has a whole replica answers from it, without the network. Otherwise it asks the
//! partition's leader, with one request to each node however many partitions it asks about.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, mpsc};

use bytes::Bytes;
use clattering_log::Partition;
use clattering_records::{LeaderEpoch, TopicId};
use futures_util::future::join_all;
use serde::{Deserialize, Serialize};
use tokio::time::{Instant, sleep, timeout};
use uuid::Uuid;

use super::messages::reply;
use super::queries::{Addressed, LogState, Queries, Query, ReplicaError, State};
use super::{PeerRequest, Peers};
use crate::runtime::blocking;
use crate::storage::{HostedTopic, Topics};

/// A node works on one request for at most one lease, and has as long again to be heard.
const ANSWER_TIME_IN_LEASES: u32 = 2;
/// A query waits this long for a leader, which is longer than a fail-over takes.
const LEADER_TIME_IN_LEASES: u32 = 5;
/// A query that any replica may answer is sent at most this many times.
const MAX_REPLICAS_TRIED: usize = 3;

pub(crate) type PartitionKey = (TopicId, i32);
type Outcome<Q> = Result<<Q as Query>::Answer, ReplicaError>;

/// This says which other node may answer a query.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) enum Source {
    /// The answer has every acknowledged write. The query waits while the leader changes.
    Leader,
    /// A follower that is in sync answers if the leader does not. It may be a moment behind.
    AnyReplica,
}

impl Peers {
    /// Returns this node's replica of a partition, unless it has none or may still be copying it. A
    /// replica that is out of sync counts only while there is no leader to ask instead.
    pub(crate) fn whole_replica<'a>(
        &self,
        topic: &'a HostedTopic,
        index: i32,
    ) -> Option<&'a Arc<Partition>> {
        let replica = topic.partition(index).ok()?;
        let (leadership, own) = (&replica.leadership, self.env.id.0);
        let is_whole = topic.metadata.placement.of(index).is_none()
            || leadership.in_sync.contains(&own)
            || leadership.replicas.contains(&own) && leadership.leader.is_none_or(|it| it == own);
        is_whole.then_some(&replica.log)
    }

    pub(crate) fn own_replica(&self, (topic, index): PartitionKey) -> Option<Arc<Partition>> {
        self.whole_replica(self.catalog.topics().with_id(topic)?, index).cloned()
    }

    /// Returns the state of each partition, in the same order.
    pub(crate) async fn states(
        &self,
        source: Source,
        queries: &[(PartitionKey, State)],
    ) -> Vec<Result<LogState, ReplicaError>> {
        let own = queries.iter().map(|&(key, query)| run_on(self.own_replica(key), query));
        self.fill_in(source, queries, own.collect()).await
    }

    /// Returns the answer of this node's replica, or else of another node's.
    pub(crate) async fn query<Q: Query>(
        &self,
        source: Source,
        key: PartitionKey,
        query: Q,
    ) -> Outcome<Q> {
        let log = self.own_replica(key);
        let own = blocking(move || run_on(log, query)).await;
        self.fill_in(source, &[(key, query)], vec![own]).await.remove(0)
    }

    /// Works like [`query`](Self::query), on any thread but those that run the broker's tasks.
    pub(crate) fn query_blocking<Q: Query>(
        self: &Arc<Self>,
        source: Source,
        key: PartitionKey,
        query: Q,
    ) -> Outcome<Q> {
        let own = run_on(self.own_replica(key), query);
        if !is_unanswered(&own) {
            return own;
        }
        let (peers, (sender, answer)) = (self.clone(), mpsc::sync_channel(1));
        let _context = self.runtime.enter();
        self.env.tasks.spawn(async move {
            let _ = sender.send(peers.ask_others(source, &[(key, query)]).await.remove(0));
        });
        answer.recv().unwrap_or(Err(ReplicaError::Unavailable))
    }

    /// Returns the other nodes' answers, in the order of the queries.
    pub(crate) async fn ask_others<Q: Query>(
        &self,
        source: Source,
        queries: &[(PartitionKey, Q)],
    ) -> Vec<Outcome<Q>> {
        let none = queries.iter().map(|_| Err(ReplicaError::Unavailable));
        self.fill_in(source, queries, none.collect()).await
    }

    /// Sends the queries that have no answer yet to other nodes.
    async fn fill_in<Q: Query>(
        &self,
        source: Source,
        queries: &[(PartitionKey, Q)],
        mut outcomes: Vec<Outcome<Q>>,
    ) -> Vec<Outcome<Q>> {
        let lease = self.env.settings.cluster_lease;
        let deadline = Instant::now() + lease * LEADER_TIME_IN_LEASES;
        let mut silent = BTreeSet::new();
        for round in 0.. {
            let (topics, mut by_node) = (self.catalog.topics(), BTreeMap::<_, Vec<_>>::new());
            for (place, outcome) in outcomes.iter_mut().enumerate() {
                if is_unanswered(outcome) {
                    match choose_node(&topics, source, queries[place].0, round, &silent) {
                        Ok(node) => by_node.entry(node).or_default().push(place),
                        Err(error) => *outcome = Err(error),
                    }
                }
            }
            let asks = by_node.iter().map(|(&node, places)| {
                let address = |&place: &usize| {
                    let ((topic, index), query) = queries[place];
                    (topic.0.as_u128(), index, query)
                };
                let queries = Q::WRAP(places.iter().map(address).collect());
                let request = PeerRequest::Replicas { source, queries };
                timeout(lease * ANSWER_TIME_IN_LEASES, self.ask::<Vec<Outcome<Q>>>(node, request))
            });
            let replies = join_all(Vec::from_iter(asks)).await;
            for ((node, places), answers) in by_node.into_iter().zip(replies) {
                let Ok(Ok(answers)) = answers else {
                    silent.insert(node);
                    continue;
                };
                places.into_iter().zip(answers).for_each(|(place, it)| outcomes[place] = it);
            }
            // Without a placement every node holds every partition, so there is nothing to wait for.
            if !outcomes.iter().any(is_unanswered) || !topics.image.has_placement() {
                break;
            }
            match source {
                Source::Leader if Instant::now() < deadline => sleep(lease / 10).await,
                Source::AnyReplica if round + 1 < MAX_REPLICAS_TRIED => {}
                _ => break,
            }
        }
        outcomes
    }

    pub(super) async fn answer_queries(&self, source: Source, queries: Queries) -> Bytes {
        match queries {
            Queries::State(all) => self.answer_each(source, all).await,
            Queries::Read(all) => self.answer_each(source, all).await,
            Queries::FirstRecord(all) => self.answer_each(source, all).await,
            Queries::FindTimestamp(all) => self.answer_each(source, all).await,
            Queries::OldestProducer(all) => self.answer_each(source, all).await,
        }
    }

    /// The reply lacks the last answers if there was no time for them.
    async fn answer_each<Q: Query>(&self, source: Source, queries: Addressed<Q>) -> Bytes {
        let topics = self.catalog.topics();
        let log = |topic, index| {
            let topic = topics.with_id(TopicId(Uuid::from_u128(topic)))?;
            let replica = topic.partition(index).ok()?;
            let may_answer = match source {
                Source::Leader => replica.check_leader(LeaderEpoch::NONE).is_ok(),
                Source::AnyReplica => replica.log.offline_reason().is_none(),
            };
            self.whole_replica(topic, index).filter(|_| may_answer).cloned()
        };
        let work = Vec::from_iter(queries.into_iter().map(|it| (log(it.0, it.1), it.2)));
        let deadline = Instant::now() + self.env.settings.cluster_lease;
        blocking(move || {
            let in_time = work.into_iter().take_while(|_| Instant::now() < deadline);
            reply(Ok(Vec::from_iter(in_time.map(|(log, query)| run_on(log, query)))))
        })
        .await
    }
}

fn run_on<Q: Query>(log: Option<Arc<Partition>>, query: Q) -> Outcome<Q> {
    query.run(&*log.ok_or(ReplicaError::Unavailable)?)
}

fn is_unanswered<T>(outcome: &Result<T, ReplicaError>) -> bool {
    matches!(outcome, Err(ReplicaError::Unavailable))
}

/// Returns the node that a query goes to in this round. The leader comes first, and then each
/// follower that is in sync. A node that has been `silent` is not waited for again.
fn choose_node(
    topics: &Topics,
    source: Source,
    (topic, index): PartitionKey,
    round: usize,
    silent: &BTreeSet<i32>,
) -> Result<i32, ReplicaError> {
    let leadership = topics.leadership(topic, index).ok_or(ReplicaError::UnknownPartition)?;
    let node = match source {
        Source::Leader => leadership.leader,
        Source::AnyReplica => {
            let followers = leadership.in_sync.iter().filter(|it| Some(**it) != leadership.leader);
            let nodes = leadership.leader.iter().chain(followers);
            nodes.skip(round).find(|it| !silent.contains(it)).copied()
        }
    };
    node.ok_or(ReplicaError::Unavailable)
}
