//! Fetch sessions (KIP-227). A request names only what the client has changed, and only the
//! partitions that have news are looked at.
//!
//! A connection has at most one, which ends with it. To a client that is an eviction, after which it
//! sends a full fetch.

use std::collections::HashMap;
use std::mem;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};

use clattering_log::{ChangeListener, Watch};
use clattering_protocol::messages::FetchRequest;
use clattering_protocol::messages::fetch_request::FetchPartition;
use clattering_protocol::{ErrorCode, owned};
use parking_lot::Mutex;
use tokio::sync::{Notify, OwnedSemaphorePermit};

use super::plan::{Fetched, Key, Plan};
use super::source::Read;
use super::{FetchState, OPENING_EPOCH, failure, max_wait, sessionless};
use crate::api::Call;
use crate::storage::{TopicRef, Topics};

pub(super) struct Session {
    pub(super) id: i32,
    next_epoch: i32,
    uses_topic_ids: bool,
    isolation_level: i8,
    topics: Weak<Topics>,
    entries: HashMap<Key, Entry>,
    changed: Arc<ChangedPartitions>,
    last_rank: u64,
}

struct Entry {
    asked: FetchPartition,
    /// The client was last told this high watermark, last stable offset and log start.
    reported: Option<[i64; 3]>,
    /// A partition that has had records goes to the back, so that none starves.
    rank: u64,
    listener: Arc<PartitionListener>,
    watch: Option<Watch>,
    _room: OwnedSemaphorePermit,
}

/// These partitions must be read for the next response.
#[derive(Default)]
struct ChangedPartitions {
    marked: Mutex<Vec<Key>>,
    signal: Notify,
}

struct PartitionListener {
    key: Key,
    is_marked: AtomicBool,
    changed: Arc<ChangedPartitions>,
}

impl PartitionListener {
    fn mark(&self) {
        if !self.is_marked.swap(true, Ordering::AcqRel) {
            self.changed.marked.lock().push(self.key.clone());
        }
    }
}

impl ChangeListener for PartitionListener {
    fn changed(&self) {
        self.mark();
        self.changed.signal.notify_one();
    }
}

/// `named` is the session whose id the request gives.
pub(super) async fn fetch(
    call: Call<'_>,
    topics: Arc<Topics>,
    named: Option<Box<Session>>,
    request: FetchRequest,
) -> Fetched {
    let is_opening = request.session_epoch == OPENING_EPOCH;
    let mut session = match named {
        _ if is_opening => Session::open(&call, &request),
        None => return failure(ErrorCode::FetchSessionIdNotFound),
        // The ACLs may have changed, and they see only the partitions that a request names.
        Some(session) if !session.is_up_to(&topics) && call.subject().is_some() => {
            return failure(ErrorCode::FetchSessionIdNotFound);
        }
        Some(session) => match session.check(&call, &request) {
            Ok(()) => session,
            Err(error) => {
                *FetchState::of(call.client).session.lock() = Some(session);
                return failure(error);
            }
        },
    };
    let has_room = session.update(&call, &topics, &request).is_some();
    if !has_room || session.entries.is_empty() && !is_opening {
        drop(session);
        return match (is_opening, has_room) {
            (false, false) => failure(ErrorCode::FetchSessionIdNotFound),
            (false, true) => Fetched { response: Default::default(), extents: Vec::new() },
            (true, _) => Box::pin(sessionless::fetch(call, request, true, false)).await,
        };
    }
    let (plan, reads) = session.wait(&call, &topics, &request).await;
    let mut fetched = plan.response_with(reads, |key, read| session.must_report(key, read));
    fetched.response.session_id = session.id;
    *FetchState::of(call.client).session.lock() = Some(session);
    fetched
}

impl Session {
    fn open(call: &Call<'_>, request: &FetchRequest) -> Box<Self> {
        FetchState::of(call.client).session.lock().take();
        Box::new(Self {
            id: (call.env.random.seed() % i32::MAX as u64) as i32 + 1,
            next_epoch: OPENING_EPOCH,
            uses_topic_ids: call.version >= 13,
            isolation_level: request.isolation_level,
            topics: Weak::new(),
            entries: HashMap::new(),
            changed: Arc::default(),
            last_rank: 0,
        })
    }

    fn is_up_to(&self, topics: &Arc<Topics>) -> bool {
        self.topics.as_ptr() == Arc::as_ptr(topics)
    }

    fn check(&self, call: &Call<'_>, request: &FetchRequest) -> Result<(), ErrorCode> {
        if request.session_epoch != self.next_epoch {
            Err(ErrorCode::InvalidFetchSessionEpoch)
        } else if self.uses_topic_ids != (call.version >= 13) {
            Err(ErrorCode::FetchSessionTopicIdError)
        } else {
            Ok(())
        }
    }

    /// Applies the request's changes to the session. Returns `None` if the broker has no room for the
    /// partitions.
    fn update(
        &mut self,
        call: &Call<'_>,
        topics: &Arc<Topics>,
        request: &FetchRequest,
    ) -> Option<()> {
        self.next_epoch = self.next_epoch.checked_add(1).unwrap_or(1);
        let level = mem::replace(&mut self.isolation_level, request.isolation_level);
        if !self.is_up_to(topics) || level != request.isolation_level {
            self.topics = Arc::downgrade(topics);
            self.entries.values_mut().for_each(|entry| entry.follow(topics));
        }
        for topic in &request.topics {
            // No topic has a longer name, and a session must not hold one.
            let name = Some(&topic.topic).filter(|name| name.len() < 256)?;
            let name = TopicRef::in_data_request(call.version, &owned(name).into(), topic.topic_id);
            for asked in &topic.partitions {
                let key = (name.clone(), asked.partition);
                let asked = asked.clone().with_unknown_tagged_fields(Default::default());
                if let Some(entry) = self.entries.get_mut(&key) {
                    entry.asked = asked;
                    entry.listener.mark();
                    continue;
                }
                let _room = call.services.fetch_session_slots.clone().try_acquire_owned().ok()?;
                let listener = Arc::new(PartitionListener {
                    key: key.clone(),
                    is_marked: false.into(),
                    changed: self.changed.clone(),
                });
                self.last_rank += 1;
                let mut entry = Entry {
                    asked,
                    reported: None,
                    rank: self.last_rank,
                    listener,
                    watch: None,
                    _room,
                };
                entry.follow(topics);
                self.entries.insert(key, entry);
            }
        }
        for topic in &request.forgotten_topics_data {
            let name = TopicRef::in_data_request(call.version, &topic.topic, topic.topic_id);
            topic
                .partitions
                .iter()
                .for_each(|&index| drop(self.entries.remove(&(name.clone(), index))));
        }
        Some(())
    }

    /// Waits for `min_bytes`, and returns the reads of the partitions that are marked as changed.
    async fn wait(
        &self,
        call: &Call<'_>,
        topics: &Topics,
        request: &FetchRequest,
    ) -> (Arc<Plan>, Vec<Read>) {
        let ending = async {
            tokio::select! {
                () = call.env.clock.sleep_roughly(max_wait(request)) => {}
                () = call.client.should_stop_waiting() => {}
            }
        };
        let (mut ending, mut is_over) =
            (Box::pin(ending), max_wait(request).is_zero() || self.entries.is_empty());
        let mut due: Vec<(&Key, &Entry)> = Vec::new();
        loop {
            // A partition stays marked until it has been reported, so it is listed only once.
            due.extend(
                mem::take(&mut *self.changed.marked.lock())
                    .iter()
                    .filter_map(|key| self.entries.get_key_value(key)),
            );
            due.sort_unstable_by_key(|(_, entry)| entry.rank);
            due.dedup_by_key(|(_, entry)| entry.rank);
            let asked = due.iter().map(|(key, entry)| (Key::clone(key), &entry.asked));
            let plan = Plan::new(call, topics, request, asked, true);
            let mut reads = plan.read().await;
            let is_short = |reads: &[Read]| {
                let available = if reads.is_empty() { Some(0) } else { plan.available(reads) };
                available.is_some_and(|bytes| bytes < plan.min_bytes)
            };
            if is_over || !is_short(&reads) && !plan.is_behind(&reads) {
                return (plan, reads);
            }
            // Records would hold the budget for the whole wait.
            reads.iter_mut().for_each(Read::drop_records);
            call.client.account.give_back();
            while is_short(&reads) && self.changed.marked.lock().is_empty() && !is_over {
                tokio::select! {
                    biased;
                    () = self.changed.signal.notified() => {}
                    () = &mut ending => is_over = true,
                }
            }
            is_over |= !is_short(&reads);
        }
    }

    /// Says whether the response must include this read, and notes that the client has been told.
    fn must_report(&mut self, key: &Key, read: &Read) -> bool {
        let Some(entry) = self.entries.get_mut(key) else { return false };
        let data = &read.data;
        let marks = [data.high_watermark, data.last_stable_offset, data.log_start_offset];
        // A change since the read found the partition marked already, so it is marked again below.
        entry.listener.is_marked.store(false, Ordering::Release);
        if !read.is_at_the_end
            || read.is_provisional
            || entry.watch.as_ref().is_none_or(|watch| !read.is_current(watch.partition()))
        {
            entry.listener.mark();
        }
        if read.size > 0 {
            self.last_rank += 1;
            entry.rank = self.last_rank;
        }
        entry.reported.replace(marks) != Some(marks) || read.size > 0 || read.is_decided()
    }
}

impl Entry {
    fn follow(&mut self, topics: &Topics) {
        let (topic, index) = &self.listener.key;
        let partition = topics.find(topic).and_then(|topic| topic.partition(*index));
        self.watch = None;
        self.watch = partition.ok().map(|it| it.log.watch(&self.listener));
        self.listener.mark();
    }
}
