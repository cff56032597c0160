//! Directories and files in memory, each as it is seen and as it is on the disk.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind};
use std::sync::Arc;

use parking_lot::Mutex;

#[derive(Clone)]
pub(super) enum Node {
    Dir(Arc<Mutex<Dir>>),
    File(Arc<Mutex<Content>>),
}

#[derive(Default)]
pub(super) struct Dir {
    pub entries: BTreeMap<String, Node>,
    synced: BTreeMap<String, Node>,
    /// What leads from `synced` to `entries`.
    changes: Vec<Change>,
}

/// A node loses a name, gets one, or does both at once.
struct Change {
    from: Option<String>,
    to: Option<String>,
    node: Node,
}

impl Dir {
    pub fn get_or_add(&mut self, name: String, new: Node) -> Node {
        let add = || {
            self.changes.push(Change { from: None, to: Some(name.clone()), node: new.clone() });
            new
        };
        self.entries.entry(name.clone()).or_insert_with(add).clone()
    }

    /// Removes it if it gets no name.
    pub fn rename(&mut self, from: String, to: Option<String>) -> io::Result<()> {
        let node = self.entries.remove(&from).ok_or(ErrorKind::NotFound)?;
        self.entries.extend(to.clone().map(|name| (name, node.clone())));
        self.changes.push(Change { from: Some(from), to, node });
        Ok(())
    }

    pub fn save(&mut self) {
        (self.synced, self.changes) = (self.entries.clone(), Vec::new());
    }
}

/// Clones share their bytes until one changes.
#[derive(Clone, Default)]
pub(super) struct Content {
    pub bytes: Arc<Vec<u8>>,
    synced: Arc<Vec<u8>>,
    /// The next sync saves the bytes from here on.
    dirty_from: usize,
    /// The least size that it has had since the last sync. No loss of power makes it shorter.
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

    pub fn forget_dirt(&mut self) {
        Arc::make_mut(&mut self.synced).truncate(self.dirty_from);
        self.dirty_from = self.bytes.len();
    }

    fn on_disk_after(mut self, outage: &mut Outage<'_>) -> Arc<Vec<u8>> {
        let (start, end) = (self.dirty_from, self.bytes.len());
        let least = start.max(self.shortest.min(self.synced.len()));
        match outage {
            Outage::InOrder(survivors) => {
                let kept = survivors(end - start).min(end - start);
                if kept > 0 {
                    self.resize(least.max(start + kept));
                    self.save();
                }
            }
            Outage::Disorderly(_) if start == end && self.synced.len() == end => {}
            Outage::Disorderly(chance) => {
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

/// Copies a tree. `copies` keeps a node that has two names, one synced and one not, a single node.
pub(super) fn copy(dir: &Dir, copies: &mut BTreeMap<*const (), Node>) -> Dir {
    let mut copy_node = |node: &Node| {
        let address = match node {
            Node::Dir(dir) => Arc::as_ptr(dir).cast(),
            Node::File(content) => Arc::as_ptr(content).cast(),
        };
        if let Some(twin) = copies.get(&address) {
            return twin.clone();
        }
        let twin = match node {
            Node::Dir(dir) => Node::Dir(Arc::new(Mutex::new(copy(&dir.lock(), copies)))),
            Node::File(content) => Node::File(Arc::new(Mutex::new(content.lock().clone()))),
        };
        copies.insert(address, twin.clone());
        twin
    };
    let [entries, synced] = [&dir.entries, &dir.synced]
        .map(|names| names.iter().map(|(name, node)| (name.clone(), copy_node(node))).collect());
    let copy_change = |it: &Change| Change {
        from: it.from.clone(),
        to: it.to.clone(),
        node: copy_node(&it.node),
    };
    Dir { entries, synced, changes: dir.changes.iter().map(copy_change).collect() }
}

/// Decides what becomes of all that is unsynced.
pub(super) enum Outage<'a> {
    InOrder(&'a mut dyn FnMut(usize) -> usize),
    Disorderly(&'a mut dyn FnMut(usize) -> usize),
}

pub(super) fn lose_power(dir: &Dir, outage: &mut Outage<'_>) -> Dir {
    let mut names = dir.synced.clone();
    if let Outage::Disorderly(chance) = outage {
        for Change { from, to, node } in dir.changes.iter().filter(|_| chance(2) == 0) {
            from.as_ref().map(|name| names.remove(name));
            names.extend(to.clone().map(|name| (name, node.clone())));
        }
    }
    for node in names.values_mut() {
        *node = match &*node {
            Node::Dir(dir) => Node::Dir(Arc::new(Mutex::new(lose_power(&dir.lock(), outage)))),
            Node::File(content) => {
                let synced = content.lock().clone().on_disk_after(outage);
                let (bytes, size) = (synced.clone(), synced.len());
                let content = Content { bytes, synced, dirty_from: size, shortest: size };
                Node::File(Arc::new(Mutex::new(content)))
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
                content.clone().on_disk_after(&mut Outage::Disorderly(&mut chance)).len() >= 16
            );
            assert!(content.clone().on_disk_after(&mut Outage::InOrder(&mut |_| pick)).len() >= 16);
        }
    }
}
