//! Measures what the clients with a quota use on this node. Clients without one leave no trace here.

mod meter;

use std::collections::HashMap;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use clattering_metadata::{QuotaKind, Quotas, Settings};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use self::meter::{SampledRate, TokenBucket, Windows};

/// The meters take about this much memory at most. Further clients share one meter for each kind of quota.
const MAX_METER_BYTES: usize = 32 << 20;
/// Names that differ only after so many bytes share a meter.
const MAX_NAME_BYTES: usize = 1024;
const BYTES_PER_METER: usize = 1024;
/// A meter is forgotten once it has been unused for this long, unless it is still throttling.
const METER_LIFETIME: Duration = Duration::from_secs(600);
const MAX_THROTTLED_FETCHERS: usize = 1000;
/// A consumer counts as throttled for this long after the end of its throttle time.
const THROTTLED_LATELY: Duration = Duration::from_secs(30);

/// The clients that have the same key share a quota. A part is empty if the quota does not depend on it.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct MeterKey {
    pub kind: QuotaKind,
    pub user: String,
    pub client_id: String,
    pub address: Option<IpAddr>,
}

impl MeterKey {
    fn shared(kind: QuotaKind) -> Self {
        Self { kind, user: String::new(), client_id: String::new(), address: None }
    }

    fn bytes(&self) -> usize {
        BYTES_PER_METER + self.user.len() + self.client_id.len()
    }
}

struct Meter {
    rate: SampledRate,
    bucket: TokenBucket,
    quota: f64,
    throttled: Duration,
    in_use_until: Instant,
}

/// This is what the clients of one key use.
pub struct QuotaUsage {
    pub key: MeterKey,
    pub quota: f64,
    pub per_second: f64,
    /// This is the sum of the throttle times that those clients were given.
    pub throttled: Duration,
}

/// This is a consumer that a quota has slowed down lately.
#[derive(Clone, Serialize, Deserialize)]
pub struct ThrottledFetcher {
    pub client_id: String,
    pub address: IpAddr,
    /// This is the quota's name, such as `consumer_byte_rate`.
    pub kind: String,
    /// This is `None` for a viewer who may not describe quotas.
    pub user_and_quota: Option<(String, f64)>,
    pub throttle_time: Duration,
}

#[derive(Default)]
struct Meters {
    by_key: HashMap<MeterKey, Arc<Mutex<Meter>>>,
    bytes: usize,
    last_purge: Option<Instant>,
}

impl Meters {
    /// Forgets the meters that have been unused for `lifetime`. It does so at most once a second.
    fn purge(&mut self, now: Instant, lifetime: Duration) {
        if self.last_purge.is_none_or(|at| now - at >= Duration::from_secs(1)) {
            self.by_key.retain(|_, meter| now - meter.lock().in_use_until < lifetime);
            (self.bytes, self.last_purge) =
                (self.by_key.keys().map(MeterKey::bytes).sum(), Some(now));
        }
    }
}

pub(crate) struct QuotaMeters {
    windows: Windows,
    meters: Mutex<Meters>,
    /// Each of these has the time at which its throttle time ends.
    fetchers: Mutex<HashMap<(String, IpAddr), (ThrottledFetcher, Instant)>>,
}

/// This is a quota that applies to a client, with its meter.
#[derive(Clone)]
pub(crate) struct Limit {
    pub kind: QuotaKind,
    pub quota: f64,
    windows: Windows,
    meter: Arc<Mutex<Meter>>,
}

impl QuotaMeters {
    pub(crate) fn new(settings: &Settings) -> Self {
        let windows = Windows { size: settings.quota_window, count: settings.quota_windows };
        Self { windows, meters: Mutex::default(), fetchers: Mutex::default() }
    }

    pub(crate) fn of_client(
        &self,
        quotas: &Quotas,
        kind: QuotaKind,
        user: &str,
        client_id: &str,
    ) -> Option<Limit> {
        let applied = quotas.of_client(kind, user, client_id)?;
        let part = |is_used, text: &str| {
            if is_used {
                text[..text.floor_char_boundary(MAX_NAME_BYTES)].to_owned()
            } else {
                String::new()
            }
        };
        let (user, client_id) =
            (part(applied.is_per_user, user), part(applied.is_per_client_id, client_id));
        Some(self.limit(MeterKey { kind, user, client_id, address: None }, applied.rate))
    }

    /// Returns the limit on the new connections from one address, or from all together.
    pub(crate) fn of_connections(&self, address: Option<IpAddr>, quota: f64) -> Limit {
        self.limit(
            MeterKey { address, ..MeterKey::shared(QuotaKind::ConnectionCreationRate) },
            quota,
        )
    }

    fn limit(&self, mut key: MeterKey, quota: f64) -> Limit {
        let (meters, now, kind) = (&mut *self.meters.lock(), Instant::now(), key.kind);
        if !meters.by_key.contains_key(&key) {
            let is_full = meters.bytes >= MAX_METER_BYTES;
            meters.purge(now, if is_full { self.windows.span() } else { METER_LIFETIME });
            if meters.bytes >= MAX_METER_BYTES {
                key =
                    MeterKey { user: "*".into(), client_id: "*".into(), ..MeterKey::shared(kind) };
            }
        }
        let meter = meters.by_key.entry(key).or_insert_with_key(|key| {
            meters.bytes += key.bytes();
            let (rate, bucket, throttled) = Default::default();
            Arc::new(Mutex::new(Meter { rate, bucket, quota, throttled, in_use_until: now }))
        });
        let mut locked = meter.lock();
        (locked.quota, locked.in_use_until) = (quota, locked.in_use_until.max(now));
        Limit { kind, quota, windows: self.windows, meter: meter.clone() }
    }

    pub(crate) fn usage(&self) -> Vec<QuotaUsage> {
        let (meters, now) = (&mut *self.meters.lock(), Instant::now());
        meters.purge(now, METER_LIFETIME);
        let usage = meters.by_key.iter().map(|(key, meter)| {
            let Meter { rate, quota, throttled, .. } = &mut *meter.lock();
            let per_second = rate.per_second(self.windows, now);
            QuotaUsage { key: key.clone(), quota: *quota, per_second, throttled: *throttled }
        });
        usage.collect()
    }

    pub(crate) fn note_throttled(&self, fetcher: ThrottledFetcher) {
        let (fetchers, now) = (&mut *self.fetchers.lock(), Instant::now());
        let key = (fetcher.client_id.clone(), fetcher.address);
        if fetchers.len() >= MAX_THROTTLED_FETCHERS {
            fetchers.retain(|_, (_, end)| now - *end < THROTTLED_LATELY);
        }
        if fetchers.len() < MAX_THROTTLED_FETCHERS || fetchers.contains_key(&key) {
            let end = now + fetcher.throttle_time;
            fetchers.insert(key, (fetcher, end));
        }
    }

    pub(crate) fn throttled_fetchers(&self) -> Vec<ThrottledFetcher> {
        let fetchers = &mut *self.fetchers.lock();
        fetchers.retain(|_, (_, end)| end.elapsed() < THROTTLED_LATELY);
        fetchers.values().map(|(fetcher, _)| fetcher.clone()).collect()
    }
}

impl Limit {
    /// Counts an amount, and returns the throttle time that follows from all that has been counted.
    pub(crate) fn record(&self, amount: f64) -> Duration {
        let (meter, now, windows) = (&mut *self.meter.lock(), Instant::now(), self.windows);
        meter.rate.record(windows, now, amount);
        let time = match self.kind {
            QuotaKind::ControllerMutationRate => {
                meter.bucket.take(windows, now, self.quota, amount)
            }
            // One slow request, as when the process was paused, must not cause a long wait.
            QuotaKind::RequestPercentage | QuotaKind::ConnectionCreationRate => {
                meter.rate.throttle_time(windows, now, self.quota).min(windows.size)
            }
            _ => meter.rate.throttle_time(windows, now, self.quota),
        };
        meter.in_use_until = meter.in_use_until.max(now + time);
        time
    }

    /// Counts a throttle time that a client has been given.
    pub(crate) fn note_throttle_time(&self, time: Duration) {
        self.meter.lock().throttled += time;
    }

    /// Returns how much the quota allows in one window.
    pub(crate) fn per_window(&self) -> f64 {
        self.quota * self.windows.size.as_secs_f64()
    }
}
