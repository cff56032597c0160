//! The metrics of the clients that have a quota. Each node reports its own clients.

use std::collections::HashSet;

use clattering_broker::{Control, QuotaUsage};

use super::{Exposition, label};

const LABELS: [&str; 4] = ["quota", "user", "client_id", "address"];

pub(super) fn add(text: &Exposition, broker: &Control) {
    let limit = text.gauge("clattering_quota_limit", "The quota that applies.", &LABELS);
    let usage = text.gauge("clattering_quota_usage", "The rate, in the quota's unit.", &LABELS);
    let help = "The throttle times that the clients were given.";
    let waits = text.counter("clattering_quota_throttle_seconds_total", help, &LABELS);
    let mut shown = HashSet::new();
    for QuotaUsage { key, quota, per_second, throttled } in broker.quota_usage() {
        let address = key.address.map(|it| it.to_string()).unwrap_or_default();
        let labels = [key.kind.name(), &label(&key.user), &label(&key.client_id), &address];
        // Two names may have the same label.
        if shown.insert(labels.map(str::to_owned)) {
            limit(&labels, quota);
            usage(&labels, per_second);
            waits(&labels, throttled.as_secs_f64());
        }
    }
}
