//! Long runs under kills, full disks and overload. `scripts/stress` runs them.

mod expiry;
mod full_disk;
mod gauges;
mod kills;
mod limits;
mod overload;
