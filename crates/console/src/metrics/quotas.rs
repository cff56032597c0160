//! The metrics of the clients that have a quota. Each node reports its own clients.

use clattering_broker::{Control, QuotaUsage};
use prometheus::{CounterVec, Opts, Registry, Result};

use super::{gauge, label};

const LABELS: [&str; 4] = ["quota", "user", "client_id", "address"];

pub(super) fn add(registry: &Registry, broker: &Control) -> Result<()> {
    let limit = gauge(registry, "clattering_quota_limit", "The quota that applies.", &LABELS)?;
    let usage =
        gauge(registry, "clattering_quota_usage", "The rate, in the quota's unit.", &LABELS)?;
    let help = "The throttle times that the clients were given.";
    let waits =
        CounterVec::new(Opts::new("clattering_quota_throttle_seconds_total", help), &LABELS)?;
    for QuotaUsage { key, quota, per_second, throttled } in broker.quota_usage() {
        let address = key.address.map(|it| it.to_string()).unwrap_or_default();
        let labels = [key.kind.name(), &label(&key.user), &label(&key.client_id), &address];
        limit(&labels, quota);
        usage(&labels, per_second);
        waits.with_label_values(&labels).inc_by(throttled.as_secs_f64());
    }
    registry.register(Box::new(waits))
}
