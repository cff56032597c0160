//! What a cluster needs of the broker on its own node.

use std::sync::{Arc, Weak};

use bytes::Bytes;
use clattering_log::{Partition, Roll, Store};
use clattering_records::{Offset, Timestamp, TopicId};
use futures_util::future::BoxFuture;
use tokio::sync::watch;

/// A handle on the broker. It does not keep the broker's services alive.
#[derive(Clone)]
pub struct LocalBroker {
    pub store: Arc<Store>,
    pub metadata_log: Arc<Partition>,
    /// The broker has applied the metadata log up to here, so those topics are open or deleted.
    pub metadata_end: watch::Receiver<Offset>,
    pub callbacks: Weak<dyn BrokerCallbacks>,
}

pub trait BrokerCallbacks: Send + Sync {
    /// Returns the time, and the limits at which a topic's partitions start a new segment.
    fn rolling(&self, topic: TopicId) -> Option<(Timestamp, Roll)>;
    /// Answers a request that another broker has sent by [`Cluster::ask`](crate::Cluster::ask).
    fn answer(self: Arc<Self>, request: &[u8]) -> BoxFuture<'_, Bytes>;
}

impl LocalBroker {
    /// Returns `None` if the topic has been deleted, or the broker has stopped.
    pub fn rolling(&self, topic: TopicId) -> Option<(Timestamp, Roll)> {
        self.callbacks.upgrade()?.rolling(topic)
    }

    /// Returns `None` if the broker has stopped.
    pub async fn answer(&self, request: &[u8]) -> Option<Bytes> {
        Some(self.callbacks.upgrade()?.answer(request).await)
    }
}
