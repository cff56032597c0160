//! Keeps an issuer's keys up to date.
//!
//! One task reads the key set, and logins only look at its last result. So a failing issuer delays
//! no client whose key is known, and no number of clients can make the broker ask more often.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use clattering_metadata::KeySetSettings;
use jsonwebtoken::Header;
use tokio::sync::{Notify, oneshot, watch};
use tokio::time::{Instant, sleep, timeout};

use super::download::download;
use super::keys::{self, PublicKey};

/// After a successful read, the next one waits at least this long, whatever tokens arrive.
const MIN_REFRESH_INTERVAL: Duration = Duration::from_secs(1);
const MIN_RETRY_BACKOFF: Duration = Duration::from_millis(10);
/// A token with an unknown key waits at most this long for the key set to be read again.
const MAX_WAIT_FOR_KEY: Duration = Duration::from_secs(5);

#[derive(Default)]
pub(super) struct KeySet {
    latest: watch::Sender<Snapshot>,
    refresh_wanted: Notify,
}

#[derive(Default)]
struct Snapshot {
    keys: Arc<[PublicKey]>,
    /// The last finished attempt to read the keys began at this time.
    attempted_at: Option<Instant>,
}

impl KeySet {
    /// Returns all keys. If none fits the header, the issuer may have a new key, so this first
    /// waits for a read that began after the token arrived.
    pub(super) async fn keys_for(&self, header: &Header) -> Arc<[PublicKey]> {
        let arrived = Some(Instant::now());
        let has_key = |snapshot: &Snapshot| snapshot.keys.iter().any(|key| key.fits(header));
        let mut latest = self.latest.subscribe();
        if !has_key(&latest.borrow()) {
            self.refresh_wanted.notify_one();
            let refreshed = latest.wait_for(|it| has_key(it) || it.attempted_at >= arrived);
            // After the time limit, the old keys decide.
            let _ = timeout(MAX_WAIT_FOR_KEY, refreshed).await;
        }
        self.latest.borrow().keys.clone()
    }

    /// Reads the keys until the broker stops. A failure keeps the old keys, and is logged once.
    pub(super) async fn keep_fresh(self: Arc<Self>, settings: KeySetSettings) {
        let location = &settings.location;
        let mut backoff: Option<Duration> = None;
        loop {
            let attempted_at = Some(Instant::now());
            match read(settings.clone()).await {
                Ok(keys) => {
                    if keys.is_empty() {
                        tracing::warn!("the key set {location} has no key that the broker can use");
                    } else if backoff.is_some() {
                        tracing::info!("the key set {location} can be read again");
                    }
                    backoff = None;
                    self.latest.send_replace(Snapshot { keys: keys.into(), attempted_at });
                    sleep(MIN_REFRESH_INTERVAL).await;
                    let rest = settings.refresh_interval.saturating_sub(MIN_REFRESH_INTERVAL);
                    let _ = timeout(rest, self.refresh_wanted.notified()).await;
                }
                Err(cause) => {
                    if backoff.is_none() {
                        tracing::warn!(
                            "cannot read the key set {location}, and will retry: {cause}"
                        );
                    }
                    self.latest.send_modify(|snapshot| snapshot.attempted_at = attempted_at);
                    let next = backoff.map_or(settings.retry_backoff, |it| it.saturating_mul(2));
                    let next = next.min(settings.max_retry_backoff).max(MIN_RETRY_BACKOFF);
                    sleep(*backoff.insert(next)).await;
                }
            }
        }
    }
}

/// Uses a thread of its own, because the broker's stop would wait for one of the runtime's.
async fn read(settings: KeySetSettings) -> io::Result<Vec<PublicKey>> {
    let (sender, receiver) = oneshot::channel();
    std::thread::Builder::new().name("key-set".into()).spawn(move || {
        // The broker may have stopped meanwhile.
        let _ = sender.send(download(&settings).and_then(|document| keys::parse(&document)));
    })?;
    receiver.await.map_err(io::Error::other)?
}
