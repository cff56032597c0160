//! Waits until it is a fetch's turn at a share-partition that has records for it.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use clattering_coordinator::{AcquireMode, AcquireRequest, NextRead, ShareKey};
use clattering_log::{Partition, ReadLimit, View};
use clattering_metadata::ShareOffsetReset;
use clattering_protocol::ErrorCode;
use clattering_protocol::messages::ShareFetchRequest;
use clattering_records::{LeaderEpoch, Offset, Timestamp};
use futures_util::future::join_all;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep_until};

use super::Answers;
use super::read::{COPIES, Found, Read, Records};
use crate::api::Call;
use crate::handlers::share::common::{Member, partition_error};
use crate::runtime::blocking;
use crate::services::groups::ShareStart;
use crate::services::share_partitions::{
    PartitionId, Place, SessionEpoch, SessionPartition, ShareState, Waiter,
};
use crate::storage::{Topics, read_error_code};

/// A fetch pauses this long before it looks again for a coordinator that is loading.
const LOAD_RETRY: Duration = Duration::from_millis(20);
/// After its deadline, a fetch reads at most this often while the records that it finds are gone.
const MAX_LATE_READS: u32 = 8;

pub(super) struct Fetch<'a> {
    call: &'a Call<'a>,
    member: &'a Member,
    session: SessionEpoch,
    request: AcquireRequest,
    min_bytes: u64,
    max_bytes: usize,
    sends_files: bool,
    /// This is true once the fetch has given a share-partition its start offset. As in Kafka, such a
    /// fetch gets the records of only one partition, so a group's first worker does not take them all.
    has_initialized: AtomicBool,
}

/// This is one partition of a fetch.
struct Source<'a> {
    place: Place<'a>,
    log: Arc<Partition>,
    needs_answer: bool,
    status: Status,
}

enum Status {
    /// The coordinator does not serve yet.
    Loading(ErrorCode),
    AtLockLimit,
    Open(ShareState, Range<Offset>),
    Acquired(Records),
    Failed(ErrorCode),
}

/// This says what a fetch does after it has looked at its partitions.
#[derive(PartialEq)]
enum Next {
    Answer,
    ReadAgain,
    Wait,
}

impl<'a> Fetch<'a> {
    pub(super) fn new(
        call: &'a Call<'a>,
        member: &'a Member,
        session: SessionEpoch,
        request: &ShareFetchRequest,
        sends_files: bool,
    ) -> Result<Self, ErrorCode> {
        let mode = match request.share_acquire_mode {
            0 => AcquireMode::BatchOptimized,
            1 => AcquireMode::RecordLimit,
            _ => return Err(ErrorCode::UnknownServerError),
        };
        let max_bytes =
            usize::try_from(request.max_bytes).unwrap_or(0).min(call.env.settings.fetch_max_bytes);
        let min_bytes = u64::try_from(request.min_bytes).unwrap_or(0).min(max_bytes as u64);
        let request = AcquireRequest {
            member: member.session.member.clone(),
            mode,
            max_records: request.max_records,
            batch_size: request.batch_size,
        };
        let has_initialized = AtomicBool::new(false);
        Ok(Self {
            call,
            member,
            session,
            request,
            min_bytes,
            max_bytes,
            sends_files,
            has_initialized,
        })
    }

    pub(super) async fn run(
        &self,
        partitions: &[(PartitionId, SessionPartition)],
        deadline: Instant,
    ) -> Result<Answers, ErrorCode> {
        let (topics, mut answers, mut sources) = (self.call.topics(), Answers::new(), Vec::new());
        let waiter = Arc::new(Waiter { min_bytes: self.min_bytes.max(1), woken: Notify::new() });
        for &(id @ (topic, partition), in_session) in partitions {
            match self.find_log(&topics, id, in_session.was_known) {
                Err(error) => answers.push((id, Err(error))),
                Ok(_) if self.request.max_records <= 0 || self.max_bytes == 0 => {}
                Ok(log) => {
                    let key =
                        ShareKey { group: self.member.session.group.clone(), topic, partition };
                    let place =
                        self.call.services.share_partitions.waiters().join(key, &log, &waiter);
                    let status = Status::Loading(ErrorCode::CoordinatorLoadInProgress);
                    sources.push(Source {
                        place,
                        log,
                        needs_answer: in_session.needs_answer,
                        status,
                    });
                }
            }
        }
        if !sources.is_empty() {
            // Without the topic the partitions count as loading, and the client tries again.
            _ = self.call.services.metadata.ensure_share_state_topic().await;
            self.acquire_or_wait(&mut sources, &waiter, deadline).await?;
        }
        answers.extend(sources.into_iter().filter_map(Source::answer));
        Ok(answers)
    }

    fn find_log(
        &self,
        topics: &Topics,
        (topic, index): PartitionId,
        was_known: bool,
    ) -> Result<Arc<Partition>, ErrorCode> {
        let unknown =
            if was_known { ErrorCode::UnknownTopicOrPartition } else { ErrorCode::UnknownTopicId };
        let topic = topics.with_id(topic).ok_or(unknown)?;
        self.member.check_access(topic)?;
        let partition = topic.partition(index)?;
        partition.check_leader(LeaderEpoch::NONE)?;
        Ok(partition.log.clone())
    }

    async fn acquire_or_wait(
        &self,
        sources: &mut [Source<'_>],
        waiter: &Waiter,
        mut deadline: Instant,
    ) -> Result<(), ErrorCode> {
        let (client, mut late_reads) = (self.call.client, 0);
        // Nothing is acquired for a client that has left.
        while !client.closing.is_cancelled() {
            if !self.session.is_current() {
                return Err(ErrorCode::InvalidShareSessionEpoch);
            }
            let is_late = Instant::now() >= deadline || self.min_bytes == 0;
            match self.look(sources, is_late).await {
                Next::ReadAgain if late_reads < MAX_LATE_READS => {
                    late_reads += u32::from(is_late);
                    tokio::task::yield_now().await;
                    continue;
                }
                Next::Wait if Instant::now() < deadline || !is_late => {}
                _ => break,
            }
            if self.min_bytes == 0 && sources.iter().any(|it| matches!(it.status, Status::Open(..)))
            {
                break;
            }
            client.account.give_back();
            let is_loading = sources.iter().any(|it| matches!(it.status, Status::Loading(_)));
            let wake_at =
                if is_loading { deadline.min(Instant::now() + LOAD_RETRY) } else { deadline };
            tokio::select! {
                () = waiter.woken.notified() => {}
                () = sleep_until(wake_at) => {}
                () = client.should_stop_waiting() => deadline = Instant::now(),
            }
        }
        Ok(())
    }

    /// Acquires what it can where it has the turn. A fetch that may not wait needs no turn.
    async fn look(&self, sources: &mut [Source<'_>], is_late: bool) -> Next {
        let turns = Vec::from_iter(sources.iter().map(|it| is_late || it.place.has_turn()));
        let mut plans = Vec::new();
        for (source, has_turn) in sources.iter_mut().zip(&turns) {
            if *has_turn || matches!(source.status, Status::Loading(_)) {
                plans.push(async {
                    source.status = self.plan(source.place.key(), &source.log).await
                });
            }
        }
        join_all(plans).await;
        let has_failed = sources.iter().any(|it| matches!(it.status, Status::Failed(_)));
        let open = sources.iter().filter(|it| matches!(it.status, Status::Open(..))).count();
        let max_bytes_each = self.max_bytes / open.max(1);
        let mut readable = Vec::new();
        for (source, has_turn) in sources.iter_mut().zip(turns) {
            let end = self.visible(source.log.view()).high_watermark;
            if has_turn && matches!(&source.status, Status::Open(_, offsets) if offsets.start < end)
            {
                readable.push(source);
            }
        }
        let may_read = is_late || has_failed || self.has_min_bytes(&readable, max_bytes_each).await;
        let next = if may_read { self.read(readable, max_bytes_each).await } else { Next::Wait };
        if has_failed { Next::Answer } else { next }
    }

    async fn plan(&self, key: &ShareKey, log: &Arc<Partition>) -> Status {
        let led = self
            .call
            .topics()
            .with_id(key.topic)
            .map_or(Err(ErrorCode::UnknownTopicOrPartition), |topic| {
                topic.partition(key.partition)?.check_leader(LeaderEpoch::NONE)
            });
        if let Err(error) = led {
            return Status::Failed(error);
        }
        match self.next_read(key, log).await {
            Ok(status) => status,
            Err(error @ ErrorCode::PolicyViolation) => Status::Failed(error),
            Err(error) => Status::Loading(error),
        }
    }

    /// The start offset is durable before a client can rely on it. With `latest`, a crash would
    /// otherwise skip the records that were produced since.
    async fn next_read(&self, key: &ShareKey, log: &Arc<Partition>) -> Result<Status, ErrorCode> {
        let state = self.call.services.share_partitions.state_of(key).await?;
        let (settings, max_records) = (&self.member.settings, self.request.max_records);
        let mut start = None;
        loop {
            let next = state.submit(|inner, now, ticket| {
                let started = start.map_or(Ok(()), |start| inner.initialize(now, key, start));
                let next = inner.next_read(now, settings, key, log.view().log_start, max_records);
                inner.confirm_start(key, ticket);
                started.map(|()| next)
            });
            match next.await?? {
                NextRead::Offsets(offsets) => return Ok(Status::Open(state, offsets)),
                NextRead::AtLockLimit => return Ok(Status::AtLockLimit),
                NextRead::Uninitialized => {}
            }
            start = Some(match self.call.services.groups.share_start(key).await? {
                // Nothing would ever delete the state of a group that does not exist. The error is Kafka's.
                ShareStart::NoShareGroup => {
                    return Ok(Status::Failed(ErrorCode::UnknownServerError));
                }
                ShareStart::LogStart => log.view().log_start,
                ShareStart::ByOffsetReset => self.first_offset(log).await?,
            });
            self.has_initialized.store(true, Relaxed);
        }
    }

    /// Applies `share.auto.offset.reset`. A duration that no record is young enough for means the end.
    async fn first_offset(&self, log: &Arc<Partition>) -> Result<Offset, ErrorCode> {
        let view = log.view();
        let age = match self.member.settings.auto_offset_reset {
            ShareOffsetReset::Earliest => return Ok(view.log_start),
            ShareOffsetReset::Latest => return Ok(view.high_watermark),
            ShareOffsetReset::ByDuration(age) => i64::try_from(age.as_millis()).unwrap_or(i64::MAX),
        };
        let (log, oldest) =
            (log.clone(), Timestamp(self.call.env.clock.wall().0.saturating_sub(age)));
        let found = blocking(move || log.find_timestamp(oldest)).await.map_err(read_error_code)?;
        Ok(found.map_or(view.high_watermark, |found| found.offset))
    }

    fn visible(&self, view: View) -> View {
        if self.member.settings.read_committed { view.committed() } else { view }
    }

    async fn has_min_bytes(&self, sources: &[&mut Source<'_>], max_bytes_each: usize) -> bool {
        if self.min_bytes <= 1 || sources.is_empty() {
            return true;
        }
        let mut bytes = 0;
        for source in sources {
            let Status::Open(_, offsets) = &source.status else { continue };
            let (log, from) = (source.log.clone(), offsets.start);
            let limit = ReadLimit { max_bytes: 0, at_least_one: false };
            // The read that follows reports the error.
            let Ok(located) = blocking(move || log.locate(from, limit)).await else { return true };
            let stored = self.visible(located.view).end_position.saturating_sub(located.position);
            bytes += stored.min(max_bytes_each as u64);
        }
        bytes >= self.min_bytes
    }

    async fn read(&self, sources: Vec<&mut Source<'_>>, max_bytes_each: usize) -> Next {
        let account = &self.call.client.account;
        account.release(0);
        let max_bytes = self.max_bytes.min(account.share() / COPIES);
        let (mut request, mut filled, mut next) = (self.request.clone(), 0, Next::Wait);
        for source in sources {
            let Status::Open(state, offsets) = &source.status else { continue };
            let room = max_bytes.saturating_sub(filled).min(max_bytes_each);
            let read = Read {
                log: source.log.clone(),
                state: state.clone(),
                key: source.place.key().clone(),
                settings: self.member.settings.clone(),
                session: self.session.clone(),
                request: request.clone(),
                offsets: offsets.clone(),
                limit: ReadLimit { max_bytes: room, at_least_one: filled == 0 },
                account: account.clone(),
                sends_files: self.sends_files,
            };
            // What has only just been written is in the page cache, and not worth a change of thread.
            let is_cached = filled == 0 && source.log.is_probably_cached(offsets.start);
            match if is_cached { read.run() } else { blocking(move || read.run()).await } {
                Ok(Found::Records(records)) => {
                    request.max_records -= records.count().min(request.max_records.into()) as i32;
                    filled += records.size();
                    (source.status, next) = (Status::Acquired(records), Next::Answer);
                }
                Ok(Found::Gone) if next == Next::Wait => next = Next::ReadAgain,
                Ok(Found::NoMemory(bytes)) if next != Next::Answer => {
                    account.room(bytes).await;
                    return Next::ReadAgain;
                }
                Ok(_) => {}
                Err(error) => {
                    (source.status, next) = (Status::Failed(read_error_code(error)), Next::Answer)
                }
            }
            if request.max_records == 0 || (filled > 0 && self.has_initialized.load(Relaxed)) {
                break;
            }
        }
        next
    }
}

impl Source<'_> {
    /// A reply leaves out a partition that has nothing new to say.
    fn answer(self) -> Option<(PartitionId, Result<Records, ErrorCode>)> {
        let answer = match self.status {
            Status::Acquired(records) => Ok(records),
            Status::Open(..) if self.needs_answer => Ok(Records::default()),
            Status::Open(..) | Status::AtLockLimit => return None,
            Status::Loading(error) => Err(partition_error(error)),
            Status::Failed(error) => Err(error),
        };
        Some(((self.place.key().topic, self.place.key().partition), answer))
    }
}
