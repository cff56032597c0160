//! The files of a shard's Raft log. They are only ever appended to, and are removed oldest first.
//! Every call in this module blocks.

use std::collections::VecDeque;
use std::io::IoSlice;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Instant;

use bytes::Bytes;
use clattering_log::{During, File, StorageError};

use super::SyncObserver;
use super::record::{self, Record};
use crate::format::Entry;
use crate::storage::Disk;

const FILE_BYTES: u64 = 8 << 20;
/// A sync is much quicker if the file need not grow, so zeros are written ahead of small records.
static PADDING: [u8; 4096] = [0; 4096];
const PADDING_PAGES: usize = 32;
const PADDED_BELOW_BYTES: u64 = 16 << 10;

/// Where an entry is on the disk.
#[derive(Clone)]
pub(super) struct Location {
    file: Arc<OpenFile>,
    position: u64,
    pub size: usize,
}

struct OpenFile {
    file: Box<dyn File>,
    path: PathBuf,
}

struct LogFile {
    open: Arc<OpenFile>,
    /// This is above the index of each entry in the file.
    next_index: u64,
}

pub(super) struct Files {
    disk: Disk,
    /// This is true if each write is synced.
    syncs: bool,
    on_sync: SyncObserver,
    parts: VecDeque<LogFile>,
    next_number: u64,
    /// This is the size of the last file, without and with its padding. It is `None` if the last
    /// file is from before the start, as such a file is not appended to.
    end: Option<(u64, u64)>,
}

impl Location {
    pub fn read(&self) -> Result<Entry, StorageError> {
        let (OpenFile { file, path }, mut bytes) = (&*self.file, vec![0; self.size]);
        file.read_at(&mut bytes, self.position).during("read", path)?;
        match record::read(bytes.into(), self.position).map(|found| found.record) {
            Some(Record::Entry(entry)) => Ok(entry),
            _ => Err(StorageError::damaged(path, format!("no entry is at byte {}", self.position))),
        }
    }
}

impl Files {
    /// Passes each record to `accept`, in order. The log ends before a record that `accept`
    /// refuses.
    ///
    /// Without `syncs`, a loss of power can have torn any file, and not only the last.
    pub fn open(
        disk: Disk,
        syncs: bool,
        on_sync: SyncObserver,
        mut accept: impl FnMut(&Record, Location) -> bool,
    ) -> Result<Self, StorageError> {
        let names = disk.fs.list(&disk.dir).during("list", &disk.dir)?;
        let number = |name: &String| name.strip_suffix(".wal")?.parse::<u64>().ok();
        let mut numbers: Vec<_> = names.iter().filter_map(number).collect();
        numbers.sort_unstable();
        let next_number = numbers.last().map_or(0, |last| last + 1);
        let mut files =
            Self { disk, syncs, on_sync, parts: VecDeque::new(), next_number, end: None };
        for (index, &number) in numbers.iter().enumerate() {
            let later = &numbers[index + 1..];
            if let Some(torn_at) = files.scan(number, later.is_empty(), &mut accept)? {
                // The newest file goes first, so that a crash midway leaves no hole.
                later.iter().rev().try_for_each(|&number| files.remove(files.path(number)))?;
                let OpenFile { file, path } = &*files.parts[index].open;
                file.truncate(torn_at).during("truncate", path)?;
                break;
            }
        }
        // A killed process leaves bytes that can be read but are not on the disk yet.
        if let Some(OpenFile { file, path }) = files.parts.back().map(|last| &*last.open) {
            file.sync().during("sync", path)?;
        }
        files.sync_dir().map(|()| files)
    }

    /// Reads a file, and returns the position at which it is torn, if it is.
    fn scan(
        &mut self,
        number: u64,
        is_last: bool,
        accept: &mut impl FnMut(&Record, Location) -> bool,
    ) -> Result<Option<u64>, StorageError> {
        let path = self.path(number);
        let file = self.disk.fs.open(&path).during("open", &path)?;
        let mut content = vec![0; file.size().during("measure", &path)? as usize];
        file.read_at(&mut content, 0).during("read", &path)?;
        let (content, open) = (Bytes::from(content), Arc::new(OpenFile { file, path }));
        let (mut end, mut next_index, mut is_refused) = (0, 0, false);
        while let Some(found) = record::read(content.slice(end..), end as u64) {
            let location = Location { file: open.clone(), position: end as u64, size: found.size };
            is_refused = !accept(&found.record, location);
            if is_refused {
                break;
            }
            (end, next_index) = (end + found.size, next_index.max(index_after(&found.record)));
        }
        let is_torn = content[end..].iter().any(|&byte| byte != 0);
        if is_torn
            && ((self.syncs && (is_refused || !is_last)) || record::was_synced(&content, end))
        {
            return Err(StorageError::damaged(
                &open.path,
                format!("no entry follows at byte {end}"),
            ));
        }
        self.parts.push_back(LogFile { open, next_index });
        Ok(is_torn.then_some(end as u64))
    }

    /// Writes records with one sync. After a failure, it must not be called again.
    pub fn append(&mut self, records: &[Record]) -> Result<Vec<Location>, StorageError> {
        let (start, size) = match self.end.filter(|(end, _)| *end < FILE_BYTES) {
            Some(end) => end,
            None => self.create().map(|()| (0, 0))?,
        };
        let last = self.parts.back_mut().expect("a file is open");
        let (mut end, mut locations, mut pieces) = (start, Vec::new(), Vec::new());
        for record in records {
            let encoded = record.encode(end, if self.syncs { start } else { 0 });
            let size = encoded.iter().map(Bytes::len).sum();
            locations.push(Location { file: last.open.clone(), position: end, size });
            pieces.extend(encoded);
            (end, last.next_index) = (end + size as u64, last.next_index.max(index_after(record)));
        }
        let is_padded = self.syncs && end > size && end - start < PADDED_BELOW_BYTES;
        let pages = if is_padded { PADDING_PAGES } else { 0 };
        let pieces =
            pieces.iter().map(|it| &it[..]).chain(std::iter::repeat_n(&PADDING[..], pages));
        let OpenFile { file, path } = &*last.open;
        let written = file.write_at(&mut Vec::from_iter(pieces.map(IoSlice::new)), start);
        // A checkpoint may rest on a truncation.
        let syncs = self.syncs || records.iter().any(|it| matches!(it, Record::Truncate(_)));
        let sync = || {
            let started = Instant::now();
            file.sync().inspect(|()| (self.on_sync)(started.elapsed()))
        };
        let synced = written.and_then(|()| if syncs { sync() } else { Ok(()) });
        // Linux goes on showing bytes whose sync has failed, and the next start must not trust them.
        synced.inspect_err(|_| _ = file.truncate(start)).during("write", path)?;
        self.end = Some((end, size.max(end + (pages * PADDING.len()) as u64)));
        Ok(locations)
    }

    fn create(&mut self) -> Result<(), StorageError> {
        let path = self.path(self.next_number);
        let file = self.disk.fs.create(&path).during("create", &path)?;
        self.next_number += 1;
        self.parts.push_back(LogFile { open: Arc::new(OpenFile { file, path }), next_index: 0 });
        if self.syncs { self.sync_dir() } else { Ok(()) }
    }

    /// Removes the files that have no entry from `index` on.
    pub fn remove_below(&mut self, index: u64) -> Result<(), StorageError> {
        while let Some(oldest) = self.parts.pop_front_if(|oldest| oldest.next_index <= index) {
            self.end = self.end.filter(|_| !self.parts.is_empty());
            self.remove(oldest.open.path.clone())?;
        }
        Ok(())
    }

    fn remove(&self, path: PathBuf) -> Result<(), StorageError> {
        self.disk.fs.remove_file(&path).during("remove", &path)?;
        self.sync_dir()
    }

    fn sync_dir(&self) -> Result<(), StorageError> {
        self.disk.fs.sync_dir(&self.disk.dir).during("sync", &self.disk.dir)
    }

    fn path(&self, number: u64) -> PathBuf {
        self.disk.dir.join(format!("{number:010}.wal"))
    }
}

fn index_after(record: &Record) -> u64 {
    match record {
        Record::Entry(entry) => entry.log_id.index + 1,
        Record::Truncate(_) => 0,
    }
}
