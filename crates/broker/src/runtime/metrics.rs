//! The counts that a broker keeps as it runs. What can be read off its state is not among them.

use std::sync::OnceLock;
use std::time::Duration;

use clattering_coordinator::Event;

use clattering_protocol::messages::ApiKey;
use prometheus::core::Collector;
use prometheus::{Histogram, HistogramOpts, HistogramVec, IntCounter, IntGauge, Registry};

const QUICK_SECONDS: [f64; 11] =
    [0.0001, 0.0005, 0.001, 0.005, 0.01, 0.05, 0.1, 0.5, 1.0, 5.0, 30.0];
const REBALANCE_SECONDS: [f64; 11] = [0.01, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 15.0, 60.0, 300.0];

pub(crate) struct Metrics {
    pub registry: Registry,
    pub connections: IntGauge,
    pub received_bytes: IntCounter,
    pub sent_bytes: IntCounter,
    pub syncs: Histogram,
    rebalances: HistogramVec,
    requests: HistogramVec,
    /// This is indexed by the API's key, which spares each request a search by name.
    requests_by_key: Vec<OnceLock<Histogram>>,
}

impl Metrics {
    pub(crate) fn new() -> Self {
        Self::register().expect("the metrics' names are valid and distinct")
    }

    fn register() -> prometheus::Result<Self> {
        fn add<C: Collector + Clone + 'static>(
            registry: &Registry,
            metric: C,
        ) -> prometheus::Result<C> {
            registry.register(Box::new(metric.clone())).map(|()| metric)
        }
        let seconds =
            |name, help, buckets: &[f64]| HistogramOpts::new(name, help).buckets(buckets.into());
        let syncs = seconds(
            "clattering_disk_sync_duration_seconds",
            "Syncs of segments, the journal and the shards' Raft logs.",
            &QUICK_SECONDS,
        );
        let requests = seconds(
            "clattering_request_duration_seconds",
            "Requests, from their start to their reply. Fetches and joins include their waiting.",
            &QUICK_SECONDS,
        );
        let rebalances = seconds(
            "clattering_rebalance_duration_seconds",
            "Rebalances that have ended, by the cause that was known then.",
            &REBALANCE_SECONDS,
        );
        let registry = Registry::new();
        let keys = ApiKey::iter().map(|key| key as usize + 1).max().unwrap_or(0);
        Ok(Self {
            connections: add(
                &registry,
                IntGauge::new("clattering_connections", "Open connections of Kafka clients.")?,
            )?,
            received_bytes: add(
                &registry,
                IntCounter::new("clattering_received_bytes_total", "Bytes from Kafka clients.")?,
            )?,
            sent_bytes: add(
                &registry,
                IntCounter::new("clattering_sent_bytes_total", "Bytes to Kafka clients.")?,
            )?,
            syncs: add(&registry, Histogram::with_opts(syncs)?)?,
            rebalances: add(&registry, HistogramVec::new(rebalances, &["cause", "outcome"])?)?,
            requests: add(&registry, HistogramVec::new(requests, &["api"])?)?,
            requests_by_key: vec![OnceLock::new(); keys],
            registry,
        })
    }

    pub(crate) fn count_request(&self, api: ApiKey, took: Duration) {
        let find = || self.requests.with_label_values(&[format!("{api:?}")]);
        self.requests_by_key[api as usize].get_or_init(find).observe(took.as_secs_f64());
    }

    pub(crate) fn count_rebalance(&self, Event { cause, progress, .. }: &Event) {
        if let Some(took) = progress.took() {
            self.rebalances
                .with_label_values(&[cause.kind.name(), progress.name()])
                .observe(took.as_secs_f64());
        }
    }
}
