use clattering_log::MemoryFs;
use openraft::testing::log::{StoreBuilder, Suite};
use tokio_util::sync::CancellationToken;

use super::*;
use crate::storage::Wal;

struct Fresh;

impl StoreBuilder<RaftTypes, Wal, StateMachine> for Fresh {
    async fn build(&self) -> Result<((), Wal, StateMachine), openraft::StorageError<RaftTypes>> {
        let root = Disk::new(Arc::new(MemoryFs::default()), "/".into(), CancellationToken::new());
        let shard = Arc::new(Shard::new(1, 2, &root, Duration::from_secs(1), Arc::default()));
        let wal = Wal::open(&shard.disk, true).unwrap();
        Ok(((), wal.clone(), StateMachine::open(shard.clone(), shard.disk.clone(), wal).unwrap()))
    }
}

#[tokio::test(start_paused = true)]
async fn it_passes_openrafts_own_suite() {
    Suite::test_all(Fresh).await.unwrap();
}
