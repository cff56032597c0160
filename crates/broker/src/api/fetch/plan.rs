//! The partitions of one fetch, read within its limit and the broker's budget.

use std::sync::Arc;

use clattering_log::Watch;
use clattering_protocol::messages::fetch_response::{FetchableTopicResponse, PartitionData};
use clattering_protocol::messages::{FetchRequest, FetchResponse};
use indexmap::IndexMap;
use tokio::sync::Notify;

use super::source::{Read, Source};
use crate::api::Call;
use crate::budget::Account;
use crate::node::blocking;
use crate::topics::{TopicRef, Topics};

/// Up to this much is read on the reactor, if it was written while the fetch waited.
const MAX_FRESH_BYTES: u64 = 64 << 10;
/// Records are in memory twice while their reply is encoded.
const COPIES: usize = 2;

/// What a request asks for, in its order. Of two mentions of a partition the later counts.
pub(super) struct Plan {
    sources: IndexMap<(TopicRef, i32), Source>,
    pub max_bytes: usize,
    account: Arc<Account>,
}

impl Plan {
    pub(super) fn new(call: &Call<'_>, topics: &Topics, request: &FetchRequest) -> Arc<Self> {
        let mut sources =
            IndexMap::with_capacity(request.topics.iter().map(|it| it.partitions.len()).sum());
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
        let max_bytes =
            usize::try_from(request.max_bytes).unwrap_or(0).min(call.node.settings.fetch_max_bytes);
        Arc::new(Self { sources, max_bytes, account: call.client.account.clone() })
    }

    pub(super) fn watch(&self, waker: &Arc<Notify>) -> Vec<Watch> {
        self.sources.values().filter_map(|source| source.watch(waker)).collect()
    }

    /// Leaves the reactor only if there is something on disk to read.
    pub(super) async fn read(self: &Arc<Self>) -> Vec<Read> {
        if let Some(reads) = self.sources.values().map(Source::read_without_disk).collect() {
            return reads;
        }
        loop {
            let plan = self.clone();
            match blocking(move || plan.read_from_disk()).await {
                Ok(reads) => return reads,
                Err(lacking) => self.account.room(lacking).await,
            }
        }
    }

    /// What has only just been written is in the page cache, and not worth a change of thread.
    pub(super) async fn read_again(self: &Arc<Self>, earlier: &[Read]) -> Vec<Read> {
        let unread = self.sources.values().zip(earlier).map(|(source, read)| source.unread(read));
        let is_fresh = earlier.iter().all(|read| read.is_at_the_end)
            && unread.sum::<Option<u64>>().is_some_and(|bytes| bytes <= MAX_FRESH_BYTES);
        match is_fresh.then(|| self.read_from_disk()) {
            Some(Ok(reads)) => reads,
            _ => self.read().await,
        }
    }

    /// Fails if the budget has no room for the first partition's records, with what they need.
    fn read_from_disk(&self) -> Result<Vec<Read>, usize> {
        self.account.release(0);
        let limit = self.max_bytes.min(self.account.share() / COPIES);
        let (mut filled, mut reads) = (0, Vec::with_capacity(self.sources.len()));
        let reserve = |bytes| self.account.try_reserve(COPIES * bytes);
        for source in self.sources.values() {
            let read = match source.read(limit.saturating_sub(filled), filled == 0, reserve) {
                Err(bytes) if filled == 0 => return Err(COPIES * bytes),
                read => read.unwrap_or_else(|_| source.read_nothing()),
            };
            filled += read.size;
            reads.push(read);
        }
        if limit < self.max_bytes && filled >= limit / 2 {
            self.account.note_shortage();
        }
        Ok(reads)
    }

    /// The bytes that count towards `min_bytes`. `None` ends the wait.
    pub(super) fn available(&self, reads: &[Read]) -> Option<u64> {
        let each = self.sources.values().zip(reads).map(|(source, read)| source.available(read));
        each.sum::<Option<u64>>().filter(|_| !reads.is_empty())
    }

    pub(super) fn response(&self, reads: impl IntoIterator<Item = Read>) -> FetchResponse {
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
