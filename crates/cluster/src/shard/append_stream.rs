//! Sends a stream of Raft's AppendEntries to one follower, several at a time.
//!
//! A follower answers a request once it has synced the entries, so the limits on unanswered
//! requests also bound what a follower with a slow disk holds in memory. Each heartbeat is a stream
//! of its own, on another connection. It names only entries that the follower has synced already,
//! so its response waits for no write.

use std::collections::VecDeque;

use bytes::Bytes;
use futures_util::{Stream, StreamExt, stream};
use openraft::errors::{RPCError, Unreachable};
use openraft::raft::{AppendEntriesRequest, AppendError, AppendResult};
use tokio::time::Instant;

use super::raft_network::RaftClient;
use crate::error::Error;
use crate::format::{AppendResponse, EntryHead, LogId, RaftTypes, ShardRequest, Vote, decode};
use crate::network::{Arrival, Pipeline};

/// No further request is sent while the unanswered ones have this much.
const MAX_UNANSWERED_BYTES: usize = 16 << 20;

type Request = AppendEntriesRequest<RaftTypes>;
pub(super) type Outcome = Result<AppendResult<RaftTypes>, RPCError<RaftTypes>>;

struct AppendStream<'a, S> {
    client: &'a RaftClient,
    /// This is `None` once the requests have ended.
    requests: Option<S>,
    pipeline: Pipeline,
    unanswered: VecDeque<Sent>,
    /// The follower takes this many requests at a time. It is `None` until the first response.
    window: Option<usize>,
    /// This request has only a new commit index. It waits for the responses to those before it,
    /// because the next entries may come first, and would carry that index too.
    deferred: Option<Request>,
}

struct Sent {
    vote: Vote,
    previous: Option<LogId>,
    last: Option<LogId>,
    bytes: usize,
    at: Instant,
}

/// Returns the follower's responses. They end with the first that does not accept a whole request.
pub(super) fn responses<S>(client: &RaftClient, requests: S) -> impl Stream<Item = Outcome> + Send
where
    S: Stream<Item = Request> + Send + Unpin,
{
    let stream = AppendStream {
        client,
        requests: Some(requests),
        pipeline: Pipeline::new(client.peers.clone(), client.member.clone()),
        unanswered: VecDeque::new(),
        window: None,
        deferred: None,
    };
    stream::unfold(Some(stream), |stream| async move {
        let mut stream = stream?;
        Some(match stream.next_response().await.transpose()? {
            Ok((sent, AppendResponse::All)) => (Ok(Ok(sent.last)), Some(stream)),
            Ok((_, AppendResponse::UpTo(last))) => (Ok(Ok(last.map(Into::into))), None),
            Ok((sent, AppendResponse::Conflict)) => (conflict(stream.client, sent).await, None),
            Ok((_, AppendResponse::HigherVote(vote))) => {
                (Ok(Err(AppendError::HigherVote(vote.into()))), None)
            }
            Err(cause) => (Err(Unreachable::from_string(cause).into()), None),
        })
    })
}

async fn conflict(client: &RaftClient, Sent { vote, previous, .. }: Sent) -> Outcome {
    Box::pin(client.check_conflict(vote, previous)).await?;
    let unexpected = || Unreachable::from_string("a conflict before the first entry");
    Ok(Err(AppendError::Conflict { log_id: previous.ok_or_else(unexpected)?, hint: None }))
}

impl<S: Stream<Item = Request> + Send + Unpin> AppendStream<'_, S> {
    /// Sends requests until a response arrives. Returns `None` once all have been answered.
    async fn next_response(&mut self) -> Result<Option<(Sent, AppendResponse)>, Error> {
        loop {
            if let Some(request) = self.deferred.take_if(|_| self.unanswered.is_empty()) {
                self.send(request).await?;
            }
            let (has_room, is_waiting) = (self.has_room(), !self.unanswered.is_empty());
            let may_send = has_room && self.requests.is_some();
            let next_request = async { self.requests.as_mut()?.next().await };
            tokio::select! {
                biased;
                arrival = self.pipeline.arrival(), if is_waiting => {
                    return self.receive(arrival?).await.map(Some);
                }
                request = next_request, if may_send => match request {
                    Some(request) if request.entries.is_empty() => self.deferred = Some(request),
                    Some(request) => {
                        self.deferred = None;
                        self.send(request).await?;
                    }
                    None => self.requests = None,
                },
                else => return Ok(None),
            }
        }
    }

    fn has_room(&self) -> bool {
        self.unanswered.len() < self.window.unwrap_or(1)
            && self.unanswered.iter().map(|it| it.bytes).sum::<usize>() < MAX_UNANSWERED_BYTES
    }

    async fn send(&mut self, request: Request) -> Result<(), Error> {
        let (vote, previous, last) = (request.vote, request.prev_log_id, request.last_log_id());
        let (entries, tail): (_, Vec<_>) = request.entries.iter().map(EntryHead::split).unzip();
        let append = ShardRequest::Append {
            vote: vote.into(),
            previous: previous.map(Into::into),
            committed: request.leader_commit.map(Into::into),
            entries,
        };
        let bytes = tail.iter().map(Bytes::len).sum();
        let (append, time_limit) = (self.client.addressed(append), self.client.time_limit(bytes));
        self.pipeline.send(&append, &tail, time_limit).await?;
        self.unanswered.push_back(Sent { vote, previous, last, bytes, at: Instant::now() });
        Ok(())
    }

    async fn receive(&mut self, arrival: Arrival) -> Result<(Sent, AppendResponse), Error> {
        let (response, mut tail) = self.pipeline.receive(arrival).await?;
        let sent = self.unanswered.pop_front().expect("a response has a request");
        if self.window.is_none() {
            // A follower that names no window takes one request at a time.
            self.window = Some(decode(&mut tail).unwrap_or(1).max(1));
            if sent.previous == sent.last {
                self.client.shard.round_trips.record(self.client.id, sent.at.elapsed());
            }
        }
        Ok((sent, response))
    }
}
