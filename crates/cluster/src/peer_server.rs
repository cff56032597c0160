//! Accepts the other nodes' connections, and answers their requests.

use std::io::{self, ErrorKind};
use std::sync::atomic::Ordering;
use std::sync::{Arc, OnceLock, Weak};
use std::time::Duration;

use bytes::Bytes;
use clattering_replication::METADATA_SHARD;
use futures_util::future::BoxFuture;
use openraft::LogIdOptionExt;
use openraft::raft::{AppendEntriesRequest, TransferLeaderRequest, VoteRequest};
use parking_lot::Mutex;
use tokio::io::AsyncReadExt;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, timeout};
use tokio_util::sync::CancellationToken;

use crate::error::Error;
use crate::format::{
    AppendResponse, Command, Envelope, NodeStatus, PeerRequest, ShardRequest, VoteResult, decode,
};
use crate::leader::propose;
use crate::network::{
    HANDSHAKE_IN_LEASES, MAX_IDLE, Peers, Response, Stream, receive, response, response_with, send,
};
use crate::node::Node;
use crate::shard::Shard;
use crate::{catch_up, membership};

/// Further connections wait in the listen queue.
const MAX_CONNECTIONS: usize = 2048;
const ACCEPT_RETRY: Duration = Duration::from_millis(100);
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
        tokio::spawn(stopped.run_until_cancelled_owned(server.clone().accept()));
        server
    }

    /// Until this is called, the server answers only [`Request::Hello`].
    pub fn set_node(&self, node: &Arc<Node>) {
        self.node.get_or_init(|| Arc::downgrade(node));
    }

    async fn accept(self: Arc<Self>) {
        let mut connections = JoinSet::new();
        loop {
            tokio::select! {
                Some(_) = connections.join_next() => {}
                accepted = self.peers.transport.accept(), if connections.len() < MAX_CONNECTIONS => match accepted {
                    Ok((origin, stream)) => _ = connections.spawn(self.clone().serve_connection(origin, stream)),
                    Err(_) => sleep(ACCEPT_RETRY).await,
                },
            }
        }
    }

    async fn serve_connection(
        self: Arc<Self>,
        origin: String,
        stream: BoxFuture<'static, io::Result<Stream>>,
    ) -> io::Result<()> {
        let peers = &self.peers;
        let handshake = async {
            let mut stream = stream.await?;
            peers.handshake.accept(&mut stream).await.map(|()| stream)
        };
        let mut stream =
            timeout(peers.lease * HANDSHAKE_IN_LEASES, handshake).await?.inspect_err(|cause| {
                if matches!(cause.kind(), ErrorKind::Other | ErrorKind::InvalidData) {
                    peers.warn_rate_limited(format_args!("refusing a peer at {origin}: {cause}"));
                }
            })?;
        loop {
            let frame =
                timeout(MAX_IDLE * 2, receive(&mut *stream, peers.max_frame_bytes)).await??;
            // A peer sends nothing after a request. A read ends only if the peer has closed the
            // connection.
            let response = tokio::select! {
                biased;
                response = self.respond(frame) => response,
                _ = stream.read_u8() => return Ok(()),
            };
            let (outcome, tail) = match response {
                Ok(parts) => (Ok(()), parts),
                Err(cause) => (Err(cause.to_string()), Vec::new()),
            };
            timeout(MAX_IDLE * 2, send(&mut *stream, &outcome, &tail)).await??;
        }
    }

    async fn respond(&self, mut frame: Bytes) -> Response {
        let (envelope, request): (Envelope, _) = decode(&mut frame)?;
        let own = self.peers.own_id;
        if envelope.node != own {
            return Err(Error::WrongNode(own));
        }
        if let PeerRequest::Hello = request {
            return response(self.status.lock().as_ref().ok_or(Error::Starting)?);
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

/// Answers a request from a node of this cluster.
pub(crate) async fn respond(node: &Arc<Node>, request: PeerRequest, tail: Bytes) -> Response {
    match request {
        PeerRequest::Hello => response(NodeStatus::Member(node.cluster.clone())),
        PeerRequest::Admit { id, member } => {
            response(Box::pin(membership::admit(node, id, member)).await?)
        }
        PeerRequest::Remove { node: id } => response(Box::pin(membership::remove(node, id)).await?),
        PeerRequest::Broker => {
            let broker = node.shards[METADATA_SHARD].broker()?;
            response_with((), Box::pin(broker.answer(&tail)).await.ok_or(Error::BrokerStopping)?)
        }
        PeerRequest::Shard { to: Some(to), .. } if to != node.raft_id => Err(Error::Replaced),
        PeerRequest::Shard { number, request, .. } => {
            let shard = node.shards.get(number).ok_or(Error::UnknownShard)?;
            respond_for_shard(node, shard, request, tail).await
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
            }
            response(appended)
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
        ShardRequest::List => catch_up::list(shard),
        ShardRequest::Read { partition, from } => catch_up::read(shard, partition, from).await,
        ShardRequest::PartitionDescription { partition } => catch_up::outline(shard, partition),
        ShardRequest::Segment { partition, segment, position } => {
            catch_up::read_segment(shard, partition, segment, position).await
        }
    }
}
