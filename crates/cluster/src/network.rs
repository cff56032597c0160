//! Raft's messages: how they are sent. `reception` answers them.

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

use crate::link::Links;
use crate::log_reversion;
use crate::machine::{Manifest, Office};
use crate::shard::Shard;
use crate::types::{Ballot, EntryHead, LogId, Member, RaftId, Types, Vote};
use crate::wire::{Appended, Request, ShardRequest, Voted};

/// For a message that waits for the follower's disk. openraft sets shorter limits for the others.
const PATIENCE_IN_LEASES: u32 = 4;
/// A message gets one more lease for so many bytes.
const BYTES_PER_LEASE: usize = 4 << 20;

pub(crate) struct Network {
    pub links: Arc<Links>,
    pub shard: Arc<Shard>,
}

pub(crate) struct Peer {
    links: Arc<Links>,
    shard: Arc<Shard>,
    id: RaftId,
    member: Member,
}

impl RaftNetworkFactory<Types> for Network {
    type Network = Peer;

    async fn new_client(&mut self, id: RaftId, member: &Member) -> Peer {
        Peer { links: self.links.clone(), shard: self.shard.clone(), id, member: member.clone() }
    }
}

impl Peer {
    async fn call<T: DeserializeOwned>(
        &self,
        request: ShardRequest,
        tail: &[Bytes],
    ) -> Result<T, Unreachable<Types>> {
        let request = Request::Shard { number: self.shard.number, to: Some(self.id), request };
        let extra = tail.iter().map(Bytes::len).sum::<usize>() / BYTES_PER_LEASE;
        let patience: Duration = self.links.lease * (PATIENCE_IN_LEASES + extra as u32);
        let answer = self.links.call(&self.member, &request, tail, patience).await;
        answer.map(|(answer, _)| answer).map_err(Unreachable::from_string)
    }

    /// Lets Raft hear of a conflict. If the follower has lost entries, it is told so first.
    async fn check_conflict(
        &self,
        vote: Vote,
        previous: Option<LogId>,
    ) -> Result<(), Unreachable<Types>> {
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

    async fn solicit(
        &self,
        request: VoteRequest<Types>,
        is_trial: bool,
    ) -> Result<VoteResponse<Types>, RPCError<Types>> {
        let (vote, last) = (request.vote.into(), request.last_log_id.map(Into::into));
        if !self.shard.may_vote_for(last) {
            return Err(Unreachable::from_string(
                "this node lacks entries that it has acknowledged",
            )
            .into());
        }
        let transfer_from = request.leadership_transfer_from.map(Into::into);
        let request = ShardRequest::Vote { vote, last, is_trial, transfer_from };
        let Voted { vote, is_granted, last } = self.call(request, &[]).await?;
        Ok(VoteResponse::new(Vote::from(vote), last.map(Into::into), is_granted))
    }
}

impl RaftNetworkV2<Types> for Peer {
    type SnapshotData = Office;

    async fn append_entries(
        &mut self,
        request: AppendEntriesRequest<Types>,
        _: RPCOption,
    ) -> Result<AppendResult<Types>, RPCError<Types>> {
        let (previous_id, last_id) = (request.prev_log_id, request.last_log_id());
        let (entries, tail): (_, Vec<_>) = request.entries.iter().map(EntryHead::split).unzip();
        let [previous, committed] =
            [request.prev_log_id, request.leader_commit].map(|it| it.map(Into::into));
        let append =
            ShardRequest::Append { vote: request.vote.into(), previous, committed, entries };
        Ok(match self.call(append, &tail).await? {
            Appended::All => Ok(last_id),
            Appended::UpTo(last) => Ok(last.map(Into::into)),
            Appended::Conflict => {
                self.check_conflict(request.vote, previous_id).await?;
                let unexpected = || Unreachable::from_string("a conflict before the first entry");
                Err(AppendError::Conflict {
                    log_id: previous_id.ok_or_else(unexpected)?,
                    hint: None,
                })
            }
            Appended::HigherVote(vote) => Err(AppendError::HigherVote(vote.into())),
        })
    }

    async fn vote(
        &mut self,
        request: VoteRequest<Types>,
        _: RPCOption,
    ) -> Result<VoteResponse<Types>, RPCError<Types>> {
        self.solicit(request, false).await
    }

    async fn pre_vote(
        &mut self,
        request: VoteRequest<Types>,
        _: RPCOption,
    ) -> Result<VoteResponse<Types>, RPCError<Types>> {
        self.solicit(request, true).await
    }

    /// The follower fetches the partitions by itself, and is asked until it has them.
    async fn full_snapshot(
        &mut self,
        vote: Vote,
        snapshot: SnapshotOf<Types, Office>,
        cancel: impl Future<Output = ReplicationClosed> + Send + 'static,
        _: RPCOption,
    ) -> Result<SnapshotResponse<Types>, StreamingError<Types>> {
        let manifest = Manifest::new(&snapshot.meta, snapshot.snapshot);
        let leader = self.links.member(self.links.own).unwrap_or_default();
        let installed = async {
            loop {
                let request = ShardRequest::Snapshot {
                    vote: vote.into(),
                    leader: leader.clone(),
                    manifest: manifest.clone(),
                };
                if let Some(vote) = self.call::<Option<Ballot>>(request, &[]).await? {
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
        request: TransferLeaderRequest<Types>,
        _: RPCOption,
    ) -> Result<TransferLeaderResponse<Types>, RPCError<Types>> {
        let (vote, last) =
            ((*request.from_leader()).into(), request.last_log_id().map(|it| (*it).into()));
        Ok(Ok(self
            .call(ShardRequest::Transfer { vote, to: *request.to_node_id(), last }, &[])
            .await?))
    }
}

impl From<AppendResult<Types>> for Appended {
    fn from(result: AppendResult<Types>) -> Self {
        match result {
            Ok(_) => Self::All,
            Err(AppendError::Conflict { .. }) => Self::Conflict,
            Err(AppendError::HigherVote(vote)) => Self::HigherVote(vote.into()),
        }
    }
}

impl From<VoteResponse<Types>> for Voted {
    fn from(VoteResponse { vote, vote_granted, last_log_id }: VoteResponse<Types>) -> Self {
        Self { vote: vote.into(), is_granted: vote_granted, last: last_log_id.map(Into::into) }
    }
}
