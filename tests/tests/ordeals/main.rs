//! Long runs under kills, full disks and overload. `scripts/ordeals` runs them.

mod expiry;
mod full_disk;
mod gauges;
mod kills;
mod limits;
mod overload;
#[allow(dead_code, reason = "the broker's own tests use the rest")]
#[path = "../../../crates/broker/tests/wire/requests.rs"]
mod requests;
mod wire;
