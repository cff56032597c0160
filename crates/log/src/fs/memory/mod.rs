//! A file system in memory, for tests: it can fail any operation, and lose what was not synced.
//!
//! It fails as Linux does. A failed write leaves half of its bytes, and a failed sync forgets that
//! the bytes were dirty, so the next sync succeeds without saving them.

mod tree;

use std::collections::HashSet;
use std::io::{self, ErrorKind, IoSlice};
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use parking_lot::{Mutex, RwLock, RwLockReadGuard};

use self::tree::{Content, Dir, Inode, PowerLoss, copy, lose_power};
use super::{File, Fs};

/// What a [`MemoryFs`] is about to do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operation {
    Open,
    Create,
    CreateDir,
    List,
    Rename,
    Remove,
    SyncDir,
    Read,
    Write,
    Truncate,
    Sync,
}

type Hook = Arc<dyn Fn(Operation, &Path) -> io::Result<()> + Send + Sync>;

type SyncFilter = fn(Operation, &Path) -> bool;

/// A file system in memory. Clones share it. Relative paths start at the root.
#[derive(Clone, Default)]
pub struct MemoryFs(Arc<MemoryDisk>);

#[derive(Default)]
struct MemoryDisk {
    root: Arc<Mutex<Dir>>,
    locks: Mutex<HashSet<PathBuf>>,
    hook: Mutex<Option<Hook>>,
    skips: Mutex<Option<SyncFilter>>,
    ignores_case: bool,
    /// Operations share this lock, and taking a snapshot of the disk holds it exclusively.
    snapshot_lock: RwLock<()>,
}

impl MemoryFs {
    /// Calls `hook` before each operation, which fails if the hook does. A hook may also block, to
    /// hold an operation, or take an image of the disk.
    pub fn set_hook(
        &self,
        hook: impl Fn(Operation, &Path) -> io::Result<()> + Send + Sync + 'static,
    ) {
        *self.0.hook.lock() = Some(Arc::new(hook));
    }

    pub fn clear_hook(&self) {
        *self.0.hook.lock() = None;
    }

    /// Returns the disk as a new process would find it if this one were killed now. Unsynced bytes
    /// are still there, and still unsynced.
    pub fn after_kill(&self) -> Self {
        let _no_operations = self.0.snapshot_lock.write();
        Self::with_root(copy(&self.0.root.lock(), &mut Default::default()), self.0.ignores_case)
    }

    /// Returns a copy that keeps the letter case of names but ignores it in look-ups, as macOS
    /// does.
    pub fn ignoring_case(&self) -> Self {
        let _no_operations = self.0.snapshot_lock.write();
        Self::with_root(copy(&self.0.root.lock(), &mut Default::default()), true)
    }

    /// Returns the disk as it would be if power failed now. Unsynced names are gone. `survivors` is
    /// told how many unsynced bytes a file has, and says how many of them reached the disk.
    pub fn after_power_loss(&self, mut survivors: impl FnMut(usize) -> usize) -> Self {
        self.after(PowerLoss::InOrder(&mut survivors))
    }

    /// Works like [`after_power_loss`](Self::after_power_loss), but each unsynced change of a name
    /// and each unsynced sector survives independently. `chance(n)` must return a number below `n`.
    pub fn after_disorderly_power_loss(&self, mut chance: impl FnMut(usize) -> usize) -> Self {
        self.after(PowerLoss::Disorderly(&mut chance))
    }

    fn after(&self, mut power_loss: PowerLoss<'_>) -> Self {
        let _no_operations = self.0.snapshot_lock.write();
        Self::with_root(lose_power(&self.0.root.lock(), &mut power_loss), self.0.ignores_case)
    }

    /// From now on, the syncs that `skips` picks succeed without doing anything.
    pub fn skip_syncs(&self, skips: fn(Operation, &Path) -> bool) {
        *self.0.skips.lock() = Some(skips);
    }

    fn skips(&self, operation: Operation, path: &Path) -> bool {
        self.0.skips.lock().is_some_and(|skips| skips(operation, path))
    }

    fn with_root(root: Dir, ignores_case: bool) -> Self {
        let root = Arc::new(Mutex::new(root));
        Self(Arc::new(MemoryDisk { root, ignores_case, ..MemoryDisk::default() }))
    }

    /// Returns the spelling under which `dir` has `name`, or would get it.
    fn stored_name(&self, dir: &Mutex<Dir>, name: &str) -> String {
        let find = || dir.lock().entries.keys().find(|it| it.eq_ignore_ascii_case(name)).cloned();
        self.0.ignores_case.then(find).flatten().unwrap_or_else(|| name.to_owned())
    }

    fn call_hook(
        &self,
        operation: Operation,
        path: &Path,
    ) -> (io::Result<()>, RwLockReadGuard<'_, ()>) {
        let hook = self.0.hook.lock().clone();
        (hook.map_or(Ok(()), |hook| hook(operation, path)), self.0.snapshot_lock.read())
    }

    fn begin_operation(
        &self,
        operation: Operation,
        path: &Path,
    ) -> io::Result<RwLockReadGuard<'_, ()>> {
        let (outcome, in_progress) = self.call_hook(operation, path);
        outcome.map(|()| in_progress)
    }

    fn dir(&self, path: &Path) -> io::Result<Arc<Mutex<Dir>>> {
        let mut dir = self.0.root.clone();
        for component in path.components() {
            let Component::Normal(name) = component else { continue };
            let name = self.stored_name(&dir, &name.to_string_lossy());
            let child = dir.lock().entries.get(&name).cloned();
            match child.ok_or(ErrorKind::NotFound)? {
                Inode::Dir(child) => dir = child,
                Inode::File(_) => return Err(ErrorKind::NotADirectory.into()),
            }
        }
        Ok(dir)
    }

    /// Returns the directory that holds `path`, and the name in it.
    fn place(&self, path: &Path) -> io::Result<(Arc<Mutex<Dir>>, String)> {
        let name = path.file_name().ok_or(ErrorKind::AlreadyExists)?.to_string_lossy();
        if name.len() > 255 {
            return Err(ErrorKind::InvalidFilename.into());
        }
        let dir = self.dir(path.parent().unwrap_or(path))?;
        let name = self.stored_name(&dir, &name);
        Ok((dir, name))
    }

    fn handle(&self, path: &Path, inode: Inode) -> io::Result<MemoryFile> {
        match inode {
            Inode::File(content) => Ok(MemoryFile { fs: self.clone(), path: path.into(), content }),
            Inode::Dir(_) => Err(ErrorKind::IsADirectory.into()),
        }
    }
}

impl Fs for MemoryFs {
    fn open(&self, path: &Path) -> io::Result<Box<dyn File>> {
        let _in_progress = self.begin_operation(Operation::Open, path)?;
        let (dir, name) = self.place(path)?;
        let inode = dir.lock().entries.get(&name).cloned().ok_or(ErrorKind::NotFound)?;
        Ok(Box::new(self.handle(path, inode)?))
    }

    fn create(&self, path: &Path) -> io::Result<Box<dyn File>> {
        let _in_progress = self.begin_operation(Operation::Create, path)?;
        let (dir, name) = self.place(path)?;
        let inode = dir.lock().get_or_add(name, Inode::File(Arc::default()));
        let file = self.handle(path, inode)?;
        file.content.lock().resize(0);
        Ok(Box::new(file))
    }

    fn create_dir(&self, path: &Path) -> io::Result<()> {
        let (dir, name) = self.place(path)?;
        if dir.lock().entries.contains_key(&name) {
            return Err(ErrorKind::AlreadyExists.into());
        }
        let _in_progress = self.begin_operation(Operation::CreateDir, path)?;
        dir.lock().get_or_add(name, Inode::Dir(Arc::default()));
        Ok(())
    }

    fn list(&self, dir: &Path) -> io::Result<Vec<String>> {
        let _in_progress = self.begin_operation(Operation::List, dir)?;
        Ok(self.dir(dir)?.lock().entries.keys().cloned().collect())
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        let _in_progress = self.begin_operation(Operation::Rename, from)?;
        let ((dir, from), (_, to)) = (self.place(from)?, self.place(to)?);
        let mut dir = dir.lock();
        if let Some(Inode::Dir(_)) = dir.entries.get(&to) {
            return Err(ErrorKind::DirectoryNotEmpty.into());
        }
        dir.rename(from, Some(to))
    }

    fn remove_file(&self, path: &Path) -> io::Result<()> {
        let _in_progress = self.begin_operation(Operation::Remove, path)?;
        let (dir, name) = self.place(path)?;
        dir.lock().rename(name, None)
    }

    fn remove_dir(&self, path: &Path) -> io::Result<()> {
        self.dir(path)?;
        self.remove_file(path)
    }

    fn sync_dir(&self, path: &Path) -> io::Result<()> {
        let _in_progress = self.begin_operation(Operation::SyncDir, path)?;
        let dir = self.dir(path)?;
        if !self.skips(Operation::SyncDir, path) {
            dir.lock().save();
        }
        Ok(())
    }

    fn lock(&self, path: &Path) -> io::Result<Box<dyn Send + Sync>> {
        self.place(path)?;
        if !self.0.locks.lock().insert(path.into()) {
            return Err(ErrorKind::WouldBlock.into());
        }
        Ok(Box::new(MemoryLock { fs: self.clone(), path: path.into() }))
    }
}

struct MemoryLock {
    fs: MemoryFs,
    path: PathBuf,
}

impl Drop for MemoryLock {
    fn drop(&mut self) {
        self.fs.0.locks.lock().remove(&self.path);
    }
}

struct MemoryFile {
    fs: MemoryFs,
    path: PathBuf,
    content: Arc<Mutex<Content>>,
}

impl File for MemoryFile {
    fn size(&self) -> io::Result<u64> {
        Ok(self.content.lock().bytes.len() as u64)
    }

    fn read_at(&self, buffer: &mut [u8], position: u64) -> io::Result<()> {
        let _in_progress = self.fs.begin_operation(Operation::Read, &self.path)?;
        let content = self.content.lock();
        io::Read::read_exact(&mut content.bytes.get(position as usize..).unwrap_or(&[]), buffer)
    }

    fn write_at(&self, parts: &mut [IoSlice<'_>], position: u64) -> io::Result<()> {
        let (outcome, _in_progress) = self.fs.call_hook(Operation::Write, &self.path);
        let mut bytes = parts.iter().map(|part| &**part).collect::<Vec<_>>().concat();
        if outcome.is_err() {
            bytes.truncate(bytes.len() / 2);
        }
        self.content.lock().write(position as usize, &bytes);
        outcome
    }

    fn truncate(&self, size: u64) -> io::Result<()> {
        let _in_progress = self.fs.begin_operation(Operation::Truncate, &self.path)?;
        self.content.lock().resize(size as usize);
        Ok(())
    }

    fn sync(&self) -> io::Result<()> {
        let (outcome, _in_progress) = self.fs.call_hook(Operation::Sync, &self.path);
        match outcome {
            Ok(()) if self.fs.skips(Operation::Sync, &self.path) => {}
            Ok(()) => self.content.lock().save(),
            Err(_) => self.content.lock().forget_unsynced(),
        }
        outcome
    }
}
