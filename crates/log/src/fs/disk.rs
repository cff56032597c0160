//! Chooses the file system that keeps a broker's data on this operating system.

use std::sync::Arc;

use super::Fs;

/// The real file system.
#[derive(Clone, Copy, Debug)]
pub struct DiskFs {
    #[cfg(unix)]
    pub(super) syncs: bool,
}

/// The log's crash safety rests on how Unix renames files and syncs directories.
#[derive(Debug, thiserror::Error)]
#[error("data directories are not supported on Windows, where a broker must be --ephemeral")]
pub struct NoDurableStorage;

#[cfg(unix)]
impl DiskFs {
    pub const DURABLE: Self = Self { syncs: true };
    /// Skips every sync, for data that need not outlive the process.
    pub const NEVER_SYNCED: Self = Self { syncs: false };

    /// Fails only on Windows.
    pub fn durable() -> Result<Self, NoDurableStorage> {
        Ok(Self::DURABLE)
    }

    pub fn into_fs(self) -> Arc<dyn Fs> {
        Arc::new(self)
    }
}

#[cfg(windows)]
impl DiskFs {
    /// Keeps data that need not outlive the process.
    pub const NEVER_SYNCED: Self = Self {};

    pub fn durable() -> Result<Self, NoDurableStorage> {
        Err(NoDurableStorage)
    }

    /// Returns an empty file system, whose data only its clones can see.
    pub fn into_fs(self) -> Arc<dyn Fs> {
        Arc::new(super::TemporaryFs::default())
    }
}
