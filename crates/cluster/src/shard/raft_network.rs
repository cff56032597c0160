//! Sends Raft's messages to the other members. The `peer_server` module answers them there.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use openraft::errors::{RPCError, ReplicationClosed, StreamingError, Unreachable};
use openraft::network::RPCOption;
use openraft::raft::{
    AppendEntriesRequest, AppendError, AppendResult, SnapshotResponse, TransferLeaderRequest,
    TransferLeaderResponse, VoteRequest, VoteResponse,
};
use openraft::type_config::alias::SnapshotOf;
use openraft::{RaftNetworkFactory, RaftNetworkV2};
use serde::de::DeserializeOwned;
use tokio::time::timeout;

use super::{Shard, log_reversion};
use crate::format::{
    AppendResponse, EntryHead, Leadership, LogId, Manifest, Member, PeerRequest, RaftId, RaftTypes,
    ShardRequest, StoredVote, Vote, VoteResult,
};
use crate::network::Peers;

/// This limits a message that waits for the follower's disk. openraft sets shorter limits for the
/// others.
const TIMEOUT_IN_LEASES: u32 = 4;
/// A message may take one more lease for each so many bytes.
const BYTES_PER_LEASE: usize = 4 << 20;

pub(crate) struct RaftNetwork {
    pub peers: Arc<Peers>,
    pub shard: Arc<Shard>,
}

pub(crate) struct RaftClient {
    peers: Arc<Peers>,
    shard: Arc<Shard>,
    id: RaftId,
    member: Member,
}

impl RaftNetworkFactory<RaftTypes> for RaftNetwork {
    type Network = RaftClient;

    async fn new_client(&mut self, id: RaftId, member: &Member) -> RaftClient {
        RaftClient {
            peers: self.peers.clone(),
            shard: self.shard.clone(),
            id,
            member: member.clone(),
        }
    }
}

impl RaftClient {
    async fn call<T: DeserializeOwned>(
        &self,
        request: ShardRequest,
        tail: &[Bytes],
    ) -> Result<T, Unreachable<RaftTypes>> {
        let request = PeerRequest::Shard { number: self.shard.number, to: Some(self.id), request };
        let extra = tail.iter().map(Bytes::len).sum::<usize>() / BYTES_PER_LEASE;
        let time_limit: Duration = self.peers.lease * (TIMEOUT_IN_LEASES + extra as u32);
        let response = self.peers.call(&self.member, &request, tail, time_limit).await;
        response.map(|(response, _)| response).map_err(Unreachable::from_string)
    }

    /// Succeeds if Raft may be told of a conflict. A follower that has lost entries must learn of
    /// that first.
    async fn check_conflict(
        &self,
        vote: Vote,
        previous: Option<LogId>,
    ) -> Result<(), Unreachable<RaftTypes>> {
        let raft = self.shard.raft().map_err(Unreachable::from_string)?;
        let Some(acknowledged) = log_reversion::detect(&raft, vote, self.id, previous) else {
            return Ok(());
        };
        self.call::<()>(ShardRequest::LostEntries { acknowledged }, &[]).await?;
        tracing::error!(
            "node {} has lost entries of shard {} that it had acknowledged, and is sent them again",
            self.member.node,
            self.shard.number
        );
        let allowed =
            timeout(self.shard.lease, raft.trigger().allow_next_revert(&self.id, true)).await;
        let is_allowed = matches!(allowed, Ok(Ok(Ok(()))));
        is_allowed
            .then_some(())
            .ok_or_else(|| Unreachable::from_string("this node no longer leads"))
    }

    async fn request_vote(
        &self,
        request: VoteRequest<RaftTypes>,
        is_pre_vote: bool,
    ) -> Result<VoteResponse<RaftTypes>, RPCError<RaftTypes>> {
        let (vote, last) = (request.vote.into(), request.last_log_id.map(Into::into));
        if !self.shard.may_vote_for(last) {
            return Err(Unreachable::from_string(
                "this node lacks entries that it has acknowledged",
            )
            .into());
        }
        let transfer_from = request.leadership_transfer_from.map(Into::into);
        let request = ShardRequest::Vote { vote, last, is_pre_vote, transfer_from };
        let VoteResult { vote, is_granted, last } = self.call(request, &[]).await?;
        Ok(VoteResponse::new(Vote::from(vote), last.map(Into::into), is_granted))
    }
}

impl RaftNetworkV2<RaftTypes> for RaftClient {
    type SnapshotData = Leadership;

    async fn append_entries(
        &mut self,
        request: AppendEntriesRequest<RaftTypes>,
        _: RPCOption,
    ) -> Result<AppendResult<RaftTypes>, RPCError<RaftTypes>> {
        let (previous_id, last_id) = (request.prev_log_id, request.last_log_id());
        let (entries, tail): (_, Vec<_>) = request.entries.iter().map(EntryHead::split).unzip();
        let [previous, committed] =
            [request.prev_log_id, request.leader_commit].map(|it| it.map(Into::into));
        let append =
            ShardRequest::Append { vote: request.vote.into(), previous, committed, entries };
        Ok(match self.call(append, &tail).await? {
            AppendResponse::All => Ok(last_id),
            AppendResponse::UpTo(last) => Ok(last.map(Into::into)),
            AppendResponse::Conflict => {
                self.check_conflict(request.vote, previous_id).await?;
                let unexpected = || Unreachable::from_string("a conflict before the first entry");
                Err(AppendError::Conflict {
                    log_id: previous_id.ok_or_else(unexpected)?,
                    hint: None,
                })
            }
            AppendResponse::HigherVote(vote) => Err(AppendError::HigherVote(vote.into())),
        })
    }

    async fn vote(
        &mut self,
        request: VoteRequest<RaftTypes>,
        _: RPCOption,
    ) -> Result<VoteResponse<RaftTypes>, RPCError<RaftTypes>> {
        self.request_vote(request, false).await
    }

    async fn pre_vote(
        &mut self,
        request: VoteRequest<RaftTypes>,
        _: RPCOption,
    ) -> Result<VoteResponse<RaftTypes>, RPCError<RaftTypes>> {
        self.request_vote(request, true).await
    }

    /// The follower fetches the partitions by itself, so this repeats the request until it has
    /// them.
    async fn full_snapshot(
        &mut self,
        vote: Vote,
        snapshot: SnapshotOf<RaftTypes, Leadership>,
        cancel: impl Future<Output = ReplicationClosed> + Send + 'static,
        _: RPCOption,
    ) -> Result<SnapshotResponse<RaftTypes>, StreamingError<RaftTypes>> {
        let manifest = Manifest::new(&snapshot.meta, snapshot.snapshot);
        let leader = self.peers.member(self.peers.own_id).unwrap_or_default();
        let installed = async {
            loop {
                let request = ShardRequest::Snapshot {
                    vote: vote.into(),
                    leader: leader.clone(),
                    manifest: manifest.clone(),
                };
                if let Some(vote) = self.call::<Option<StoredVote>>(request, &[]).await? {
                    return Ok(SnapshotResponse::new(vote.into()));
                }
            }
        };
        tokio::select! {
            installed = installed => installed,
            closed = cancel => Err(closed.into()),
        }
    }

    async fn transfer_leader(
        &mut self,
        request: TransferLeaderRequest<RaftTypes>,
        _: RPCOption,
    ) -> Result<TransferLeaderResponse<RaftTypes>, RPCError<RaftTypes>> {
        let (vote, last) =
            ((*request.from_leader()).into(), request.last_log_id().map(|it| (*it).into()));
        Ok(Ok(self
            .call(ShardRequest::Transfer { vote, to: *request.to_node_id(), last }, &[])
            .await?))
    }
}

impl From<AppendResult<RaftTypes>> for AppendResponse {
    fn from(result: AppendResult<RaftTypes>) -> Self {
        match result {
            Ok(_) => Self::All,
            Err(AppendError::Conflict { .. }) => Self::Conflict,
            Err(AppendError::HigherVote(vote)) => Self::HigherVote(vote.into()),
        }
    }
}

impl From<VoteResponse<RaftTypes>> for VoteResult {
    fn from(VoteResponse { vote, vote_granted, last_log_id }: VoteResponse<RaftTypes>) -> Self {
        Self { vote: vote.into(), is_granted: vote_granted, last: last_log_id.map(Into::into) }
    }
}
