//! A file system that lasts as long as its process, for ephemeral brokers on Windows.
//!
//! The log renames and removes files and directories that are open, and names directories after
//! topics. Windows refuses to rename a directory that holds an open file, ignores letter case, and
//! reserves names such as `con.x`. So the names are kept in memory, where they follow Unix's rules,
//! and each file's bytes are in an anonymous temporary file. The system removes that file when it
//! is closed, even if the process is killed.

use std::collections::{BTreeMap, HashSet};
use std::fs;
use std::io::{self, ErrorKind, IoSlice, Read, Seek, SeekFrom, Write};
use std::ops::Bound;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;

use super::{File, Fs};

/// It starts with no files, and with no directories but the roots.
#[derive(Default)]
pub struct TemporaryFs {
    names: Mutex<Names>,
    locks: Arc<Mutex<HashSet<PathBuf>>>,
}

/// Paths sort by their components, so a directory is followed at once by all that it holds.
#[derive(Default)]
struct Names(BTreeMap<PathBuf, Entry>);

enum Entry {
    Directory,
    File(TemporaryFile),
}

impl Names {
    fn require_directory(&self, path: &Path) -> io::Result<()> {
        match self.0.get(path) {
            Some(Entry::Directory) => Ok(()),
            Some(Entry::File(_)) => Err(ErrorKind::NotADirectory.into()),
            None if path.parent().is_none() => Ok(()),
            None => Err(ErrorKind::NotFound.into()),
        }
    }

    fn require_parent(&self, path: &Path) -> io::Result<()> {
        self.require_directory(path.parent().ok_or(ErrorKind::AlreadyExists)?)
    }

    fn file(&self, path: &Path) -> io::Result<TemporaryFile> {
        match self.0.get(path).ok_or(ErrorKind::NotFound)? {
            Entry::File(file) => Ok(file.clone()),
            Entry::Directory => Err(ErrorKind::IsADirectory.into()),
        }
    }

    /// Returns the paths of all that is in `dir`, at any depth.
    fn below<'a>(&'a self, dir: &'a Path) -> impl Iterator<Item = &'a PathBuf> {
        let later = self.0.range::<Path, _>((Bound::Excluded(dir), Bound::Unbounded));
        later.map(|(path, _)| path).take_while(move |path| path.starts_with(dir))
    }

    /// Removes and returns the entry at `path`, and all that is below it.
    fn take_tree(&mut self, path: &Path) -> Vec<(PathBuf, Entry)> {
        let paths = Vec::from_iter(self.below(path).cloned().chain([path.into()]));
        paths.iter().filter_map(|path| self.0.remove_entry(path)).collect()
    }
}

impl Fs for TemporaryFs {
    fn open(&self, path: &Path) -> io::Result<Box<dyn File>> {
        Ok(Box::new(self.names.lock().file(path)?))
    }

    fn create(&self, path: &Path) -> io::Result<Box<dyn File>> {
        let new = TemporaryFile(Arc::new(Mutex::new(tempfile::tempfile()?)));
        let mut names = self.names.lock();
        names.require_parent(path)?;
        names.0.entry(path.into()).or_insert(Entry::File(new));
        let file = names.file(path)?;
        drop(names);
        file.truncate(0)?;
        Ok(Box::new(file))
    }

    fn create_dir(&self, path: &Path) -> io::Result<()> {
        let mut names = self.names.lock();
        names.require_parent(path)?;
        if names.0.contains_key(path) {
            return Err(ErrorKind::AlreadyExists.into());
        }
        names.0.insert(path.into(), Entry::Directory);
        Ok(())
    }

    fn list(&self, dir: &Path) -> io::Result<Vec<String>> {
        let names = self.names.lock();
        names.require_directory(dir)?;
        let children = names.below(dir).filter(|path| path.parent() == Some(dir));
        Ok(children.filter_map(|path| Some(path.file_name()?.to_str()?.to_owned())).collect())
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        let mut names = self.names.lock();
        names.0.get(from).ok_or(ErrorKind::NotFound)?;
        if from != to && names.below(to).next().is_some() {
            return Err(ErrorKind::DirectoryNotEmpty.into());
        }
        let depth = from.components().count();
        for (path, entry) in names.take_tree(from) {
            names.0.insert(to.components().chain(path.components().skip(depth)).collect(), entry);
        }
        Ok(())
    }

    fn remove_file(&self, path: &Path) -> io::Result<()> {
        let mut names = self.names.lock();
        let _closed_after_the_lock = names.file(path)?;
        names.0.remove(path);
        drop(names);
        Ok(())
    }

    fn remove_dir(&self, path: &Path) -> io::Result<()> {
        let mut names = self.names.lock();
        names.require_directory(path)?;
        let _closed_after_the_lock = names.take_tree(path);
        drop(names);
        Ok(())
    }

    fn sync_dir(&self, _path: &Path) -> io::Result<()> {
        Ok(())
    }

    fn is_durable(&self) -> bool {
        false
    }

    fn lock(&self, path: &Path) -> io::Result<Box<dyn Send + Sync>> {
        if !self.locks.lock().insert(path.into()) {
            return Err(ErrorKind::WouldBlock.into());
        }
        Ok(Box::new(Lock { locks: self.locks.clone(), path: path.into() }))
    }
}

struct Lock {
    locks: Arc<Mutex<HashSet<PathBuf>>>,
    path: PathBuf,
}

impl Drop for Lock {
    fn drop(&mut self) {
        self.locks.lock().remove(&self.path);
    }
}

/// The mutex keeps the file's cursor in place from a seek to the read or write after it.
#[derive(Clone)]
struct TemporaryFile(Arc<Mutex<fs::File>>);

impl File for TemporaryFile {
    fn size(&self) -> io::Result<u64> {
        Ok(self.0.lock().metadata()?.len())
    }

    fn read_at(&self, buffer: &mut [u8], position: u64) -> io::Result<()> {
        let mut file = self.0.lock();
        file.seek(SeekFrom::Start(position))?;
        file.read_exact(buffer)
    }

    fn write_at(&self, parts: &mut [IoSlice<'_>], position: u64) -> io::Result<()> {
        let mut file = self.0.lock();
        file.seek(SeekFrom::Start(position))?;
        parts.iter().try_for_each(|part| file.write_all(part))
    }

    fn truncate(&self, size: u64) -> io::Result<()> {
        self.0.lock().set_len(size)
    }

    fn sync(&self) -> io::Result<()> {
        Ok(())
    }
}
