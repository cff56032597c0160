//! Topics, settings and producer ids.

mod change;
mod image;
mod topic;

pub use change::{Change, DecodeError};
pub use image::Image;
pub use topic::{CLUSTER_METADATA, CONSUMER_OFFSETS, Overrides, TRANSACTION_STATE, Topic};
