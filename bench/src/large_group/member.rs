//! The part of a lightweight member that is the same under both protocols.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use anyhow::Result;
use clattering_test_support::AsyncConnection;
use fastrand::Rng;
use tokio::sync::oneshot::{self, error::TryRecvError};
use tokio::sync::watch;
use tokio::time::timeout;

use super::{Group, Protocol, classic, consumer, reader};
use crate::ownership::MemberId;

const WARM_UP_INTERVAL: Duration = Duration::from_millis(200);
/// The default clients' `max.poll.interval.ms`.
pub const REBALANCE_TIMEOUT_MS: i32 = 300_000;

pub struct Member {
    pub group: Arc<Group>,
    pub connection: AsyncConnection,
    pub rng: Rng,
    id: MemberId,
    owned: watch::Sender<BTreeSet<usize>>,
    dismissal: oneshot::Receiver<()>,
    dismissed: bool,
}

impl Member {
    pub fn new(
        id: MemberId,
        group: Arc<Group>,
        connection: AsyncConnection,
        dismissal: oneshot::Receiver<()>,
        rng: Rng,
    ) -> Self {
        Self {
            group,
            connection,
            rng,
            id,
            owned: watch::Sender::default(),
            dismissal,
            dismissed: false,
        }
    }

    pub async fn run(mut self, address: String) -> Result<()> {
        let (id, group) = (self.id, self.group.clone());
        let reading = reader::run(group.clone(), address, self.owned.subscribe());
        let belonging = async move {
            match self.group.protocol {
                Protocol::Classic => classic::run(&mut self).await,
                Protocol::Consumer => consumer::run(&mut self).await,
            }
        };
        let outcome = tokio::try_join!(belonging, reading).map(drop);
        outcome.inspect_err(|error| group.ownership.invalidate(id, &format!("{error:#}")))
    }

    pub fn owned(&self) -> watch::Ref<'_, BTreeSet<usize>> {
        self.owned.borrow()
    }

    /// Takes exactly these partitions, which the group has yet to confirm.
    pub fn own(&mut self, partitions: BTreeSet<usize>) {
        let ownership = &self.group.ownership;
        ownership.rest(self.id, None);
        ownership.lose(self.id, self.owned().difference(&partitions).copied());
        ownership.gain(self.id, partitions.difference(&self.owned()).copied());
        self.owned.send_replace(partitions);
    }

    pub fn rest_at(&self, epoch: i32) {
        self.group.ownership.rest(self.id, Some(epoch));
    }

    pub fn is_warming_up(&self) -> bool {
        self.group.is_warming_up.load(Ordering::Relaxed)
    }

    pub fn is_dismissed(&mut self) -> bool {
        self.dismissed = self.dismissed || self.dismissal.try_recv() == Err(TryRecvError::Closed);
        self.dismissed
    }

    /// Waits until the next heartbeat is `due`, or less while the group warms up. Returns false if
    /// the member must leave instead.
    pub async fn pause(&mut self, due: Duration) -> bool {
        let wait = if self.is_warming_up() { due.min(WARM_UP_INTERVAL) } else { due };
        self.dismissed = self.dismissed || timeout(wait, &mut self.dismissal).await.is_ok();
        !self.dismissed
    }
}
