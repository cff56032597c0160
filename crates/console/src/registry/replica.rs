//! One node's copy of the registry's state, which follows that node's replica of `_schemas`. A node
//! without a replica reads the new records from the leader when a request needs them.

use std::fmt::Display;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use clattering_broker::{Control, StateTopic};
use clattering_metadata::{Operation, Refusal, Resource};
use clattering_protocol::ErrorCode;
use clattering_records::{Offset, TopicId};
use clattering_registry::{
    Action, Answer, Code, Error, Kind, Parser, Registry, Request, Rights, State, TOPIC,
};
use parking_lot::Mutex;
use tokio::sync::Semaphore;
use tokio::task::spawn_blocking;
use tokio::time::{Instant, sleep, timeout, timeout_at};

/// A request waits this long for the cluster, which is longer than a fail-over takes.
pub(super) const MAX_WAIT: Duration = Duration::from_secs(10);
pub(super) const RETRY: Duration = Duration::from_millis(20);
/// A node without a replica looks up ids in its own state for this long, before it asks the leader for
/// new records. It also waits this long for the answer.
const REFRESH_INTERVAL: Duration = Duration::from_secs(1);
/// Parsing and listing take threads from the pool that the broker's fetches use.
const MAX_BLOCKING_REQUESTS: usize = 2;

/// The state after the records from `start` to `end`.
#[derive(Clone)]
pub(super) struct Snapshot {
    pub state: State,
    /// This is `None` while there is no topic.
    pub topic: Option<TopicId>,
    start: Offset,
    pub end: Offset,
    /// True if a record has come that is no registry's.
    pub has_skipped: bool,
}

impl Snapshot {
    fn empty(topic: Option<TopicId>) -> Self {
        Self {
            state: State::default(),
            topic,
            start: Offset(0),
            end: Offset(0),
            has_skipped: false,
        }
    }

    /// Says whether this state is as new as a replica with these offsets. Another replica, or this
    /// one at an earlier time, may have less.
    fn covers(&self, topic: &StateTopic, offsets: &Range<Offset>) -> bool {
        self.topic == Some(topic.id()) && self.start >= offsets.start && self.end >= offsets.end
    }

    /// Replays the records at these offsets, and returns their number. This call blocks.
    fn replay(&mut self, topic: &StateTopic, offsets: Range<Offset>) -> Result<i64, Refusal> {
        let (mut count, mut skipped) = (0, 0);
        self.end = offsets.end;
        topic.read(offsets, |record| {
            count += 1;
            if !self.state.replay(record.key.as_deref(), record.value.as_deref()) {
                skipped += 1;
            }
        })?;
        if skipped > 0 && !std::mem::replace(&mut self.has_skipped, true) {
            tracing::warn!(
                "the schema registry skips {skipped} of the records in {TOPIC}, which it cannot \
                 read, or which would give an id a second schema"
            );
        }
        Ok(count)
    }
}

/// What all requests on one node share.
pub(super) struct Shared {
    snapshot: Mutex<Arc<Snapshot>>,
    /// This is used only while the node has no replica.
    next_refresh: Mutex<Option<Instant>>,
    parser: Parser,
    /// One request reads new records, and the others wait for its result.
    replaying: Arc<tokio::sync::Mutex<()>>,
    /// Writes take turns, since each must follow the one before it.
    pub writing: tokio::sync::Mutex<()>,
    threads: Arc<Semaphore>,
}

impl Default for Shared {
    fn default() -> Self {
        Self {
            snapshot: Mutex::new(Snapshot::empty(None).into()),
            next_refresh: Mutex::default(),
            parser: Parser::default(),
            replaying: Arc::default(),
            writing: Default::default(),
            threads: Semaphore::new(MAX_BLOCKING_REQUESTS).into(),
        }
    }
}

/// A node's registry, as one user may see it.
#[derive(Clone)]
pub(super) struct Node {
    pub control: Control,
    pub shared: Arc<Shared>,
}

impl Node {
    pub fn of(control: &Control) -> Self {
        Self { control: control.clone(), shared: control.attachment() }
    }

    /// Answers a request that changes nothing.
    pub async fn read(&self, request: Arc<Request>) -> Result<Answer, Error> {
        if request.kind() == Kind::Constant {
            return self.registry(&State::default()).answer(&request);
        }
        if request.kind() == Kind::ById {
            let local = self.local_snapshot().await?;
            let has_id = self.registry(&local.state).has_id(&request);
            if has_id && let Ok(answer) = self.decide(local, &request).await {
                return Ok(answer);
            }
        }
        self.decide(self.latest_snapshot().await?, &request).await
    }

    pub async fn decide(&self, on: Arc<Snapshot>, request: &Arc<Request>) -> Result<Answer, Error> {
        if request.is_quick() {
            return self.registry(&on.state).answer(request);
        }
        let request = request.clone();
        self.run_blocking(on, move |registry| registry.answer(&request)).await
    }

    pub async fn run_blocking<T: Send + 'static>(
        &self,
        snapshot: Arc<Snapshot>,
        work: impl FnOnce(&Registry) -> Result<T, Error> + Send + 'static,
    ) -> Result<T, Error> {
        let (node, permit) = (self.clone(), self.shared.threads.clone().acquire_owned().await);
        let work = move || (work(&node.registry(&snapshot.state)), permit).0;
        spawn_blocking(work).await.map_err(store_error)?
    }

    fn registry<'a>(&'a self, state: &'a State) -> Registry<'a> {
        let cluster_id = self.control.cluster_id();
        Registry { state, parser: &self.shared.parser, rights: self, cluster_id }
    }

    /// Returns a state that has every write that any node has confirmed before this call.
    pub async fn latest_snapshot(&self) -> Result<Arc<Snapshot>, Error> {
        let latest_offsets = async || {
            if self.control.state_topic(TOPIC).is_none() {
                self.control.catch_up_with_metadata().await?;
            }
            let Some(topic) = self.control.state_topic(TOPIC) else { return Ok(None) };
            topic.latest_offsets().await.map(|offsets| Some((topic, offsets)))
        };
        let deadline = Instant::now() + MAX_WAIT;
        while Instant::now() < deadline {
            match timeout_at(deadline, Box::pin(latest_offsets())).await {
                Ok(Ok(None)) => return Ok(self.forget_topic()),
                Ok(Ok(Some((topic, offsets)))) => {
                    if let Some(snapshot) = self.snapshot_at(topic, offsets).await? {
                        return Ok(snapshot);
                    }
                }
                Ok(Err(_)) | Err(_) => {}
            }
            sleep(RETRY).await;
        }
        let message = format!("This node cannot reach the leader of the topic {TOPIC}.");
        Err(Error::new(Code::TimedOut, message))
    }

    /// Returns a state that has all of this node's replica. Without a replica, it returns a recent
    /// state, or the last one if the leader does not answer.
    pub async fn local_snapshot(&self) -> Result<Arc<Snapshot>, Error> {
        let Some(topic) = self.control.state_topic(TOPIC) else { return Ok(self.forget_topic()) };
        let id = Some(topic.id());
        let offsets = match topic.own_offsets() {
            None if self.begin_refresh() => {
                let latest = timeout(REFRESH_INTERVAL, Box::pin(topic.latest_offsets())).await;
                latest.ok().and_then(Result::ok)
            }
            own => own,
        };
        if let Some(offsets) = offsets
            && let Some(snapshot) = self.snapshot_at(topic, offsets).await?
        {
            return Ok(snapshot);
        }
        let known = self.shared.snapshot.lock().clone();
        Ok(if known.topic == id { known } else { Snapshot::empty(id).into() })
    }

    /// Says whether it is this request's turn to ask the leader for new records.
    fn begin_refresh(&self) -> bool {
        let (now, mut next) = (Instant::now(), self.shared.next_refresh.lock());
        let is_due = next.is_none_or(|next| now >= next);
        if is_due {
            *next = Some(now + REFRESH_INTERVAL);
        }
        is_due
    }

    /// Returns the state of a registry without a topic.
    fn forget_topic(&self) -> Arc<Snapshot> {
        let mut known = self.shared.snapshot.lock();
        if known.topic.is_some() {
            *known = Snapshot::empty(None).into();
        }
        known.clone()
    }

    /// Returns a state that covers these offsets, or `None` if their records are out of reach.
    async fn snapshot_at(
        &self,
        topic: StateTopic,
        offsets: Range<Offset>,
    ) -> Result<Option<Arc<Snapshot>>, Error> {
        let known = self.shared.snapshot.lock().clone();
        if known.covers(&topic, &offsets) {
            return Ok(Some(known));
        }
        let (node, turn) = (self.clone(), self.shared.replaying.clone().lock_owned().await);
        let replay = move || (node.replay_new_records(&topic, offsets), turn).0;
        match spawn_blocking(replay).await.map_err(store_error)? {
            Ok(snapshot) => Ok(Some(snapshot)),
            Err(refusal) if refusal.code == ErrorCode::KafkaStorageError => {
                Err(store_error(refusal))
            }
            Err(_) => Ok(None),
        }
    }

    /// After a failed read the state stays as it was. This call blocks.
    fn replay_new_records(
        &self,
        topic: &StateTopic,
        offsets: Range<Offset>,
    ) -> Result<Arc<Snapshot>, Refusal> {
        let known = self.shared.snapshot.lock().clone();
        if known.covers(topic, &offsets) {
            return Ok(known);
        }
        let is_same_topic = known.topic == Some(topic.id());
        let offsets = match is_same_topic {
            true => offsets.start.max(known.start)..offsets.end.max(known.end),
            false => offsets,
        };
        let mut snapshot = Snapshot::clone(&known);
        // Compaction may have removed a tombstone that this node has not seen. So after a gap in the
        // offsets, the node replays the whole topic. It does the same when the log start has moved, in
        // order to agree with a node that starts later.
        let follows_on = is_same_topic
            && known.start == offsets.start
            && snapshot.replay(topic, known.end..offsets.end)? == offsets.end.0 - known.end.0;
        if !follows_on {
            snapshot = Snapshot { start: offsets.start, ..Snapshot::empty(Some(topic.id())) };
            if offsets.start > Offset(0) {
                tracing::warn!(
                    "the records of {TOPIC} before offset {} have been deleted, so the schema registry may have lost schemas",
                    offsets.start.0
                );
                snapshot.state = State::trimmed();
            }
            snapshot.replay(topic, offsets)?;
        }
        let snapshot = Arc::new(snapshot);
        // The old state is freed after the lock is released.
        let _old = std::mem::replace(&mut *self.shared.snapshot.lock(), snapshot.clone());
        Ok(snapshot)
    }
}

impl Rights for Node {
    fn allow(&self, action: Action, topic: Option<&str>) -> bool {
        let operation = match action {
            Action::Describe => Operation::Describe,
            Action::Write => Operation::Write,
            Action::Delete => Operation::Delete,
            Action::AlterConfigs => Operation::AlterConfigs,
        };
        self.control.may(operation, topic.map_or(Resource::Cluster, Resource::Topic))
    }
}

pub(super) fn store_error(cause: impl Display) -> Error {
    Error::new(Code::Store, format!("Error in the backend data store: {cause}"))
}
