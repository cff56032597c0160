//! Replies that the socket has not taken yet.

use std::collections::VecDeque;
use std::future::poll_fn;
use std::io::{self, ErrorKind, IoSlice};
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use rustix::fd::AsFd;
use tokio::io::{AsyncWrite, Interest};
use tokio::net::TcpStream;
use tokio::net::tcp::WriteHalf;

use crate::api::{Chunk, Outgoing};

const MAX_CHUNKS_PER_WRITE: usize = 64;

/// This is the writing side of a connection.
pub(crate) trait Sink: AsyncWrite + Unpin {
    /// Returns the socket, or `None` under TLS.
    fn bare_socket(&self) -> Option<&TcpStream> {
        None
    }
}

impl Sink for WriteHalf<'_> {
    fn bare_socket(&self) -> Option<&TcpStream> {
        Some(self.as_ref())
    }
}

impl<T: AsyncWrite> Sink for &mut tokio::io::WriteHalf<T> {}

#[derive(Default)]
pub(super) struct SendQueue {
    chunks: VecDeque<Chunk>,
    /// This much of the first chunk has been sent. The chunk counts in `bytes` until all of it has.
    sent: usize,
    /// This includes the records that are still in their files, since they keep those files open.
    pub bytes: usize,
    /// TLS may keep the end of the last reply.
    needs_flush: bool,
}

impl SendQueue {
    pub fn is_empty(&self) -> bool {
        self.bytes == 0 && !self.needs_flush
    }

    pub fn push(&mut self, reply: Outgoing) {
        self.bytes += reply.size();
        match reply {
            Outgoing::Whole(bytes) => self.chunks.push_back(Chunk::Bytes(bytes)),
            Outgoing::InChunks(chunks) => self.chunks.extend(chunks),
        }
    }

    /// Returns how many bytes the socket took. The future is safe to cancel.
    pub async fn write(&mut self, socket: &mut impl Sink) -> io::Result<usize> {
        poll_fn(|context| {
            let mut written = 0;
            if !self.chunks.is_empty() {
                written = ready!(self.poll_write(context, socket))?;
                if written == 0 {
                    return Poll::Ready(Err(ErrorKind::WriteZero.into()));
                }
                self.advance(written);
            }
            self.needs_flush =
                self.chunks.is_empty() && Pin::new(&mut *socket).poll_flush(context)?.is_pending();
            if written == 0 && self.needs_flush { Poll::Pending } else { Poll::Ready(Ok(written)) }
        })
        .await
    }

    fn poll_write(
        &self,
        context: &mut Context<'_>,
        sink: &mut impl Sink,
    ) -> Poll<io::Result<usize>> {
        match (sink.bare_socket(), self.chunks.front(), self.chunks.get(1)) {
            (Some(socket), Some(Chunk::Records(extent)), _) => {
                return poll_send(context, socket, || extent.send(self.sent, socket.as_fd()));
            }
            // The flag keeps these few bytes from waking the client before the records come.
            #[cfg(target_os = "linux")]
            (Some(socket), Some(Chunk::Bytes(bytes)), Some(Chunk::Records(_))) => {
                use rustix::net::{SendFlags, send};
                let flags = SendFlags::MORE | SendFlags::NOSIGNAL;
                return poll_send(context, socket, || {
                    Ok(send(socket, &bytes[self.sent..], flags)?)
                });
            }
            _ => {}
        }
        let (mut slices, mut count) = ([IoSlice::new(&[]); MAX_CHUNKS_PER_WRITE], 0);
        for (slice, chunk) in slices.iter_mut().zip(&self.chunks) {
            let Chunk::Bytes(bytes) = chunk else { break };
            *slice = IoSlice::new(if count == 0 { &bytes[self.sent..] } else { bytes });
            count += 1;
        }
        match count {
            1 => Pin::new(sink).poll_write(context, &slices[0]),
            _ => Pin::new(sink).poll_write_vectored(context, &slices[..count]),
        }
    }

    fn advance(&mut self, written: usize) {
        self.sent += written;
        while let Some(chunk) = self.chunks.pop_front_if(|it| it.size() <= self.sent) {
            self.sent -= chunk.size();
            self.bytes -= chunk.size();
            if matches!(&chunk, Chunk::Records(extent) if extent.is_last_user()) {
                tokio::task::spawn_blocking(|| drop(chunk));
            }
        }
    }
}

fn poll_send(
    context: &mut Context<'_>,
    socket: &TcpStream,
    send: impl Fn() -> io::Result<usize>,
) -> Poll<io::Result<usize>> {
    loop {
        ready!(socket.poll_write_ready(context))?;
        match socket.try_io(Interest::WRITABLE, &send) {
            Err(cause) if cause.kind() == ErrorKind::WouldBlock => {}
            outcome => return Poll::Ready(outcome),
        }
    }
}
