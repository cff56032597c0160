//! Both coordinators are built from these parts, which import nothing from the rest of the crate.

pub mod clock;
pub mod java_hash;
pub mod limit;
pub mod member_identity;
pub mod multiset;
pub mod output;
pub mod partition;
pub mod pattern;
pub mod pause;
pub mod planted_bugs;
pub mod producer;
pub mod scope;
pub mod status;
pub mod timers;
