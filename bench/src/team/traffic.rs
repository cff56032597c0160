//! A default librdkafka producer that writes to each partition in turn, at a steady rate.

use std::sync::OnceLock;
use std::sync::mpsc::{self, TryRecvError};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};
use rdkafka::error::KafkaError;
use rdkafka::producer::{BaseRecord, DeliveryResult, Producer, ProducerContext, ThreadedProducer};
use rdkafka::{ClientConfig, ClientContext};

use crate::wire::PATIENCE;

const RECORD_INTERVAL: Duration = Duration::from_millis(4);
const VALUE: [u8; 100] = [b'x'; 100];

pub struct Traffic {
    pub topic: String,
    /// Dropping this ends the traffic.
    go_on: mpsc::Sender<()>,
    writer: JoinHandle<Result<()>>,
}

impl Traffic {
    pub fn start(address: &str, topic: &str, partitions: usize) -> Result<Self> {
        let producer = ClientConfig::new()
            .set("bootstrap.servers", address)
            .create_with_context(FirstFailure::default())?;
        let (go_on, ended) = mpsc::channel();
        let writer = thread::spawn({
            let topic = topic.to_owned();
            move || write(&producer, &topic, partitions as i32, &ended)
        });
        Ok(Self { topic: topic.to_owned(), go_on, writer })
    }

    /// Fails unless every record was acknowledged.
    pub fn stop(self) -> Result<()> {
        drop(self.go_on);
        self.writer.join().map_err(|_| anyhow!("the producer panicked"))?
    }
}

fn write(
    producer: &ThreadedProducer<FirstFailure>,
    topic: &str,
    partitions: i32,
    ended: &mpsc::Receiver<()>,
) -> Result<()> {
    let mut due = Instant::now();
    let in_turn = (0..partitions).cycle();
    for partition in in_turn.take_while(|_| ended.try_recv() == Err(TryRecvError::Empty)) {
        let record = BaseRecord::<(), _>::to(topic).partition(partition).payload(&VALUE);
        producer.send(record).map_err(|(error, _)| error)?;
        due += RECORD_INTERVAL;
        thread::sleep(due.saturating_duration_since(Instant::now()));
    }
    producer.flush(PATIENCE)?;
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
