use std::io::IoSlice;
use std::path::Path;

use clattering_log::{Fs, MemoryFs};
use openraft::RaftLogReader;
use openraft::storage::{RaftLogStorage, RaftLogStorageExt};
use tokio_util::sync::CancellationToken;

use super::*;
use crate::format::{Proposal, Vote};

const FIRST_FILE: &str = "shard.1/0000000000.wal";

fn open(fs: &MemoryFs) -> Result<Wal, StorageError> {
    let root = Disk::new(Arc::new(fs.clone()), "/".into(), CancellationToken::new());
    Wal::open(&root.of_shard(1, 0), true, Box::new(drop))
}

fn entry(term: u64, index: u64) -> Entry {
    let payload = EntryPayload::Normal(Proposal(vec![index as u8; 100].into()));
    Entry { log_id: LogPosition { term, index }.into(), payload }
}

async fn filled(fs: &MemoryFs) -> Wal {
    let mut wal = open(fs).unwrap();
    for index in 0..5 {
        wal.blocking_append([entry(1, index)]).await.unwrap();
    }
    wal
}

async fn positions(fs: &MemoryFs) -> Vec<(u64, u64)> {
    let entries = open(fs).unwrap().try_get_log_entries(..).await.unwrap();
    entries.iter().map(|it| (it.log_id.leader_id.term, it.log_id.index)).collect()
}

fn spoil(fs: &MemoryFs, position: u64) {
    fs.open(Path::new(FIRST_FILE)).unwrap().write_at(&mut [IoSlice::new(b"?")], position).unwrap();
}

#[tokio::test]
async fn entries_truncations_purges_and_the_vote_survive_a_power_loss() {
    let fs = MemoryFs::default();
    let mut wal = filled(&fs).await;
    wal.truncate_after(Some(entry(1, 2).log_id)).await.unwrap();
    wal.blocking_append([entry(2, 3)]).await.unwrap();
    wal.purge(entry(1, 0).log_id).await.unwrap();
    wal.save_vote(&Vote::new(2, 7)).await.unwrap();
    let fs = fs.after_power_loss(|_| 0);
    assert_eq!(positions(&fs).await, [(1, 1), (1, 2), (2, 3)]);
    assert_eq!(open(&fs).unwrap().read_vote().await.unwrap(), Some(Vote::new(2, 7)));
}

#[tokio::test]
async fn a_torn_last_entry_is_cut_and_damage_before_it_is_refused() {
    let fs = MemoryFs::default();
    let size = filled(&fs).await.0.memory.lock().slots[0].location.as_ref().unwrap().size as u64;
    let (torn, damaged) = (fs.after_kill(), fs.after_kill());
    spoil(&torn, size * 4 + 50);
    assert_eq!(positions(&torn).await.len(), 4);
    spoil(&damaged, size * 3 + 50);
    let refusal = open(&damaged).err().unwrap().to_string();
    assert!(
        refusal.ends_with(&format!("is damaged: no entry follows at byte {}", size * 3)),
        "{refusal}"
    );
}

#[tokio::test]
async fn a_file_goes_once_all_its_entries_are_purged() {
    let fs = MemoryFs::default();
    let mut wal = filled(&fs).await;
    for (index, is_kept) in [(3, true), (4, false)] {
        wal.purge(entry(1, index).log_id).await.unwrap();
        wal.flush().await.unwrap();
        assert_eq!(fs.open(Path::new(FIRST_FILE)).is_ok(), is_kept);
    }
    wal.blocking_append([entry(1, 5)]).await.unwrap();
    assert_eq!(positions(&fs.after_power_loss(|_| 0)).await, [(1, 5)]);
}
