//! A broker on a disk in memory.

use std::net::SocketAddr;
use std::sync::atomic::AtomicI64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, Once};
use std::time::UNIX_EPOCH;

use clattering_broker::{Broker, Clock, Faults, InitialTopic, Listeners, Options};
use clattering_log::{MemoryFs, StoreOptions};
use clattering_metadata::Settings;
use clattering_records::Timestamp;
use clattering_test_support::Connection;
use tokio::runtime::Runtime;

/// The names of the threads that have panicked. Without this list, a task's panic would only close
/// a connection, and a test could miss it.
static PANICKED: Mutex<Vec<String>> = Mutex::new(Vec::new());

/// A broker that starts with the topic `t`, which has two partitions.
pub struct TestBroker {
    pub disk: MemoryFs,
    pub faults: Arc<Faults>,
    /// How far the broker's wall clock is ahead of the machine's.
    pub clock_ahead_ms: Arc<AtomicI64>,
    settings: Settings,
    journal_bytes: u64,
    running: Option<(Broker, SocketAddr)>,
    thread_name: String,
    runtime: Runtime,
}

impl TestBroker {
    pub fn start() -> Self {
        Self::start_with(&[])
    }

    pub fn start_with(settings: &[(&str, &str)]) -> Self {
        Self::start_on(MemoryFs::default(), Self::settings(settings), 1 << 20)
    }

    /// Starts a broker whose partitions each sync their own segment, so that a test can tell their
    /// syncs apart.
    pub fn without_journal() -> Self {
        Self::start_on(MemoryFs::default(), Self::settings(&[]), 0)
    }

    pub fn settings(settings: &[(&str, &str)]) -> Settings {
        let quick =
            [("group.initial.rebalance.delay.ms", "0"), ("listeners", "PLAINTEXT://127.0.0.1:0")];
        Settings::new(quick.iter().chain(settings).copied()).unwrap()
    }

    pub fn start_on(disk: MemoryFs, settings: Settings, journal_bytes: u64) -> Self {
        record_panics();
        let thread_name = format!("broker-{}", fastrand::u64(..));
        let mut builder = tokio::runtime::Builder::new_multi_thread();
        let runtime = builder.worker_threads(2).thread_name(&thread_name).enable_all().build();
        let runtime = runtime.unwrap();
        let mut broker = Self {
            disk,
            faults: Arc::default(),
            clock_ahead_ms: Arc::default(),
            settings,
            journal_bytes,
            running: None,
            thread_name,
            runtime,
        };
        broker.boot();
        broker
    }

    fn boot(&mut self) {
        let ahead = self.clock_ahead_ms.clone();
        let options = Options {
            cluster: None,
            relay: None,
            settings: self.settings.clone(),
            fs: Arc::new(self.disk.clone()),
            data_dir: "data".into(),
            cluster_id: None,
            http_address: None,
            faults: self.faults.clone(),
            clock: Clock::new(move || Timestamp(system_time_ms() + ahead.load(Relaxed))),
            seed: fastrand::u64(..),
            topics: vec![InitialTopic::new("t", Some(2))],
            store: StoreOptions {
                max_open_files: 16,
                journal_bytes: self.journal_bytes,
                ..Default::default()
            },
            max_connections: usize::MAX,
        };
        self.running = Some(self.runtime.block_on(async {
            let listeners = Listeners::bind(&self.settings).unwrap();
            let address = listeners.addresses()[0];
            (Broker::start(listeners, options).await.unwrap(), address)
        }));
    }

    pub fn stop(&mut self) {
        self.runtime.block_on(self.running.take().unwrap().0.stop()).unwrap();
    }

    /// Restarts the broker on only the data that was synced.
    pub fn lose_power_and_restart(&mut self) {
        self.disk = self.disk.after_power_loss(|_| 0);
        self.running = None;
        self.boot();
    }

    pub fn block_on<T>(&self, future: impl Future<Output = T>) -> T {
        self.runtime.block_on(future)
    }

    pub fn control(&self) -> clattering_broker::Control {
        self.running.as_ref().unwrap().0.control()
    }

    pub fn address(&self) -> SocketAddr {
        self.running.as_ref().unwrap().1
    }

    pub fn connect(&self) -> Connection {
        Connection::open(self.address())
    }

    pub fn panics(&self) -> usize {
        PANICKED.lock().unwrap().iter().filter(|name| **name == self.thread_name).count()
    }
}

impl Drop for TestBroker {
    fn drop(&mut self) {
        assert!(std::thread::panicking() || self.panics() == 0, "the broker panicked");
    }
}

fn record_panics() {
    static HOOK: Once = Once::new();
    HOOK.call_once(|| {
        let report = std::panic::take_hook();
        std::panic::set_hook(Box::new(move |panic| {
            PANICKED.lock().unwrap().extend(std::thread::current().name().map(String::from));
            report(panic);
        }));
    });
}

pub fn system_time_ms() -> i64 {
    UNIX_EPOCH.elapsed().unwrap().as_millis() as i64
}
