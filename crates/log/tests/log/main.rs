//! The log crate, through its public API.

mod crashes;
mod data_dir;
mod deletion;
mod model;
mod producers;
mod reads;
mod recovery;
mod rig;
mod writes;
