//! What the broker says of groups: why they rebalanced, what ails them, and their metrics.

mod doctor;
mod metrics;
mod why;

pub use why::Witness;
