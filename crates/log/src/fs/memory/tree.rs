//! Directories and files in memory, each as it is seen and as it is on the disk.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind};
use std::sync::Arc;

use parking_lot::Mutex;

#[derive(Clone)]
pub(super) enum Inode {
    Dir(Arc<Mutex<Dir>>),
    File(Arc<Mutex<Content>>),
}

#[derive(Default)]
pub(super) struct Dir {
    pub entries: BTreeMap<String, Inode>,
    synced: BTreeMap<String, Inode>,
    /// The unsynced changes that turn `synced` into `entries`.
    changes: Vec<Change>,
}

/// A change in which an inode loses a name, gets one, or does both at once.
struct Change {
    from: Option<String>,
    to: Option<String>,
    inode: Inode,
}

impl Dir {
    pub fn get_or_add(&mut self, name: String, new: Inode) -> Inode {
        let add = || {
            self.changes.push(Change { from: None, to: Some(name.clone()), inode: new.clone() });
            new
        };
        self.entries.entry(name.clone()).or_insert_with(add).clone()
    }

    /// Renames an entry, or removes it if `to` is `None`.
    pub fn rename(&mut self, from: String, to: Option<String>) -> io::Result<()> {
        let inode = self.entries.remove(&from).ok_or(ErrorKind::NotFound)?;
        self.entries.extend(to.clone().map(|name| (name, inode.clone())));
        self.changes.push(Change { from: Some(from), to, inode });
        Ok(())
    }

    pub fn save(&mut self) {
        (self.synced, self.changes) = (self.entries.clone(), Vec::new());
    }
}

/// A file's content. Clones share their bytes until one of them changes.
#[derive(Clone, Default)]
pub(super) struct Content {
    pub bytes: Arc<Vec<u8>>,
    synced: Arc<Vec<u8>>,
    /// The next sync saves the bytes from here on.
    dirty_from: usize,
    /// The smallest size that the file has had since the last sync. A power loss never makes it
    /// shorter than this.
    shortest: usize,
}

impl Content {
    pub fn resize(&mut self, size: usize) {
        Arc::make_mut(&mut self.bytes).resize(size, 0);
        self.dirty_from = self.dirty_from.min(size);
        self.shortest = self.shortest.min(size);
    }

    pub fn write(&mut self, position: usize, bytes: &[u8]) {
        let end = position + bytes.len();
        self.resize(self.bytes.len().max(end));
        self.dirty_from = self.dirty_from.min(position);
        Arc::make_mut(&mut self.bytes)[position..end].copy_from_slice(bytes);
    }

    pub fn save(&mut self) {
        let synced = Arc::make_mut(&mut self.synced);
        synced.resize(self.dirty_from, 0);
        synced.extend_from_slice(&self.bytes[self.dirty_from..]);
        (self.dirty_from, self.shortest) = (self.bytes.len(), self.bytes.len());
    }

    pub fn forget_unsynced(&mut self) {
        Arc::make_mut(&mut self.synced).truncate(self.dirty_from);
        self.dirty_from = self.bytes.len();
    }

    fn on_disk_after(mut self, power_loss: &mut PowerLoss<'_>) -> Arc<Vec<u8>> {
        let (start, end) = (self.dirty_from, self.bytes.len());
        let least = start.max(self.shortest.min(self.synced.len()));
        match power_loss {
            PowerLoss::InOrder(survivors) => {
                let kept = survivors(end - start).min(end - start);
                if kept > 0 {
                    self.resize(least.max(start + kept));
                    self.save();
                }
            }
            PowerLoss::Disorderly(_) if start == end && self.synced.len() == end => {}
            PowerLoss::Disorderly(chance) => {
                let size = [self.synced.len(), end, least + chance(end - least + 1)][chance(3)];
                let (sector, eighths_kept) = (8 << chance(7), [0, 4, 7, 8][chance(4)]);
                let disk = Arc::make_mut(&mut self.synced);
                disk.resize(size, 0);
                for at in
                    (start..end.min(size)).step_by(sector).filter(|_| chance(8) < eighths_kept)
                {
                    let sector = at..(at + sector).min(end).min(size);
                    disk[sector.clone()].copy_from_slice(&self.bytes[sector]);
                }
            }
        }
        self.synced
    }
}

/// Copies a tree. `copies` makes sure that an inode with two names, one synced and one not, is
/// copied only once.
pub(super) fn copy(dir: &Dir, copies: &mut BTreeMap<*const (), Inode>) -> Dir {
    let mut copy_inode = |inode: &Inode| {
        let address = match inode {
            Inode::Dir(dir) => Arc::as_ptr(dir).cast(),
            Inode::File(content) => Arc::as_ptr(content).cast(),
        };
        if let Some(twin) = copies.get(&address) {
            return twin.clone();
        }
        let twin = match inode {
            Inode::Dir(dir) => Inode::Dir(Arc::new(Mutex::new(copy(&dir.lock(), copies)))),
            Inode::File(content) => Inode::File(Arc::new(Mutex::new(content.lock().clone()))),
        };
        copies.insert(address, twin.clone());
        twin
    };
    let [entries, synced] = [&dir.entries, &dir.synced]
        .map(|names| names.iter().map(|(name, inode)| (name.clone(), copy_inode(inode))).collect());
    let copy_change = |it: &Change| Change {
        from: it.from.clone(),
        to: it.to.clone(),
        inode: copy_inode(&it.inode),
    };
    Dir { entries, synced, changes: dir.changes.iter().map(copy_change).collect() }
}

/// Decides which unsynced changes survive a power loss.
pub(super) enum PowerLoss<'a> {
    InOrder(&'a mut dyn FnMut(usize) -> usize),
    Disorderly(&'a mut dyn FnMut(usize) -> usize),
}

pub(super) fn lose_power(dir: &Dir, power_loss: &mut PowerLoss<'_>) -> Dir {
    let mut names = dir.synced.clone();
    if let PowerLoss::Disorderly(chance) = power_loss {
        for Change { from, to, inode } in dir.changes.iter().filter(|_| chance(2) == 0) {
            from.as_ref().map(|name| names.remove(name));
            names.extend(to.clone().map(|name| (name, inode.clone())));
        }
    }
    for inode in names.values_mut() {
        *inode = match &*inode {
            Inode::Dir(dir) => {
                Inode::Dir(Arc::new(Mutex::new(lose_power(&dir.lock(), power_loss))))
            }
            Inode::File(content) => {
                let synced = content.lock().clone().on_disk_after(power_loss);
                let (bytes, size) = (synced.clone(), synced.len());
                let content = Content { bytes, synced, dirty_from: size, shortest: size };
                Inode::File(Arc::new(Mutex::new(content)))
            }
        };
    }
    Dir { entries: names.clone(), synced: names, changes: Vec::new() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_power_loss_does_not_shorten_a_file_that_was_only_overwritten() {
        let mut content = Content::default();
        content.write(0, b"whole, then torn");
        content.save();
        content.write(0, b"whole, and whole again");
        for pick in 0..8 {
            let mut chance = |bound: usize| if bound == 3 { 2 } else { pick % bound };
            assert!(
                content.clone().on_disk_after(&mut PowerLoss::Disorderly(&mut chance)).len() >= 16
            );
            assert!(
                content.clone().on_disk_after(&mut PowerLoss::InOrder(&mut |_| pick)).len() >= 16
            );
        }
    }
}
