//! Kafka partitions on disk.
//!
//! Each module uses only those that are listed after it.
//!
//! | Module | Its job |
//! |---|---|
//! | `store` | Opens, deletes and closes the partitions of one data directory. |
//! | `check` | Verifies and repairs a data directory that is not in use. |
//! | `partition` | Writes, reads, cleans up and replicates one partition. Start with `partition::write`. |
//! | `group_commit` | Lets small writes to many partitions share one sync, through a journal. |
//! | `recovery` | Rebuilds a partition's state from its checkpoint and its segments. |
//! | `log_state` | Holds what a partition's published batches add up to. |
//! | `producers` | Tracks idempotent producers and their transactions. |
//! | `segment` | Describes, indexes and walks one segment file. |
//! | `data_dir` | Locks the data directory, and names the files in it. |
//! | `fs` | Hides the file system behind a trait. The feature `testing` adds one in memory. |
//! | `error`, `view` | Define the types that all the others return. |
//!
//! A public call that touches the disk says that it blocks. All others are safe on an async thread.

mod check;
mod data_dir;
mod error;
mod fs;
mod group_commit;
mod log_state;
mod partition;
mod producers;
mod recovery;
mod segment;
mod store;
mod view;

pub use check::{Finding, Remedy, Report, check};
pub use data_dir::{DataDir, DataDirError, FORMAT_VERSION, Identity, Mode, create_dirs};
pub use error::{During, ReadError, Rejection, StorageError, WriteError};
pub use fs::checksummed_file::{append_checksum, verify_checksum};
pub use fs::{DiskFs, File, Fs, NoDurableStorage, read_whole, replace_durably};
#[cfg(feature = "testing")]
pub use fs::{MemoryFs, Operation, TemporaryFs};
pub use partition::cleanup::compaction::Compaction;
pub use partition::cleanup::retention::Retention;
pub use partition::read::by_timestamp::TimestampMatch;
pub use partition::read::{LocatedBatches, ReadLimit};
pub use partition::replica::copy::{PartitionDescription, SegmentDescription, StagedCopy};
pub use partition::replica::replicator::{Assignment, ReplicatedWrite, Replicator};
pub use partition::shared::StoreOptions;
pub use partition::watch::{ChangeListener, Watch};
pub use partition::write::append::{Append, Import, Roll};
pub use partition::write::receipt::Receipt;
pub use partition::{Partition, Role};
pub use producers::first_batch::ProducerHistory;
pub use producers::transactions::AbortedTransaction;
pub use producers::{ActiveProducer, TransactionGuard};
pub use segment::extent::Extent;
pub use store::{PartitionName, Store};
pub use view::View;
