//! Accepts the other nodes' connections, and passes each request to a function.
//!
//! The requests of one connection begin in their order and are answered in their order, but the
//! work on them overlaps.

use std::io::{self, ErrorKind};
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::StreamExt;
use futures_util::future::{BoxFuture, Either, poll_immediate, ready};
use futures_util::stream::FuturesOrdered;
use tokio::io::AsyncReadExt;
use tokio::task::{JoinSet, unconstrained};
use tokio::time::{sleep, timeout};

use super::frame::receive_after;
use super::peers::{HANDSHAKE_IN_LEASES, MAX_IDLE};
use super::{MAX_PIPELINED_REQUESTS, Peers, Response, Stream, receive, send};

/// Further connections wait in the listen queue.
const MAX_CONNECTIONS: usize = 2048;
const ACCEPT_RETRY: Duration = Duration::from_millis(100);

/// Serves until the future is dropped, which closes every connection.
pub(crate) async fn accept_peers<F: Future<Output = Response> + Send + 'static>(
    peers: Arc<Peers>,
    respond: impl Fn(Bytes) -> F + Clone + Send + 'static,
) {
    let mut connections = JoinSet::new();
    loop {
        let accepted = tokio::select! {
            Some(_) = connections.join_next() => continue,
            accepted = peers.transport.accept(), if connections.len() < MAX_CONNECTIONS => accepted,
        };
        match accepted {
            Ok((origin, stream)) => {
                connections.spawn(serve_connection(peers.clone(), origin, stream, respond.clone()));
            }
            Err(_) => sleep(ACCEPT_RETRY).await,
        }
    }
}

async fn serve_connection<F: Future<Output = Response>>(
    peers: Arc<Peers>,
    origin: String,
    stream: BoxFuture<'static, io::Result<Stream>>,
    respond: impl Fn(Bytes) -> F,
) -> io::Result<()> {
    let handshake = async {
        let mut stream = stream.await?;
        peers.handshake.accept(&mut stream).await.map(|agreement| (stream, agreement))
    };
    let (mut stream, agreement) =
        timeout(peers.lease * HANDSHAKE_IN_LEASES, handshake).await?.inspect_err(|cause| {
            if matches!(cause.kind(), ErrorKind::Other | ErrorKind::InvalidData) {
                peers.warn_rate_limited(format_args!("refusing a peer at {origin}: {cause}"));
            }
        })?;
    if let Err(cause) = agreement {
        peers.warn_rate_limited(format_args!("refusing a peer at {origin}: {cause}"));
        return refuse_requests(&peers, stream, cause.for_peer().to_string()).await;
    }
    let mut responses = FuturesOrdered::new();
    loop {
        // A full connection is still read, so that its close is noticed and ends the work.
        let (is_idle, has_room) = (responses.is_empty(), responses.len() <= MAX_PIPELINED_REQUESTS);
        tokio::select! {
            biased;
            Some(response) = responses.next() => {
                let (outcome, tail) = match response {
                    Response::Ok(parts) => (Ok(()), parts),
                    Err(cause) => (Err(cause.to_string()), Vec::new()),
                };
                timeout(MAX_IDLE * 2, send(&mut *stream, &outcome, &tail)).await??;
            }
            first = stream.read_u8(), if has_room => {
                let frame = receive_after(first?, &mut *stream, peers.max_frame_bytes);
                let frame = timeout(MAX_IDLE * 2, frame).await??;
                responses.push_back(begin(respond(frame)).await);
            }
            () = sleep(MAX_IDLE * 2), if is_idle => return Ok(()),
        }
    }
}

/// Answers each request with `message`, which the peer then logs.
async fn refuse_requests(peers: &Peers, mut stream: Stream, message: String) -> io::Result<()> {
    let refusal = Err::<(), _>(message);
    loop {
        timeout(MAX_IDLE * 2, receive(&mut *stream, peers.max_frame_bytes)).await??;
        timeout(MAX_IDLE * 2, send(&mut *stream, &refusal, &[])).await??;
    }
}

/// Runs `work` until it first has to wait, and returns the rest of it. By then Raft has been given
/// the entries of a request, so those of the next cannot overtake them. tokio's budget for a task
/// must not stop the work any sooner.
async fn begin<F: Future>(work: F) -> impl Future<Output = F::Output> {
    let mut work = Box::pin(work);
    match unconstrained(poll_immediate(&mut work)).await {
        Some(output) => Either::Left(ready(output)),
        None => Either::Right(work),
    }
}
