//! Takes the other nodes' connections, and answers their requests.

use std::error::Error;
use std::io::{self, ErrorKind};
use std::sync::atomic::Ordering;
use std::sync::{Arc, OnceLock, Weak};
use std::time::Duration;

use bytes::Bytes;
use futures_util::future::BoxFuture;
use openraft::LogIdOptionExt;
use openraft::raft::{AppendEntriesRequest, TransferLeaderRequest, VoteRequest};
use parking_lot::Mutex;
use serde::Serialize;
use tokio::io::AsyncReadExt;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, timeout};
use tokio_util::sync::CancellationToken;

use crate::leading::propose;
use crate::link::{GREETING_IN_LEASES, Links, MAX_IDLE};
use crate::node::Node;
use crate::shard::Shard;
use crate::step::Step;
use crate::transport::Stream;
use crate::types::{decode, encode};
use crate::wire::{Appended, Envelope, Introduction, Request, ShardRequest, Voted, receive, send};
use crate::{catch_up, members};

/// Further ones wait in the listen queue.
const MAX_CONNECTIONS: usize = 2048;
const ACCEPT_RETRY: Duration = Duration::from_millis(100);
/// A node that has all but so many entries applied can lead without a pause.
const NEAR_ENTRIES: u64 = 16;

pub(crate) type Failure = Box<dyn Error + Send + Sync>;

/// An encoded value, and a tail.
pub(crate) type Answer = Result<Vec<Bytes>, Failure>;

pub(crate) fn answer(value: impl Serialize) -> Answer {
    answer_with(value, Bytes::new())
}

pub(crate) fn answer_with(value: impl Serialize, tail: Bytes) -> Answer {
    Ok(vec![encode(&value).into(), tail])
}

pub(crate) struct Reception {
    links: Arc<Links>,
    /// `None` until the data directory has been read.
    pub introduction: Mutex<Option<Introduction>>,
    node: OnceLock<Weak<Node>>,
}

impl Reception {
    pub fn open(links: Arc<Links>, stopped: CancellationToken) -> Arc<Self> {
        let reception =
            Arc::new(Self { links, introduction: Mutex::default(), node: OnceLock::new() });
        tokio::spawn(stopped.run_until_cancelled_owned(reception.clone().accept()));
        reception
    }

    pub fn admit_to(&self, node: &Arc<Node>) {
        self.node.get_or_init(|| Arc::downgrade(node));
    }

    async fn accept(self: Arc<Self>) {
        let mut connections = JoinSet::new();
        loop {
            tokio::select! {
                Some(_) = connections.join_next() => {}
                accepted = self.links.transport.accept(), if connections.len() < MAX_CONNECTIONS => match accepted {
                    Ok((origin, stream)) => _ = connections.spawn(self.clone().converse(origin, stream)),
                    Err(_) => sleep(ACCEPT_RETRY).await,
                },
            }
        }
    }

    async fn converse(
        self: Arc<Self>,
        origin: String,
        stream: BoxFuture<'static, io::Result<Stream>>,
    ) -> io::Result<()> {
        let links = &self.links;
        let greeted = async {
            let mut stream = stream.await?;
            links.greet(&mut stream).await.map(|()| stream)
        };
        let mut stream =
            timeout(links.lease * GREETING_IN_LEASES, greeted).await?.inspect_err(|cause| {
                if matches!(cause.kind(), ErrorKind::Other | ErrorKind::InvalidData) {
                    links.warn_seldom(format_args!("refusing a peer at {origin}: {cause}"));
                }
            })?;
        loop {
            let frame =
                timeout(MAX_IDLE * 2, receive(&mut *stream, links.max_frame_bytes)).await??;
            // Nothing follows a request, but the end of the connection if it is given up.
            let answer = tokio::select! {
                biased;
                answer = self.respond(frame) => answer,
                _ = stream.read_u8() => return Ok(()),
            };
            let (outcome, tail) = match answer {
                Ok(parts) => (Ok(()), parts),
                Err(cause) => (Err(cause.to_string()), Vec::new()),
            };
            timeout(MAX_IDLE * 2, send(&mut *stream, &outcome, &tail)).await??;
        }
    }

    async fn respond(&self, mut frame: Bytes) -> Answer {
        let (envelope, request): (Envelope, _) = decode(&mut frame)?;
        let own = self.links.own;
        if envelope.node != own {
            return Err(format!("its id is {own}").into());
        }
        let starting = "it is starting";
        if let Request::Hello = request {
            return answer(self.introduction.lock().as_ref().ok_or(starting)?);
        }
        let node = self.node.get().and_then(Weak::upgrade).ok_or(starting)?;
        if envelope.cluster_id.as_ref() != Some(&node.charter.cluster_id) {
            let id = envelope.cluster_id.unwrap_or_default();
            self.links.warn_seldom(format_args!("refusing a node of another cluster, {id:?}"));
            return Err("it belongs to another cluster".into());
        }
        respond(&node, request, frame).await
    }
}

/// Answers a request of this cluster's.
pub(crate) async fn respond(node: &Arc<Node>, request: Request, tail: Bytes) -> Answer {
    match request {
        Request::Hello => answer(Introduction::Member(node.charter.clone())),
        Request::Admit { id, member } => answer(Box::pin(members::admit(node, id, member)).await?),
        Request::Remove { node: id } => answer(Box::pin(members::remove(node, id)).await?),
        Request::Broker => {
            let host = node.shards[0].host()?;
            answer_with((), Box::pin(host.answer(&tail)).await.ok_or("it is stopping")?)
        }
        Request::Shard { to: Some(to), .. } if to != node.raft_id => {
            Err("it has been replaced".into())
        }
        Request::Shard { number, request, .. } => {
            let shard = node.shards.get(number).ok_or("it has no such shard")?;
            respond_for(node, shard, request, tail).await
        }
    }
}

async fn respond_for(
    node: &Arc<Node>,
    shard: &Arc<Shard>,
    request: ShardRequest,
    mut tail: Bytes,
) -> Answer {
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
            let appended = Appended::from(raft.append_entries(request).await?);
            if !matches!(appended, Appended::HigherVote(_)) {
                *shard.heard.lock() = Some(Instant::now());
            }
            answer(appended)
        }
        ShardRequest::Vote { last, .. } if !shard.may_vote_for(last) => {
            Err("the candidate lacks entries that it has acknowledged".into())
        }
        ShardRequest::Vote { vote, last, is_trial, transfer_from } => {
            let (vote, last_log_id) = (vote.into(), last.map(Into::into));
            let leadership_transfer_from = transfer_from.map(Into::into);
            let request = VoteRequest { vote, last_log_id, leadership_transfer_from };
            let response =
                if is_trial { raft.pre_vote(request).await } else { raft.vote(request).await };
            answer(Voted::from(response?))
        }
        ShardRequest::Transfer { vote, to, last } => {
            let request = TransferLeaderRequest::new(vote.into(), to, last.map(Into::into));
            answer(raft.handle_transfer_leader(request).await??)
        }
        ShardRequest::Snapshot { vote, leader, manifest } => {
            answer(Box::pin(catch_up::install(node, shard, (vote, leader), manifest)).await?)
        }
        ShardRequest::WouldLead { applied } => {
            let own = shard.metrics().and_then(|metrics| metrics.last_applied).next_index();
            answer(
                node.is_willing.load(Ordering::Relaxed)
                    && !node.is_blind()
                    && own + NEAR_ENTRIES >= applied,
            )
        }
        ShardRequest::Prefer { node } => {
            answer(propose(shard, &raft, Step::Prefer { node }.proposal()).await.map(drop)?)
        }
        ShardRequest::LostEntries { acknowledged } => {
            shard.note_lost_entries(acknowledged);
            answer(())
        }
        ShardRequest::ReconnectWait => answer(node.reconnect_wait.remaining()),
        ShardRequest::List => catch_up::list(shard),
        ShardRequest::Read { partition, from } => catch_up::read(shard, partition, from).await,
        ShardRequest::Outline { partition } => catch_up::outline(shard, partition),
        ShardRequest::Segment { partition, segment, position } => {
            catch_up::read_segment(shard, partition, segment, position).await
        }
    }
}
