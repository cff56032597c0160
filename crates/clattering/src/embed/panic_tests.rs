//! A bug in any of an embedded broker's threads and tasks reaches the test that owns it.

use std::net::TcpStream;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use clattering_broker::Options;
use clattering_log::{DiskFs, MemoryFs, Operation};
use clattering_metadata::Settings;

use super::Broker;
use super::runtime_thread::RuntimeThread;

const TIMEOUT: Duration = Duration::from_secs(30);
const BUG: &str = "a planted bug";

fn start_on(disk: &MemoryFs) -> Broker {
    let settings = Settings::new([("listeners", "PLAINTEXT://127.0.0.1:0")]).unwrap();
    let options = Options::on_disk(settings, DiskFs::DURABLE, "data".into());
    let options = Options { fs: Arc::new(disk.clone()), ..options };
    Broker::new(options, None, RuntimeThread::start().unwrap()).launch().unwrap()
}

#[track_caller]
fn assert_names_the_bug<T>(call: impl FnOnce() -> T + Send + 'static) {
    let (report, outcome) = mpsc::channel();
    thread::spawn(move || report.send(catch_unwind(AssertUnwindSafe(call)).err()));
    let panic = outcome.recv_timeout(TIMEOUT).expect("the call hangs").expect("it did not fail");
    assert!(panic.downcast_ref::<String>().is_some_and(|message| message.contains(BUG)));
}

fn assert_fails_loudly(broker: Arc<Broker>) {
    let started = Instant::now();
    while TcpStream::connect(broker.bootstrap()).is_ok() {
        assert!(started.elapsed() < TIMEOUT, "the broker goes on serving");
        thread::park_timeout(Duration::from_millis(5));
    }
    let caller = broker.clone();
    assert_names_the_bug(move || caller.produce("t", ["v"]));
    assert_names_the_bug(move || drop(broker));
}

#[test]
fn a_panic_in_a_writer_thread_fails_the_broker() {
    let disk = MemoryFs::default();
    let broker = Arc::new(start_on(&disk));
    broker.produce("t", ["v"]).unwrap();
    disk.set_hook(|operation, _| match operation {
        Operation::Sync if thread::current().name() == Some("log-writer") => panic!("{BUG}"),
        _ => Ok(()),
    });
    let caller = broker.clone();
    assert_names_the_bug(move || caller.produce("t", ["v"]));
    assert_fails_loudly(broker);
}

#[test]
fn a_panic_that_nobody_awaits_fails_its_own_broker_and_no_other() {
    let other = Broker::start().unwrap();
    for is_blocking in [false, true] {
        let broker = Broker::start().unwrap();
        drop(broker.runtime.spawn(async move {
            match is_blocking {
                true => drop(tokio::task::spawn_blocking(|| panic!("{BUG}"))),
                false => drop(tokio::spawn(async { panic!("{BUG}") })),
            }
        }));
        assert_fails_loudly(Arc::new(broker));
    }
    other.produce("t", ["v"]).unwrap();
}

#[cfg(feature = "cluster")]
#[test]
fn a_panic_in_one_node_fails_the_drop_of_its_cluster() {
    let cluster = Broker::builder().start_cluster(3).unwrap();
    let task = cluster.nodes()[1].runtime.spawn(async { panic!("{BUG}") });
    assert_names_the_bug::<()>(move || pollster::block_on(task));
    assert_names_the_bug(move || drop(cluster));
}
