//! The file operations that the log needs. All of them block.
//!
//! Nothing is durable until it is synced: a file's bytes by [`File::sync`], and its name by
//! [`Fs::sync_dir`] on its directory.

pub(crate) mod checksummed_file;
mod disk;
#[cfg(feature = "testing")]
mod memory;
mod parallel;
#[cfg(any(windows, feature = "testing"))]
mod temporary;
#[cfg(unix)]
mod unix;

use std::io::{self, IoSlice};
use std::ops::Range;
use std::path::Path;

pub use disk::{DiskFs, NoDurableStorage};
#[cfg(feature = "testing")]
pub use memory::{MemoryFs, Operation};
pub(crate) use parallel::{for_each, try_all, try_all_on};
use rustix::fd::BorrowedFd;
#[cfg(any(windows, feature = "testing"))]
pub use temporary::TemporaryFs;

use crate::StorageError;
use crate::error::During;

/// A file system.
pub trait Fs: Send + Sync {
    /// Opens an existing file for reading and writing.
    fn open(&self, path: &Path) -> io::Result<Box<dyn File>>;
    /// Opens a file empty, whether or not it existed.
    fn create(&self, path: &Path) -> io::Result<Box<dyn File>>;
    /// Makes one directory. Fails with `AlreadyExists` if the name is taken.
    fn create_dir(&self, path: &Path) -> io::Result<()>;
    /// Returns the names in a directory, except those that are not UTF-8.
    fn list(&self, dir: &Path) -> io::Result<Vec<String>>;
    /// Renames a file or a directory within its directory.
    fn rename(&self, from: &Path, to: &Path) -> io::Result<()>;
    fn remove_file(&self, path: &Path) -> io::Result<()>;
    /// Removes a directory and all that it holds.
    fn remove_dir(&self, path: &Path) -> io::Result<()>;
    fn sync_dir(&self, path: &Path) -> io::Result<()>;
    /// Returns whether only the owner has any right to a file or directory. Everything that this
    /// trait creates is private.
    fn is_private(&self, _path: &Path) -> io::Result<bool> {
        Ok(true)
    }
    /// Takes away the rights of the group and of others.
    fn make_private(&self, _path: &Path) -> io::Result<()> {
        Ok(())
    }
    /// Returns false if a sync does nothing.
    fn is_durable(&self) -> bool {
        true
    }
    /// Locks a file, creating it if need be, until the result is dropped or the process ends.
    /// Fails with `WouldBlock` if it is locked already.
    fn lock(&self, path: &Path) -> io::Result<Box<dyn Send + Sync>>;
}

/// An open file. It has no cursor, so threads can share it.
pub trait File: Send + Sync {
    fn size(&self) -> io::Result<u64>;
    /// Fills `buffer`, or fails.
    fn read_at(&self, buffer: &mut [u8], position: u64) -> io::Result<()>;
    /// Writes all of `parts` end to end. A failure may leave some of them written.
    fn write_at(&self, parts: &mut [IoSlice<'_>], position: u64) -> io::Result<()>;
    fn truncate(&self, size: u64) -> io::Result<()>;
    /// Returns whether `range` is known to be in the page cache. It does not block.
    fn is_cached(&self, _range: Range<u64>) -> bool {
        false
    }
    /// Sends the start of `range` to a socket with `sendfile`. Call it only if
    /// [`is_cached`](Self::is_cached) is true.
    fn send(&self, _range: Range<u64>, _socket: BorrowedFd<'_>) -> io::Result<usize> {
        Err(io::ErrorKind::Unsupported.into())
    }
    /// Makes the file's bytes durable. After a failure the unsynced bytes may be lost, even if a
    /// later sync succeeds.
    fn sync(&self) -> io::Result<()>;
}

/// Treats a missing file as `None`.
pub(crate) fn if_present<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    use io::ErrorKind::{NotADirectory, NotFound};
    match result {
        Err(error) if matches!(error.kind(), NotFound | NotADirectory) => Ok(None),
        other => other.map(Some),
    }
}

/// Reads one of the small files beside the segments.
pub fn read_whole(fs: &dyn Fs, path: &Path) -> Result<Option<Vec<u8>>, StorageError> {
    let Some(file) = if_present(fs.open(path)).during("open", path)? else { return Ok(None) };
    let size = file.size().during("measure", path)?;
    if size > 1 << 30 {
        return Err(StorageError::damaged(path, "it is far too large"));
    }
    let mut content = vec![0; size as usize];
    file.read_at(&mut content, 0).during("read", path)?;
    Ok(Some(content))
}

/// Writes a file without syncing it.
pub(crate) fn write_whole(
    fs: &dyn Fs,
    path: &Path,
    content: &[u8],
) -> Result<Box<dyn File>, StorageError> {
    let file = fs.create(path).during("create", path)?;
    file.write_at(&mut [IoSlice::new(content)], 0).during("write", path)?;
    Ok(file)
}

/// Replaces a small file atomically and durably.
pub fn replace_durably(fs: &dyn Fs, path: &Path, content: &[u8]) -> Result<(), StorageError> {
    let (temporary, dir) = (path.with_extension("tmp"), path.parent().unwrap_or(path));
    write_whole(fs, &temporary, content)?.sync().during("sync", &temporary)?;
    fs.rename(&temporary, path).during("rename", &temporary)?;
    fs.sync_dir(dir).during("sync", dir)
}

/// Returns the buffers for a write of `size` zeros.
pub(crate) fn zeros<'a>(size: u64) -> impl Iterator<Item = IoSlice<'a>> {
    static PAGE: [u8; 4096] = [0; 4096];
    let part = move |start| IoSlice::new(&PAGE[..PAGE.len().min((size - start) as usize)]);
    (0..size).step_by(PAGE.len()).map(part)
}
