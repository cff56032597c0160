//! These modules let an operator describe, list and inspect groups, and act on them.

pub mod describe;
pub mod inspection;
pub mod intervention;
