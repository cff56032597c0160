//! A file system in memory, for tests: it can fail any operation, and lose what was not synced.
//!
//! It is as unkind as Linux. A failed write leaves half of its bytes, and a failed sync forgets
//! that the bytes were dirty, so the next sync succeeds without saving them.

use std::collections::{BTreeMap, HashSet};
use std::io::{self, ErrorKind, IoSlice};
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;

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

/// A file system in memory. Clones share it. Relative paths start at the root.
#[derive(Clone, Default)]
pub struct MemoryFs(Arc<Machine>);

#[derive(Default)]
struct Machine {
    root: Arc<Mutex<Dir>>,
    locks: Mutex<HashSet<PathBuf>>,
    hook: Mutex<Option<Hook>>,
}

#[derive(Clone)]
enum Node {
    Dir(Arc<Mutex<Dir>>),
    File(Arc<Mutex<Content>>),
}

#[derive(Default)]
struct Dir {
    entries: BTreeMap<String, Node>,
    synced: BTreeMap<String, Node>,
}

#[derive(Clone, Default)]
struct Content {
    bytes: Vec<u8>,
    synced: Vec<u8>,
    /// The next sync saves the bytes from here on.
    dirty_from: usize,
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

    /// The disk as a new process would find it if this one were killed now. What was unsynced
    /// is there, and still unsynced.
    pub fn after_kill(&self) -> Self {
        Self::with_root(copy(&self.0.root.lock(), &mut Vec::new()))
    }

    /// The disk as it would be if power failed now. Unsynced names are gone. `survivors` is told
    /// how many unsynced bytes a file has, and says how many of them reached the disk.
    pub fn after_power_loss(&self, mut survivors: impl FnMut(usize) -> usize) -> Self {
        Self::with_root(lose_power(&self.0.root.lock(), &mut survivors))
    }

    fn with_root(root: Dir) -> Self {
        Self(Arc::new(Machine { root: Arc::new(Mutex::new(root)), ..Machine::default() }))
    }

    fn permit(&self, operation: Operation, path: &Path) -> io::Result<()> {
        let hook = self.0.hook.lock().clone();
        hook.map_or(Ok(()), |hook| hook(operation, path))
    }

    fn dir(&self, path: &Path) -> io::Result<Arc<Mutex<Dir>>> {
        let mut dir = self.0.root.clone();
        for component in path.components() {
            let Component::Normal(name) = component else { continue };
            let child = dir.lock().entries.get(&*name.to_string_lossy()).cloned();
            match child.ok_or(ErrorKind::NotFound)? {
                Node::Dir(child) => dir = child,
                Node::File(_) => return Err(ErrorKind::NotADirectory.into()),
            }
        }
        Ok(dir)
    }

    /// The directory that holds `path`, and the name in it.
    fn place(&self, path: &Path) -> io::Result<(Arc<Mutex<Dir>>, String)> {
        let name = path.file_name().ok_or(ErrorKind::AlreadyExists)?.to_string_lossy();
        if name.len() > 255 {
            return Err(ErrorKind::InvalidFilename.into());
        }
        Ok((self.dir(path.parent().unwrap_or(path))?, name.into_owned()))
    }

    fn handle(&self, path: &Path, node: Node) -> io::Result<MemoryFile> {
        match node {
            Node::File(content) => Ok(MemoryFile { fs: self.clone(), path: path.into(), content }),
            Node::Dir(_) => Err(ErrorKind::IsADirectory.into()),
        }
    }
}

/// Copies a tree. `copies` keeps a node that has two names, one synced and one not, a single node.
fn copy(dir: &Dir, copies: &mut Vec<(*const (), Node)>) -> Dir {
    let mut copy_node = |node: &Node| {
        let address = match node {
            Node::Dir(dir) => Arc::as_ptr(dir).cast(),
            Node::File(content) => Arc::as_ptr(content).cast(),
        };
        if let Some((_, twin)) = copies.iter().find(|(original, _)| *original == address) {
            return twin.clone();
        }
        let twin = match node {
            Node::Dir(dir) => Node::Dir(Arc::new(Mutex::new(copy(&dir.lock(), copies)))),
            Node::File(content) => Node::File(Arc::new(Mutex::new(content.lock().clone()))),
        };
        copies.push((address, twin.clone()));
        twin
    };
    let [entries, synced] = [&dir.entries, &dir.synced]
        .map(|names| names.iter().map(|(name, node)| (name.clone(), copy_node(node))).collect());
    Dir { entries, synced }
}

fn lose_power(dir: &Dir, survivors: &mut dyn FnMut(usize) -> usize) -> Dir {
    let mut survivor = |node: &Node| match node {
        Node::Dir(dir) => Node::Dir(Arc::new(Mutex::new(lose_power(&dir.lock(), survivors)))),
        Node::File(content) => {
            let mut content = content.lock().clone();
            let unsynced = content.bytes.len() - content.dirty_from;
            let kept = survivors(unsynced).min(unsynced);
            if kept > 0 {
                content.bytes.truncate(content.dirty_from + kept);
                content.save();
            }
            let Content { synced, .. } = content;
            let content = Content { bytes: synced.clone(), dirty_from: synced.len(), synced };
            Node::File(Arc::new(Mutex::new(content)))
        }
    };
    let synced: BTreeMap<_, _> =
        dir.synced.iter().map(|(name, node)| (name.clone(), survivor(node))).collect();
    Dir { entries: synced.clone(), synced }
}

impl Content {
    fn save(&mut self) {
        self.synced.resize(self.dirty_from, 0);
        self.synced.extend_from_slice(&self.bytes[self.dirty_from..]);
        self.dirty_from = self.bytes.len();
    }

    fn resize(&mut self, size: usize) {
        self.bytes.resize(size, 0);
        self.dirty_from = self.dirty_from.min(size);
    }
}

impl Fs for MemoryFs {
    fn open(&self, path: &Path) -> io::Result<Box<dyn File>> {
        self.permit(Operation::Open, path)?;
        let (dir, name) = self.place(path)?;
        let node = dir.lock().entries.get(&name).cloned().ok_or(ErrorKind::NotFound)?;
        Ok(Box::new(self.handle(path, node)?))
    }

    fn create(&self, path: &Path) -> io::Result<Box<dyn File>> {
        self.permit(Operation::Create, path)?;
        let (dir, name) = self.place(path)?;
        let node = dir.lock().entries.entry(name).or_insert(Node::File(Arc::default())).clone();
        let file = self.handle(path, node)?;
        file.content.lock().resize(0);
        Ok(Box::new(file))
    }

    fn create_dir(&self, path: &Path) -> io::Result<()> {
        let (dir, name) = self.place(path)?;
        if dir.lock().entries.contains_key(&name) {
            return Err(ErrorKind::AlreadyExists.into());
        }
        self.permit(Operation::CreateDir, path)?;
        dir.lock().entries.entry(name).or_insert(Node::Dir(Arc::default()));
        Ok(())
    }

    fn list(&self, dir: &Path) -> io::Result<Vec<String>> {
        self.permit(Operation::List, dir)?;
        Ok(self.dir(dir)?.lock().entries.keys().cloned().collect())
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        self.permit(Operation::Rename, from)?;
        let ((dir, from), (_, to)) = (self.place(from)?, self.place(to)?);
        let mut dir = dir.lock();
        if let Some(Node::Dir(_)) = dir.entries.get(&to) {
            return Err(ErrorKind::DirectoryNotEmpty.into());
        }
        let node = dir.entries.remove(&from).ok_or(ErrorKind::NotFound)?;
        dir.entries.insert(to, node);
        Ok(())
    }

    fn remove_file(&self, path: &Path) -> io::Result<()> {
        self.permit(Operation::Remove, path)?;
        let (dir, name) = self.place(path)?;
        let removed = dir.lock().entries.remove(&name);
        removed.map(drop).ok_or(ErrorKind::NotFound.into())
    }

    fn remove_dir(&self, path: &Path) -> io::Result<()> {
        self.dir(path)?;
        self.remove_file(path)
    }

    fn sync_dir(&self, path: &Path) -> io::Result<()> {
        self.permit(Operation::SyncDir, path)?;
        let dir = self.dir(path)?;
        let mut dir = dir.lock();
        dir.synced = dir.entries.clone();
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
        self.fs.permit(Operation::Read, &self.path)?;
        let content = self.content.lock();
        io::Read::read_exact(&mut content.bytes.get(position as usize..).unwrap_or(&[]), buffer)
    }

    fn write_at(&self, parts: &mut [IoSlice<'_>], position: u64) -> io::Result<()> {
        let outcome = self.fs.permit(Operation::Write, &self.path);
        let mut bytes = parts.iter().map(|part| &**part).collect::<Vec<_>>().concat();
        if outcome.is_err() {
            bytes.truncate(bytes.len() / 2);
        }
        let range = position as usize..position as usize + bytes.len();
        let mut content = self.content.lock();
        let size = content.bytes.len().max(range.end);
        content.resize(size);
        content.dirty_from = content.dirty_from.min(range.start);
        content.bytes[range].copy_from_slice(&bytes);
        outcome
    }

    fn truncate(&self, size: u64) -> io::Result<()> {
        self.fs.permit(Operation::Truncate, &self.path)?;
        self.content.lock().resize(size as usize);
        Ok(())
    }

    fn sync(&self) -> io::Result<()> {
        let outcome = self.fs.permit(Operation::Sync, &self.path);
        let mut content = self.content.lock();
        if outcome.is_ok() {
            content.save();
        } else {
            let saved = content.dirty_from;
            content.synced.truncate(saved);
            content.dirty_from = content.bytes.len();
        }
        outcome
    }
}
