//! Every kind of group reports its rebalances with these types.

pub mod action;
pub mod awaited;
pub mod cause;
pub mod event;
