//! A broker from the inside, without a connection: for the embedding API and for HTTP.

mod groups;
mod records;

use std::sync::Arc;

use clattering_metadata::Refusal;

use crate::Faults;
use crate::node::Node;

pub use self::groups::{GroupReport, PartitionReport};
pub use self::records::{Chunk, NewRecord};

/// Cheap to clone. Its async methods must run on the broker's runtime.
#[derive(Clone)]
pub struct Control {
    pub(crate) node: Arc<Node>,
}

impl Control {
    pub fn faults(&self) -> &Faults {
        &self.node.faults
    }

    /// `None` takes `num.partitions`.
    pub async fn create_topic(&self, name: &str, partitions: Option<i32>) -> Result<(), Refusal> {
        self.node.create_topic(name, partitions).await
    }
}
