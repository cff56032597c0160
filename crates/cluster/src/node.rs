//! One node's shards, and the cluster as its broker sees it.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use bytes::Bytes;
use clattering_broker::Options;
use clattering_log::{Partition, Placement, Replicator};
use clattering_records::Offset;
use clattering_replication::{Cluster, LocalBroker, METADATA_SHARD, ShardLeaders, shard_of};
use futures_util::future::BoxFuture;
use futures_util::future::join_all;
use tokio::sync::{Notify, Semaphore, watch};
use tokio::time::{Instant, sleep, timeout};
use tokio_util::sync::CancellationToken;

use crate::disk::Disk;
use crate::founding::{Charter, Papers};
use crate::link::Links;
use crate::reconnect_wait::ReconnectWait;
use crate::shard::Shard;
use crate::step::{PartitionId, Step};
use crate::types::{Member, RaftId};
use crate::wire::{Request, ShardRequest};
use crate::{keeper, leading, members, reception};

/// Each takes a connection. Further ones wait their turn.
const MAX_QUESTIONS: usize = 96;
const PATIENCE_IN_LEASES: u32 = 5;
/// This is longer than an election takes.
const CUT_OFF_IN_LEASES: u32 = 3;
/// A start or a stop looks at the shards this often at first, and more seldom as it drags on.
const POLL: [Duration; 2] = [Duration::from_millis(5), Duration::from_millis(200)];

pub(crate) struct Node {
    pub id: i32,
    pub raft_id: RaftId,
    pub charter: Charter,
    pub links: Arc<Links>,
    pub shards: Vec<Arc<Shard>>,
    /// `log.flush.on.ack`
    pub syncs: bool,
    pub checkpoint_bytes: u64,
    /// It serves clients, and is not about to stop.
    pub is_willing: AtomicBool,
    pub reconnect_wait: ReconnectWait,
    began: Instant,
    disk: Disk,
    roster: watch::Sender<Arc<ShardLeaders>>,
    changed: Arc<Notify>,
    questions: Semaphore,
}

impl Node {
    pub fn new(
        options: &Options,
        Papers { charter, raft_id }: Papers,
        links: Arc<Links>,
        checkpoint_bytes: u64,
        stopped: CancellationToken,
    ) -> Arc<Self> {
        let (disk, changed) = (
            Disk::new(options.fs.clone(), options.data_dir.clone(), stopped),
            Arc::<Notify>::default(),
        );
        let shard = |number| {
            Arc::new(Shard::new(number, charter.shards, &disk, links.lease, changed.clone()))
        };
        let shards: Vec<_> = (0..charter.shards).map(shard).collect();
        Arc::new(Self {
            id: links.own,
            syncs: options.settings.log_flush_on_ack && options.fs.is_durable(),
            is_willing: AtomicBool::new(false),
            reconnect_wait: ReconnectWait::default(),
            roster: watch::Sender::new(Arc::new(roster(&shards, links.own))),
            questions: Semaphore::new(MAX_QUESTIONS),
            began: Instant::now(),
            raft_id,
            charter,
            links,
            shards,
            checkpoint_bytes,
            disk,
            changed,
        })
    }

    /// The end of the current `period`. Timers that are set by this share a wake-up.
    pub fn next_beat(&self, period: Duration) -> Instant {
        let (now, period_ns) = (Instant::now(), period.as_nanos().max(1));
        now + period - Duration::from_nanos(((now - self.began).as_nanos() % period_ns) as u64)
    }

    /// Whether it has ceased to follow the metadata.
    pub fn is_blind(&self) -> bool {
        self.shards[METADATA_SHARD].raft.read().is_none()
    }

    /// Whether it serves clients, but has lost touch with the other nodes.
    pub fn is_cut_off(&self) -> bool {
        let is_in_touch = |shard: &Arc<Shard>| {
            let silence = shard.heard.lock().map(|at| at.elapsed());
            silence.is_some_and(|it| it < shard.lease * CUT_OFF_IN_LEASES)
                || shard.led_epoch().is_some()
        };
        self.is_willing.load(Ordering::Relaxed) && !self.shards.iter().any(is_in_touch)
    }

    fn member(&self, node: i32) -> Result<Member, String> {
        let stored = || {
            let voters = members::voters(&self.shards[METADATA_SHARD].metrics()?);
            voters.into_values().find(|member| member.node == node)
        };
        self.links.member(node).or_else(stored).ok_or_else(|| format!("there is no node {node}"))
    }

    fn start(self: &Arc<Self>, host: &LocalBroker) {
        let (tasks, stopped) = (&self.disk.work, &self.disk.stopped);
        for shard in &self.shards {
            *shard.host.write() = Some(host.clone());
            tasks.spawn(keeper::run(self.clone(), shard.clone()));
            tasks.spawn(
                stopped
                    .clone()
                    .run_until_cancelled_owned(leading::run(self.clone(), shard.clone())),
            );
        }
        let node = self.clone();
        tokio::spawn(async move {
            while node.disk.stopped.run_until_cancelled(node.changed.notified()).await.is_some() {
                let latest = Arc::new(roster(&node.shards, node.id));
                node.roster
                    .send_if_modified(|shown| std::mem::replace(shown, latest.clone()) != latest);
            }
            node.disk.work.close();
            node.disk.work.wait().await;
            // The partitions hold their shards in turn.
            for shard in &node.shards {
                shard.host.write().take();
                shard.scheduled.lock().clear();
            }
        });
    }

    /// Asks to be admitted until this node votes, and waits until the cluster has formed.
    async fn enter(&self) {
        let (began, own) = (Instant::now(), self.links.member(self.id).unwrap_or_default());
        let request = Request::Admit { id: self.raft_id, member: own };
        loop {
            if let Some(metrics) = self.shards[METADATA_SHARD].metrics() {
                let voters = members::voters(&metrics);
                if voters.contains_key(&self.raft_id) && voters.len() >= self.charter.least_nodes {
                    return;
                }
                // One that knows members and is none has been removed, and must not come back unasked.
                if voters.is_empty() {
                    self.seek_admission(&request, began).await;
                }
            }
            pause(began).await;
        }
    }

    async fn seek_admission(&self, request: &Request, began: Instant) {
        let patience = self.links.lease * PATIENCE_IN_LEASES;
        let ask = async |peer: Member| {
            let answer = self.links.ask::<()>(&peer, request, self.links.lease).await;
            answer.map_err(|cause| format!("node {}: {cause}", peer.node))
        };
        let answers = join_all(self.links.others().map(ask)).await;
        if answers.iter().all(Result::is_err) && began.elapsed() > patience {
            let causes = Vec::from_iter(answers.into_iter().filter_map(Result::err)).join("; ");
            self.links.warn_seldom(format_args!("this node has not been admitted yet ({causes})"));
        }
    }

    /// Whether the shard has a leader, with which this node has caught up.
    fn is_current(&self, shard: &Shard) -> bool {
        let lead = shard.lead(self.id);
        shard.metrics().is_some_and(|metrics| {
            let has_replayed =
                metrics.last_applied.is_some_and(|it| it.leader_id.term == metrics.current_term);
            let leader =
                metrics.current_leader.and_then(|id| metrics.membership_config.get_node(&id));
            has_replayed
                && metrics.cluster_committed.is_some()
                && members::voters(&metrics).contains_key(&self.raft_id)
                && leader.is_some_and(|leader| Some(leader.node) == lead.leader)
                && lead.in_sync.contains(&self.id)
        })
    }

    async fn settle(&self, is_returning: bool) {
        if is_returning {
            self.reconnect_wait.restart();
        }
        self.is_willing.store(true, Ordering::Relaxed);
        until(|| self.shards.iter().all(|shard| self.is_current(shard))).await;
        if is_returning {
            return;
        }
        let is_balanced = |shard: &Arc<Shard>| {
            let lead = shard.lead(self.id);
            let preferred = lead.replicas.first().copied();
            let is_away = |node| !self.shards[METADATA_SHARD].office().in_sync.contains(&node);
            self.is_current(shard)
                && (lead.leader == preferred || preferred.is_some_and(is_away))
                && lead.replicas.iter().all(|&node| lead.in_sync.contains(&node) || is_away(node))
        };
        let _ = timeout(self.links.lease * 3, until(|| self.shards.iter().all(is_balanced))).await;
    }

    /// Of the nodes that could lead the shard, it chooses the one that clients reach soonest.
    async fn hand_over(&self, shard: &Shard) {
        let Some((raft, metrics)) = shard.raft().ok().zip(shard.metrics()) else { return };
        raft.runtime_config().elect(false);
        let mut others =
            Vec::from_iter(members::voters(&metrics).into_keys().filter(|id| *id != metrics.id));
        let turn = (shard.number / (others.len() + 1)).checked_rem(others.len()).unwrap_or(0);
        others.rotate_left(turn);
        let mut best = None;
        for other in others {
            if raft.is_leader()
                && best.is_none_or(|(least, _)| least > Duration::ZERO)
                && let Some(wait) = keeper::wait_to_lead(self, shard, &metrics, other).await
                && best.is_none_or(|(least, _)| wait < least)
            {
                best = Some((wait, other));
            }
        }
        if let Some((_, successor)) = best {
            shard.hand_to(successor);
            until(|| shard.office().leader != Some(self.id) && !raft.is_leader()).await;
        }
    }

    /// Gives `request` to a shard's leader, which may be this node.
    async fn tell_leader(self: &Arc<Self>, shard: usize, request: Request) -> Result<(), String> {
        let leader =
            self.shards[shard].lead(self.id).leader.ok_or("the cluster has no leader just now")?;
        if leader == self.id {
            let answer = reception::respond(self, request, Bytes::new()).await;
            return answer.map(drop).map_err(|cause| cause.to_string());
        }
        self.links.ask(&self.member(leader)?, &request, self.links.lease * PATIENCE_IN_LEASES).await
    }
}

fn roster(shards: &[Arc<Shard>], own: i32) -> ShardLeaders {
    ShardLeaders(shards.iter().map(|shard| Arc::new(shard.lead(own))).collect())
}

async fn until(condition: impl Fn() -> bool) {
    let began = Instant::now();
    while !condition() {
        pause(began).await;
    }
}

async fn pause(began: Instant) {
    sleep((began.elapsed() / 20).clamp(POLL[0], POLL[1])).await;
}

pub(crate) struct Handle(pub Arc<Node>);

impl Cluster for Handle {
    fn placement(&self) -> Placement {
        let shards = self.0.shards.clone();
        Arc::new(move |topic, index| {
            shards[shard_of(topic, index, shards.len())].clone() as Arc<dyn Replicator>
        })
    }

    fn leaders(&self) -> watch::Receiver<Arc<ShardLeaders>> {
        self.0.roster.subscribe()
    }

    fn own_host(&self) -> String {
        self.0.links.peers[&self.0.id].host.clone()
    }

    fn join(&self, host: LocalBroker) -> BoxFuture<'_, ()> {
        self.0.start(&host);
        Box::pin(self.0.enter())
    }

    fn catch_up(&self, is_returning: bool) -> BoxFuture<'_, ()> {
        Box::pin(self.0.settle(is_returning))
    }

    fn trim<'a>(
        &'a self,
        partition: &'a Partition,
        before: Offset,
    ) -> BoxFuture<'a, Result<(), String>> {
        let (id, shards) = (PartitionId::of(partition), &self.0.shards);
        let shard = &shards[shard_of(id.topic(), id.1, shards.len())];
        Box::pin(async move {
            let metadata_end =
                shard.host().map_err(|it| it.to_string())?.metadata_log.view().high_watermark.0;
            let trim = Step::Trim { metadata_end, partition: id, before: before.0 };
            leading::propose(shard, &shard.raft()?, trim.proposal()).await.map(drop)
        })
    }

    fn ask(&self, node: i32, question: Bytes) -> BoxFuture<'_, Result<Bytes, String>> {
        Box::pin(async move {
            let (links, member) = (&self.0.links, self.0.member(node)?);
            let patience = links.lease * PATIENCE_IN_LEASES;
            let _turn =
                timeout(patience, self.0.questions.acquire()).await.map_err(|it| it.to_string())?;
            let tail = [question];
            let mut roster = self.leaders();
            let has_gone = async {
                let was_leader =
                    |roster: &ShardLeaders| roster.0.iter().any(|lead| lead.leader == Some(node));
                let _ = roster.wait_for(|roster| was_leader(roster)).await;
                let _ = roster.wait_for(|roster| !was_leader(roster)).await;
                sleep(links.lease / 4).await;
            };
            tokio::select! {
                answer = links.call::<()>(&member, &Request::Broker, &tail, patience) => Ok(answer?.1),
                () = has_gone => Err("others have taken its place".into()),
            }
        })
    }

    fn prefer(&self, shard: usize, node: i32) -> BoxFuture<'_, Result<(), String>> {
        Box::pin(async move {
            if !self.0.shards[shard].lead(self.0.id).replicas.contains(&node) {
                return Err(format!("there is no node {node}"));
            }
            if node == self.0.id {
                self.0.reconnect_wait.cancel();
            }
            let request =
                Request::Shard { number: shard, to: None, request: ShardRequest::Prefer { node } };
            self.0.tell_leader(shard, request).await
        })
    }

    fn remove(&self, node: i32) -> BoxFuture<'_, Result<(), String>> {
        Box::pin(self.0.tell_leader(METADATA_SHARD, Request::Remove { node }))
    }

    fn hand_over(&self) -> BoxFuture<'_, ()> {
        let node = &self.0;
        node.is_willing.store(false, Ordering::Relaxed);
        let all = join_all(node.shards.iter().map(|shard| node.hand_over(shard)));
        Box::pin(async { _ = timeout(node.links.lease * 2, all).await })
    }

    fn stop(&self) -> BoxFuture<'_, ()> {
        let Disk { stopped, work, .. } = &self.0.disk;
        stopped.cancel();
        work.close();
        Box::pin(work.wait())
    }
}
