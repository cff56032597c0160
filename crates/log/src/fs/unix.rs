//! The files of Linux and macOS.

use std::fs::{self, DirBuilder, OpenOptions, Permissions};
use std::io::{self, IoSlice};
use std::os::unix::fs::{DirBuilderExt, FileExt, MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::Path;

use super::{DiskFs, File, Fs};

const FILE_MODE: u32 = 0o600;
const DIRECTORY_MODE: u32 = 0o700;
const GROUP_AND_OTHERS: u32 = 0o077;

impl DiskFs {
    fn open_with(self, path: &Path, options: &mut OpenOptions) -> io::Result<Box<dyn File>> {
        let file = options.read(true).write(true).mode(FILE_MODE).open(path)?;
        Ok(Box::new(DiskFile { file, syncs: self.syncs }))
    }
}

impl Fs for DiskFs {
    fn open(&self, path: &Path) -> io::Result<Box<dyn File>> {
        self.open_with(path, &mut OpenOptions::new())
    }

    fn create(&self, path: &Path) -> io::Result<Box<dyn File>> {
        self.open_with(path, OpenOptions::new().create(true).truncate(true))
    }

    fn create_dir(&self, path: &Path) -> io::Result<()> {
        DirBuilder::new().mode(DIRECTORY_MODE).create(path)
    }

    fn list(&self, dir: &Path) -> io::Result<Vec<String>> {
        fs::read_dir(dir)?
            .filter_map(|entry| entry.map(|entry| entry.file_name().into_string().ok()).transpose())
            .collect()
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        fs::rename(from, to)
    }

    fn remove_file(&self, path: &Path) -> io::Result<()> {
        fs::remove_file(path)
    }

    fn remove_dir(&self, path: &Path) -> io::Result<()> {
        fs::remove_dir_all(path)
    }

    fn sync_dir(&self, path: &Path) -> io::Result<()> {
        if self.syncs { fs::File::open(path)?.sync_all() } else { Ok(()) }
    }

    fn is_private(&self, path: &Path) -> io::Result<bool> {
        Ok(fs::metadata(path)?.mode() & GROUP_AND_OTHERS == 0)
    }

    fn make_private(&self, path: &Path) -> io::Result<()> {
        let mode = fs::metadata(path)?.mode() & !GROUP_AND_OTHERS;
        fs::set_permissions(path, Permissions::from_mode(mode))
    }

    fn is_durable(&self) -> bool {
        self.syncs
    }

    fn lock(&self, path: &Path) -> io::Result<Box<dyn Send + Sync>> {
        let file = OpenOptions::new()
            .write(true)
            .create(true)
            .truncate(false)
            .mode(FILE_MODE)
            .open(path)?;
        file.try_lock()?;
        Ok(Box::new(DiskLock(file)))
    }
}

struct DiskLock(fs::File);

impl Drop for DiskLock {
    /// Closing is not enough: a child between fork and exec shares the descriptor and its lock.
    fn drop(&mut self) {
        let _ = self.0.unlock();
    }
}

struct DiskFile {
    file: fs::File,
    syncs: bool,
}

impl File for DiskFile {
    fn size(&self) -> io::Result<u64> {
        Ok(self.file.metadata()?.len())
    }

    fn read_at(&self, buffer: &mut [u8], position: u64) -> io::Result<()> {
        self.file.read_exact_at(buffer, position)
    }

    fn write_at(&self, mut parts: &mut [IoSlice<'_>], mut position: u64) -> io::Result<()> {
        IoSlice::advance_slices(&mut parts, 0);
        while !parts.is_empty() {
            let write = || rustix::io::pwritev(&self.file, parts, position);
            let written = rustix::io::retry_on_intr(write)?;
            if written == 0 {
                return Err(io::ErrorKind::WriteZero.into());
            }
            IoSlice::advance_slices(&mut parts, written);
            position += written as u64;
        }
        Ok(())
    }

    fn truncate(&self, size: u64) -> io::Result<()> {
        self.file.set_len(size)
    }

    /// Tests only the first and the last byte, since pages enter and leave the cache in order.
    #[cfg(target_os = "linux")]
    fn is_cached(&self, range: std::ops::Range<u64>) -> bool {
        use rustix::io::{ReadWriteFlags, preadv2};
        [range.start, range.end.saturating_sub(1)].into_iter().all(|position| {
            let byte = &mut [0];
            let read = preadv2(
                &self.file,
                &mut [io::IoSliceMut::new(byte)],
                position,
                ReadWriteFlags::NOWAIT,
            );
            read == Ok(1)
        })
    }

    #[cfg(target_os = "linux")]
    fn send(
        &self,
        range: std::ops::Range<u64>,
        socket: std::os::fd::BorrowedFd<'_>,
    ) -> io::Result<usize> {
        let (mut position, size) = (range.start, (range.end - range.start) as usize);
        Ok(rustix::fs::sendfile(socket, &self.file, Some(&mut position), size)?)
    }

    fn sync(&self) -> io::Result<()> {
        if self.syncs { self.file.sync_data() } else { Ok(()) }
    }
}
