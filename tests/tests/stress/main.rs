//! Long runs under kills, full disks and overload. `scripts/stress` runs them.

mod expiry;
mod full_disk;
mod gauges;
mod growth;
mod kills;
mod limits;
mod overload;
