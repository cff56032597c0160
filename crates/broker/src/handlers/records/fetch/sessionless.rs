//! Serves a fetch without a session. An idle consumer repeats one request, so its connection caches
//! that request with what it found.

use std::pin::pin;
use std::sync::{Arc, Weak};
use std::time::Duration;

use clattering_log::Watch;
use clattering_protocol::messages::FetchRequest;
use tokio::sync::Notify;

use super::plan::{Fetched, Plan};
use super::source::Read;
use super::{FetchState, max_wait};
use crate::api::Call;
use crate::storage::Topics;

/// Bounds what a connection keeps between its fetches.
const MAX_CACHED_PARTITIONS: usize = 128;

/// This is a fetch with its reads, which stay valid until one of its partitions is written.
pub(super) struct CachedFetch {
    request: FetchRequest,
    version: i16,
    topics: Weak<Topics>,
    plan: Arc<Plan>,
    written: Arc<Notify>,
    _watches: Vec<Watch>,
    reads: Vec<Read>,
    /// The reads found this many bytes towards `min_bytes`. With `None`, the fetch must not wait.
    available: Option<u64>,
}

/// With `is_direct`, records may stay in their files. With `may_cache`, the request may be kept.
pub(super) async fn fetch(
    call: Call<'_>,
    request: FetchRequest,
    is_direct: bool,
    may_cache: bool,
) -> Fetched {
    let topics = call.topics();
    let max_wait = max_wait(&request);
    let last = FetchState::of(call.client).last_fetch.lock().take();
    let mut fetch =
        match last.filter(|last| is_direct && last.is_valid_for(&call, &request, &topics)) {
            Some(last) => last,
            None if max_wait.is_zero() => {
                let plan = Plan::whole(&call, &topics, &request, is_direct);
                return plan.response(plan.read().await);
            }
            None => Box::pin(CachedFetch::new(&call, &topics, request, is_direct)).await,
        };
    drop(topics);
    if !fetch.wait(&call, max_wait).await {
        return fetch.plan.response(Box::pin(fetch.plan.read()).await);
    }
    let response = fetch.plan.response(fetch.reads.iter().cloned());
    let may_cache = may_cache && fetch.reads.iter().all(|read| !read.is_provisional);
    if may_cache && fetch.available == Some(0) && fetch.reads.len() <= MAX_CACHED_PARTITIONS {
        *FetchState::of(call.client).last_fetch.lock() = Some(fetch);
    }
    response
}

impl CachedFetch {
    async fn new(
        call: &Call<'_>,
        topics: &Arc<Topics>,
        request: FetchRequest,
        is_direct: bool,
    ) -> Box<Self> {
        let (plan, written) = (Plan::whole(call, topics, &request, is_direct), Arc::default());
        // The watches come first, so that no write after the reads goes unnoticed.
        let _watches = plan.watch(&written);
        let reads = plan.read().await;
        let (version, topics, available) =
            (call.version, Arc::downgrade(topics), plan.available(&reads));
        Box::new(Self { request, version, topics, plan, written, _watches, reads, available })
    }

    fn is_valid_for(&self, call: &Call<'_>, request: &FetchRequest, topics: &Arc<Topics>) -> bool {
        self.version == call.version
            && self.topics.as_ptr() == Arc::as_ptr(topics)
            && self.request == *request
            && !self.take_signal()
    }

    fn take_signal(&self) -> bool {
        pin!(self.written.notified()).enable()
    }

    /// Waits for `min_bytes`, and says whether the reads are still the answer.
    async fn wait(&mut self, call: &Call<'_>, max_wait: Duration) -> bool {
        let min_bytes = self.plan.min_bytes;
        let is_short = |available: Option<u64>| available.is_some_and(|bytes| bytes < min_bytes);
        let read_bytes = self.reads.iter().map(|read| read.size as u64).sum::<u64>();
        let mut is_stale = false;
        if is_short(self.available) {
            // Records would hold the budget for the whole wait.
            if read_bytes > 0 {
                self.reads.iter_mut().for_each(Read::drop_records);
                is_stale = true;
            }
            call.client.account.give_back();
            let filled = async {
                while is_short(self.available) {
                    self.written.notified().await;
                    (is_stale, self.available) = (true, self.plan.available(&self.reads));
                }
            };
            tokio::select! {
                biased;
                () = call.env.clock.sleep_roughly(max_wait) => {}
                () = filled => {}
                () = call.client.should_stop_waiting() => {}
            }
        }
        // A write may have come between the reads and the first look at what is available.
        !is_stale && (read_bytes >= min_bytes || !self.take_signal())
    }
}
