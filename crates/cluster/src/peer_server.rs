//! Answers the other nodes' requests.

use std::sync::atomic::Ordering;
use std::sync::{Arc, OnceLock, Weak};

use bytes::Bytes;
use openraft::LogIdOptionExt;
use openraft::raft::{AppendEntriesRequest, TransferLeaderRequest, VoteRequest};
use parking_lot::Mutex;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use crate::error::Error;
use crate::format::{
    AppendResponse, Command, Envelope, Member, NodeStatus, PeerRequest, ShardRequest, VoteResult,
    decode,
};
use crate::network::{
    MAX_PIPELINED_REQUESTS, Peers, Response, accept_peers, response, response_with,
};
use crate::node::Node;
use crate::proposer::propose;
use crate::shard::Shard;
use crate::{catch_up, controller, membership};

/// A node that has applied all but this many entries can lead without a pause.
const NEAR_ENTRIES: u64 = 16;

pub(crate) struct PeerServer {
    peers: Arc<Peers>,
    /// This is `None` until the data directory has been read.
    pub status: Mutex<Option<NodeStatus>>,
    node: OnceLock<Weak<Node>>,
}

impl PeerServer {
    pub fn start(peers: Arc<Peers>, stopped: CancellationToken) -> Arc<Self> {
        let server = Arc::new(Self { peers, status: Mutex::default(), node: OnceLock::new() });
        let shared = server.clone();
        let accept = accept_peers(server.peers.clone(), move |frame| shared.clone().respond(frame));
        tokio::spawn(stopped.run_until_cancelled_owned(accept));
        server
    }

    /// Until this is called, the server answers only `Hello` and `Register`.
    pub fn set_node(&self, node: &Arc<Node>) {
        self.node.get_or_init(|| Arc::downgrade(node));
    }

    async fn respond(self: Arc<Self>, mut frame: Bytes) -> Response {
        let (envelope, request): (Envelope, _) = decode(&mut frame)?;
        let own = self.peers.own_id;
        if envelope.node != own {
            return Err(Error::WrongNode(own));
        }
        match request {
            PeerRequest::Hello => {
                return response(self.status.lock().as_ref().ok_or(Error::Starting)?);
            }
            PeerRequest::Register(broker) => return list_brokers(&self.peers, broker),
            _ => {}
        }
        let node = self.node.get().and_then(Weak::upgrade).ok_or(Error::Starting)?;
        if envelope.cluster_id.as_ref() != Some(&node.cluster.cluster_id) {
            let id = envelope.cluster_id.unwrap_or_default();
            self.peers
                .warn_rate_limited(format_args!("refusing a node of another cluster, {id:?}"));
            return Err(Error::WrongCluster);
        }
        respond(&node, request, frame).await
    }
}

/// Answers a broker that takes this node for its controller. The broker then joins as any new node does.
fn list_brokers(peers: &Peers, broker: Member) -> Response {
    let known = peers.addresses.keys().filter_map(|&node| peers.member(node));
    response(controller::with_broker(known.collect(), broker))
}

/// Answers a request from a node of this cluster.
pub(crate) async fn respond(node: &Arc<Node>, request: PeerRequest, tail: Bytes) -> Response {
    match request {
        PeerRequest::Hello => response(NodeStatus::Member(node.cluster.clone())),
        PeerRequest::Register(broker) => list_brokers(&node.peers, broker),
        PeerRequest::Admit { id, member } => {
            response(Box::pin(membership::admit(node, id, member)).await?)
        }
        PeerRequest::Remove { node: id } => response(Box::pin(membership::remove(node, id)).await?),
        PeerRequest::Broker => {
            let broker = node.metadata.broker()?;
            response_with((), Box::pin(broker.answer(&tail)).await.ok_or(Error::BrokerStopping)?)
        }
        PeerRequest::Shard { number, to, request } => {
            let shard = node.shard(number)?;
            if to.is_some_and(|to| to != shard.raft_id) {
                return Err(Error::Replaced);
            }
            respond_for_shard(node, &shard, request, tail).await
        }
    }
}

async fn respond_for_shard(
    node: &Arc<Node>,
    shard: &Arc<Shard>,
    request: ShardRequest,
    mut tail: Bytes,
) -> Response {
    let raft = shard.raft()?;
    match request {
        ShardRequest::Append { vote, previous, committed, entries } => {
            let request = AppendEntriesRequest {
                vote: vote.into(),
                prev_log_id: previous.map(Into::into),
                entries: entries
                    .into_iter()
                    .map(|head| head.join(&mut tail))
                    .collect::<Result<_, _>>()?,
                leader_commit: committed.map(Into::into),
            };
            let appended = AppendResponse::from(raft.append_entries(request).await?);
            if !matches!(appended, AppendResponse::HigherVote(_)) {
                *shard.last_leader_contact.lock() = Some(Instant::now());
                shard.note_leader_commit(committed);
            }
            response((appended, MAX_PIPELINED_REQUESTS))
        }
        ShardRequest::Vote { last, .. } if !shard.may_vote_for(last) => {
            Err(Error::CandidateLacksEntries)
        }
        ShardRequest::Vote { vote, last, is_pre_vote, transfer_from } => {
            let (vote, last_log_id) = (vote.into(), last.map(Into::into));
            let leadership_transfer_from = transfer_from.map(Into::into);
            let request = VoteRequest { vote, last_log_id, leadership_transfer_from };
            let result =
                if is_pre_vote { raft.pre_vote(request).await } else { raft.vote(request).await };
            response(VoteResult::from(result?))
        }
        ShardRequest::Transfer { vote, to, last } => {
            let request = TransferLeaderRequest::new(vote.into(), to, last.map(Into::into));
            response(raft.handle_transfer_leader(request).await?.map_err(Error::other)?)
        }
        ShardRequest::Snapshot { vote, leader, manifest } => {
            response(Box::pin(catch_up::install(node, shard, (vote, leader), manifest)).await?)
        }
        ShardRequest::WouldLead { applied } => {
            let own = shard.metrics().and_then(|metrics| metrics.last_applied).next_index();
            response(
                node.may_lead.load(Ordering::Relaxed)
                    && !node.lacks_metadata()
                    && !shard.has_slow_disk()
                    && own + NEAR_ENTRIES >= applied,
            )
        }
        ShardRequest::SetPreferredLeader { node } => response(
            propose(shard, &raft, Command::SetPreferredLeader { node }.proposal())
                .await
                .map(drop)?,
        ),
        ShardRequest::LostEntries { acknowledged } => {
            shard.note_lost_entries(acknowledged);
            response(())
        }
        ShardRequest::ReconnectWait => response(node.reconnect_wait.remaining()),
        ShardRequest::List => catch_up::list(shard, None),
        ShardRequest::ListSome(partitions) => catch_up::list(shard, Some(partitions)),
        ShardRequest::Read { partition, from } => catch_up::read(shard, partition, from).await,
        ShardRequest::PartitionDescription { partition } => catch_up::outline(shard, partition),
        ShardRequest::Segment { partition, segment, position } => {
            catch_up::read_segment(shard, partition, segment, position).await
        }
    }
}
