//! Fits a [`ShareCoordinator`] to the driver.

use std::sync::{Arc, OnceLock};

use clattering_coordinator::{
    BatchNumber, ClockOffset, DeadLetterPosition, DeadLetterRange, GiveUpReason, Output,
    RecordError, ShareCoordinator, ShareEvent, ShareKey,
};
use clattering_metadata::{Image, SHARE_GROUP_STATE};
use clattering_protocol::ErrorCode;
use clattering_records::{Offset, Timestamp, TopicId};
use futures_util::future::BoxFuture;

use super::waiters::Waiters;
use super::{is_moving_to, state_partition_of};
use crate::runtime::Environment;
use crate::services::coordinator_driver::{CoordinatorHandle, Driver, StateMachine, WriteStatus};
use crate::storage::state_log::Entry;

/// These records have been given up, in a partition that this node leads. The log may lack some of them.
pub(crate) struct DeadLetters {
    pub group: Arc<str>,
    pub topic: TopicId,
    pub partition: i32,
    pub first_offset: Offset,
    pub last_offset: Offset,
    pub reason: GiveUpReason,
    pub delivery_count: i16,
}

pub(crate) trait DeadLetterWriter: Send + Sync {
    /// Copies records to their group's dead-letter topic, and ends when the copies are durable. It ends
    /// with `None` if they cannot be copied. Either way the records are then archived. It gives up once
    /// `is_wanted` is false, because the next coordinator asks for the same letters again.
    fn write(
        self: Arc<Self>,
        letters: DeadLetters,
        is_wanted: Box<dyn Fn() -> bool + Send + Sync>,
    ) -> BoxFuture<'static, Option<DeadLetterPosition>>;
}

/// The coordinators' events go to these.
#[derive(Default)]
pub(super) struct Hooks {
    pub waiters: Waiters,
    pub dead_letter_writer: OnceLock<Arc<dyn DeadLetterWriter>>,
}

pub(super) struct Machine {
    pub inner: ShareCoordinator,
    env: Arc<Environment>,
}

impl Machine {
    /// Says whether the coordinator of this partition has all the state that belongs to it.
    pub(super) fn may_serve(&self, index: i32) -> bool {
        index == 0 || self.inner.has_adopted()
    }

    pub(super) fn serving(&mut self, index: i32) -> Result<&mut ShareCoordinator, ErrorCode> {
        self.inner.check_active()?;
        self.may_serve(index).then_some(&mut self.inner).ok_or(ErrorCode::CoordinatorLoadInProgress)
    }

    /// Drops the state of deleted topics, and of partitions that have moved away. Partition 0 keeps the
    /// latter, because the others may have yet to adopt a single broker's state from it.
    pub(super) fn drop_departed(&mut self, image: &Image, index: i32) {
        let has_moved = |key: &ShareKey| {
            state_partition_of(image, key.topic, key.partition) != Some(index)
                && !is_moving_to(image, (key.topic, key.partition), index)
        };
        self.inner.delete(|key| !exists(image, key) || (index > 0 && has_moved(key)));
    }

    pub(super) fn follow_clock(&mut self, now: Timestamp, image: &Image) {
        self.inner.follow_clock(now, |group| self.env.settings.share_group(image, group));
    }
}

fn exists(image: &Image, key: &ShareKey) -> bool {
    image.topic_by_id(key.topic).is_some()
}

impl StateMachine for Machine {
    const TOPIC: &'static str = SHARE_GROUP_STATE;
    type Shared = Hooks;
    type ReplayError = RecordError;
    type Response = ();
    type Event = ShareEvent;

    fn new(driver: &Driver<Self>) -> Self {
        Self { inner: ShareCoordinator::new(&driver.limits.max_bytes), env: driver.env.clone() }
    }

    fn replay(&mut self, entry: Entry<'_>) -> Result<(), RecordError> {
        match entry {
            Entry::Record { key, value, .. } => self.inner.replay(key, value),
            Entry::Marker(_) => Ok(()),
        }
    }

    fn loaded(&mut self, _: Timestamp, image: &Image) {
        self.inner.loaded(|key| exists(image, key));
    }

    fn set_clock_offset(&mut self, offset: ClockOffset) {
        self.inner.set_clock_offset(offset);
    }

    fn unload(&mut self) {
        self.inner.unload();
    }

    fn advance(&mut self, now: Timestamp, image: &Image) {
        self.inner.advance(now, |group| self.env.settings.share_group(image, group));
    }

    fn next_deadline(&self) -> Option<Timestamp> {
        self.inner.next_deadline()
    }

    fn drain(&mut self, _: Timestamp, _: &Image) -> Output<(), ShareEvent> {
        self.inner.drain()
    }

    fn awaited_by(event: &ShareEvent) -> Option<BatchNumber> {
        match event {
            ShareEvent::Changed(_) => None,
            ShareEvent::DeadLetters(range) => range.after,
        }
    }

    fn act_on(
        event: ShareEvent,
        stored: WriteStatus,
        source: CoordinatorHandle<Self>,
        driver: &Driver<Self>,
    ) {
        let range = match event {
            ShareEvent::Changed(key) => return driver.shared.waiters.wake(&key),
            ShareEvent::DeadLetters(range) => range,
        };
        let (catalog, writer) =
            (driver.catalog.clone(), driver.shared.dead_letter_writer.get().cloned());
        driver.env.tasks.spawn_background(async move {
            // The share-partition may be arriving, or another partition may have taken it over.
            let (topic, index, own) = (range.key.topic, range.key.partition, source.index());
            let has_arrived =
                |_: &Offset| !is_moving_to(&catalog.topics().image, (topic, index), own);
            let _ = catalog.applied.subscribe().wait_for(has_arrived).await;
            let home = state_partition_of(&catalog.topics().image, topic, index);
            if home != Some(own) || !stored.succeeds().await {
                return;
            }
            let source = Arc::new(source);
            let asker = source.clone();
            let is_wanted = Box::new(move || asker.operate(|_, _| ()).is_some());
            let position = match writer {
                Some(writer) => writer.write(DeadLetters::of(&range), is_wanted).await,
                None => None,
            };
            source.operate(|Machine { inner, env }, now| {
                let settings = env.settings.share_group(&catalog.topics().image, &range.key.group);
                inner.finish_dead_letters(now, &settings, &range, position);
            });
        });
    }
}

impl DeadLetters {
    fn of(range: &DeadLetterRange) -> Self {
        Self {
            group: range.key.group.clone(),
            topic: range.key.topic,
            partition: range.key.partition,
            first_offset: range.offsets.start,
            last_offset: range.offsets.end + -1,
            reason: range.reason,
            delivery_count: range.delivery_count,
        }
    }
}
