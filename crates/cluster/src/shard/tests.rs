use clattering_log::MemoryFs;
use clattering_metadata::{Address, Settings};
use futures_util::future::BoxFuture;
use openraft::testing::log::{StoreBuilder, Suite};
use tokio_util::sync::CancellationToken;

use super::*;
use crate::network::{Peers, Stream, Transport};
use crate::storage::Wal;

struct NoNetwork;

impl Transport for NoNetwork {
    fn connect<'a>(&'a self, _: &'a Address) -> BoxFuture<'a, io::Result<Stream>> {
        Box::pin(std::future::pending())
    }

    fn accept(
        &self,
    ) -> BoxFuture<'_, io::Result<(String, BoxFuture<'static, io::Result<Stream>>)>> {
        Box::pin(std::future::pending())
    }
}

struct Fresh;

impl StoreBuilder<RaftTypes, Wal, StateMachine> for Fresh {
    async fn build(&self) -> Result<((), Wal, StateMachine), openraft::StorageError<RaftTypes>> {
        let root = Disk::new(Arc::new(MemoryFs::default()), "/".into(), CancellationToken::new());
        let settings = Settings::new([("node.id", "1")]).unwrap();
        let peers = Peers::new(&settings, Default::default(), Arc::new(NoNetwork));
        let (disk, copier) = (root.of_shard(1, 0), Arc::new(Copier::new(Arc::new(peers), root)));
        let shard =
            Arc::new(Shard::new(1, 1, disk, Duration::from_secs(1), copier, Arc::default()));
        let wal = Wal::open(&shard.disk, true, Box::new(drop)).unwrap();
        Ok(((), wal.clone(), StateMachine::open(shard.clone(), shard.disk.clone(), wal).unwrap()))
    }
}

#[tokio::test(start_paused = true)]
async fn it_passes_openrafts_own_suite() {
    Suite::test_all(Fresh).await.unwrap();
}
