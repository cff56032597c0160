//! Fits a [`TransactionCoordinator`] to the driver.

use std::sync::Arc;

use clattering_coordinator::{
    BatchNumber, ClockOffset, Output, RecordError, TransactionConfig, TransactionCoordinator,
    TransactionEvent, TransactionResponse,
};
use clattering_metadata::{Image, TRANSACTION_STATE};
use clattering_protocol::Quoted;
use clattering_records::Timestamp;

use super::markers::MarkerWriter;
use crate::services::coordinator_driver::{CoordinatorHandle, Driver, StateMachine, WriteStatus};
use crate::storage::state_log::Entry;

impl StateMachine for TransactionCoordinator {
    const TOPIC: &'static str = TRANSACTION_STATE;
    type Shared = Arc<MarkerWriter>;
    type ReplayError = RecordError;
    type Response = TransactionResponse;
    type Event = TransactionEvent;

    fn new(driver: &Driver<Self>) -> Self {
        Self::new(TransactionConfig {
            max_timeout: driver.env.settings.transaction_max_timeout,
            id_expiry: driver.env.settings.transactional_id_expiration,
            max_bytes: driver.limits.max_bytes.clone(),
        })
    }

    fn replay(&mut self, entry: Entry<'_>) -> Result<(), RecordError> {
        match entry {
            Entry::Record { key, value, .. } => self.replay(key, value),
            Entry::Marker(_) => Ok(()),
        }
    }

    fn loaded(&mut self, now: Timestamp, _: &Image) {
        self.loaded(now);
    }

    fn set_clock_offset(&mut self, offset: ClockOffset) {
        self.set_clock_offset(offset);
    }

    fn unload(&mut self) {
        self.unload();
    }

    fn advance(&mut self, now: Timestamp, _: &Image) {
        self.advance(now);
    }

    fn next_deadline(&self) -> Option<Timestamp> {
        self.next_deadline()
    }

    fn drain(&mut self, _: Timestamp, _: &Image) -> Output<TransactionResponse, TransactionEvent> {
        self.drain()
    }

    fn awaited_by(event: &TransactionEvent) -> Option<BatchNumber> {
        match event {
            TransactionEvent::PendingMarkers(ending) => ending.after,
            TransactionEvent::TimedOut { .. } => None,
        }
    }

    fn act_on(
        event: TransactionEvent,
        decision: WriteStatus,
        source: CoordinatorHandle<Self>,
        driver: &Driver<Self>,
    ) {
        match event {
            TransactionEvent::PendingMarkers(ending) => {
                driver
                    .env
                    .tasks
                    .spawn_background(driver.shared.clone().finish(source, decision, ending));
            }
            TransactionEvent::TimedOut { id, timeout } => {
                let (id, timeout) = (Quoted(&id), timeout.as_millis());
                tracing::info!(
                    "aborting the transaction of {id}, which has been open for {timeout} ms"
                );
            }
        }
    }
}
