//! The records crate, through its public API.

mod admission;
mod format;
mod mutation;
mod raw;
