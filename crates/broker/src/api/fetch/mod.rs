//! Fetch: reads, and waits for `min_bytes` on the partitions' own signals.
//!
//! Fetch sessions (KIP-227) are declined, so clients send every partition each time.

mod source;

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use clattering_protocol::ErrorCode;
use clattering_protocol::messages::fetch_response::{FetchableTopicResponse, PartitionData};
use clattering_protocol::messages::{FetchRequest, FetchResponse};
use indexmap::IndexMap;
use tokio::sync::Notify;

use self::source::{Read, Source};
use super::Call;
use crate::node::blocking;
use crate::topics::TopicRef;

/// The epochs of a request that opens a session, and of one that wants none.
const FULL_FETCH_EPOCHS: [i32; 2] = [0, -1];

/// Up to this much is read on the reactor, if it was written while the fetch waited.
const MAX_FRESH_BYTES: u64 = 64 << 10;

/// What a request asks for, in its order. Of two mentions of a partition the later counts.
struct Plan {
    sources: IndexMap<(TopicRef, i32), Source>,
    max_bytes: usize,
}

pub(super) async fn handle(call: Call<'_>, request: FetchRequest) -> FetchResponse {
    if !FULL_FETCH_EPOCHS.contains(&request.session_epoch) {
        return FetchResponse::default().with_error_code(ErrorCode::FetchSessionIdNotFound.code());
    }
    let plan = Arc::new(Plan::new(&call, &request));
    let min_bytes = u64::try_from(request.min_bytes).unwrap_or(0).min(plan.max_bytes as u64);
    let max_wait = Duration::from_millis(u64::try_from(request.max_wait_ms).unwrap_or(0));
    if max_wait.is_zero() || plan.sources.is_empty() {
        return plan.response(plan.read().await);
    }

    // The watches come first, so that the reads hold for as long as there is no signal.
    let written = Arc::new(Notify::new());
    let _watches: Vec<_> = plan.sources.values().map(|source| source.watch(&written)).collect();
    let reads = plan.read().await;
    let mut is_stale = false;
    let filled = async {
        while plan.available(&reads).is_some_and(|bytes| bytes < min_bytes) {
            written.notified().await;
            is_stale = true;
        }
    };
    tokio::select! {
        biased;
        () = filled => {}
        () = call.node.clock.sleep_roughly(max_wait) => {}
        () = call.client.impatience() => {}
    }
    // A write may have come between the reads and the first look at what is available.
    let filled_by_reads = reads.iter().map(Read::size).sum::<usize>() as u64 >= min_bytes;
    is_stale |= !filled_by_reads && pin!(written.notified()).enable();
    plan.response(if is_stale { plan.read_again(&reads).await } else { reads })
}

impl Plan {
    fn new(call: &Call<'_>, request: &FetchRequest) -> Self {
        let topics = call.node.catalog.topics();
        let mut sources = IndexMap::new();
        for topic in &request.topics {
            let name = TopicRef::in_data_request(call.version, &topic.topic, topic.topic_id);
            let found = topics.find(&name);
            for asked in &topic.partitions {
                let partition = found.and_then(|topic| topic.partition(asked.partition));
                sources.insert(
                    (name.clone(), asked.partition),
                    Source::new(partition, request, asked, call.version),
                );
            }
        }
        let max_bytes = usize::try_from(request.max_bytes).unwrap_or(0);
        Self { sources, max_bytes: max_bytes.min(call.node.settings.fetch_max_bytes) }
    }

    /// Leaves the reactor only if there is something on disk to read.
    async fn read(self: &Arc<Self>) -> Vec<Read> {
        if let Some(reads) = self.sources.values().map(Source::read_without_disk).collect() {
            return reads;
        }
        let plan = self.clone();
        blocking(move || plan.read_from_disk()).await
    }

    /// What has only just been written is in the page cache, and not worth a change of thread.
    async fn read_again(self: &Arc<Self>, earlier: &[Read]) -> Vec<Read> {
        let unread = self.sources.values().zip(earlier).map(|(source, read)| source.unread(read));
        let is_fresh = earlier.iter().all(|read| read.is_at_the_end)
            && unread.sum::<Option<u64>>().is_some_and(|bytes| bytes <= MAX_FRESH_BYTES);
        if is_fresh { self.read_from_disk() } else { self.read().await }
    }

    fn read_from_disk(&self) -> Vec<Read> {
        let mut filled = 0;
        let read = |source: &Source| {
            let room = self.max_bytes.saturating_sub(filled);
            let read = source.read_without_disk().unwrap_or_else(|| source.read(room, filled == 0));
            filled += read.size();
            read
        };
        self.sources.values().map(read).collect()
    }

    /// The bytes that count towards `min_bytes`. `None` ends the wait.
    fn available(&self, reads: &[Read]) -> Option<u64> {
        self.sources.values().zip(reads).map(|(source, read)| source.available(read)).sum()
    }

    fn response(&self, reads: Vec<Read>) -> FetchResponse {
        let mut topics: Vec<(&TopicRef, Vec<PartitionData>)> = Vec::new();
        for ((topic, index), read) in self.sources.keys().zip(reads) {
            let data = read.data.with_partition_index(*index);
            match topics.last_mut() {
                Some((last, partitions)) if *last == topic => partitions.push(data),
                _ => topics.push((topic, vec![data])),
            }
        }
        let topics = topics.into_iter().map(|(topic, partitions)| {
            let response = FetchableTopicResponse::default().with_partitions(partitions);
            match topic {
                TopicRef::Name(name) => response.with_topic(name.clone()),
                TopicRef::Id(id) => response.with_topic_id(id.0),
            }
        });
        FetchResponse::default().with_responses(topics.collect())
    }
}
