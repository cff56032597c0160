//! Shows what quotas do on this node.

use clattering_metadata::{Operation, Resource};

use super::Control;
use crate::services::quotas::{QuotaUsage, ThrottledFetcher};

impl Control {
    pub fn has_quotas(&self) -> bool {
        self.services.catalog.has_quotas()
    }

    /// Lists the usage of the clients that have had a quota in the last ten minutes. It names users, so a
    /// viewer needs the right to describe quotas.
    pub fn quota_usage(&self) -> Vec<QuotaUsage> {
        let may = self.may(Operation::DescribeConfigs, Resource::Cluster);
        if may { self.services.quotas.usage() } else { Vec::new() }
    }

    pub fn throttled_fetchers(&self) -> Vec<ThrottledFetcher> {
        let mut fetchers = self.services.quotas.throttled_fetchers();
        if !self.may(Operation::DescribeConfigs, Resource::Cluster) {
            fetchers.iter_mut().for_each(|it| it.user_and_quota = None);
        }
        fetchers
    }
}
