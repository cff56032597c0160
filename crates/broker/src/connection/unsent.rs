//! Replies that the socket has not taken yet.

use std::collections::VecDeque;
use std::future::poll_fn;
use std::io::{self, ErrorKind, IoSlice};
use std::os::fd::AsFd;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use clattering_log::Extent;
use tokio::io::{AsyncWrite, Interest};
use tokio::net::TcpStream;
use tokio::net::tcp::WriteHalf;

const MAX_PARTS_PER_WRITE: usize = 64;

/// One encoded reply.
pub(crate) enum Outgoing {
    Whole(Bytes),
    /// Only for a [`Sink`] that has a bare socket.
    InParts(Vec<Part>),
}

pub(crate) enum Part {
    Bytes(Bytes),
    Records(Extent),
}

impl From<Bytes> for Outgoing {
    fn from(bytes: Bytes) -> Self {
        Self::Whole(bytes)
    }
}

impl Outgoing {
    pub(super) fn size(&self) -> usize {
        match self {
            Self::Whole(bytes) => bytes.len(),
            Self::InParts(parts) => parts.iter().map(Part::size).sum(),
        }
    }
}

impl Part {
    fn size(&self) -> usize {
        match self {
            Self::Bytes(bytes) => bytes.len(),
            Self::Records(extent) => extent.size(),
        }
    }
}

/// The writing side of a connection.
pub(crate) trait Sink: AsyncWrite + Unpin {
    /// `None` under TLS.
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
pub(super) struct Unsent {
    parts: VecDeque<Part>,
    /// How much of the first has gone. It counts until all has.
    sent: usize,
    /// With the records that are still in their files, which they keep open.
    pub bytes: usize,
    /// TLS may keep the end of the last reply.
    needs_flush: bool,
}

impl Unsent {
    pub fn is_empty(&self) -> bool {
        self.bytes == 0 && !self.needs_flush
    }

    pub fn push(&mut self, reply: Outgoing) {
        self.bytes += reply.size();
        match reply {
            Outgoing::Whole(bytes) => self.parts.push_back(Part::Bytes(bytes)),
            Outgoing::InParts(parts) => self.parts.extend(parts),
        }
    }

    /// Returns how many bytes the socket took. Safe to cancel.
    pub async fn write(&mut self, socket: &mut impl Sink) -> io::Result<usize> {
        poll_fn(|context| {
            let mut written = 0;
            if !self.parts.is_empty() {
                written = ready!(self.poll_write(context, socket))?;
                if written == 0 {
                    return Poll::Ready(Err(ErrorKind::WriteZero.into()));
                }
                self.advance(written);
            }
            self.needs_flush =
                self.parts.is_empty() && Pin::new(&mut *socket).poll_flush(context)?.is_pending();
            if written == 0 && self.needs_flush { Poll::Pending } else { Poll::Ready(Ok(written)) }
        })
        .await
    }

    fn poll_write(
        &self,
        context: &mut Context<'_>,
        sink: &mut impl Sink,
    ) -> Poll<io::Result<usize>> {
        if let (Some(Part::Records(extent)), Some(socket)) =
            (self.parts.front(), sink.bare_socket())
        {
            loop {
                ready!(socket.poll_write_ready(context))?;
                match socket.try_io(Interest::WRITABLE, || extent.send(self.sent, socket.as_fd())) {
                    Err(cause) if cause.kind() == ErrorKind::WouldBlock => {}
                    outcome => return Poll::Ready(outcome),
                }
            }
        }
        let (mut slices, mut count) = ([IoSlice::new(&[]); MAX_PARTS_PER_WRITE], 0);
        for (slice, part) in slices.iter_mut().zip(&self.parts) {
            let Part::Bytes(bytes) = part else { break };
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
        while let Some(part) = self.parts.pop_front_if(|it| it.size() <= self.sent) {
            self.sent -= part.size();
            self.bytes -= part.size();
            if matches!(&part, Part::Records(extent) if extent.is_last_user()) {
                tokio::task::spawn_blocking(|| drop(part));
            }
        }
    }
}
