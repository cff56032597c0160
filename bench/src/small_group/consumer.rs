//! A librdkafka consumer that polls on a thread of its own, and reports the partitions that it
//! gains and loses.

use std::sync::mpsc::{self, TryRecvError};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use rdkafka::consumer::{BaseConsumer, Consumer as _, ConsumerContext, Rebalance};
use rdkafka::{ClientConfig, ClientContext, Message, TopicPartitionList};
use tokio::sync::oneshot;
use tokio::time::timeout;

use super::positions::Positions;
use crate::admin::TIMEOUT;
use crate::ownership::{MemberId, Ownership};

const POLL_TIMEOUT: Duration = Duration::from_millis(100);
/// librdkafka shows no epochs, so all its members count as being at the same one.
const ANY_EPOCH: i32 = 0;

pub struct Consumer {
    /// Dropping this closes the consumer.
    stay: mpsc::Sender<()>,
    closing_since: oneshot::Receiver<Instant>,
}

impl Consumer {
    pub fn start(
        config: &ClientConfig,
        topic: &str,
        ownership: &Ownership,
        positions: &Positions,
    ) -> Self {
        let reporter = Reporter {
            id: ownership.add_member(),
            ownership: ownership.clone(),
            positions: positions.clone(),
        };
        let (config, topic) = (config.clone(), topic.to_owned());
        let (stay, dismissal) = mpsc::channel();
        let (closed, closing_since) = oneshot::channel();
        thread::spawn(move || match consume(&config, &topic, reporter.clone(), &dismissal) {
            Ok(since) => drop(closed.send(since)),
            Err(error) => reporter.invalidate(&format!("{error:#}")),
        });
        Self { stay, closing_since }
    }

    /// Closes the consumer, which leaves the group, and returns the time at which closing began.
    pub async fn close(self) -> Result<Instant> {
        drop(self.stay);
        let closed = timeout(TIMEOUT, self.closing_since).await;
        closed.context("a consumer did not close")?.context("a consumer failed")
    }
}

fn consume(
    config: &ClientConfig,
    topic: &str,
    reporter: Reporter,
    dismissal: &mpsc::Receiver<()>,
) -> Result<Instant> {
    let consumer: BaseConsumer<_> = config.create_with_context(reporter)?;
    let Reporter { id, ownership, positions } = &**consumer.context();
    consumer.subscribe(&[topic])?;
    while dismissal.try_recv() == Err(TryRecvError::Empty) {
        if let Some(record) = consumer.poll(POLL_TIMEOUT).transpose()? {
            positions.read(*id, record.partition() as usize, record.offset());
            ownership.read(*id, record.partition() as usize);
        }
    }
    ownership.dismiss(*id);
    let since = Instant::now();
    drop(consumer);
    Ok(since)
}

#[derive(Clone)]
struct Reporter {
    id: MemberId,
    ownership: Ownership,
    positions: Positions,
}

impl Reporter {
    fn invalidate(&self, fault: &str) {
        self.ownership.invalidate(self.id, fault);
    }
}

impl ClientContext for Reporter {}

impl ConsumerContext for Reporter {
    fn pre_rebalance(&self, consumer: &BaseConsumer<Self>, rebalance: &Rebalance<'_>) {
        match rebalance {
            Rebalance::Revoke(_) if consumer.assignment_lost() => self.invalidate("was evicted"),
            Rebalance::Revoke(list) if list.count() > 0 => {
                self.ownership.lose(self.id, numbers(list))
            }
            Rebalance::Error(error) => self.invalidate(&error.to_string()),
            _ => {}
        }
    }

    fn post_rebalance(&self, _: &BaseConsumer<Self>, rebalance: &Rebalance<'_>) {
        if let Rebalance::Assign(list) = rebalance
            && list.count() > 0
        {
            self.ownership.gain(self.id, numbers(list));
            self.ownership.rest(self.id, Some(ANY_EPOCH));
        }
    }
}

fn numbers(list: &TopicPartitionList) -> Vec<usize> {
    list.elements().iter().map(|item| item.partition() as usize).collect()
}
