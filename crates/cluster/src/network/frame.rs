//! Sends and receives messages. A frame is a length, an encoded head, and a tail of bytes.

use std::io::{self, ErrorKind};

use bytes::{BufMut, Bytes};
use serde::Serialize;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::Duplex;
use crate::error::Error;
use crate::format::encode;

/// Smaller parts cost less to copy than to send by themselves.
const COPIED_BELOW_BYTES: usize = 16 << 10;
/// No more memory than this is reserved for a frame before its bytes arrive.
const RESERVED_BYTES: usize = 8 << 20;

/// A response that succeeds consists of an encoded value and a tail.
pub(crate) type Response = Result<Vec<Bytes>, Error>;

pub(crate) fn response(value: impl Serialize) -> Response {
    response_with(value, Bytes::new())
}

pub(crate) fn response_with(value: impl Serialize, tail: Bytes) -> Response {
    Ok(vec![encode(&value).into(), tail])
}

pub(crate) async fn send(
    stream: &mut dyn Duplex,
    head: &(impl Serialize + Sync),
    tail: &[Bytes],
) -> io::Result<()> {
    let head = encode(head);
    let size = head.len() + tail.iter().map(Bytes::len).sum::<usize>();
    let mut buffer = Vec::with_capacity(4 + size.min(COPIED_BELOW_BYTES));
    buffer.put_u32(size.try_into().map_err(io::Error::other)?);
    buffer.extend(head);
    for part in tail {
        if part.len() < COPIED_BELOW_BYTES {
            buffer.extend_from_slice(part);
        } else {
            stream.write_all(&std::mem::take(&mut buffer)).await?;
            stream.write_all(part).await?;
        }
    }
    stream.write_all(&buffer).await?;
    stream.flush().await
}

pub(crate) async fn receive(stream: &mut dyn Duplex, max_bytes: usize) -> io::Result<Bytes> {
    receive_after(stream.read_u8().await?, stream, max_bytes).await
}

/// Receives the rest of a frame. A caller that also waits for other events reads the `first` byte
/// itself, because that read can be given up without a loss.
pub(super) async fn receive_after(
    first: u8,
    stream: &mut dyn Duplex,
    max_bytes: usize,
) -> io::Result<Bytes> {
    let mut size = [first, 0, 0, 0];
    stream.read_exact(&mut size[1..]).await?;
    let size = u32::from_be_bytes(size) as usize;
    if size > max_bytes {
        return Err(io::Error::other("it sent no message of a Clattering node"));
    }
    let (mut frame, mut rest) =
        (Vec::with_capacity(size.min(RESERVED_BYTES)), stream.take(size as u64));
    while frame.len() < size {
        if rest.read_buf(&mut frame).await? == 0 {
            return Err(ErrorKind::UnexpectedEof.into());
        }
    }
    Ok(frame.into())
}
