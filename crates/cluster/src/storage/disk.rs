//! A directory, the small files in it, and the threads that may touch it.

use std::io::{self, ErrorKind};
use std::path::PathBuf;
use std::sync::Arc;

use clattering_log::{
    During, Fs, StorageError, append_checksum, read_whole, replace_durably, verify_checksum,
};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::error::Error;
use crate::format::encode;

/// Each small file begins with this tag, which names the version of its format.
const TAG: &[u8; 8] = b"CLTRFT01";
const SHARD_PREFIX: &str = "shard.";

#[derive(Clone)]
pub(crate) struct Disk {
    pub fs: Arc<dyn Fs>,
    pub dir: PathBuf,
    /// No work begins once this is cancelled.
    pub stopped: CancellationToken,
    pub work: TaskTracker,
}

impl Disk {
    pub fn new(fs: Arc<dyn Fs>, dir: PathBuf, stopped: CancellationToken) -> Self {
        Self { fs, dir, stopped, work: TaskTracker::new() }
    }

    /// Returns the directory of a replica that was added in the version `since` of its shard.
    pub fn of_shard(&self, shard: usize, since: u32) -> Self {
        let suffix = if since == 0 { String::new() } else { format!(".{since}") };
        let dir = self.dir.join(format!("{SHARD_PREFIX}{shard}{suffix}"));
        Self { dir, stopped: self.stopped.child_token(), ..self.clone() }
    }

    /// Returns the directories of all shards. This call blocks.
    pub fn shard_dirs(&self) -> Result<Vec<PathBuf>, StorageError> {
        // A partition's directory has a hyphen in its name.
        let is_shard = |name: &&String| {
            let numbers = name.strip_prefix(SHARD_PREFIX);
            numbers.is_some_and(|it| it.split('.').all(|number| number.parse::<u32>().is_ok()))
        };
        let names = self.fs.list(&self.dir).during("list", &self.dir)?;
        Ok(names.iter().filter(is_shard).map(|name| self.dir.join(name)).collect())
    }

    /// Starts `work` on a disk thread at once. The work goes on to its end even if nobody waits for
    /// it.
    pub fn run<T, E, F>(&self, work: F) -> impl Future<Output = io::Result<T>> + use<T, E, F>
    where
        T: Send + 'static,
        E: Into<Box<dyn std::error::Error + Send + Sync>>,
        F: FnOnce(&Self) -> Result<T, E> + Send + 'static,
    {
        let disk = self.clone();
        let done = self.work.spawn_blocking(move || {
            if disk.stopped.is_cancelled() {
                return Err(io::Error::other(Error::Stopping));
            }
            work(&disk).map_err(io::Error::other)
        });
        async { done.await? }
    }

    /// Creates the directory durably. This call blocks.
    pub fn create(&self) -> Result<(), StorageError> {
        match self.fs.create_dir(&self.dir) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
            other => other.during("create the directory", &self.dir)?,
        }
        let parent = self.dir.parent().unwrap_or(&self.dir);
        self.fs.sync_dir(parent).during("sync", parent)
    }

    /// Replaces a small file durably. This call blocks.
    pub fn save(&self, name: &str, value: &impl Serialize) -> Result<(), StorageError> {
        let content = append_checksum([&TAG[..], &encode(value)].concat());
        replace_durably(&*self.fs, &self.dir.join(name), &content)
    }

    /// Reads a small file, or returns `None` if there is no such file. This call blocks.
    pub fn load<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>, StorageError> {
        let path = self.dir.join(name);
        let Some(content) = read_whole(&*self.fs, &path)? else { return Ok(None) };
        let value =
            verify_checksum(&path, TAG, &content)?.and_then(|body| postcard::from_bytes(body).ok());
        value
            .map(Some)
            .ok_or_else(|| StorageError::damaged(&path, "its checksum or its form is wrong"))
    }
}
