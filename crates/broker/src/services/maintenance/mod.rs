//! Background work on partitions: retention, compaction, and the scan for damage.

mod cleanup;
mod damage_scan;

use std::sync::Arc;

use clattering_replication::Cluster;

use crate::runtime::Environment;
use crate::storage::Catalog;

pub(crate) struct Maintenance {
    pub env: Arc<Environment>,
    pub catalog: Arc<Catalog>,
    pub cluster: Option<Arc<dyn Cluster>>,
}

impl Maintenance {
    /// Starts the tasks, which end when the broker stops.
    pub(crate) fn start(self) {
        let this = Arc::new(self);
        this.env.tasks.spawn_background(cleanup::run(this.clone()));
        this.env.tasks.spawn_background(damage_scan::run(this.clone()));
    }

    /// Applies retention and compaction once, after the clock has been moved ahead.
    pub(crate) async fn clean_up_now(self) {
        cleanup::run_once(Arc::new(self)).await;
    }
}
