//! A node's own files: each shard's Raft log, and the small files beside it.

mod disk;
mod wal;

pub(crate) use self::disk::Disk;
pub(crate) use self::wal::Wal;
