//! Lets several experiments take turns on the machine.
//!
//! A machine's speed drifts from minute to minute. Two samples that follow each other closely meet
//! nearly the same machine, so their ratio varies far less than either sample does.

use tempfile::TempDir;
use tokio::sync::{Mutex, MutexGuard};

use crate::broker::{Broker, Subject};

/// What the experiments of one row leave for each other.
#[derive(Default)]
pub struct Shared {
    /// The experiments on groups use this broker, until one of another subject replaces it.
    pub broker: Option<Broker>,
    /// These brokers' files are removed only at the end of the row, so that no broker shares the disk
    /// with the removal of thousands of files.
    pub files: Vec<TempDir>,
    /// This is Kafka's highest rate of produces, in records a second.
    pub kafka_top_rate: Option<f64>,
}

/// The right to use the machine. Experiments get it in the order in which they have asked.
pub struct Turn<'a> {
    pub subject: Subject,
    machine: &'a Mutex<Shared>,
    held: Option<MutexGuard<'a, Shared>>,
}

impl<'a> Turn<'a> {
    pub async fn first(subject: Subject, machine: &'a Mutex<Shared>) -> Self {
        let held = Some(machine.lock().await);
        // The other experiments join the queue meanwhile.
        tokio::task::yield_now().await;
        Self { subject, machine, held }
    }

    /// Lets each of the other experiments have a turn.
    pub async fn wait_for_next(&mut self) {
        self.held = None;
        self.held = Some(self.machine.lock().await);
    }

    pub fn shared(&mut self) -> &mut Shared {
        self.held.as_mut().expect("the lock is held except during a wait")
    }
}
