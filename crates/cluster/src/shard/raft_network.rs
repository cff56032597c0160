//! Sends Raft's messages to the other members. The `peer_server` module answers them there.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::{BoxFuture, ready};
use futures_util::stream::{self, BoxStream, Stream, StreamExt};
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

use super::append_stream::{self, Outcome};
use super::{Shard, log_reversion};
use crate::format::{
    AppendResponse, Leadership, LogId, Manifest, Member, PeerRequest, RaftId, RaftTypes,
    ShardRequest, StoredVote, Vote, VoteResult,
};
use crate::network::Peers;

/// A message that takes longer is sent again on another connection. The lease does not depend on
/// this limit.
const TIMEOUT_IN_LEASES: u32 = 4;
/// A message may take one more lease for each so many bytes.
const BYTES_PER_LEASE: usize = 4 << 20;

pub(crate) struct RaftNetwork {
    pub peers: Arc<Peers>,
    pub shard: Arc<Shard>,
}

pub(crate) struct RaftClient {
    pub(super) peers: Arc<Peers>,
    pub(super) shard: Arc<Shard>,
    pub(super) id: RaftId,
    pub(super) member: Member,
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
    pub(super) fn addressed(&self, request: ShardRequest) -> PeerRequest {
        PeerRequest::Shard { number: self.shard.number, to: Some(self.id), request }
    }

    /// Returns the time limit of a message whose tail has this size.
    pub(super) fn time_limit(&self, bytes: usize) -> Duration {
        self.peers.lease * (TIMEOUT_IN_LEASES + (bytes / BYTES_PER_LEASE) as u32)
    }

    async fn call<T: DeserializeOwned>(
        &self,
        request: ShardRequest,
    ) -> Result<T, Unreachable<RaftTypes>> {
        let request = self.addressed(request);
        let response = self.peers.ask(&self.member, &request, self.time_limit(0)).await;
        response.map_err(Unreachable::from_string)
    }

    /// Succeeds if Raft may be told of a conflict. A follower that has lost entries must learn of
    /// that first.
    pub(super) async fn check_conflict(
        &self,
        vote: Vote,
        previous: Option<LogId>,
    ) -> Result<(), Unreachable<RaftTypes>> {
        let raft = self.shard.raft().map_err(Unreachable::from_string)?;
        let Some(acknowledged) = log_reversion::detect(&raft, vote, self.id, previous) else {
            return Ok(());
        };
        self.call::<()>(ShardRequest::LostEntries { acknowledged }).await?;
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
        let VoteResult { vote, is_granted, last } = self.call(request).await?;
        Ok(VoteResponse::new(Vote::from(vote), last.map(Into::into), is_granted))
    }
}

impl RaftNetworkV2<RaftTypes> for RaftClient {
    type SnapshotData = Leadership;

    async fn append_entries(
        &mut self,
        request: AppendEntriesRequest<RaftTypes>,
        _: RPCOption,
    ) -> Outcome {
        let mut responses = pin!(append_stream::responses(self, stream::iter([request])));
        responses.next().await.expect("a request has a response or a failure")
    }

    fn stream_append<'s, S>(
        &'s mut self,
        requests: S,
        _: RPCOption,
    ) -> BoxFuture<'s, Result<BoxStream<'s, Outcome>, RPCError<RaftTypes>>>
    where
        S: Stream<Item = AppendEntriesRequest<RaftTypes>> + Send + Unpin + 'static,
    {
        Box::pin(ready(Ok(append_stream::responses(self, requests).boxed())))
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
                if let Some(vote) = self.call::<Option<StoredVote>>(request).await? {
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
        Ok(Ok(self.call(ShardRequest::Transfer { vote, to: *request.to_node_id(), last }).await?))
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
