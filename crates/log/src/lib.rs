//! Kafka partitions on disk.
//!
//! A [`DataDir`] is locked and identified, a [`Store`] holds its partitions, and each
//! [`Partition`] has one write path: [`Partition::submit`] decides in memory, a writer thread
//! makes the result durable, and only then do readers and the [`Receipt`] see it.
//!
//! Calls that touch the disk say that they block. All others are safe on an async thread.

mod append;
mod arrivals;
mod census;
mod check;
mod checkpoint;
mod cleaner;
mod cursor;
mod data_dir;
mod directory;
mod error;
mod extent;
mod file_cache;
mod first_batch;
mod forgotten_producers;
mod fs;
mod haste;
mod index;
mod journal;
mod key_map;
mod ledger;
mod namesakes;
mod parallel;
mod partition;
mod permissions;
mod pool;
mod producers;
mod receipt;
mod recovery;
mod replicator;
mod reserve;
mod segment;
mod store;
mod summed;
mod transactions;

pub use append::{Append, Roll};
pub use check::{Finding, Remedy, Report, check};
pub use data_dir::{DataDir, DataDirError, Identity, Mode};
pub use error::{During, ReadError, Rejection, StorageError, WriteError};
pub use extent::Extent;
pub use first_batch::ProducerHistory;
pub use fs::{DiskFs, File, Fs, MemoryFs, Operation, read_whole, replace_durably};
pub use ledger::View;
pub use partition::{
    Compaction, Listener, Located, Outline, Partition, ReadLimit, Retention, Role, SegmentOutline,
    Staged, TimestampMatch, Watch,
};
pub use producers::{ActiveProducer, TransactionGuard};
pub use receipt::Receipt;
pub use replicator::{Placed, Placement, Replicator};
pub use store::{PartitionName, Store, StoreOptions};
pub use summed::{seal, unseal};
pub use transactions::Aborted;
