//! The partitions of one fetch, read within its limit and the broker's budget.

use std::sync::Arc;

use clattering_log::Watch;
use clattering_protocol::messages::fetch_request::FetchPartition;
use clattering_protocol::messages::fetch_response::{FetchableTopicResponse, PartitionData};
use clattering_protocol::messages::{FetchRequest, FetchResponse};
use indexmap::IndexMap;
use tokio::sync::Notify;

use super::FetchState;
use super::rack::ConsumerRack;
use super::source::{Read, Source};
use crate::api::{Call, Reply};
use crate::runtime::blocking;
use crate::services::groups::ReadPositions;
use crate::services::memory_budget::Account;
use crate::storage::{TopicRef, Topics};

/// So many partitions may be read on the reactor, if their records have only just been written.
const MAX_FRESH_PARTITIONS: usize = 8;
/// Records are in memory twice while their reply is encoded.
const COPIES: usize = 2;

pub(super) type Fetched = Reply<FetchResponse>;
pub(super) type Key = (TopicRef, i32);

/// A plan lists what a request asks for, in its order. If a partition is named twice, the later entry
/// counts.
pub(super) struct Plan {
    sources: IndexMap<Key, Source>,
    pub min_bytes: u64,
    max_bytes: usize,
    sends_files: bool,
    account: Arc<Account>,
    positions: Arc<ReadPositions>,
}

impl Plan {
    pub(super) fn whole(
        call: &Call<'_>,
        topics: &Topics,
        request: &FetchRequest,
        is_direct: bool,
    ) -> Arc<Self> {
        let asked = request.topics.iter().flat_map(|topic| {
            let name = TopicRef::in_data_request(call.version, &topic.topic, topic.topic_id);
            topic.partitions.iter().map(move |asked| ((name.clone(), asked.partition), asked))
        });
        Self::new(call, topics, request, asked, is_direct)
    }

    /// With `is_direct`, records may stay in their files.
    pub(super) fn new<'a>(
        call: &Call<'_>,
        topics: &Topics,
        request: &FetchRequest,
        asked: impl Iterator<Item = (Key, &'a FetchPartition)>,
        is_direct: bool,
    ) -> Arc<Self> {
        let mut sources =
            IndexMap::with_capacity(request.topics.iter().map(|it| it.partitions.len()).sum());
        let (mut last, rack) = (None, ConsumerRack::of(call, topics, request));
        for (key, asked) in asked {
            last.take_if(|(name, _)| *name != key.0);
            let (_, topic) = last.get_or_insert_with(|| (key.0.clone(), topics.find(&key.0)));
            sources.insert(
                key,
                Source::new(topic.map(Arc::as_ref), request, asked, call.version, rack.as_ref()),
            );
        }
        let max_bytes =
            usize::try_from(request.max_bytes).unwrap_or(0).min(call.env.settings.fetch_max_bytes);
        Arc::new(Self {
            sources,
            min_bytes: u64::try_from(request.min_bytes).unwrap_or(0).min(max_bytes as u64),
            max_bytes,
            sends_files: is_direct && call.client.has_bare_socket,
            account: call.client.account.clone(),
            positions: FetchState::positions(call),
        })
    }

    pub(super) fn watch(&self, waker: &Arc<Notify>) -> Vec<Watch> {
        self.sources.values().filter_map(|source| source.watch(waker)).collect()
    }

    /// Leaves the reactor only if there is something on disk to read.
    pub(super) async fn read(self: &Arc<Self>) -> Vec<Read> {
        if let Some(reads) = self.sources.values().map(Source::read_without_disk).collect() {
            return reads;
        }
        // What has only just been written is in the page cache, and not worth a change of thread.
        let mut unread = self.sources.values().filter(|source| source.needs_the_disk());
        if unread.by_ref().take(MAX_FRESH_PARTITIONS).all(Source::is_probably_cached)
            && unread.next().is_none()
            && let Ok(reads) = self.read_from_disk()
        {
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

    /// Fails with the bytes that are needed if the budget has no room for the first partition's
    /// records.
    fn read_from_disk(&self) -> Result<Vec<Read>, usize> {
        self.account.release(0);
        let limit = self.max_bytes.min(self.account.share() / COPIES);
        let (mut filled, mut reads) = (0, Vec::with_capacity(self.sources.len()));
        let reserve = |bytes| self.account.try_reserve(COPIES * bytes);
        for source in self.sources.values() {
            let read = match source.read(
                limit.saturating_sub(filled),
                filled == 0,
                self.sends_files,
                reserve,
            ) {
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

    /// Returns the bytes that count towards `min_bytes`, or `None` if the fetch must not wait.
    pub(super) fn available(&self, reads: &[Read]) -> Option<u64> {
        let each = self.sources.values().zip(reads).map(|(source, read)| source.available(read));
        each.sum::<Option<u64>>().filter(|_| !reads.is_empty())
    }

    /// Says whether the reads fall short of `min_bytes`, and a write has come since.
    pub(super) fn is_behind(&self, reads: &[Read]) -> bool {
        let size = reads.iter().map(|read| read.size as u64).sum::<u64>();
        size < self.min_bytes
            && self.sources.values().zip(reads).any(|(source, read)| source.has_changed_since(read))
    }

    pub(super) fn response(&self, reads: impl IntoIterator<Item = Read>) -> Fetched {
        self.response_with(reads, |_, _| true)
    }

    pub(super) fn response_with(
        &self,
        reads: impl IntoIterator<Item = Read>,
        mut includes: impl FnMut(&Key, &Read) -> bool,
    ) -> Fetched {
        let mut extents = Vec::new();
        let mut topics: Vec<(&TopicRef, Vec<PartitionData>)> = Vec::new();
        for (((topic, index), source), read) in
            self.sources.iter().zip(reads).filter(|((key, _), read)| includes(key, read))
        {
            if read.size > 0 {
                source.note_sent(&self.positions);
            }
            extents.push(read.extent);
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
        Fetched { response: FetchResponse::default().with_responses(topics.collect()), extents }
    }
}
