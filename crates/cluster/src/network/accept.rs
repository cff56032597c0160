//! Accepts the other nodes' connections, and passes each request to a function.

use std::io::{self, ErrorKind};
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::future::BoxFuture;
use tokio::io::AsyncReadExt;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use super::peers::{HANDSHAKE_IN_LEASES, MAX_IDLE};
use super::{Peers, Response, Stream, receive, send};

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
        peers.handshake.accept(&mut stream).await.map(|()| stream)
    };
    let mut stream =
        timeout(peers.lease * HANDSHAKE_IN_LEASES, handshake).await?.inspect_err(|cause| {
            if matches!(cause.kind(), ErrorKind::Other | ErrorKind::InvalidData) {
                peers.warn_rate_limited(format_args!("refusing a peer at {origin}: {cause}"));
            }
        })?;
    loop {
        let frame = timeout(MAX_IDLE * 2, receive(&mut *stream, peers.max_frame_bytes)).await??;
        // A peer sends nothing after a request. A read ends only if the peer has closed the
        // connection.
        let response = tokio::select! {
            biased;
            response = respond(frame) => response,
            _ = stream.read_u8() => return Ok(()),
        };
        let (outcome, tail) = match response {
            Ok(parts) => (Ok(()), parts),
            Err(cause) => (Err(cause.to_string()), Vec::new()),
        };
        timeout(MAX_IDLE * 2, send(&mut *stream, &outcome, &tail)).await??;
    }
}
