//! The log crate, through its public API.

mod check;
mod cleanup_model;
mod compaction;
mod consumer;
mod crashes;
mod data_dir;
mod deletion;
mod first_batch;
mod journal;
mod model;
mod producers;
mod reads;
mod recovery;
mod retention;
mod rig;
mod temporary_fs;
mod transactions;
mod writes;
