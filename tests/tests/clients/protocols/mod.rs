//! Groups under each protocol, with Java members, librdkafka members, and both in one group.

mod assignors;
mod control;
mod distance;
pub mod group;
mod membership;
mod migration;
mod triggers;
