//! Everything that a node stores or sends to another node.
//!
//! `postcard` encodes these types. It stores no names, only the order of fields and variants, so
//! that order must stay, and a new variant goes last.

mod command;
mod manifest;
mod messages;
mod raft;

use std::io;

use bytes::Bytes;
use serde::Serialize;

pub(crate) use self::command::*;
pub(crate) use self::manifest::*;
pub(crate) use self::messages::*;
pub(crate) use self::raft::*;

fn take(tail: &mut Bytes, count: usize) -> io::Result<Bytes> {
    (count <= tail.len()).then(|| tail.split_to(count)).ok_or(io::ErrorKind::UnexpectedEof.into())
}

pub(crate) fn encode(value: &impl Serialize) -> Vec<u8> {
    postcard::to_stdvec(value).expect("postcard can encode all of these types")
}

/// Takes a value from the start of `bytes`.
pub(crate) fn decode<T: serde::de::DeserializeOwned>(bytes: &mut Bytes) -> io::Result<T> {
    let (value, rest) = postcard::take_from_bytes(bytes).map_err(io::Error::other)?;
    *bytes = bytes.slice(bytes.len() - rest.len()..);
    Ok(value)
}
