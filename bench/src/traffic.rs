//! A default librdkafka producer that writes to each partition in turn, at a steady rate.

use std::sync::OnceLock;
use std::sync::mpsc::{self, TryRecvError};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};
use rdkafka::error::KafkaError;
use rdkafka::producer::{BaseRecord, DeliveryResult, Producer, ProducerContext, ThreadedProducer};
use rdkafka::{ClientConfig, ClientContext};

use crate::admin::{TIMEOUT, Topics};

const RECORD_INTERVAL: Duration = Duration::from_millis(4);
const VALUE: [u8; 100] = [b'x'; 100];

pub struct Traffic {
    pub topics: Topics,
    /// Dropping this ends the traffic.
    go_on: mpsc::Sender<()>,
    writer: JoinHandle<Result<()>>,
}

impl Traffic {
    /// Returns once every partition has a record, so that no measurement includes a first write.
    pub fn start(address: &str, topics: &Topics) -> Result<Self> {
        let producer = ClientConfig::new()
            .set("bootstrap.servers", address)
            .create_with_context(FirstFailure::default())?;
        (0..topics.partitions()).try_for_each(|number| send(&producer, topics, number))?;
        producer.flush(TIMEOUT)?;
        let (go_on, ended) = mpsc::channel();
        let writer = thread::spawn({
            let topics = topics.clone();
            move || write(&producer, &topics, &ended)
        });
        Ok(Self { topics: topics.clone(), go_on, writer })
    }

    /// Fails unless every record was acknowledged.
    pub fn stop(self) -> Result<()> {
        drop(self.go_on);
        self.writer.join().map_err(|_| anyhow!("the producer panicked"))?
    }
}

fn send(producer: &ThreadedProducer<FirstFailure>, topics: &Topics, number: usize) -> Result<()> {
    let (topic, partition) = topics.place(number);
    let record = BaseRecord::<(), _>::to(topic).partition(partition).payload(&VALUE);
    Ok(producer.send(record).map_err(|(error, _)| error)?)
}

fn write(
    producer: &ThreadedProducer<FirstFailure>,
    topics: &Topics,
    ended: &mpsc::Receiver<()>,
) -> Result<()> {
    let mut due = Instant::now();
    let in_turn = (0..topics.partitions()).cycle();
    for number in in_turn.take_while(|_| ended.try_recv() == Err(TryRecvError::Empty)) {
        send(producer, topics, number)?;
        due += RECORD_INTERVAL;
        thread::sleep(due.saturating_duration_since(Instant::now()));
    }
    producer.flush(TIMEOUT)?;
    producer.context().0.get().map_or(Ok(()), |error| Err(error.clone().into()))
}

#[derive(Default)]
struct FirstFailure(OnceLock<KafkaError>);

impl ClientContext for FirstFailure {}

impl ProducerContext for FirstFailure {
    type DeliveryOpaque = ();

    fn delivery(&self, result: &DeliveryResult<'_>, (): ()) {
        if let Err((error, _)) = result {
            self.0.get_or_init(|| error.clone());
        }
    }
}
