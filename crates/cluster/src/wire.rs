//! The messages between nodes. Nodes of different versions exchange them, so a new kind goes last.
//!
//! A frame is its length, a head in `postcard`'s form, and a tail of bytes that the head describes.

use std::collections::BTreeSet;
use std::io::{self, ErrorKind};

use bytes::{BufMut, Bytes};
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::founding::Charter;
use crate::machine::Manifest;
use crate::step::PartitionId;
use crate::transport::Duplex;
use crate::types::{Ballot, EntryHead, Member, Position, RaftId, encode};

/// Smaller parts cost less to copy than to send by themselves.
const COPIED_BELOW_BYTES: usize = 16 << 10;
/// A frame gets no more memory than this ahead of its bytes.
const RESERVED_BYTES: usize = 8 << 20;

/// Precedes each request, so that a node at an address that was another's takes no part.
#[derive(Serialize, Deserialize)]
pub(crate) struct Envelope {
    pub cluster_id: Option<String>,
    pub node: i32,
}

/// Each is answered with a `Result`, whose failure is a message.
#[derive(Serialize, Deserialize)]
pub(crate) enum Request {
    /// Gives an [`Introduction`], to a node of any cluster.
    Hello,
    Admit {
        id: RaftId,
        member: Member,
    },
    Remove {
        node: i32,
    },
    /// The tails are a broker's question and its answer.
    Broker,
    Shard {
        number: usize,
        to: Option<RaftId>,
        request: ShardRequest,
    },
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum Introduction {
    /// It has no data, and was started with these peers.
    Empty(BTreeSet<i32>),
    /// It is about to found a cluster with its data.
    Seed,
    Member(Charter),
}

#[derive(Serialize, Deserialize)]
pub(crate) enum ShardRequest {
    /// Gives [`Appended`]. The tail has the entries' bytes.
    Append {
        vote: Ballot,
        previous: Option<Position>,
        committed: Option<Position>,
        entries: Vec<EntryHead>,
    },
    /// Gives [`Voted`].
    Vote {
        vote: Ballot,
        last: Option<Position>,
        is_trial: bool,

        /// The vote of the leader that hands over to this candidate, if one does.
        transfer_from: Option<Ballot>,
    },
    Transfer {
        vote: Ballot,
        to: RaftId,
        last: Option<Position>,
    },
    /// Gives the follower's vote once it has caught up, and `None` until then.
    Snapshot {
        vote: Ballot,
        /// It may have joined after the checkpoint.
        leader: Member,
        manifest: Manifest,
    },
    /// Says whether the node is ready to, and has applied about so many entries.
    WouldLead {
        applied: u64,
    },
    Prefer {
        node: i32,
    },
    /// Gives a [`Listing`].
    List,
    /// Says whether the batches from there on are as they were written. If so, the tail has some.
    Read {
        partition: PartitionId,
        from: i64,
    },
    /// Gives the start and the segments. The tail is the checkpoint.
    Outline {
        partition: PartitionId,
    },
    /// The tail has some of its bytes.
    Segment {
        partition: PartitionId,
        segment: SegmentId,
        position: u64,
    },
    /// Tells a follower that it has lost entries, and up to which one it had acknowledged them.
    LostEntries {
        acknowledged: Position,
    },
    /// Gives the time for which clients may still be waiting to reconnect to the node.
    ReconnectWait,
}

/// The base offset, the generation and the size.
pub(crate) type SegmentId = (i64, i64, u64);

#[derive(Serialize, Deserialize)]
pub(crate) enum Appended {
    All,
    UpTo(Option<Position>),
    Conflict,
    HigherVote(Ballot),
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Voted {
    pub vote: Ballot,
    pub is_granted: bool,
    pub last: Option<Position>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Listing {
    pub metadata_end: i64,
    /// Each that has been written, with its start and its end.
    pub partitions: Vec<(PartitionId, i64, i64)>,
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
    let size = stream.read_u32().await? as usize;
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
